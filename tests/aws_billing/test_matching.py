"""Which day, node or item a line of the bill goes to."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from report.accounting.bill import OTHER_CHARGES, START_AND_STOP, BilledMonth, BillLine, Day, Stay, match_bill
from report.accounting.periods import DAY, HOUR


def calendar(*, counted=(0, 240), offset=0):
    """Return ten days. Times are hours from the month's start, and a time zone moves midnight by `offset`."""
    bounds = (hours * HOUR for hours in range(offset, offset + 240, 24))
    return [
        Day(index, 1, start, start + DAY, *(at * HOUR for at in counted))
        for index, start in enumerate(bounds)
    ]


def stays(days, first, last):
    cuts = ((day, max(day.start, first * HOUR), min(day.end, last * HOUR)) for day in days)
    return [
        Stay("i-a", day, 1, start, end, end - start, end - start) for day, start, end in cuts if start < end
    ]


def line(first, last, cost, *, hours=None, kind="compute"):
    return BillLine(
        "i-a", kind, first * HOUR, last * HOUR, cost, (hours or last - first) * HOUR * (kind == "compute")
    )


def match(days, node, *lines, reach=240):
    """Return the node cost, the shared items and the unallocated cost of each reached day that has any."""
    billed = match_bill([BilledMonth(0, reach * HOUR, list(lines))], days, stays(days, *node))
    costs = {
        day.id: (sum(cost.instances.values()), cost.items, cost.unallocated) for day, cost in billed.items()
    }
    return {
        day: (round(nodes, 6), items, round(rest, 6))
        for day, (nodes, items, rest) in costs.items()
        if nodes or items or rest
    }


def test_the_minutes_before_a_node_joins_are_its_cost_but_its_traffic_is_shared():
    lines = line(1, 4, 3), line(1, 4, 0.5, kind="other")
    assert match(calendar(), (2, 4), *lines) == {0: (3, {OTHER_CHARGES: 0.5}, 0)}


def test_time_just_outside_a_nodes_days_is_shared_and_later_time_is_left_out():
    lines = line(23, 24, 1), line(24, 30, 6), line(96, 120, 24)
    assert match(calendar(), (24, 30), *lines) == {
        0: (0, {START_AND_STOP: 1}, 0),
        1: (6, {}, 0),
        4: (0, {}, 24),
    }


@pytest.mark.parametrize(("node_until", "covered_days"), [(24.1, [0, 1]), (30, [0])])
def test_a_node_that_outlives_its_instance_by_minutes_is_not_missing_from_the_bill(node_until, covered_days):
    days = calendar()
    billed = match_bill([BilledMonth(0, 240 * HOUR, [line(0, 24, 24)])], days, stays(days, 0, node_until))
    assert [day.id for day, cost in billed.items() if cost.instances] == covered_days


def test_nobody_pays_for_the_hours_before_the_history_began():
    assert match(calendar(counted=(18, 240)), (18, 24), line(0, 24, 24)) == {0: (6, {}, 18)}


def test_a_daily_row_for_only_the_counted_hours_is_all_the_nodes():
    assert match(calendar(counted=(18, 240)), (18, 24), line(0, 24, 6, hours=6)) == {0: (6, {}, 0)}


def test_a_monthly_row_goes_to_the_days_on_which_the_node_ran():
    assert match(calendar(), (36, 72), line(0, 240, 36, hours=36)) == {1: (12, {}, 0), 2: (24, {}, 0)}


def test_rows_for_days_in_utc_are_cut_at_the_local_midnight():
    found = match(calendar(offset=-6), (0, 48), line(0, 24, 24), line(24, 48, 48))
    assert {day: nodes for day, (nodes, _, _) in found.items()} == {0: 18, 1: 42, 2: 12}


@pytest.mark.parametrize(
    ("last_line", "reach", "days"),
    [(line(24, 47, 1), 47, [0]), (line(24, 48, 1, hours=14), 48, [0]), (line(24, 48, 1), 48, [0, 1])],
    ids=["an hour short", "a daily row that is not full yet", "whole"],
)
def test_the_bills_last_day_counts_only_with_all_its_hours(last_line, reach, days):
    assert list(match(calendar(), (0, 240), line(0, 24, 1), last_line, reach=reach)) == days


@pytest.mark.parametrize(
    ("first_line", "lacking_hours"),
    [
        (line(0, 18, 1), [6]),
        (line(0, 18, 1, kind="volume"), [6]),
        (line(0, 24, 1, hours=20), [4]),
        (line(0, 23.6, 1), []),
        (line(0, 18, 1)._replace(is_whole=True), []),
    ],
    ids=["cut", "a volume", "one of two daily rows", "minutes", "a delivery that is known to be whole"],
)
def test_observed_hours_without_rows_are_lacking(first_line, lacking_hours):
    days = calendar()
    billed = match_bill([BilledMonth(0, 240 * HOUR, [first_line])], days, stays(days, 0, 24))
    assert [seconds / HOUR for seconds in billed[days[0]].lacking.values()] == lacking_hours


def hours_lacking(days, own, *lines):
    billed = match_bill([BilledMonth(0, 240 * HOUR, list(lines))], days, own)
    return sum(seconds for cost in billed.values() for seconds in cost.lacking.values()) / HOUR


@pytest.mark.parametrize(("billed_hours", "lacking"), [(24, 0), (18, 6)])
def test_an_instance_that_is_two_nodes_at_once_needs_only_one_days_rows(billed_hours, lacking):
    days = calendar()
    (one,) = stays(days, 0, 24)
    of_one_class = [one._replace(seconds=2 * DAY, observed_seconds=2 * DAY)]
    for own in (of_one_class, [one, one._replace(group=2)]):
        assert hours_lacking(days, own, line(0, billed_hours, 1)) == lacking


def test_daily_rows_from_another_time_zone_lack_nothing_of_a_machine_that_was_stopped():
    """It is stopped from hour 18 to hour 30, and midnight is at hour 16."""
    days = calendar(offset=-8)
    before, stopped = stays(days, 0, 40)
    own = [before, stopped._replace(seconds=12 * HOUR, observed_seconds=12 * HOUR)]
    assert hours_lacking(days, own, line(0, 24, 1, hours=18), line(24, 48, 1, hours=10)) == 0


def test_a_last_hour_that_has_only_other_peoples_rows_does_not_end_the_day():
    assert match(calendar(), (0, 240), line(0, 23, 1)._replace(is_whole=True), reach=24) == {}


_RANGES = st.tuples(st.integers(0, 200), st.integers(1, 30)).map(lambda pair: (pair[0], sum(pair)))
_LINES = st.tuples(_RANGES, st.floats(-5, 50), st.sampled_from(["compute", "other", "volume"]))


@given(_RANGES, st.lists(_LINES, max_size=6), st.integers(0, 23))
def test_every_cost_ends_up_in_exactly_one_place(node, lines, first_hour):
    days, node = calendar(counted=(first_hour, 240)), (node[0] + first_hour, node[1] + first_hour)
    month = BilledMonth(0, 300 * HOUR, [line(*hours, cost, kind=kind) for hours, cost, kind in lines])
    parts = [
        amount
        for day in match_bill([month], days, stays(days, *node)).values()
        for amount in (*day.instances.values(), *day.volumes.values(), *day.items.values(), day.unallocated)
    ]
    assert sum(parts) == pytest.approx(sum(cost for _, cost, _ in lines), abs=1e-9)

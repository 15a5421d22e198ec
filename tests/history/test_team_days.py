"""The figures behind a period's chart of teams. Times are minutes after noon on 2 March."""

from datetime import date

import pytest

from tests.support.billing import machine, priced, team_pod
from tests.support.history import DAY

PODS = team_pod("shop", "web", cpu=2, gib=8), team_pod("train", "ml", cpu=1, gib=4)
WHOLE_DAYS = [date(2026, 3, day) for day in (3, 4, 5)]  # The first is sealed.


def test_each_whole_day_has_the_lines_of_its_statement(history):
    history.settings = priced(1)
    history.snapshot_series(0, 4 * DAY, *PODS, nodes=[machine()], step=2 * DAY)

    chart = history.usage(0, 4 * DAY).team_days

    assert (chart.unit, chart.partial) == ("USD", set())
    assert chart.amounts == dict.fromkeys(WHOLE_DAYS, pytest.approx({"web": 12, "ml": 6, "(idle)": 6}))
    assert history.usage(0, 2 * DAY).team_days is None


def test_without_prices_the_days_are_in_core_hours(history):
    history.snapshot_series(0, 4 * DAY, *PODS, nodes=[machine()], step=2 * DAY)

    chart = history.usage(0, 4 * DAY).team_days

    assert (chart.unit, chart.amounts) == ("core-hours", {day: {"web": 48, "ml": 24} for day in WHOLE_DAYS})


def test_a_day_with_an_unpriced_node_is_partial(history):
    history.settings = priced(1)
    history.snapshot_series(0, 4 * DAY, *PODS, nodes=[machine(), machine("other", "c5.large")], step=2 * DAY)

    assert history.usage(0, 4 * DAY).team_days.partial == set(WHOLE_DAYS)

import pytest

from report.tables.runs import WorkloadRuns
from tests.support.outcomes import recorded_run


def compare(run, others):
    return WorkloadRuns([run, *others]).compare(run)


def test_the_usual_is_the_median_of_the_last_ten_runs_that_did_not_fail():
    old = [recorded_run(number, core_hours=50) for number in range(20)]
    recent = [recorded_run(20 + number, core_hours=hours) for number, hours in enumerate([2] * 9 + [40])]
    left_out = [recorded_run(30 + number, state="FAILED", core_hours=9) for number in range(9)]
    left_out += [recorded_run(40, is_cut=True), recorded_run(60, core_hours=9)]

    comparison = compare(recorded_run(50, core_hours=6), old + recent + left_out)

    assert (comparison.usual.run_count, comparison.cost_ratio, comparison.is_priced) == (10, 3, False)


def test_one_other_run_is_no_usual():
    assert compare(recorded_run(2), [recorded_run(1)]) is None


def test_core_hours_stand_in_where_a_run_has_no_price():
    others = [recorded_run(1, cost=1), recorded_run(2, cost=1)]
    assert compare(recorded_run(5, cost=4), others).cost_ratio == 4
    assert compare(recorded_run(5, cost=4), [*others, recorded_run(3)]).cost_ratio == 1


@pytest.mark.parametrize(
    ("count", "usual", "run", "expected"),
    [
        (3, (1, 600), (2, 1199), (True, False)),
        (3, (1, 600), (1.9, 1200), (False, True)),
        (3, (0.01, 20), (0.1, 200), (False, False)),
        (2, (1, 600), (9, 6000), (False, False)),
    ],
    ids=["twice the cost", "twice the time", "too small to matter", "too little evidence"],
)
def test_what_is_far_above_the_usual(count, usual, run, expected):
    others = [recorded_run(number, core_hours=usual[0], seconds=usual[1]) for number in range(count)]
    comparison = compare(recorded_run(9, core_hours=run[0], seconds=run[1]), others)
    assert (comparison.costs_far_more, comparison.takes_far_longer) == expected

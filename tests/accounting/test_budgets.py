from datetime import date, timedelta
from zoneinfo import ZoneInfo

import pytest

from report.accounting.budgets import DayCost, TeamDays, assess_budget, find_causes, find_jump
from report.accounting.periods import HOUR, midnight, period_containing

BERLIN = ZoneInfo("Europe/Berlin")
FIRST = date(2026, 4, 1)
APRIL = period_containing("month", midnight(FIRST, BERLIN), BERLIN)
UNPRICED = DayCost(None, None, fully_priced=False)


def days(*costs, first=FIRST, hours_missing=0):
    by_day = {
        first + timedelta(days=index): cost if isinstance(cost, DayCost) else DayCost(cost, cost)
        for index, cost in enumerate(costs)
    }
    until = midnight(first + timedelta(days=len(costs)), BERLIN) - hours_missing * HOUR
    return TeamDays(by_day, midnight(first, BERLIN), until)


def jump_on_last(*costs):
    history = days(*costs)
    return find_jump(period_containing("day", history.until - 1, BERLIN), history)


@pytest.mark.parametrize(
    ("history", "spent", "projected"),
    [
        pytest.param(days(10, 10), 20, None, id="two days are too few"),
        pytest.param(days(10, 10, 5, hours_missing=12), 25, None, id="a day under way is not whole"),
        pytest.param(days(10, 10, 10, 5, hours_missing=12), 35, 300, id="the rest of today is projected"),
        pytest.param(days(100, *[10] * 7), 170, 390, id="only the last seven days set the rate"),
        pytest.param(days(10, 10, 10, first=date(2026, 4, 21)), 30, 100, id="unknown days are not invented"),
        pytest.param(days(*[9] * 7, 1, 1, first=date(2026, 3, 25)), 2, None, id="last month does not count"),
        pytest.param(days(UNPRICED, 10, 10, 10), 30, 290, id="an unpriced day is not a free one"),
        pytest.param(days(*[10] * 32), 300, 300, id="a month that is over"),
    ],
)
def test_spent_and_projected(history, spent, projected):
    budget = assess_budget(250, "USD", APRIL, history)
    assert (budget.spent, budget.remaining, budget.projected) == (spent, 250 - spent, projected)


def test_a_projection_says_what_it_assumes_and_what_it_lacks():
    assumption = assess_budget(1, "EUR", APRIL, days(UNPRICED, 9, 10, 11, first=date(2026, 4, 5))).assumption
    assert "10.00 EUR a day, which is the mean of the last 3 whole days" in assumption
    assert "The history begins on 2026-04-05" in assumption
    assert "has no price" in assumption


def test_a_budget_is_unknown_without_prices_and_is_not_passed_when_just_reached():
    assert assess_budget(1, "USD", APRIL, days(UNPRICED)) is None
    assert not assess_budget(0.3, "USD", APRIL, days(0.1, 0.2)).is_passed


@pytest.mark.parametrize(
    ("costs", "usual"),
    [
        pytest.param([10, 11, 9, 10, 10, 25], 10, id="more than twice the usual"),
        pytest.param([10, 11, 9, 10, 10, 19], None, id="less than twice"),
        pytest.param([10, 10, 10, 10, 90], None, id="too few days"),
        pytest.param([0.1] * 5 + [0.9], None, id="only cents"),
        pytest.param([10] * 5 + [30, 30], None, id="the second day of one jump"),
        pytest.param([10] * 5 + [30, 90], 10, id="a further jump"),
        pytest.param([40, *[10] * 6] * 2 + [40], None, id="a weekly job"),
        pytest.param([10] * 7 + [40, *[10] * 6, 40], 10, id="a second spike is not yet a pattern"),
        pytest.param([DayCost(1, 1, False)] * 5 + [30], None, id="prices were added"),
        pytest.param([10] * 5 + [DayCost(50, 10)], None, id="only its share of idle cost rose"),
    ],
)
def test_what_counts_as_a_jump(costs, usual):
    jump = jump_on_last(*costs)
    assert (jump and jump.usual) == usual


def test_a_jump_is_put_down_to_the_workloads_that_rose_and_not_to_the_largest():
    jump = jump_on_last(*[10] * 5, 30)
    steady, day = dict.fromkeys(jump.usual_days, 4), jump.day.first_day
    workloads = {"a/steady": steady | {day: 4.1}, "a/grown": steady | {day: 9}, "a/new": {day: 15}}
    assert find_causes(jump, workloads) == [("a/new", 15, 0), ("a/grown", 9, 4)]

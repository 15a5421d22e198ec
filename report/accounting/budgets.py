"""Compare a team's daily costs with its monthly budget, and with what its days usually cost."""

from collections.abc import Mapping
from datetime import date, timedelta
from math import fsum
from statistics import fmean, median
from typing import NamedTuple

from msgspec import Struct

from report.accounting.periods import DAY, Period, period_containing
from report.formatting import count_text, fixed_text

PROJECTION_DAYS = 7  # A whole week, so that weekdays and weekends count as they do in a month.
MIN_PROJECTION_DAYS = 3
USUAL_DAYS = 14
_MIN_USUAL_DAYS = 5
_JUMP_RATIO = 2
_MIN_JUMP = 1  # In the currency's unit. It keeps a team that costs cents from getting alerts.
_SIMILAR_RATIO = 1.5  # A day that costs less than this many times another is like that one.
_MIN_CAUSE_SHARE = 0.05


class DayCost(NamedTuple):
    """A team's figures on one day. The costs are None if nothing that it held has a price."""

    total: float | None = 0
    direct: float | None = 0
    fully_priced: bool = True
    core_hours: float = 0


class TeamDays(NamedTuple):
    """One team's days, from a history that covers the time from `since` up to `until`."""

    costs: Mapping[date, DayCost]
    since: int
    until: int

    def whole_days(self, last: Period, count: int) -> dict[date, DayCost]:
        """Return those of the `count` days up to `last` that are covered entirely and have a cost, oldest first."""
        days = [last]
        while len(days) < count:
            days.insert(0, days[0].previous)
        covered = (day.first_day for day in days if self.since <= day.start and day.end <= self.until)
        costs = {day: self.costs.get(day, DayCost()) for day in covered}
        return {day: cost for day, cost in costs.items() if cost.total is not None}


class Budget(Struct, frozen=True, kw_only=True):
    """How a calendar month's cost stands against its budget. `remaining` is negative once that is passed."""

    month: date
    last_day: date  # The last one that `spent` includes, perhaps only in part.
    currency: str
    amount: float
    spent: float
    remaining: float
    projected: float | None  # It is None while there are too few days, and `spent` once the month is over.
    month_is_over: bool
    fully_priced: bool
    assumption: str  # What the projection assumes, or why there is none.

    @property
    def is_passed(self) -> bool:
        return self.remaining < 0

    @property
    def is_on_course_to_pass(self) -> bool:
        return not self.is_passed and self.projected is not None and self.projected > self.amount

    @property
    def calls_for_alert(self) -> bool:
        return self.is_passed or self.is_on_course_to_pass


class Jump(NamedTuple):
    """A day whose direct cost is far above the median of the days before it."""

    day: Period
    cost: float
    usual: float
    usual_days: list[date]


class Cause(NamedTuple):
    """A workload that cost more than usual on the day of a jump."""

    workload: str
    cost: float
    usual: float


def assess_budget(
    amount: float, currency: str, month: Period, days: TeamDays, *, spent: float | None = None
) -> Budget | None:
    """Return the budget as of `days.until`, or None if the team's cost is unknown.

    `spent` is the total of the month's own statement, whose rounding may differ by a cent from that of its days.
    """
    until = min(days.until, month.end)
    last_day = period_containing("day", until - 1, month.zone).first_day
    in_month = [cost for day, cost in days.costs.items() if month.first_day <= day <= last_day]
    known = [cost.total for cost in in_month if cost.total is not None]
    if in_month and not known:
        return None
    spent = round(fsum(known) if spent is None else spent, 2)
    projected, assumption = _project(spent, currency, month, days._replace(until=until))
    if days.since > month.start:
        first_day = period_containing("day", days.since, month.zone).first_day
        assumption += f" The history begins on {first_day}, so the month's earlier cost is not counted."
    if not (fully_priced := all(cost.fully_priced for cost in in_month)):
        assumption += " Some of the team's usage has no price, so the true cost is higher."
    return Budget(
        month=month.first_day,
        last_day=last_day,
        currency=currency,
        amount=amount,
        spent=spent,
        remaining=round(amount - spent, 2),
        projected=projected,
        month_is_over=until == month.end,
        fully_priced=fully_priced,
        assumption=assumption,
    )


def find_jump(day: Period, days: TeamDays) -> Jump | None:
    """Return the jump on this day, unless it continues the day before or is the same each week.

    It looks at direct cost, since a team's share of idle cost can jump because of what others do.
    """
    window = days.whole_days(day, USUAL_DAYS + 1)
    if (today := window.pop(day.first_day, None)) is None:
        return None
    # A day that lacked some prices would make the first fully priced one look like a jump.
    earlier = {
        key: cost.direct or 0 for key, cost in window.items() if cost.fully_priced >= today.fully_priced
    }
    if len(earlier) < _MIN_USUAL_DAYS:
        return None
    cost, usual = today.direct or 0, median(earlier.values())
    if cost < max(usual * _JUMP_RATIO, usual + _MIN_JUMP):
        return None
    is_similar = {key: cost < other * _SIMILAR_RATIO for key, other in earlier.items()}
    same_weekday = [
        similar for key, similar in is_similar.items() if key.weekday() == day.first_day.weekday()
    ]
    if is_similar.get(day.first_day - timedelta(days=1)) or (same_weekday and all(same_weekday)):
        return None
    return Jump(day, cost, usual, list(earlier))


def find_causes(jump: Jump, workloads: Mapping[str, Mapping[date, float]]) -> list[Cause]:
    """Return the workloads behind a jump, the largest rise first. Beside that one, small rises are left out."""
    causes = (
        Cause(name, costs.get(jump.day.first_day, 0), median(costs.get(day, 0) for day in jump.usual_days))
        for name, costs in sorted(workloads.items())
    )
    risen = sorted(
        (each for each in causes if each.cost > each.usual), key=lambda each: each.usual - each.cost
    )
    least = (risen[0].cost - risen[0].usual) * _MIN_CAUSE_SHARE if risen else 0
    return [cause for cause in risen if cause.cost - cause.usual >= max(least, 0.005)]


def _project(spent: float, currency: str, month: Period, days: TeamDays) -> tuple[float | None, str]:
    if days.until == month.end:
        return spent, "The month has ended."
    yesterday = period_containing("day", days.until, month.zone).previous
    recent = days.whole_days(yesterday, PROJECTION_DAYS)
    costs = [cost.total or 0 for day, cost in recent.items() if day >= month.first_day]
    if len(costs) < MIN_PROJECTION_DAYS:
        return None, (
            f"There is no projection yet: it needs {MIN_PROJECTION_DAYS} whole days of the month, "
            f"and has {len(costs)}."
        )
    daily = fmean(costs)
    return round(spent + daily * (month.end - days.until) / DAY, 2), (
        f"The projection assumes that the rest of the month costs {fixed_text(daily)} {currency} a day, "
        f"which is the mean of the last {count_text(len(costs), 'whole day')}."
    )

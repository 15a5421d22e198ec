"""Find the figures in which a period's report differs from the one that was published.

Only hours, costs and who bears them count. New columns, findings and the comparison with the period before do not.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from math import isclose
from operator import attrgetter
from typing import Any

from report.formatting import money_text, number_text
from report.tables.period import ChargebackRow, Difference, PeriodReport

# What to call each figure, by its column.
_COSTS = {
    "total_cost": "the cost",
    "direct_cost": "the direct cost",
    "shared_cost": "the shared cost",
    "idle_cost": "the idle cost",
}
_HOURS = {
    "cpu_core_hours": "the core-hours",
    "memory_gib_hours": "the GiB-hours",
    "gpu_hours": "the GPU-hours",
}
_get_hours = attrgetter(*(f"hours.{column}" for column in _HOURS))


def statement_differences(old: PeriodReport, new: PeriodReport) -> list[Difference]:
    """Compare the totals and each team's line. The teams whose cost changed most come first."""
    old_teams, new_teams = ({(row.cluster, row.team): row for row in report.teams} for report in (old, new))
    name_clusters = len({cluster for cluster, _ in old_teams | new_teams}) > 1
    by_team = [
        difference
        for key in sorted(old_teams | new_teams)
        for difference in _line_differences(*key, old_teams.get(key), new_teams.get(key), name_clusters)
    ]
    by_team.sort(key=lambda row: (row.column not in _COSTS, -abs((row.after or 0) - (row.before or 0))))
    return [*total_differences(old, new), *by_team]


def total_differences(old: PeriodReport, new: PeriodReport) -> Iterator[Difference]:
    """Compare what `report.json` has: whether it is final, the total cost and the total hours."""
    if old.final and not new.final:
        yield Difference(
            message="The statement is provisional again, since some of its hours can still change."
        )
    (before, was), (after, now) = (
        (cost.total_cost, cost.currency) if cost else (None, None) for cost in (old.cost, new.cost)
    )
    if (before, was) != (after, now):
        message = f"The total cost changed from {money_text(before, was)} to {money_text(after, now)}."
        yield Difference(message=message, column="total_cost", before=before, after=after)
    for column, label in _HOURS.items():
        before, after = (getattr(report.totals, column, None) for report in (old, new))
        if not _is_same(before, after):
            message = f"In all, {label} changed from {number_text(before)} to {number_text(after)}."
            yield Difference(message=message, column=column, before=before, after=after)


def rows_differ(
    old: Iterable[Any], new: Iterable[Any], keys: Sequence[str], hours: Sequence[str] = ()
) -> bool:
    """Return whether two sorted tables differ in their `keys`, cost or `hours`. Neither is held in memory."""
    get_exact, get_hours = attrgetter("cluster", "cost", *keys), attrgetter(*hours) if hours else _get_hours
    return any(
        before is None
        or after is None
        or get_exact(before) != get_exact(after)
        or not all(map(_is_same, get_hours(before), get_hours(after)))
        for before, after in zip_longest(old, new)
    )


def _line_differences(
    cluster: str, team: str, old: ChargebackRow | None, new: ChargebackRow | None, name_cluster: bool
) -> Iterator[Difference]:
    """Yield the first cost and the first kind of hours that differ. The rest follows from those."""
    subject = f"{team} in {cluster}" if name_cluster else team

    def difference(column: str, label: str, figures: Sequence[Any], texts: Iterable[str]) -> Difference:
        was, now = (text if row else "nothing" for text, row in zip(texts, (old, new), strict=True))
        message = f"For {subject}, {label} changed from {was} to {now}."
        before, after = figures
        return Difference(
            message=message, cluster=cluster, team=team, column=column, before=before, after=after
        )

    currencies = [row.currency if row else None for row in (old, new)]
    for column, label in _COSTS.items():
        costs = [getattr(row, column, None) for row in (old, new)]
        if costs[0] != costs[1] or (costs[0] is not None and currencies[0] != currencies[1]):
            yield difference(column, label, costs, map(money_text, costs, currencies))
            break
    for column, label in _HOURS.items():
        hours = [getattr(row.hours, column) if row else 0 for row in (old, new)]
        if not _is_same(*hours):
            yield difference(column, label, hours, map(number_text, hours))
            break


def _is_same(before: float | None, after: float | None) -> bool:
    """The last digits of a sum of hours depend on the order of its parts."""
    if before is None or after is None:
        return before is after
    return isclose(before, after, rel_tol=1e-9, abs_tol=1e-7)

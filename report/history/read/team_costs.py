"""Read what each team cost on each day, over all clusters. It comes from the public views, so SQL can check it."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import date
from typing import NamedTuple

from sqlalchemy import Boolean, Connection, Date, column, select, table

from report.accounting.budgets import DayCost
from report.accounting.periods import Period, periods_between
from report.tables.resources import sum_of_known
from report.tables.trends import TeamDays

_STATEMENT_LINES = table(
    "daily_chargeback",
    column("day", Date),
    column("fully_priced", Boolean),
    *map(column, ("cluster", "team", "currency", "total_cost", "direct_cost", "cpu_core_hours")),
)
_WORKLOAD_COSTS = table(
    "daily_costs", column("day", Date), *map(column, ("team", "namespace", "workload", "cost"))
)

WorkloadCosts = Mapping[str, Mapping[date, float]]  # By NAMESPACE/WORKLOAD, and then by day.


class DailyCosts(NamedTuple):
    """`currency` is None, and no cost is known, if there are no prices or if the clusters' currencies differ."""

    currency: str | None
    by_team: Mapping[str, Mapping[date, DayCost]]


def read_daily_costs(
    connection: Connection, first_day: date, last_day: date, cluster: str | None = None
) -> DailyCosts:
    """Read each team's line on these days and those between them, in one cluster or in all."""
    query = select(_STATEMENT_LINES).where(_STATEMENT_LINES.c.day.between(first_day, last_day))
    rows = connection.execute(query.where(_STATEMENT_LINES.c.cluster == cluster) if cluster else query).all()
    currencies = {row.currency for row in rows if row.currency}
    currency = currencies.pop() if len(currencies) == 1 else None
    lines = defaultdict(list)
    for row in rows:
        lines[row.team, row.day].append(row)
    by_team: dict[str, dict[date, DayCost]] = defaultdict(dict)
    for (team, day), by_cluster in lines.items():
        by_team[team][day] = DayCost(
            total=sum_of_known(row.total_cost for row in by_cluster if currency),
            direct=sum_of_known(row.direct_cost for row in by_cluster if currency),
            fully_priced=all(row.fully_priced for row in by_cluster),
            core_hours=sum(row.cpu_core_hours for row in by_cluster),
        )
    return DailyCosts(currency, dict(by_team))


def read_team_days(
    connection: Connection, period: Period, cluster: str | None, *, in_money: bool
) -> TeamDays | None:
    """Read the lines of the days that lie entirely in the period, unless there are fewer than two of those."""
    touched = periods_between("day", period.start, period.end - 1, period.zone)
    days = [day.first_day for day in touched if period.start <= day.start and day.end <= period.end]
    if len(days) < 2:
        return None
    costs = read_daily_costs(connection, days[0], days[-1], cluster)
    currency = costs.currency if in_money else None
    amounts: dict[date, dict[str, float]] = {day: {} for day in days}
    partial = set()
    for team, by_day in costs.by_team.items():
        for day, cost in by_day.items():
            if (amount := cost.total if currency else cost.core_hours) is not None:
                amounts[day][team] = amount
            if currency and not cost.fully_priced:
                partial.add(day)
    return TeamDays(unit=currency or "core-hours", amounts=amounts, partial=partial)


def read_workload_costs(
    connection: Connection, teams: Collection[str], first_day: date, last_day: date
) -> dict[str, WorkloadCosts]:
    """Read the direct cost of these teams' workloads on these days and those between them."""
    view = _WORKLOAD_COSTS.c
    query = select(_WORKLOAD_COSTS).where(view.day.between(first_day, last_day), view.team.in_(teams))
    costs: dict[str, dict[str, dict[date, float]]] = {team: defaultdict(dict) for team in teams}
    for row in connection.execute(query):
        days = costs[row.team][f"{row.namespace}/{row.workload}"]
        days[row.day] = days.get(row.day, 0) + (row.cost or 0)
    return dict(costs)

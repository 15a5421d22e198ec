"""Read what each team cost on each day, over all clusters. It comes from the public views, so SQL can check it."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import date
from typing import NamedTuple

from sqlalchemy import Boolean, Connection, Date, column, select, table

from report.accounting.budgets import DayCost
from report.iterables import group_by, sum_of_known

_STATEMENT_LINES = table(
    "daily_chargeback",
    column("day", Date),
    column("fully_priced", Boolean),
    *map(column, ("team", "currency", "total_cost", "direct_cost", "cpu_core_hours")),
)
_WORKLOAD_COSTS = table(
    "daily_costs", column("day", Date), *map(column, ("team", "namespace", "workload", "cost"))
)

WorkloadCosts = Mapping[str, Mapping[date, float]]  # By NAMESPACE/WORKLOAD, and then by day.


class DailyCosts(NamedTuple):
    """`currency` is None, and no cost is known, if there are no prices or if the clusters' currencies differ."""

    currency: str | None
    by_team: Mapping[str, Mapping[date, DayCost]]


def read_daily_costs(connection: Connection, first_day: date, last_day: date) -> DailyCosts:
    """Read each team's line on these days and those between them."""
    query = select(_STATEMENT_LINES).where(_STATEMENT_LINES.c.day.between(first_day, last_day))
    rows = connection.execute(query).all()
    currencies = {row.currency for row in rows if row.currency}
    currency = currencies.pop() if len(currencies) == 1 else None
    lines = group_by(rows, lambda row: (row.team, row.day))
    by_team: dict[str, dict[date, DayCost]] = defaultdict(dict)
    for (team, day), by_cluster in lines.items():
        by_team[team][day] = DayCost(
            total=sum_of_known(row.total_cost for row in by_cluster if currency),
            direct=sum_of_known(row.direct_cost for row in by_cluster if currency),
            fully_priced=all(row.fully_priced for row in by_cluster),
            core_hours=sum(row.cpu_core_hours for row in by_cluster),
        )
    return DailyCosts(currency, dict(by_team))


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

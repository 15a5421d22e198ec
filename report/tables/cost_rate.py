"""What a cluster and its teams cost an hour and a month, at the rate of the latest snapshot."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from math import fsum
from typing import NamedTuple

from report.accounting.periods import HOURS_PER_MONTH
from report.accounting.statement import (
    CostBasis,
    apportion,
    combine_bases,
    nearest_cent,
    statement_order,
    to_microcents,
)
from report.accounting.team_rules import IDLE, SHARED
from report.tables.columns import Row

_HOURLY_DECIMALS = 6  # A small team's hour costs far less than a cent.


class HourlyCost(NamedTuple):
    """A line of the statement of one hour."""

    cost: float | None
    fully_priced: bool
    basis: CostBasis | None


class CostRate(Row, frozen=True, kw_only=True):
    """Direct, shared and idle cost together. The costs are None if nothing of them has a price."""

    currency: str
    hourly_cost: float | None
    monthly_cost: float | None
    fully_priced: bool
    cost_basis: CostBasis | None


class CostRateRow(Row, frozen=True, kw_only=True):
    taken_at: datetime
    cluster: str
    team: str
    rate: CostRate


def build_cost_rates(
    cluster: str, taken_at: datetime, currency: str, costs: Mapping[str, HourlyCost]
) -> list[CostRateRow]:
    """Return a row for each team, and then `(shared)` and `(idle)`. They add up to the rounded total."""
    teams = sorted(costs, key=statement_order)
    known = {team: cost for team in teams if (cost := costs[team].cost) is not None}
    hourly, monthly = _round_together(known, 1, _HOURLY_DECIMALS), _round_together(known, HOURS_PER_MONTH, 2)
    rates = {
        team: CostRate(
            currency=currency,
            hourly_cost=hourly.get(team),
            monthly_cost=monthly.get(team),
            fully_priced=costs[team].fully_priced,
            cost_basis=costs[team].basis,
        )
        for team in teams
    }
    return [
        CostRateRow(taken_at=taken_at, cluster=cluster, team=team, rate=rate)
        for team, rate in rates.items()
        if known and (team not in (IDLE, SHARED) or rate.monthly_cost != 0 or not rate.fully_priced)
    ]


def total_rate(rows: Sequence[CostRateRow], cluster_count: int = 1) -> CostRate | None:
    """Add up the rows of so many clusters, or return None if there are none or their currencies differ."""
    rates = [row.rate for row in rows]
    if len({rate.currency for rate in rates}) != 1:
        return None
    has_every_cluster = len({row.cluster for row in rows}) == cluster_count
    return CostRate(
        currency=rates[0].currency,
        hourly_cost=round(fsum(rate.hourly_cost or 0 for rate in rates), _HOURLY_DECIMALS),
        monthly_cost=round(fsum(rate.monthly_cost or 0 for rate in rates), 2),
        fully_priced=has_every_cluster and all(rate.fully_priced for rate in rates),
        cost_basis=combine_bases(rate.cost_basis for rate in rates),
    )


def _round_together(hourly: Mapping[str, float], hours: int, decimals: int) -> dict[str, float]:
    """Round the costs of so many hours as a statement does, but to any number of decimals."""
    exact = {team: to_microcents(cost * hours * 10 ** (decimals - 2)) for team, cost in hourly.items()}
    units = apportion(nearest_cent(sum(exact.values())), exact)
    return {team: count / 10**decimals for team, count in units.items()}

"""Build the statement: each team's line, the items behind it, and the totals."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import accumulate
from typing import Any, NamedTuple

from report.accounting.periods import Period, periods_between
from report.accounting.statement import (
    FIXED,
    CostBasis,
    RoundedCosts,
    as_money,
    combine_bases,
    statement_order,
)
from report.accounting.team_rules import IDLE, SHARED
from report.tables.period import ChargebackRow, ChargeRow, Hours, Statement
from report.tables.period.cost_allocation import ClusterUsage, CostAllocation, efficiency_cells
from report.tables.trends import TeamsByDay


class _Cost(NamedTuple):
    cents: int
    fully_priced: bool
    basis: CostBasis | None


def build_team_rows(allocation: CostAllocation) -> list[ChargebackRow]:
    """Return one cluster's rows of `chargeback.csv`."""
    usage, cents, previous = allocation.usage, allocation.cents, allocation.previous
    previous_cents = _comparable_previous(allocation)
    totals = allocation.totals_by(lambda account: account.team)
    samples = allocation.samples_by(lambda account: account.team)
    rows = []
    for team in _listed_teams(allocation):
        total = cents.team_total(team)
        cells = allocation.head | efficiency_cells(samples.get(team))
        if usage.pricing:
            cells.update(currency=usage.pricing.currency, fully_priced=usage.teams[team].fully_priced)
        if total is not None:
            cells.update(
                direct_cost=as_money(cents.direct.get(team, 0)),
                shared_cost=as_money(cents.shared[team]),
                idle_cost=as_money(cents.idle[team]),
                total_cost=as_money(total),
                cost_basis=usage.teams[team].basis,
            )
        if previous and previous_cents:
            cells |= _change_cells(total, previous_cents.team_total(team) if team in previous.teams else 0)
        hours = totals[team].hours if team in totals else Hours()
        rows.append(ChargebackRow(**cells, team=team, hours=hours))
    return rows


def build_charge_rows(allocation: CostAllocation) -> Iterator[ChargeRow]:
    """Yield one cluster's rows of `chargeback_detail.csv`. A team's rows add up to its line."""
    counts = Counter(item.account.team for item in allocation.items)
    starts = dict(zip(counts, accumulate(counts.values(), initial=0), strict=False))
    for team in _listed_teams(allocation):
        for index in range(counts[team]):
            item = allocation.items[starts[team] + index]
            run = None if item.run is None else allocation.details.runs[item.run]
            yield ChargeRow(
                **allocation.cells(item.cents, item.fully_priced, item.basis),
                team=team,
                item="run" if run else "workload",
                namespace=item.account.namespace,
                workload_kind=item.account.workload_kind,
                workload=item.account.workload,
                name=run.name if run else None,
                run_id=run.run_id if run else None,
                hours=item.hours,
            )
        yield from (
            ChargeRow(**allocation.cells(*cost), team=team, item=kind, name=name, hours=Hours())
            for kind, name, cost in _other_items(allocation, team)
            if cost.cents
        )


def build_statement(
    allocations: Sequence[CostAllocation], retired: Sequence[ClusterUsage]
) -> Statement | None:
    """Add up all clusters, or return None if nothing has a price or the currencies differ.

    `retired` is the previous period of the clusters that have no part in this one.
    """
    usages = [allocation.usage for allocation in allocations]
    currencies = {usage.pricing.currency for usage in usages if usage.pricing}
    if len(currencies) != 1 or not any(usage.has_cost for usage in usages):
        return None
    clusters = [allocation.cents for allocation in allocations]
    total, currency = sum(cents.total for cents in clusters), currencies.pop()
    return Statement(
        currency=currency,
        total_cost=total / 100,
        direct_cost=sum(sum(cents.direct.values()) for cents in clusters) / 100,
        shared_cost=sum(sum(cents.shared.values()) for cents in clusters) / 100,
        idle_cost=sum(sum(cents.idle.values()) for cents in clusters) / 100,
        node_cost=sum(sum(cents.nodes.values()) for cents in clusters) / 100,
        fargate_cost=sum(cents.fargate for cents in clusters) / 100,
        fixed_cost=sum(cents.fixed for cents in clusters) / 100,
        volume_cost=sum(sum(cents.volumes.values()) for cents in clusters) / 100,
        item_cost=sum(sum(cents.items.values()) - cents.fixed for cents in clusters) / 100,
        cost_basis=combine_bases(usage.basis for usage in usages),
        fully_priced=all(usage.pricing and not usage.unpriced for usage in usages),
        **_change_cells(total, _previous_total(allocations, retired, currency)),
    )


def build_team_days(
    period: Period, usages: Sequence[ClusterUsage], cost: Statement | None
) -> TeamsByDay | None:
    """Add up all clusters' lines on the days that lie entirely in the period, if there are at least two of those."""
    touched = periods_between("day", period.start, period.end - 1, period.zone)
    days = {
        day.start: day.first_day for day in touched if period.start <= day.start and day.end <= period.end
    }
    if len(days) < 2:
        return None
    amounts: dict[date, dict[str, float]] = {day: {} for day in days.values()}
    partial = set()
    for usage in usages:
        for line in usage.daily_lines:
            if (day := days.get(int(line.starts_at))) is None:
                continue
            if (amount := line.cost if cost else line.cpu_core_hours) is not None:
                # Ten decimals drop floating-point noise, as they do in the views.
                amounts[day][line.team] = amounts[day].get(line.team, 0) + round(amount, 10)
            if cost and not (usage.pricing and line.priced):
                partial.add(day)
    return TeamsByDay(unit=cost.currency if cost else "core-hours", amounts=amounts, partial=partial)


def change_fraction(current: float | None, previous: float | None) -> float | None:
    """Return the growth, where 0.1 is a tenth more, or None if there was nothing before."""
    return current / previous - 1 if current is not None and previous else None


def _listed_teams(allocation: CostAllocation) -> list[str]:
    """Return the teams that have hours or cost, with `(shared)` and `(idle)` last."""
    usage, cents = allocation.usage, allocation.cents
    with_items = {account.team for account in usage.accounts} | {
        item.team for item in usage.items if item.name
    }
    teams = (team for team in usage.teams if team in with_items or cents.team_total(team))
    return sorted(teams, key=statement_order)


def _other_items(allocation: CostAllocation, team: str) -> Iterator[tuple[str, str | None, _Cost]]:
    """Yield the kind, name and cost of each item of a team's line that is no workload's."""
    cents, usage = allocation.cents, allocation.usage

    def share(amount: int, source: str) -> _Cost:
        line, source_line = usage.teams[team], usage.teams.get(source, usage.teams[team])
        basis = source_line.basis if line.basis == "mixed" else line.basis
        return _Cost(amount, line.fully_priced or source_line.fully_priced, basis)

    for item, (_, basis) in usage.items.items():
        if item.team == team:
            yield "fixed" if item == FIXED else "item", item.name, _Cost(cents.items[item], True, basis)
    if team == SHARED:
        yield "spread", None, share(cents.shared.get(SHARED, 0) - sum(cents.shared.values()), SHARED)
    else:
        yield "shared", None, share(cents.shared.get(team, 0), SHARED)
        yield "idle", None, share(cents.idle.get(team, 0), IDLE)


def _previous_total(
    allocations: Sequence[CostAllocation], retired: Sequence[ClusterUsage], currency: str
) -> int | None:
    """Return None unless every cluster is comparable, since leaving one out would show all its cost as growth."""
    clusters = [
        _comparable_previous(allocation)
        for allocation in allocations
        if allocation.previous and (allocation.previous.has_cost or allocation.usage.has_cost)
    ]
    for usage in retired:
        comparable = usage.pricing and usage.pricing.currency == currency and not usage.unpriced
        clusters.append(usage.in_cents() if comparable else None)
    return sum(cents.total for cents in clusters if cents) if clusters and all(clusters) else None


def _comparable_previous(allocation: CostAllocation) -> RoundedCosts | None:
    """Return the previous period's costs, or None if the two periods differ in what has no price."""

    def unpriced(usage: ClusterUsage) -> set[tuple[str | None, ...]]:
        return {(row.kind, row.instance_type, row.capacity_type) for row in usage.unpriced}

    previous = allocation.previous
    if previous and previous.has_cost and unpriced(previous) == unpriced(allocation.usage):
        return previous.in_cents()
    return None


def _change_cells(cents: int | None, previous: int | None) -> dict[str, Any]:
    return {
        "previous_total_cost": as_money(previous),
        "cost_change_fraction": change_fraction(cents, previous),
    }

"""Build the statement: each team's line, the items behind it, the totals, and the notes on how cost was split."""

from collections.abc import Iterator, Sequence
from typing import Any

from report.accounting.statement import RoundedCosts, as_money
from report.accounting.team_rules import IDLE, SHARED
from report.formatting import join_names, number_text
from report.notices import Notice
from report.tables.period import ChargebackRow, ChargeRow, Hours, Statement, UnpricedRow, total_hours
from report.tables.period.cost_allocation import ClusterUsage, CostAllocation, efficiency_cells, group_by

# For each kind of unpriced pods: what to call them, and a hint.
_UNPRICED_PODS = {
    "fargate": ("Fargate pods", "Set `fargate_rates`."),
    "virtual": ("pods on virtual nodes", "Only Fargate pods whose provisioned size is known can be priced."),
    "no_node": ("pods with no known node", "They pay the day's mean node rate, but no node had a price."),
}


def build_team_rows(allocation: CostAllocation) -> list[ChargebackRow]:
    """Return one cluster's rows of `chargeback.csv`."""
    usage, cents, previous = allocation.usage, allocation.cents, allocation.previous
    previous_cents = _comparable_previous(allocation)
    items = group_by(allocation.items, lambda item: item.account.team)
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
            )
        if previous and previous_cents:
            cells |= _change_cells(total, previous_cents.team_total(team) if team in previous.teams else 0)
        hours = total_hours(item.hours for item in items.get(team, ()))
        rows.append(ChargebackRow(**cells, team=team, hours=hours))
    return rows


def build_charge_rows(allocation: CostAllocation) -> list[ChargeRow]:
    """Return one cluster's rows of `chargeback_detail.csv`. A team's rows add up to its line."""
    items = group_by(allocation.items, lambda item: item.account.team)
    rows = []
    for team in _listed_teams(allocation):
        for item in items.get(team, ()):
            run = None if item.run is None else allocation.details.runs[item.run]
            row = ChargeRow(
                **allocation.cells(item.cents, item.fully_priced),
                team=team,
                item="run" if run else "workload",
                namespace=item.account.namespace,
                workload_kind=item.account.workload_kind,
                workload=item.account.workload,
                name=run.name if run else None,
                run_id=run.run_id if run else None,
                hours=item.hours,
            )
            rows.append(row)
        rows += [
            ChargeRow(**allocation.cells(cents, fully_priced), team=team, item=name, hours=Hours())
            for name, cents, fully_priced in _indirect_items(allocation, team)
            if cents
        ]
    return rows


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
        fully_priced=all(usage.pricing and not usage.unpriced for usage in usages),
        **_change_cells(total, _previous_total(allocations, retired, currency)),
    )


def describe_cost_rules(usages: Sequence[ClusterUsage]) -> list[str]:
    """Return sentences on how cost was split. One that is not true of every priced cluster names its cluster."""
    rules = {usage.cluster: list(_cost_rules(usage)) for usage in usages if usage.pricing}
    sentences = (
        rule if all(rule in others for others in rules.values()) else f"{cluster}: {rule}"
        for cluster, cluster_rules in rules.items()
        for rule in cluster_rules
    )
    return list(dict.fromkeys(sentences))


def cost_notices(usages: Sequence[ClusterUsage]) -> Iterator[Notice]:
    """Warn about mixed currencies, and about everything that has no price."""
    currencies = {usage.pricing.currency for usage in usages if usage.pricing}
    if len(currencies) > 1:
        message = f"The clusters are priced in {join_names(currencies)}, so there is no total."
        yield Notice("warning", "mixed_currencies", f"{message} Use one `currency`.")
    for usage in usages:
        if currencies and not usage.pricing:
            message = f"{usage.cluster} has no prices, so the costs leave it out."
            yield Notice("warning", "unpriced", f"{message} Add price settings to its job.")
        unpriced = group_by(usage.unpriced, lambda row: row.kind)
        if nodes := unpriced.get("node"):
            hours = number_text(sum(row.node_hours or 0 for row in nodes), 1)
            yield Notice(
                "warning",
                "unpriced",
                f"{usage.cluster}: {hours} node-hours have no price, so the costs leave them out "
                f"({join_names(map(_format_node_type, nodes))}). Add them to `prices`, or set `rates`.",
            )
        for kind, (pods, hint) in _UNPRICED_PODS.items():
            if kind in unpriced:
                hours = number_text(sum(row.cpu_core_hours for row in unpriced[kind]), 1)
                message = f"{usage.cluster}: the costs leave out {hours} core-hours of {pods}. {hint}"
                yield Notice("warning", "unpriced", message)


def change_fraction(current: float | None, previous: float | None) -> float | None:
    """Return the growth, where 0.1 is a tenth more, or None if there was nothing before."""
    return current / previous - 1 if current is not None and previous else None


def _listed_teams(allocation: CostAllocation) -> list[str]:
    """Return the teams that have hours or cost, with `(shared)` and `(idle)` last."""
    usage, cents = allocation.usage, allocation.cents
    with_hours = {account.team for account in usage.accounts}
    teams = (team for team in usage.teams if team in with_hours or cents.team_total(team))
    return sorted(teams, key=lambda team: (team == IDLE, team == SHARED, team))


def _indirect_items(allocation: CostAllocation, team: str) -> Iterator[tuple[str, int, bool]]:
    """Yield the name, cents and `fully_priced` of each item of a team's line that is not direct cost."""
    cents, teams = allocation.cents, allocation.usage.teams

    def is_fully_priced(source: str) -> bool:
        return teams[team].fully_priced or source not in teams or teams[source].fully_priced

    if team == SHARED:
        yield "fixed", cents.fixed, True
        yield "spread", cents.shared.get(SHARED, 0) - sum(cents.shared.values()), is_fully_priced(SHARED)
    else:
        yield "shared", cents.shared.get(team, 0), is_fully_priced(SHARED)
        yield "idle", cents.idle.get(team, 0), is_fully_priced(IDLE)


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


def _format_node_type(row: UnpricedRow) -> str:
    return f"{row.instance_type or 'no instance type'} {row.capacity_type or 'of unknown capacity type'}"


def _cost_rules(usage: ClusterUsage) -> Iterator[str]:
    if (pricing := usage.pricing) is None:
        return
    yield (
        f"A node's price is split over its pods' requests, weighting a core {pricing.cpu_weight:g}, a GiB "
        f"{pricing.memory_weight:g} and a GPU {pricing.gpu_weight:g}. What nobody requested is idle."
    )
    if pricing.spread_shared:
        yield "Shared namespaces and the fixed cost are spread over teams by each day's direct cost."
    if pricing.spread_idle:
        yield "Idle cost is spread over teams by what they paid for the same resource that day."
    rates = usage.no_node_rates
    by_unit = {"core": rates.core_hour, "GiB": rates.gib_hour, "GPU": rates.gpu_hour}
    paid = [f"{number_text(rate, 6)} a {unit}-hour" for unit, rate in by_unit.items() if rate is not None]
    if paid:
        yield (
            "Estimated Spark pods, and others with no known node, pay each day's mean node rate out of idle. "
            f"In {pricing.currency}, that came to {', '.join(paid)}."
        )

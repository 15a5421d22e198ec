"""Read what advice needs from the history, and hand it to `report.advice`."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from report.accounting.periods import Period
from report.accounting.statement import as_exact_money
from report.accounting.team_rules import RulesInForce
from report.advice.changes import find_changes
from report.advice.pools import advise_pool
from report.advice.recommendations import ClusterFacts, recommend
from report.history.billing_config import read_team_rules
from report.history.clusters import Cluster
from report.history.read.evidence import read_container_histories, read_measured_until, read_memory_failures
from report.history.read.holdings import Lifetimes
from report.history.read.peaks import PoolReader
from report.history.read.rates import NodeRates
from report.tables.advice import Patch, PoolAdviceRow, RecommendationRow, RequestChangeRow, RequestCosts
from report.tables.packed import pack
from report.tables.period.cost_allocation import ClusterUsage


class ClusterAdvice(NamedTuple):
    recommendations: list[RecommendationRow]
    patches: list[Patch]
    pools: list[PoolAdviceRow]
    changes: list[RequestChangeRow]
    request_costs: Sequence[RequestCosts]


def read_advice(
    connection: Connection, cluster: Cluster, period: Period, usage: ClusterUsage
) -> ClusterAdvice:
    """Return the advice as of the period's end, at the rates in the period's `usage`."""
    if cluster.first_whole_at is None or cluster.last_whole_at is None:
        return ClusterAdvice([], [], [], [], [])
    since = max(cluster.first_whole_at, cluster.lifetimes_kept_from)
    until = min(period.end, cluster.last_whole_at)
    final_team = RulesInForce(read_team_rules(connection, cluster.id), until - 1).apply

    rates = NodeRates(usage)
    lifetimes = Lifetimes(connection, cluster.id, rates, since=since, until=until, period_start=period.start)
    failures = read_memory_failures(connection, cluster.id, period.end)
    facts = ClusterFacts(
        cluster=cluster.name,
        since=since,
        until=until,
        measured_until=read_measured_until(connection, cluster.id, period.end),
        holdings=lifetimes.holdings,
    )
    histories = read_container_histories(
        connection, cluster.id, min(period.end, until + 1), failures, final_team
    )
    advised = recommend(histories, facts)

    def changes() -> Iterator[RequestChangeRow]:
        for workload, pods in lifetimes.of_resized_workloads(final_team):
            kills = [day for days in failures.get(workload, {}).values() for day in days]
            yield from find_changes(
                cluster.name, workload, pods, kills, start=period.start, end=until, known_from=since
            )

    pools = []
    if period.start >= cluster.lifetimes_kept_from and max(period.start, since) < until:
        reader = PoolReader(connection, cluster.id, usage, start=max(period.start, since), end=until)
        currency = usage.pricing.currency if usage.pricing else None
        pools = [
            advise_pool(pool, advised.resizes, cluster=cluster.name, currency=currency)
            for pool in reader.pools()
        ]
    request_costs = pack(
        RequestCosts(
            cluster.name, *account, as_exact_money(cost.cpu_cost or 0), as_exact_money(cost.memory_cost or 0)
        )
        for account, cost in usage.accounts.items()
        if cost.cost is not None and (cost.cpu_cost or cost.memory_cost)
    )
    return ClusterAdvice(advised.rows, advised.patches, pools, list(changes()), request_costs)

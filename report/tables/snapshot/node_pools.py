"""`node_pools.csv`: what each of Karpenter's NodePools has provisioned, against its limits."""

from report.accounting.size import fraction_or_none
from report.census import Census
from report.tables.columns import Row


class PoolPeak(Row, frozen=True, kw_only=True):
    """One resource of a NodePool, in cores, bytes or whole units."""

    node_pool: str
    resource: str
    hard: float | None  # This is the limit, which is None if there is none.
    peak: float
    peak_fraction: float | None


class NodePoolRow(Row, frozen=True, kw_only=True):
    cluster: str
    peak: PoolPeak  # It covers the last seven days, or only this snapshot if there is no history.
    provisioned: float
    provisioned_fraction: float | None


def node_pool_rows(census: Census) -> list[NodePoolRow]:
    """Build a row for each NodePool's CPU and memory, and for each other resource that it limits."""
    rows = []
    for pool in census.node_pools:
        for resource, amount in pool.provisioned.items():
            now = build_pool_peak(pool.name, resource, hard=pool.limits.get(resource), peak=amount)
            rows.append(
                NodePoolRow(
                    cluster=census.cluster,
                    peak=now,
                    provisioned=now.peak,
                    provisioned_fraction=now.peak_fraction,
                )
            )
    return rows


def build_pool_peak(node_pool: str, resource: str, *, hard: int | None, peak: int) -> PoolPeak:
    """Convert a limit and a peak from the scheduler's units."""
    return PoolPeak(
        node_pool=node_pool,
        resource=resource,
        hard=hard / 1000 if hard and resource == "cpu" else hard,
        peak=peak / 1000 if resource == "cpu" else peak,
        peak_fraction=fraction_or_none(peak, hard),
    )

"""`headroom.csv` and `fits.csv`, and the function that builds every table that needs the scheduler's filters."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from report.accounting.size import count_gpus
from report.census import Census
from report.formatting import count_text, join_names
from report.notices import Notice
from report.scheduling.fit import Fit, NodeFit, fit_in_namespace, fit_on_nodes, inventory_caveats
from report.scheduling.manifests import admit_pod
from report.scheduling.node_pools import PoolOffer, find_offers, offer_for, total_copies
from report.scheduling.pending import MAX_PENDING_SHAPES, diagnose_pending_pods
from report.scheduling.pod_shape import NamedShape, PodShape
from report.scheduling.pools import PoolHeadroom, is_in_service, measure_pools
from report.scheduling.quota import QuotaFit
from report.scheduling.reasons import format_requests
from report.scheduling.selectors import format_taint
from report.scheduling.spark_fit import FitTarget, find_executor_targets
from report.scheduling.state import SchedulerState
from report.tables.columns import Row, cores
from report.tables.snapshot.pending import (
    PendingGroupRow,
    PendingRow,
    pending_group_rows,
    pending_notices,
    pending_rows,
)

MAX_FIT_SHAPES = 200


class PoolHeadroomRow(Row, frozen=True, kw_only=True):
    """The free room on a pool's open nodes: those that are not cordoned, unhealthy or leaving."""

    cluster: str
    pool: str | None
    node_count: int
    open_node_count: int
    taints: str | None  # These are on every open node, so a pod must tolerate them to use the pool.
    cpu_free_cores: float | None = None
    memory_free_bytes: int | None = None
    gpu_free: int | None = None
    pod_slots_free: int | None = None
    limiting_resource: str | None = None
    largest_pod_cpu_cores: float | None = None
    largest_pod_memory_bytes: int | None = None
    largest_memory_pod_cpu_cores: float | None = None
    largest_memory_pod_memory_bytes: int | None = None
    cpu_stranded_cores: float | None = None
    memory_stranded_bytes: int | None = None
    gpu_stranded: int | None = None
    node_pools: str | None = None  # These are the NodePools that make its nodes.
    # This is what their limits let them add. Each is None if there is no such limit.
    cpu_scalable_cores: float | None = None
    memory_scalable_bytes: int | None = None
    gpu_scalable: int | None = None


class PoolFitRow(Row, frozen=True, kw_only=True):
    """The copies of a shape that fit in one pool. If no pool is eligible, it has one row without a pool."""

    cluster: str
    kind: str  # This is `shape`, `spark` or `spark_schedule`.
    namespace: str | None
    name: str
    pool: str | None
    fits: int | None  # This ignores quota, and is None if something that we cannot check may reject them.
    fits_on_nodes: int | None  # This is the count by the filters that we do check.
    limited_by: str | None
    cluster_fits: int | None  # This is the count in all pools together, within quota.
    fits_in_quota: int | None
    exact: bool
    requests: str | None
    caveats: str | None
    # A NodePool admits the shape and is under its limits. It is None without NodePools.
    can_scale: bool | None = None
    # This is the most copies that it could add, or None if no limit bounds them.
    scaling_adds: int | None = None
    limiting_quota: str | None = None  # It is set if a quota stops the copies before this pool's nodes do.


class SchedulingTables(Struct, frozen=True, kw_only=True):
    """The tables that come from the scheduler's filters, and their notices."""

    pending: list[PendingRow]
    pending_groups: list[PendingGroupRow]
    pools: list[PoolHeadroomRow]
    fits: list[PoolFitRow]
    notices: list[Notice]
    unread: list[str]  # If this lists `nodes` or `pods`, an empty table does not mean that there is nothing.
    closed_nodes: list[str] = []  # Their free room is no headroom, since they take no new pod.


class _PoolFit(NamedTuple):
    pool: str | None
    copies: int | None
    limited_by: str
    offers: Sequence[PoolOffer] | None = None


def build_scheduling_tables(
    census: Census,
    *,
    shapes: Mapping[str, NamedShape],
    max_pending_shapes: int = MAX_PENDING_SHAPES,
    max_fit_shapes: int = MAX_FIT_SHAPES,
) -> SchedulingTables:
    """Diagnose the pending pods, measure the pools, and count copies of named shapes and Spark executors."""
    state = SchedulerState(census)
    diagnoses = diagnose_pending_pods(state, max_shapes=max_pending_shapes)
    groups = pending_group_rows(census, diagnoses)
    targets = [*_named_targets(shapes), *find_executor_targets(state)]
    fits, left_out = _fit_rows(state, targets, max_fit_shapes)
    return SchedulingTables(
        pending=pending_rows(census, diagnoses),
        pending_groups=groups,
        pools=[_add_scaling(census, _pool_row(census, headroom)) for headroom in measure_pools(state)],
        fits=fits,
        notices=[
            *pending_notices(groups, max_shapes=max_pending_shapes),
            *_headroom_notices(state, left_out, max_fit_shapes),
        ],
        unread=state.unread,
        closed_nodes=[node.name for node in census.nodes if not is_in_service(node)],
    )


def _pool_row(census: Census, headroom: PoolHeadroom) -> PoolHeadroomRow:
    taints = [
        {format_taint(taint) for taint in node.node.spec.taints if taint.effect != "PreferNoSchedule"}
        for node in headroom.open_nodes
    ]
    row = PoolHeadroomRow(
        cluster=census.cluster,
        pool=headroom.pool,
        node_count=len(headroom.nodes),
        open_node_count=len(headroom.open_nodes),
        taints=" ".join(sorted(set.intersection(*taints) if taints else ())) or None,
    )
    if not headroom.known:
        return row
    return replace(
        row,
        cpu_free_cores=cores(headroom.free["cpu"]),
        memory_free_bytes=headroom.free["memory"],
        gpu_free=count_gpus(headroom.free.items()),
        pod_slots_free=headroom.free["pods"],
        limiting_resource=headroom.limiting_resource,
        largest_pod_cpu_cores=cores(headroom.largest_cpu_pod.get("cpu", 0)),
        largest_pod_memory_bytes=headroom.largest_cpu_pod.get("memory", 0),
        largest_memory_pod_cpu_cores=cores(headroom.largest_memory_pod.get("cpu", 0)),
        largest_memory_pod_memory_bytes=headroom.largest_memory_pod.get("memory", 0),
        cpu_stranded_cores=cores(headroom.stranded["cpu"]),
        memory_stranded_bytes=headroom.stranded["memory"],
        gpu_stranded=count_gpus(headroom.stranded.items()),
    )


def _add_scaling(census: Census, row: PoolHeadroomRow) -> PoolHeadroomRow:
    if not (node_pools := [pool for pool in census.node_pools if pool.pool == row.pool]):
        return row
    # A pool that has reached one of its limits can add nothing, whatever is left under the others.
    growing = [
        pool.remaining for pool in node_pools if not pool.inactive_reason and offer_for(pool, {}).copies != 0
    ]

    def scalable(resource: str) -> int | None:
        is_limited = all(resource in remaining for remaining in growing)
        return sum(remaining[resource] for remaining in growing) if is_limited else None

    return replace(
        row,
        node_pools=" ".join(pool.name for pool in node_pools),
        cpu_scalable_cores=cores(scalable("cpu")),
        memory_scalable_bytes=scalable("memory"),
        gpu_scalable=scalable("nvidia.com/gpu"),
    )


def _named_targets(shapes: Mapping[str, NamedShape]) -> Iterator[FitTarget]:
    for name, named in sorted(shapes.items()):
        shape = admit_pod(named.spec, named.namespace or "default", labels={}, priorities={})
        yield FitTarget("shape", named.namespace, name, shape)


def _fit_rows(
    state: SchedulerState, targets: Sequence[FitTarget], max_shapes: int
) -> tuple[list[PoolFitRow], list[FitTarget]]:
    """Return the rows, and the targets beyond `max_shapes`. Named shapes come first, then the commonest."""
    equivalent: dict[Hashable, list[FitTarget]] = defaultdict(list)
    rows: list[PoolFitRow] = []
    for target in targets:
        if target.shape:
            equivalent[state.equivalence_key(target.shape)].append(target)
        else:
            unknown = Fit(NodeFit(copies=None, stopped_by=target.error), QuotaFit())
            rows += _target_rows(state, target, unknown, [_PoolFit(None, None, target.error)])

    groups = sorted(equivalent.values(), key=lambda group: (group[0].kind != "shape", -len(group)))
    for group in groups[:max_shapes]:
        shapes = [target.shape for target in group if target.shape]
        node_fit = fit_on_nodes(state, shapes[0])
        pools = _add_offers(state, shapes[0], _split_by_pool(state, node_fit))
        for target, shape in zip(group, shapes, strict=True):
            quota_fit = fit_in_namespace(state, [(shape, 1)]) if target.namespace else QuotaFit()
            rows += _target_rows(state, target, Fit(node_fit, quota_fit), pools)
    rows.sort(key=lambda row: (row.kind, row.namespace or "", row.name, row.pool or ""))
    return rows, [target for group in groups[max_shapes:] for target in group]


def _split_by_pool(state: SchedulerState, fit: NodeFit) -> list[_PoolFit]:
    """Return the copies in each eligible pool, with the reason that rejects the next on most of its nodes."""
    pools = []
    for pool, members in state.nodes.pools.items():
        if nodes := members & fit.eligible_nodes:
            copies = sum(fit.per_node.get(node, 0) for node in nodes)
            may_take_some = fit.undercount_caveat and not nodes.isdisjoint(state.nodes_with_unreadable_pods)
            counts = {reason: len(nodes & rejected) for reason, rejected in sorted(fit.next_rejected.items())}
            reason = fit.stopped_by
            if any(counts.values()):
                reason = max(counts, key=lambda reason: counts[reason])
            pools.append(_PoolFit(pool, None if may_take_some and not copies else copies, reason))
    return pools or [_PoolFit(None, None if fit.undercount_caveat else fit.copies, fit.stopped_by)]


def _add_offers(state: SchedulerState, shape: PodShape, pools: list[_PoolFit]) -> list[_PoolFit]:
    """Add what NodePools offer to their pools, and add those pools that have no node for the shape yet."""
    if not state.census.node_pools or state.unusable_reason:
        return pools
    offers: dict[str | None, list[PoolOffer]] = defaultdict(list)
    for offer in find_offers(state.census.node_pools, state.mark_uncounted(shape)):
        offers[offer.pool.pool].append(offer)
    fits = {fit.pool: fit for fit in pools if fit.pool or fit.copies != 0 or not offers}
    for pool in offers.keys() - fits.keys():
        fits[pool] = _PoolFit(pool, 0, "the pool has no node for it yet")
    return [fit._replace(offers=offers[pool]) for pool, fit in fits.items()]


def _target_rows(
    state: SchedulerState, target: FitTarget, fit: Fit, pools: list[_PoolFit]
) -> list[PoolFitRow]:
    requests = format_requests(target.shape.size) if target.shape else None
    caveats = "; ".join(fit.caveats) or None
    return [
        PoolFitRow(
            cluster=state.census.cluster,
            kind=target.kind,
            namespace=target.namespace,
            name=target.name,
            pool=pool,
            fits=None if copies and fit.nodes.unevaluated else copies,
            fits_on_nodes=copies,
            limited_by=limited_by,
            cluster_fits=fit.copies,
            fits_in_quota=fit.quota.copies,
            exact=fit.exact,
            requests=requests,
            caveats=caveats,
            can_scale=None if offers is None else total_copies(offers) != 0,
            scaling_adds=None if offers is None else total_copies(offers),
            limiting_quota=fit.quota.explanation if _quota_stops_first(fit, copies) else None,
        )
        for pool, copies, limited_by, offers in pools
    ]


def _quota_stops_first(fit: Fit, copies_in_pool: int | None) -> bool:
    """At a tie it is the quota, since admission comes before scheduling."""
    return fit.quota.copies is not None and copies_in_pool is not None and fit.quota.copies <= copies_in_pool


def _headroom_notices(state: SchedulerState, left_out: list[FitTarget], max_shapes: int) -> Iterator[Notice]:
    if left_out:
        names = join_names("/".join(filter(None, (target.namespace, target.name))) for target in left_out)
        yield Notice(
            "note",
            "headroom_left_out",
            f"Copies are counted for only {max_shapes} shapes, which leaves out "
            f"{count_text(len(left_out), 'application')} ({names}). Run kube-census fit to count one of them.",
        )
    caveats = list(inventory_caveats(state))
    if nodes := state.nodes_with_unreadable_pods:
        caveats.append(f"nodes that hold an unreadable pod are left out ({join_names(nodes)})")
    if caveats:
        yield Notice("note", "headroom_qualified", f"For headroom and pending causes: {'; '.join(caveats)}.")

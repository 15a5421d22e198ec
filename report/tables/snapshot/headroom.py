"""Room for more, pool by pool; and the one entry to all that the scheduler's filters give the report."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from report.accounting.size import is_gpu
from report.census import Census
from report.formatting import count_text, join_names
from report.notices import Notice
from report.scheduling.fit import Fit, NodeRoom, blind_spots, node_room, quota_in
from report.scheduling.pending import MAX_SHAPES, diagnose
from report.scheduling.pod_shape import NamedShape, requests_text, template_shape
from report.scheduling.pools import PoolRoom, pool_rooms
from report.scheduling.quota import QuotaRoom
from report.scheduling.selectors import taint_text
from report.scheduling.spark_fit import Subject, spark_executors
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
    """Figures are of the open nodes: those that are neither cordoned, sick nor leaving."""

    cluster: str
    pool: str | None
    node_count: int
    open_node_count: int
    taints: str | None  # Those on every open node: a pod must tolerate them to use this room.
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


class PoolFitRow(Row, frozen=True, kw_only=True):
    """A row for each pool that is open to the shape, or one without a pool if none is."""

    cluster: str
    kind: str  # `shape`, `spark` or `spark_schedule`.
    namespace: str | None
    name: str
    pool: str | None
    fits: int | None  # In this pool, quota aside. None if something that we cannot check may refuse them.
    fits_on_nodes: int | None  # The same by the filters that we do check.
    limited_by: str | None
    cluster_fits: int | None  # In all pools together, and within quota.
    fits_in_quota: int | None
    exact: bool
    requests: str | None
    caveats: str | None


class SchedulingTables(Struct, frozen=True, kw_only=True):
    pending: list[PendingRow]
    pending_groups: list[PendingGroupRow]
    pools: list[PoolHeadroomRow]
    fits: list[PoolFitRow]
    notices: list[Notice]
    unread: list[str]  # `nodes` or `pods`: an empty table is then no proof that there is nothing.


def scheduling_tables(census: Census, *, shapes: Mapping[str, NamedShape]) -> SchedulingTables:
    snapshot = SchedulerState(census)
    diagnoses = diagnose(snapshot, max_shapes=MAX_SHAPES)
    groups = pending_group_rows(census, diagnoses)
    fits, left_out = _fit_rows(snapshot, [*_named(shapes), *spark_executors(snapshot)])
    return SchedulingTables(
        pending=pending_rows(census, diagnoses),
        pending_groups=groups,
        pools=[_pool_row(census, room) for room in pool_rooms(snapshot)],
        fits=fits,
        notices=[*pending_notices(groups), *_headroom_notices(snapshot, left_out)],
        unread=snapshot.unread,
    )


def _pool_row(census: Census, room: PoolRoom) -> PoolHeadroomRow:
    taints = [
        {taint_text(taint) for taint in node.node.spec.taints if taint.effect != "PreferNoSchedule"}
        for node in room.open_nodes
    ]
    row = PoolHeadroomRow(
        cluster=census.cluster,
        pool=room.pool,
        node_count=len(room.nodes),
        open_node_count=len(room.open_nodes),
        taints=" ".join(sorted(set.intersection(*taints) if taints else ())) or None,
    )
    if not room.known:
        return row
    return replace(
        row,
        cpu_free_cores=cores(room.free["cpu"]),
        memory_free_bytes=room.free["memory"],
        gpu_free=_gpus(room.free),
        pod_slots_free=room.free["pods"],
        limiting_resource=room.limiting_resource,
        largest_pod_cpu_cores=cores(room.most_cpu.get("cpu", 0)),
        largest_pod_memory_bytes=room.most_cpu.get("memory", 0),
        largest_memory_pod_cpu_cores=cores(room.most_memory.get("cpu", 0)),
        largest_memory_pod_memory_bytes=room.most_memory.get("memory", 0),
        cpu_stranded_cores=cores(room.stranded["cpu"]),
        memory_stranded_bytes=room.stranded["memory"],
        gpu_stranded=_gpus(room.stranded),
    )


def _gpus(amounts: Mapping[str, int]) -> int:
    return sum(amount for resource, amount in amounts.items() if is_gpu(resource))


def _named(shapes: Mapping[str, NamedShape]) -> Iterator[Subject]:
    for name, named in sorted(shapes.items()):
        shape = template_shape(named.spec, namespace=named.namespace or "default", labels={}, priorities={})
        yield Subject(kind="shape", namespace=named.namespace, name=name, shape=shape)


def _fit_rows(
    snapshot: SchedulerState, subjects: Sequence[Subject]
) -> tuple[list[PoolFitRow], list[Subject]]:
    """And the subjects that were left out. Named shapes come first, then the commonest."""
    alike: dict[Hashable, list[Subject]] = defaultdict(list)
    rows = []
    for subject in subjects:
        if subject.shape:
            alike[snapshot.key_of(subject.shape)].append(subject)
        else:
            unknown = Fit(NodeRoom(copies=None, stopped_by=subject.unknown), QuotaRoom())
            rows += _subject_rows(snapshot, subject, unknown, _by_pool(snapshot, unknown.nodes))

    ranked = sorted(alike.values(), key=lambda group: (group[0].kind != "shape", -len(group)))
    for group in ranked[:MAX_FIT_SHAPES]:
        shapes = [subject.shape for subject in group if subject.shape]
        room = node_room(snapshot, shapes[0], who="each pod")
        pools = _by_pool(snapshot, room)
        for subject, shape in zip(group, shapes, strict=True):
            quota = quota_in(snapshot, [(shape, 1)]) if subject.namespace else QuotaRoom()
            rows += _subject_rows(snapshot, subject, Fit(room, quota), pools)
    rows.sort(key=lambda row: (row.kind, row.namespace or "", row.name, row.pool or ""))
    return rows, [subject for group in ranked[MAX_FIT_SHAPES:] for subject in group]


def _by_pool(snapshot: SchedulerState, room: NodeRoom) -> dict[str | None, tuple[int | None, str]]:
    """The copies in each pool, and what stops the next on most of its nodes."""
    found: dict[str | None, tuple[int | None, str]] = {}
    for pool, members in snapshot.nodes.pools.items():
        if nodes := members & room.open_to_it:
            copies = sum(room.per_node.get(node, 0) for node in nodes)
            stops = Counter(
                {reason: len(nodes & shut) for reason, shut in sorted(room.next_rejected.items())}
            )
            limit = next(iter((+stops).most_common(1)), (room.stopped_by,))[0]
            unjudged = not copies and room.maybe_more and not nodes.isdisjoint(snapshot.doubtful)
            found[pool] = (None if unjudged else copies, limit)
    return found or {None: (None if room.maybe_more else room.copies, room.stopped_by)}


def _subject_rows(
    snapshot: SchedulerState, subject: Subject, fit: Fit, pools: Mapping[str | None, tuple[int | None, str]]
) -> list[PoolFitRow]:
    requests = requests_text(subject.shape.size) if subject.shape else None
    caveats = "; ".join(fit.caveats) or None
    return [
        PoolFitRow(
            cluster=snapshot.census.cluster,
            kind=subject.kind,
            namespace=subject.namespace,
            name=subject.name,
            pool=pool,
            fits=None if copies and fit.nodes.unevaluated else copies,
            fits_on_nodes=copies,
            limited_by=limit,
            cluster_fits=fit.copies,
            fits_in_quota=fit.quota.copies,
            exact=fit.exact,
            requests=requests,
            caveats=caveats,
        )
        for pool, (copies, limit) in pools.items()
    ]


def _headroom_notices(snapshot: SchedulerState, left_out: Sequence[Subject]) -> Iterator[Notice]:
    if left_out:
        names = join_names("/".join(filter(None, (subject.namespace, subject.name))) for subject in left_out)
        yield Notice(
            "note",
            "headroom_left_out",
            f"Copies are counted for {MAX_FIT_SHAPES} shapes, which leaves out "
            f"{count_text(len(left_out), 'application')} ({names}). Ask for one with kube-census fit.",
        )
    spots = list(blind_spots(snapshot))
    if snapshot.doubtful:
        spots.append(f"nodes that hold an unreadable pod are left out ({join_names(snapshot.doubtful)})")
    if spots:
        yield Notice("note", "headroom_qualified", f"For headroom and pending causes: {'; '.join(spots)}.")

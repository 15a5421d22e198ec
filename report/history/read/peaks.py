"""Find when each pool's requests peaked in a period, and read which pods were on which nodes then."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, repeat
from operator import add, attrgetter
from typing import Any

from msgspec import json, structs
from sqlalchemy import (
    ColumnElement,
    Connection,
    Double,
    Select,
    case,
    cast,
    func,
    literal_column,
    select,
    union_all,
)

from report.accounting.statement import NodeGroup, as_exact_money
from report.advice.evidence import WorkloadRole
from report.advice.instance_types import estimate_shapes
from report.advice.packing import NodeShape, PeakNode, PeakPod, Room
from report.advice.placement import PER_NODE_KINDS, PlacementRules, node_key
from report.advice.pools import PoolHistory
from report.history.read.holdings import WORKLOAD, at_least, select_pods, workload_of
from report.history.schema import (
    node_classes,
    node_lifetimes,
    nodes,
    owners,
    placement_rules,
    pod_lifetimes,
    prices,
    sizes,
)
from report.history.sql import BATCH_SIZE
from report.iterables import group_by
from report.tables.period.cost_allocation import ClusterUsage

# A resource's peak is packed if it fills this share of the nodes that the fullest one does.
_RIVAL_SHARE = 0.6
_DEFAULT_POD_SLOTS = 110
_NO_RULES = PlacementRules()

_pods = pod_lifetimes.c
# A pod with an estimated end counts only while it was seen, or it would overlap the pod that replaced it.
_POD_END = case((_pods.end_estimated, _pods.seen_at + 1), else_=_pods.ended_at)
_NEEDS: dict[str, ColumnElement[Any]] = {  # The keys are the fields of `Room`.
    "cpu_millis": sizes.c.cpu_request_millis,
    "memory_bytes": sizes.c.memory_request_bytes,
    "gpus": func.coalesce(sizes.c.gpu_request, 0),
    "ephemeral_bytes": func.coalesce(sizes.c.ephemeral_request_bytes, 0),
    "pods": literal_column("1"),
}
_NODE = (
    *nodes.c["node", "zone", "ephemeral_allocatable_bytes", "pod_allocatable"],
    *node_classes.c["pool", "instance_type", "capacity_type"],
    *node_classes.c["cpu_allocatable_millis", "memory_allocatable_bytes", "gpu_allocatable"],
)
_IS_MACHINE = (
    ~node_classes.c.is_virtual,
    node_classes.c.is_stopped.is_(None),
    node_classes.c.cpu_allocatable_millis > 0,
    node_classes.c.memory_allocatable_bytes > 0,
)


class PoolReader:
    """Reads a cluster's pools between two times, one pool at a time."""

    def __init__(
        self, connection: Connection, cluster_id: int, usage: ClusterUsage, *, start: int, end: int
    ) -> None:
        self._connection, self._cluster_id, self._usage = connection, cluster_id, usage
        self._start, self._end = start, end
        lifetimes = node_lifetimes.c
        query = (
            select(lifetimes.started_at, lifetimes.ended_at, *_NODE)
            .join_from(node_lifetimes, nodes, nodes.c.id == lifetimes.node_id)
            .join(node_classes, node_classes.c.id == nodes.c.class_id)
            .where(
                lifetimes.cluster_id == cluster_id,
                lifetimes.ended_at > start,
                lifetimes.started_at < end,
                *_IS_MACHINE,
            )
            .order_by(lifetimes.id)
        )
        self._nodes = connection.execute(query).all()
        stored = select(*placement_rules.c[(*WorkloadRole._fields, "rules")]).filter_by(cluster_id=cluster_id)
        self._rules = {
            WorkloadRole(*key): json.decode(text, type=PlacementRules)
            for *key, text in connection.execute(stored)
        }
        latest = {(row.instance_type, row.capacity_type): self._shape(row) for row in self._nodes}
        self._seen_shapes = [shape for shape in latest.values() if shape.hourly and shape.instance_type]

    def pools(self) -> Iterator[PoolHistory]:
        """Yield the pools in the order of their names."""
        peaks = self._find_peaks()
        by_pool = group_by(self._nodes, lambda row: row.pool)
        for pool in sorted(by_pool, key=lambda name: name or ""):
            members = by_pool[pool]
            costs = [cost for group, cost in self._usage.nodes.items() if group.pool == pool]
            is_priced = all(cost.fully_priced and cost.cost is not None for cost in costs) and bool(costs)
            times = _times_worth_packing(peaks[pool], self._shape(members[-1]).room)
            # A pool that never had a pod is shown as it was when its last node had come.
            times = times or {max(self._start, *(row.started_at for row in members))}
            yield PoolHistory(
                pool=pool,
                cost=as_exact_money(sum(cost.cost or 0 for cost in costs)) if is_priced else None,
                idle_cost=as_exact_money(sum(cost.idle or 0 for cost in costs)) if is_priced else None,
                peaks={
                    time: self._read_nodes_at(time, pool, members) for time in sorted(times, reverse=True)
                },
                seconds_by_hourly_cost=self._seconds_by_hourly_cost(members),
                shapes=self._priced_shapes(pool, self._shape(members[-1])),
            )

    def _priced_shapes(self, pool: str | None, own: NodeShape) -> list[NodeShape]:
        """Return the shapes that ran in the cluster, and those that only the user's prices name."""
        query = (
            select(prices.c.instance_type, prices.c.hourly)
            .filter_by(cluster_id=self._cluster_id, kind="node", zone="")
            .where(
                prices.c.starts_at < self._end,
                prices.c.ends_at >= self._end,
                prices.c.pool.in_(["", pool]),
                prices.c.os.in_(["", "linux"]),
                prices.c.capacity_type.in_(["", own.capacity_type]),
            )
            .order_by(*prices.c["pool", "os", "capacity_type"])  # The price that fits best comes last.
        )
        hourly_by_type = {row.instance_type: row.hourly for row in self._connection.execute(query)}
        seen = {((shape.instance_type or "").lower(), shape.capacity_type) for shape in self._seen_shapes}
        estimates = estimate_shapes(own, hourly_by_type)
        return self._seen_shapes + [
            shape for shape in estimates if (shape.instance_type, shape.capacity_type) not in seen
        ]

    def _select_pods(self, *columns: Any) -> Select[Any]:
        query = select_pods(self._cluster_id, *columns)
        return query.join(node_classes, node_classes.c.id == nodes.c.class_id).where(*_IS_MACHINE)

    def _find_peaks(self) -> dict[str | None, list[tuple[float, int]]]:
        """Return, for each pool and each resource of a `Room`, the highest sum of requests and its latest time."""

        def steps(time: ColumnElement[int], sign: int) -> Select[Any]:
            labelled = ((need * sign).label(name) for name, need in _NEEDS.items())
            return self._select_pods(node_classes.c.pool, time.label("time"), *labelled).where(
                _pods.ended_at > self._start,
                self._start < _POD_END,
                _pods.started_at < self._end,
                owners.c.workload_kind.not_in(PER_NODE_KINDS),
            )

        starts = steps(at_least(_pods.started_at, self._start), 1)
        ends = steps(_POD_END, -1).where(self._end > _POD_END)
        events = union_all(starts, ends).subquery()
        sums = (func.sum(cast(events.c[name], Double)) for name in Room._fields)
        query = (
            select(events.c.pool, events.c.time, *sums)
            .group_by(events.c.time, events.c.pool)
            .order_by(events.c.time)
        )
        held: dict[str | None, list[float]] = defaultdict(lambda: [0] * len(Room._fields))
        peaks: dict[str | None, list[tuple[float, int]]] = defaultdict(lambda: [(0, 0)] * len(Room._fields))
        for pool, time, *changes in self._connection.execute(query.execution_options(yield_per=BATCH_SIZE)):
            held[pool] = totals = list(map(add, held[pool], changes))
            peaks[pool] = list(map(max, peaks[pool], zip(totals, repeat(time))))
        return peaks

    def _read_nodes_at(self, time: int, pool: str | None, members: Sequence[Any]) -> list[PeakNode]:
        needs = (need.label(name) for name, need in _NEEDS.items())
        query = self._select_pods(nodes.c.node, *WORKLOAD, sizes.c.extended_requests, *needs).where(
            node_classes.c.pool.is_not_distinct_from(pool),
            _pods.ended_at > time,
            time < _POD_END,
            _pods.started_at <= time,
        )
        replicas: dict[object, PeakPod] = {}  # They share one object, which saves most of the memory.
        pods = defaultdict(list)
        for row in self._connection.execute(query.execution_options(yield_per=BATCH_SIZE)):
            if (likeness := row[1:]) not in replicas:
                replicas[likeness] = self._pod(row)
            pods[row.node].append(replicas[likeness])
        present = {row.node: row for row in members if row.node in pods}
        present |= {row.node: row for row in members if row.started_at <= time < row.ended_at}
        return [
            PeakNode(
                self._shape(row),
                row.zone,
                sorted(pods[name], key=attrgetter("workload", "needs")),
                self._rules.get(node_key(name), _NO_RULES),
            )
            for name, row in sorted(present.items())
        ]

    def _pod(self, row: Any) -> PeakPod:
        workload = workload_of(row)
        rules = self._rules.get(workload, _NO_RULES)
        if row.extended_requests:  # The history does not say which other nodes offer such a resource.
            rules = structs.replace(rules, keeps_node=True)
        return PeakPod(workload, Room._make(attrgetter(*Room._fields)(row)), rules)

    def _shape(self, row: Any) -> NodeShape:
        cost = self._usage.nodes.get(NodeGroup(row.pool, row.instance_type, row.capacity_type))
        hourly = None
        if cost and cost.fully_priced and cost.cost is not None and cost.hours.node_hours:
            hourly = as_exact_money(cost.cost) / cost.hours.node_hours
        room = Room(
            cpu_millis=row.cpu_allocatable_millis,
            memory_bytes=row.memory_allocatable_bytes,
            gpus=row.gpu_allocatable or 0,
            ephemeral_bytes=row.ephemeral_allocatable_bytes or 0,
            pods=row.pod_allocatable or _DEFAULT_POD_SLOTS,
        )
        return NodeShape(row.instance_type, row.capacity_type, room, hourly)

    def _seconds_by_hourly_cost(self, members: Sequence[Any]) -> Counter[float]:
        steps: dict[int, float] = defaultdict(float, {self._start: 0, self._end: 0})
        for row in members:
            hourly = self._shape(row).hourly or 0
            steps[max(row.started_at, self._start)] += hourly
            steps[min(row.ended_at, self._end)] -= hourly
        seconds: Counter[float] = Counter()
        hourly = 0.0
        for time, next_time in pairwise(sorted(steps)):
            hourly += steps[time]
            seconds[hourly] += next_time - time
        return seconds


def _times_worth_packing(peaks: Sequence[tuple[float, int]], room: Room) -> set[int]:
    """Return the peak times of the resources that could decide the number of nodes."""
    filled = [
        (amount / offered, time)
        for (amount, time), offered in zip(peaks, room, strict=True)
        if amount and offered
    ]
    fullest = max((share for share, _ in filled), default=0)
    return {time for share, time in filled if share >= fullest * _RIVAL_SHARE}

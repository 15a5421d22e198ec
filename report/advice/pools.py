"""Advise a node pool: how many of its nodes could really go, and whether another shape would be cheaper."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil, fsum
from operator import le
from typing import NamedTuple

from report.accounting.periods import HOUR, HOURS_PER_MONTH, as_datetime
from report.accounting.statement import round_money
from report.advice.evidence import Amounts, WorkloadRole
from report.advice.packing import NodeShape, PeakNode, PeakPod, count_nodes_of_shape, fewest_nodes
from report.advice.recommendations import Resizes
from report.formatting import count_text, percent_text
from report.tables.advice import PoolAdviceRow

_MIN_SHAPE_SAVING = 0.05
_SHAPES_TRIED = 5


@dataclass(frozen=True, kw_only=True)
class PoolHistory:
    """One pool in a period. The costs are None if any of its nodes has no price."""

    pool: str | None
    cost: float | None
    idle_cost: float | None
    peaks: Mapping[int, Sequence[PeakNode]]  # Its nodes at the times when its requests of a resource peaked.
    seconds_by_hourly_cost: Mapping[float, int]  # For how long its nodes together cost so much an hour.
    shapes: Sequence[NodeShape]  # The shapes with a known price that its nodes could have.


class _Replacement(NamedTuple):
    """So many nodes of another shape would hold the pool's pods."""

    shape: NodeShape
    node_count: int


def advise_pool(
    history: PoolHistory, resizes: Resizes, *, cluster: str, currency: str | None
) -> PoolAdviceRow:
    """Return a pool's row."""
    packings = {time: fewest_nodes(nodes) for time, nodes in history.peaks.items()}
    peak_at = max(packings, key=lambda time: (_hourly(packings[time]), len(packings[time])))
    nodes, needed = history.peaks[peak_at], packings[peak_at]
    after = needed
    if history.pool in resizes.monthly_saving_by_pool:
        resized = (
            fewest_nodes([_resize(node, resizes.pods) for node in peak]) for peak in history.peaks.values()
        )
        after = max(resized, key=lambda kept: (_hourly(kept), len(kept)))
    cheaper = _find_cheaper_shape(history, needed)
    request_saving = None if history.cost is None else resizes.monthly_saving_by_pool.get(history.pool, 0)
    return PoolAdviceRow(
        cluster=cluster,
        pool=history.pool,
        currency=currency,
        cost=round_money(history.cost),
        idle_cost=round_money(history.idle_cost),
        peak_at=as_datetime(peak_at),
        peak_node_count=len(nodes),
        needed_node_count=len(needed),
        monthly_node_saving=_monthly_node_saving(history, needed),
        monthly_request_saving=round_money(request_saving),
        needed_node_count_after_advice=len(after),
        monthly_node_saving_after_advice=_monthly_node_saving(history, after),
        cheaper_instance_type=cheaper.shape.instance_type if cheaper else None,
        cheaper_node_count=cheaper.node_count if cheaper else None,
        reason=" ".join(_describe(nodes, needed, after, cheaper)),
    )


def _monthly_node_saving(history: PoolHistory, kept: Sequence[PeakNode]) -> float | None:
    """Count only the time in which the pool cost more than the kept nodes, since an autoscaler saved the rest."""
    if history.cost is None:
        return None
    spans, ceiling = history.seconds_by_hourly_cost, _hourly(kept)
    saved = fsum(max(hourly - ceiling, 0) * seconds / HOUR for hourly, seconds in spans.items())
    return round_money(saved * HOURS_PER_MONTH * HOUR / sum(spans.values()))


def _find_cheaper_shape(history: PoolHistory, needed: Sequence[PeakNode]) -> _Replacement | None:
    """Compare like with like: spot nodes are cheaper, but moving to them is a decision about risk."""
    if history.cost is None:
        return None
    capacity_types = {node.shape.capacity_type for node in needed}
    types = {node.shape.instance_type for node in needed}
    ceiling = _hourly(needed) * (1 - _MIN_SHAPE_SAVING)
    demands = [
        [sum(amounts) for amounts in zip(*(pod.needs for node in nodes for pod in node.tenants), strict=True)]
        for nodes in history.peaks.values()
    ]

    pod_sizes = {pod.needs for nodes in history.peaks.values() for node in nodes for pod in node.tenants}

    def least_cost(shape: NodeShape) -> float:
        """Packing is slow, so shapes are ranked by what they would cost if the pods packed perfectly."""
        shares = (
            need / max(room, 1) for demand in demands for need, room in zip(demand, shape.room, strict=False)
        )
        return ceil(max(shares, default=0)) * (shape.hourly or 0)

    others = (
        shape
        for shape in history.shapes
        if {shape.capacity_type} == capacity_types
        and {shape.instance_type} != types
        and all(all(map(le, needs, shape.room)) for needs in pod_sizes)
    )
    best = None
    for shape in sorted(others, key=least_cost)[:_SHAPES_TRIED]:
        if least_cost(shape) >= ceiling:
            break
        counts = [count_nodes_of_shape(nodes, shape) for nodes in history.peaks.values()]
        count = 0 if None in counts else max(count or 0 for count in counts)
        if count and count * (shape.hourly or 0) < ceiling:
            best, ceiling = _Replacement(shape, count), count * (shape.hourly or 0)
    return best


def _describe(
    nodes: Sequence[PeakNode],
    needed: Sequence[PeakNode],
    after: Sequence[PeakNode],
    cheaper: _Replacement | None,
) -> Iterator[str]:
    if not needed:
        yield "It ran only DaemonSet and static pods, or none."
        return
    yield f"At its peak it had {count_text(len(nodes), 'node')}, and {len(needed):,} would have held its pods."
    if len(after) != len(needed):
        yield f"With the worthwhile advice on requests, {len(after):,} would."
    if pinned := sum(node.must_stay for node in nodes):
        yield f"Pods that are tied to their node keep {pinned:,} of them."
    if cheaper:
        shape, count = cheaper
        share = 1 - count * (shape.hourly or 0) / _hourly(needed)
        yield f"{count:,} of {shape.instance_type} would cost {percent_text(share)} less than those {len(needed):,}."
        if shape.is_estimate:
            yield "No such node has run here, so its size is estimated from its name."


def _resize(node: PeakNode, sizes: Mapping[tuple[WorkloadRole, Amounts], Amounts]) -> PeakNode:
    def resize(pod: PeakPod) -> PeakPod:
        new = sizes.get((pod.workload, Amounts(pod.needs.cpu_millis, pod.needs.memory_bytes)))
        if new is None:
            return pod
        return pod._replace(
            needs=pod.needs._replace(cpu_millis=new.cpu_millis, memory_bytes=new.memory_bytes)
        )

    return replace(node, pods=list(map(resize, node.pods)))


def _hourly(nodes: Sequence[PeakNode]) -> float:
    return fsum(node.shape.hourly or 0 for node in nodes)

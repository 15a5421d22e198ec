"""Group, order and shade nodes for the heat map and the table of nodes."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from report.findings.nodes import bad_conditions
from report.iterables import max_of_known
from report.tables.snapshot.nodes import NodeRow

_SHADE_THRESHOLDS = (0.25, 0.5, 0.75, 0.9)


@dataclass(frozen=True, kw_only=True)
class HeatMapPool:
    """A pool's nodes, and the fractions of its allocatable that are requested."""

    name: str | None
    nodes: list[NodeRow]
    cpu_fraction: float | None
    memory_fraction: float | None
    gpu_fraction: float | None


def heat_class(fraction: float | None) -> str:
    """Return the CSS class that shades a requested fraction."""
    if fraction is None:
        return "hx"
    return "h5" if fraction > 1 else f"h{bisect_right(_SHADE_THRESHOLDS, fraction)}"


def fullness(node: NodeRow) -> float | None:
    """Return the requested fraction of the node's fullest resource."""
    fractions = (node.cpu_request_fraction, node.memory_request_fraction, node.gpu_request_fraction)
    return max_of_known(fractions)


def is_unhealthy(node: NodeRow) -> bool:
    return node.ready is False or bool(bad_conditions(node))


def sort_worst_first(nodes: Iterable[NodeRow]) -> list[NodeRow]:
    """Put unhealthy nodes first, then cordoned ones, then the fullest."""
    return sorted(nodes, key=lambda node: (not is_unhealthy(node), not node.cordoned, -(fullness(node) or 0)))


def group_by_pool(nodes: Iterable[NodeRow]) -> list[HeatMapPool]:
    """Return the pools, the largest first. Virtual nodes have no fractions, so they are left out."""
    by_pool = defaultdict(list)
    for node in sort_worst_first(nodes):
        if not node.virtual:
            by_pool[node.pool].append(node)
    pools = [_build_pool(name, rows) for name, rows in by_pool.items()]
    return sorted(pools, key=lambda pool: (-len(pool.nodes), pool.name or ""))


def _build_pool(name: str | None, nodes: list[NodeRow]) -> HeatMapPool:
    return HeatMapPool(
        name=name,
        nodes=nodes,
        cpu_fraction=_fraction((row.size.cpu_request_cores, row.cpu_allocatable_cores) for row in nodes),
        memory_fraction=_fraction(
            (row.size.memory_request_bytes, row.memory_allocatable_bytes) for row in nodes
        ),
        gpu_fraction=_fraction((row.size.gpu_request, row.gpu_allocatable) for row in nodes),
    )


def _fraction(pairs: Iterable[tuple[float | None, float | None]]) -> float | None:
    known = [(held, allocatable) for held, allocatable in pairs if held is not None and allocatable]
    return sum(held for held, _ in known) / sum(allocatable for _, allocatable in known) if known else None

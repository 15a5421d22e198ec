"""Nodes by pool, for the heat map, and in the order in which they deserve a look."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from report.findings.nodes import bad_conditions
from report.tables.snapshot.nodes import NodeRow

_LEVELS = (0.25, 0.5, 0.75, 0.9)


@dataclass(frozen=True, kw_only=True)
class Pool:
    name: str | None
    nodes: list[NodeRow]
    cpu_fraction: float | None
    memory_fraction: float | None
    gpu_fraction: float | None


def heat(fraction: float | None) -> str:
    """The class that shades it."""
    if fraction is None:
        return "hx"
    return "h5" if fraction > 1 else f"h{bisect_right(_LEVELS, fraction)}"


def fullness(node: NodeRow) -> float | None:
    fractions = (node.cpu_request_fraction, node.memory_request_fraction, node.gpu_request_fraction)
    return max((fraction for fraction in fractions if fraction is not None), default=None)


def is_sick(node: NodeRow) -> bool:
    return node.ready is False or bool(bad_conditions(node))


def by_concern(nodes: Iterable[NodeRow]) -> list[NodeRow]:
    return sorted(nodes, key=lambda node: (not is_sick(node), not node.cordoned, -(fullness(node) or 0)))


def pools_of(nodes: Iterable[NodeRow]) -> list[Pool]:
    """The largest first. Virtual nodes have no fractions, so they are in none."""
    members = defaultdict(list)
    for node in by_concern(nodes):
        if not node.virtual:
            members[node.pool].append(node)
    pools = (
        Pool(
            name=name,
            nodes=found,
            cpu_fraction=_fraction([(n.size.cpu_request_cores, n.cpu_allocatable_cores) for n in found]),
            memory_fraction=_fraction(
                [(n.size.memory_request_bytes, n.memory_allocatable_bytes) for n in found]
            ),
            gpu_fraction=_fraction([(n.size.gpu_request, n.gpu_allocatable) for n in found]),
        )
        for name, found in members.items()
    )
    return sorted(pools, key=lambda pool: (-len(pool.nodes), pool.name or ""))


def _fraction(pairs: Sequence[tuple[float | None, float | None]]) -> float | None:
    known = [(held, offered) for held, offered in pairs if held is not None and offered]
    return sum(held for held, _ in known) / sum(offered for _, offered in known) if known else None

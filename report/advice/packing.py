"""Pack a pool's pods onto few nodes, by first fit in decreasing order. The result is valid, if not the best."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import le, sub
from typing import NamedTuple

from report.advice.evidence import WorkloadRole
from report.advice.placement import PER_NODE_KINDS, PlacementRules

# First fit takes time in the square of the nodes, so a large pool is packed in parts. Each may cost one node.
_NODES_PER_PART = 100


class Room(NamedTuple):
    """What a node offers, or what a pod takes of that."""

    cpu_millis: int
    memory_bytes: int
    gpus: int
    ephemeral_bytes: int
    pods: int


class NodeShape(NamedTuple):
    instance_type: str | None
    capacity_type: str | None
    room: Room
    hourly: float | None
    is_estimate: bool = False  # No such node has run, so its room is worked out from its name.


class PeakPod(NamedTuple):
    workload: WorkloadRole
    needs: Room
    rules: PlacementRules


@dataclass(frozen=True, eq=False)
class PeakNode:
    """A node with the pods that it held at one moment."""

    shape: NodeShape
    zone: str | None
    pods: Sequence[PeakPod]
    rules: PlacementRules = field(default_factory=PlacementRules)

    @property
    def must_stay(self) -> bool:
        return self.rules.keeps_node or any(pod.rules.keeps_node for pod in self.tenants)

    @property
    def daemons(self) -> list[PeakPod]:
        return [pod for pod in self.pods if pod.workload.kind in PER_NODE_KINDS]

    @property
    def tenants(self) -> list[PeakPod]:
        """The pods that would need another node if this one went."""
        return [pod for pod in self.pods if pod.workload.kind not in PER_NODE_KINDS]


class _Demand(NamedTuple):
    """All that decides where a pod may go. Equal pods are placed together."""

    needs: Room
    zone: str | None
    instance_type: str | None
    marks: frozenset[str]
    avoids: frozenset[str]


class _Bin:
    """A node that is being filled. It starts with its DaemonSet pods, and with those that cannot move."""

    def __init__(self, node: PeakNode) -> None:
        self.node = node
        self.free: Sequence[int] = node.shape.room
        self.marks = set(node.rules.marks)
        self.avoids: set[str] = set()
        pinned = [pod for pod in node.tenants if pod.rules.keeps_node]
        self.must_stay = node.must_stay
        for pod in (*node.daemons, *pinned):
            self.add(_demand(pod, node))

    def accepts(self, demand: _Demand) -> bool:
        return (
            all(map(le, demand.needs, self.free))
            and demand.zone in (None, self.node.zone)
            and demand.instance_type in (None, self.node.shape.instance_type)
            and self.marks.isdisjoint(demand.avoids)
            and self.avoids.isdisjoint(demand.marks)
        )

    def add(self, demand: _Demand) -> None:
        self.free = [max(left, 0) for left in map(sub, self.free, demand.needs)]
        self.marks |= demand.marks
        self.avoids |= demand.avoids


def fewest_nodes(nodes: Sequence[PeakNode]) -> list[PeakNode]:
    """Return those of the nodes that are enough for the pods of all."""
    return [node for part in _parts(nodes) for node in _consolidate(part)]


def count_nodes_of_shape(nodes: Sequence[PeakNode], shape: NodeShape) -> int | None:
    """Return how many nodes of another shape would hold the pods, or None if some pod cannot go there."""
    if any(node.must_stay or node.rules.marks for node in nodes):
        return None
    daemons, count = max((node.daemons for node in nodes), key=len), 0

    def new_bin(demand: _Demand) -> _Bin | None:
        fresh = _Bin(PeakNode(shape, demand.zone, daemons))
        return fresh if fresh.accepts(demand) else None

    for part in _parts(nodes):
        if (bins := _first_fit(part, [], new_bin)) is None:
            return None
        count += len(bins)
    return count


def _parts(nodes: Sequence[PeakNode]) -> Iterator[Sequence[PeakNode]]:
    count = -(-len(nodes) // _NODES_PER_PART)
    return (nodes[first::count] for first in range(count))


def _consolidate(nodes: Sequence[PeakNode]) -> list[PeakNode]:
    def price_and_size(node: PeakNode) -> tuple[float, int]:
        cpu = node.shape.room.cpu_millis
        return round((node.shape.hourly or 0) / max(cpu, 1), 9), -cpu

    empty = [_Bin(node) for node in sorted(nodes, key=price_and_size)]
    spare = [candidate for candidate in empty if not candidate.must_stay]

    def take_spare(demand: _Demand) -> _Bin | None:
        found = next((candidate for candidate in spare if candidate.accepts(demand)), None)
        if found:
            spare.remove(found)
        return found

    bins = _first_fit(nodes, [candidate for candidate in empty if candidate.must_stay], take_spare)
    # The scheduler's own placement is valid too.
    in_use = [node for node in nodes if node.tenants or node.must_stay]
    return in_use if bins is None or len(in_use) < len(bins) else [used.node for used in bins]


def _first_fit(
    nodes: Sequence[PeakNode], bins: list[_Bin], open_bin: Callable[[_Demand], _Bin | None]
) -> list[_Bin] | None:
    """Place the movable pods of these nodes, or return None if one fits nowhere."""
    demands = Counter(
        _demand(pod, node) for node in nodes for pod in node.tenants if not pod.rules.keeps_node
    )
    largest = [max(amounts) or 1 for amounts in zip(*(node.shape.room for node in nodes), strict=True)]

    def difficulty(demand: _Demand) -> tuple[bool, float]:
        is_bound = bool(demand.zone or demand.instance_type or demand.avoids)
        return is_bound, max(amount / whole for amount, whole in zip(demand.needs, largest, strict=True))

    for demand in sorted(demands, key=difficulty, reverse=True):
        position = 0  # A bin that refused this pod refuses its replicas too.
        for _ in range(demands[demand]):
            while position < len(bins) and not bins[position].accepts(demand):
                position += 1
            if position == len(bins):
                if (opened := open_bin(demand)) is None:
                    return None
                bins.append(opened)
            bins[position].add(demand)
    return bins


def _demand(pod: PeakPod, node: PeakNode) -> _Demand:
    rules = pod.rules
    return _Demand(
        pod.needs,
        node.zone if rules.keeps_zone else None,
        node.shape.instance_type if rules.keeps_instance_type else None,
        frozenset(rules.marks),
        frozenset(rules.avoids),
    )

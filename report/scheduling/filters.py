"""The scheduler's filters in its order. Only the first filter that a node fails speaks for it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from report.cluster.objects import Taint
from report.scheduling import reasons
from report.scheduling.pod_affinity import PodAffinities
from report.scheduling.pod_shape import HostPort, PodShape
from report.scheduling.selectors import untolerated
from report.scheduling.state import Names, SchedulerState
from report.scheduling.topology_spread import skews_of, spread_rejections

Rejections = Iterator[tuple[str, Names]]
CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")


@dataclass(frozen=True, kw_only=True)
class Verdict:
    feasible: Names
    rejected: Mapping[str, Names]  # By reason. A node can be short of several resources at once.

    @property
    def counts(self) -> dict[str, int]:
        return {reason: len(nodes) for reason, nodes in sorted(self.rejected.items())}


class Filters:
    """One shape against one snapshot. Raises NamespaceLabelsUnreadError."""

    def __init__(self, snapshot: SchedulerState, shape: PodShape) -> None:
        self.snapshot, self.shape = snapshot, shape
        self.pinned = pinned_nodes(shape)
        self.rivals = snapshot.rivals(priority=shape.spec.priority, but=shape.pod, on=self.pinned)
        self.skews = skews_of(snapshot, shape)
        self.affinities = PodAffinities(snapshot, shape)
        self._port_holders = {port: self._holders(port) for port in shape.ports}
        self._room: dict[str, Mapping[str, int]] = {}
        self._refused: dict[str, Names] = {}
        # The nodes that would be open to it if they were empty and large enough.
        self.admitted = self._admit()

    def verdict(self, *, spread: bool = True) -> Verdict:
        """`spread=False` is for placing copies, where the skew changes with each one."""
        rejected: dict[str, set[str]] = defaultdict(set)
        # A node must pass with its nominated pods, and then without them: they may never arrive.
        promised = [
            node
            for node in self.rivals.keys() & self.admitted
            if not self._passing(frozenset([node]), self.rivals[node], rejected, spread=spread)
        ]
        feasible = self._passing(self.admitted.difference(promised), (), rejected, spread=spread)
        found = self._refused | {reason: frozenset(nodes) for reason, nodes in rejected.items()}
        return Verdict(
            feasible=feasible, rejected={reason: nodes for reason, nodes in found.items() if nodes}
        )

    def room(self, resource: str) -> Mapping[str, int]:
        """What is free for this pod on each node, after the nominated pods that come first."""
        if resource not in self._room:
            self._room[resource] = self.snapshot.free_after(self.rivals, resource)
        return self._room[resource]

    def taken_ports(self, node: str) -> list[HostPort]:
        rivals = self.rivals.get(node, ())
        return [port for port, nodes in self._port_holders.items() if node in nodes or _wanted(port, rivals)]

    def _admit(self) -> Names:
        index, spec = self.snapshot.nodes, self.shape.spec
        nodes = index.names
        if self.pinned is not None:
            if not self.pinned:  # Its terms contradict themselves, and no node is looked at.
                return Names()
            nodes = self._keep(nodes, nodes & self.pinned, reasons.NOT_PINNED)
        if spec.node_name:  # Such a pod goes straight to the kubelet, which minds only NoExecute taints.
            nodes = self._keep(nodes, nodes & {spec.node_name}, reasons.NODE_NAME)
        if untolerated([CORDON], spec.tolerations):
            nodes = self._keep(nodes, nodes - index.cordoned, reasons.UNSCHEDULABLE)
        nodes = self._keep(nodes, nodes - index.repelling(spec.tolerations), reasons.TAINT)
        return self._keep(nodes, index.selected_by(self.shape, nodes), reasons.NODE_AFFINITY)

    def _keep(self, nodes: Names, kept: Names, reason: str) -> Names:
        self._refused[reason] = nodes - kept
        return kept

    def _passing(
        self, nodes: Names, rivals: Sequence[PodShape], rejected: dict[str, set[str]], *, spread: bool
    ) -> Names:
        spreads = [self._spread] if spread else []
        for check in (self._ports, self._resources, *spreads, self.affinities.rejections):
            for reason, failed in list(check(nodes, rivals)):
                if failed:
                    rejected[reason] |= failed
                    nodes -= failed
        return nodes

    def _ports(self, nodes: Names, rivals: Sequence[PodShape]) -> Rejections:
        for port, holders in self._port_holders.items():
            yield reasons.PORTS, nodes if _wanted(port, rivals) else nodes & holders

    def _resources(self, nodes: Names, rivals: Sequence[PodShape]) -> Rejections:
        for resource, amount in self.shape.needs.items():
            needed = amount + sum(one.needs.get(resource, 0) for one in rivals)
            free = self.snapshot.free(resource)
            yield reasons.shortage(resource), frozenset([node for node in nodes if free[node] < needed])

    def _spread(self, nodes: Names, rivals: Sequence[PodShape]) -> Rejections:
        return spread_rejections(self.skews, self.shape, nodes, rivals)

    def _holders(self, port: HostPort) -> Names:
        placed = ((taken, hosts) for other, hosts in self.snapshot.placed for taken in other.ports)
        in_use = (*self.snapshot.residents.ports.items(), *placed)
        return Names().union(*(hosts for taken, hosts in in_use if port.clashes_with(taken)))


def pinned_nodes(shape: PodShape) -> Names | None:
    """The nodes that it names in every affinity term, as a DaemonSet's pod does; else None."""
    terms = shape.node_affinity.node_selector_terms if shape.node_affinity else ()
    named = [
        [
            Names(rule.values)
            for rule in term.match_fields
            if (rule.key, rule.operator) == ("metadata.name", "In")
        ]
        for term in terms
    ]
    if not named or not all(named):
        return None
    return Names().union(*(Names.intersection(*sets) for sets in named))


def _wanted(port: HostPort, rivals: Sequence[PodShape]) -> bool:
    return any(port.clashes_with(other) for one in rivals for other in one.ports)

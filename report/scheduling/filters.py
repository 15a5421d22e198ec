"""kube-scheduler's filters, in its order. A node is rejected by the first filter that it fails."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from report.cluster.objects import Taint
from report.scheduling import reasons
from report.scheduling.pod_affinity import InterPodAffinity
from report.scheduling.pod_shape import HostPort, PodShape
from report.scheduling.selectors import find_untolerated_taint
from report.scheduling.state import NodeNames, SchedulerState
from report.scheduling.topology_spread import count_spreads, spread_rejections

CORDON_TAINT = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")

_Rejections = Iterator[tuple[str, NodeNames]]


@dataclass(frozen=True)
class FilterResult:
    """The nodes that pass every filter, and the others by reason. A node can lack several resources."""

    feasible: NodeNames
    rejected: Mapping[str, NodeNames]

    @property
    def counts(self) -> dict[str, int]:
        return {reason: len(nodes) for reason, nodes in sorted(self.rejected.items())}


class NodeFilters:
    """The filters for one pod in one state. Building or running them can raise NamespaceLabelsUnreadError."""

    def __init__(self, state: SchedulerState, shape: PodShape) -> None:
        self.state, self.shape = state, shape
        self.pinned = pinned_nodes(shape)
        self.nominated_pods = state.nominated_pods(
            min_priority=shape.spec.priority, excluding=shape.pod, among=self.pinned
        )
        self.spreads = count_spreads(state, shape)
        self.pod_affinity = InterPodAffinity(state, shape)
        self._nodes_by_port = {port: self._nodes_using(port) for port in shape.ports}
        self._free: dict[str, Mapping[str, int]] = {}
        self._ineligible: dict[str, NodeNames] = {}
        # A node is eligible if the pod selects it and tolerates its taints, whatever runs on it.
        self.eligible = self._find_eligible()

    def run(self, *, spread: bool = True) -> FilterResult:
        """Filter the nodes. Pass `spread=False` when placing copies, since each copy changes the skew."""
        rejected: dict[str, set[str]] = defaultdict(set)
        # A node must pass with its nominated pods, and then without them: they may never arrive.
        reserved = [
            node
            for node in self.nominated_pods.keys() & self.eligible
            if not self._find_feasible(frozenset([node]), self.nominated_pods[node], rejected, spread=spread)
        ]
        feasible = self._find_feasible(self.eligible.difference(reserved), (), rejected, spread=spread)
        by_reason = self._ineligible | {reason: frozenset(nodes) for reason, nodes in rejected.items()}
        return FilterResult(feasible, {reason: nodes for reason, nodes in by_reason.items() if nodes})

    def free(self, resource: str) -> Mapping[str, int]:
        """Return what is free for this pod on each node, after the nominated pods that come before it."""
        if resource not in self._free:
            self._free[resource] = self.state.free_after(self.nominated_pods, resource)
        return self._free[resource]

    def conflicting_ports(self, node: str) -> list[HostPort]:
        """Return the pod's host ports that another pod uses on this node."""
        nominated = self.nominated_pods.get(node, ())
        ports = self._nodes_by_port.items()
        return [port for port, nodes in ports if node in nodes or _uses_port(nominated, port)]

    def _find_eligible(self) -> NodeNames:
        index, spec = self.state.nodes, self.shape.spec
        nodes = index.names
        if self.pinned is not None:
            if not self.pinned:  # The pod's terms contradict themselves, so the scheduler tests no node.
                return NodeNames()
            nodes = self._keep(nodes, nodes & self.pinned, reasons.NOT_PINNED)
        if spec.node_name:
            nodes = self._keep(nodes, nodes & {spec.node_name}, reasons.NODE_NAME)
        if find_untolerated_taint([CORDON_TAINT], spec.tolerations):
            nodes = self._keep(nodes, nodes - index.cordoned, reasons.UNSCHEDULABLE)
        nodes = self._keep(nodes, nodes - index.untolerated_nodes(spec.tolerations), reasons.TAINT)
        return self._keep(nodes, index.selected_by(self.shape, nodes), reasons.NODE_AFFINITY)

    def _keep(self, nodes: NodeNames, kept: NodeNames, reason: str) -> NodeNames:
        self._ineligible[reason] = nodes - kept
        return kept

    def _find_feasible(
        self, nodes: NodeNames, nominated: Sequence[PodShape], rejected: dict[str, set[str]], *, spread: bool
    ) -> NodeNames:
        """Run the filters that depend on other pods, and add the nodes that fail to `rejected`."""
        spread_checks = [self._check_spread] if spread else []
        for check in (self._check_ports, self._check_resources, *spread_checks, self.pod_affinity.rejections):
            for reason, failed in list(check(nodes, nominated)):
                if failed:
                    rejected[reason] |= failed
                    nodes -= failed
        return nodes

    def _check_ports(self, nodes: NodeNames, nominated: Sequence[PodShape]) -> _Rejections:
        for port, in_use in self._nodes_by_port.items():
            yield reasons.PORTS, nodes if _uses_port(nominated, port) else nodes & in_use

    def _check_resources(self, nodes: NodeNames, nominated: Sequence[PodShape]) -> _Rejections:
        for resource, amount in self.shape.needs.items():
            needed = amount + sum(pod.needs.get(resource, 0) for pod in nominated)
            free = self.state.free(resource)
            yield reasons.insufficient(resource), frozenset([node for node in nodes if free[node] < needed])

    def _check_spread(self, nodes: NodeNames, nominated: Sequence[PodShape]) -> _Rejections:
        return spread_rejections(self.spreads, self.shape, nodes, nominated)

    def _nodes_using(self, port: HostPort) -> NodeNames:
        assumed = ((used, nodes) for other, nodes in self.state.assumed for used in other.ports)
        in_use = (*self.state.bound_pods.ports.items(), *assumed)
        return NodeNames().union(*(nodes for used, nodes in in_use if port.conflicts_with(used)))


def pinned_nodes(shape: PodShape) -> NodeNames | None:
    """Return the nodes that a pod names, if every node affinity term names some, as a DaemonSet's do."""
    terms = shape.node_affinity.node_selector_terms if shape.node_affinity else ()
    pinned = NodeNames()
    for term in terms:
        rules = [rule for rule in term.match_fields if (rule.key, rule.operator) == ("metadata.name", "In")]
        if not rules:
            return None
        pinned |= NodeNames.intersection(*(NodeNames(rule.values) for rule in rules))
    return pinned if terms else None


def _uses_port(pods: Sequence[PodShape], port: HostPort) -> bool:
    return any(port.conflicts_with(other) for pod in pods for other in pod.ports)

"""What nodes are, whatever runs on them: labels, taints and allocatable. Sets hold node names.

The pods that are on nodes, indexed on first use for the rules that look at other pods.

The scheduler's view of a census. It is never changed: placing copies gives a new one.
"""

import copy
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import msgspec

from report.accounting.nodes import NodeAllocation
from report.accounting.pods import SizedPod
from report.census import Census
from report.cluster.inventory import NAMESPACES, NODES, PODS
from report.cluster.objects import NodeSelectorTerm, PodAffinity, Taint, Toleration
from report.scheduling.pod_shape import HostPort, PodShape, host_ports, needs_of
from report.scheduling.quota import quotas_by_namespace
from report.scheduling.selectors import (
    Selector,
    SelectorRequirement,
    Term,
    equalities,
    matches,
    terms_of,
    untolerated,
)

Names = frozenset[str]


class NodeIndex:
    def __init__(self, nodes: Sequence[NodeAllocation]) -> None:
        self.usage = {node.name: node for node in nodes}
        self.names = frozenset(self.usage)
        self.virtual = frozenset(node.name for node in nodes if node.virtual)
        self.cordoned = frozenset(node.name for node in nodes if node.node.spec.unschedulable)
        self.pools: dict[str | None, set[str]] = {}  # Of real nodes.
        for node in nodes:
            if not node.virtual:
                self.pools.setdefault(node.pool, set()).add(node.name)
        self._tainted: dict[bytes, tuple[Sequence[Taint], set[str]]] = {}
        for node in nodes:
            taints = node.node.spec.taints
            self._tainted.setdefault(msgspec.json.encode(taints), (taints, set()))[1].add(node.name)
        self._repelling: dict[bytes, Names] = {}
        self._values: dict[str, dict[str, str]] = {}
        self._domains: dict[str, dict[str, Names]] = {}

    def values(self, key: str) -> Mapping[str, str]:
        """The label's value on each node that has it."""
        if key not in self._values:
            labelled = ((name, node.node.metadata.labels) for name, node in self.usage.items())
            self._values[key] = {name: labels[key] for name, labels in labelled if key in labels}
        return self._values[key]

    def domains(self, key: str) -> Mapping[str, Names]:
        """The nodes that have each value of the label."""
        if key not in self._domains:
            members = defaultdict(list)
            for name, value in self.values(key).items():
                members[value].append(name)
            self._domains[key] = {value: frozenset(names) for value, names in members.items()}
        return self._domains[key]

    def near(self, key: str, nodes: Iterable[str]) -> Names:
        """Every node that shares a domain with one of these."""
        values, domains = self.values(key), self.domains(key)
        return Names().union(*(domains[value] for value in {values[n] for n in nodes if n in values}))

    def repelling(self, tolerations: Sequence[Toleration]) -> Names:
        """The nodes that have a taint which is not tolerated."""
        if (key := msgspec.json.encode(tolerations)) not in self._repelling:
            groups = (names for taints, names in self._tainted.values() if untolerated(taints, tolerations))
            self._repelling[key] = Names().union(*groups)
        return self._repelling[key]

    def selected_by(self, shape: PodShape, among: Names) -> Names:
        """Those that match the node selector and at least one term of the required node affinity."""
        among = self._allowed(equalities(shape.spec.node_selector), among)
        if shape.node_affinity is None:
            return among
        return Names().union(
            *(self._in_term(term, among) for term in shape.node_affinity.node_selector_terms)
        )

    def _in_term(self, term: NodeSelectorTerm, among: Names) -> Names:
        if not term.match_expressions and not term.match_fields:
            return Names()
        for rule in map(SelectorRequirement.of, term.match_fields):
            among = frozenset(name for name in among if rule.key == "metadata.name" and rule.allows(name))
        return self._allowed(map(SelectorRequirement.of, term.match_expressions), among)

    def _allowed(self, rules: Iterable[SelectorRequirement], among: Names) -> Names:
        for rule in rules:
            values = self.values(rule.key)
            allowed = {value for value in set(map(values.get, among)) if rule.allows(value)}
            among = frozenset(name for name in among if values.get(name) in allowed)
        return among


_Groups = dict[tuple[str | None, ...], list[SizedPod]]


class BoundPods:
    def __init__(self, pods: Iterable[SizedPod]) -> None:
        self._by_namespace: dict[str, list[SizedPod]] = defaultdict(list)
        for pod in pods:
            self._by_namespace[pod.namespace].append(pod)
        self._groups: dict[tuple[str, tuple[str, ...]], _Groups] = {}
        self._counts: dict[tuple[str, Selector, bool], Counter[str]] = {}

    def __iter__(self) -> Iterator[SizedPod]:
        for pods in self._by_namespace.values():
            yield from pods

    @property
    def namespaces(self) -> Iterable[str]:
        return self._by_namespace.keys()

    def count(self, namespace: str, selector: Selector, *, terminating: bool) -> Counter[str]:
        """The matching pods on each node."""
        if selector is None:
            return Counter()
        if (question := (namespace, selector, terminating)) not in self._counts:
            self._counts[question] = self._count(namespace, selector, terminating=terminating)
        return self._counts[question].copy()

    def _count(
        self, namespace: str, selector: tuple[SelectorRequirement, ...], *, terminating: bool
    ) -> Counter[str]:
        keys = tuple(sorted({rule.key for rule in selector}))
        found: list[SizedPod] = []
        for values, pods in self._grouped(namespace, keys).items():
            labels = {key: value for key, value in zip(keys, values, strict=True) if value is not None}
            if matches(selector, labels):
                found += pods
        return Counter(
            pod.pod.spec.node_name for pod in found if terminating or not pod.pod.metadata.deletion_timestamp
        )

    @cached_property
    def ports(self) -> Mapping[HostPort, set[str]]:
        """The nodes on which each host port is taken."""
        taken = defaultdict(set)
        for pod in self:
            for port in host_ports(pod.pod.spec):
                taken[port].add(pod.node)
        return dict(taken)

    @cached_property
    def anti_affinity(self) -> Mapping[Term, set[str]]:
        """The nodes of the pods that have each anti-affinity term."""
        replicas: dict[tuple[str, bytes], tuple[PodAffinity, set[str]]] = {}
        for pod in self:
            affinity = pod.pod.spec.affinity
            if affinity and (rules := affinity.pod_anti_affinity) and rules.required:
                key = (pod.namespace, msgspec.json.encode(rules))
                replicas.setdefault(key, (rules, set()))[1].add(pod.node)
        owners: dict[Term, set[str]] = defaultdict(set)
        for (namespace, _), (rules, nodes) in replicas.items():
            for term in terms_of(rules, namespace):
                owners[term] |= nodes
        return dict(owners)

    def _grouped(self, namespace: str, keys: tuple[str, ...]) -> _Groups:
        """By their values for these label keys, so that a selector is tried once for each group."""
        if (namespace, keys) not in self._groups:
            groups = defaultdict(list)
            for pod in self._by_namespace.get(namespace, ()):
                groups[tuple(map(pod.pod.metadata.labels.get, keys))].append(pod)
            self._groups[namespace, keys] = groups
        return self._groups[namespace, keys]


_NAME_LABEL = "kubernetes.io/metadata.name"


class NamespaceLabelsUnreadError(Exception):
    """The answer depends on the labels of a namespace that was not read."""

    def __init__(self, namespace: str) -> None:
        super().__init__(
            f"an affinity rule selects on the labels of namespace {namespace}, which were not read"
        )


class SchedulerState:
    def __init__(self, census: Census) -> None:
        self.census = census
        self.nodes = NodeIndex(census.nodes)
        # The scheduler knows nothing of proxies: to it they take room on their virtual node.
        self.residents = BoundPods(
            pod for pod in census.pods if pod.state != "finished" and pod.node in self.nodes.names
        )
        self.placed: tuple[tuple[PodShape, Mapping[str, int]], ...] = ()
        self._before_placing: SchedulerState | None = (
            None  # It holds the caches, or each copy would fill its own.
        )
        self.unread = [kind.plural for kind in (NODES, PODS) if not census.inventory.was_read(kind)]
        # Why nothing can be judged, if so. Lost pods would read as room, and lost nodes as none.
        self.unusable = f"{' and '.join(self.unread)} were not read" if self.unread else ""
        if any(notice.code == "cut_off_list" for notice in census.inventory.notices):
            self.unusable = "a list in the dump is cut off"
        self.unreadable_nodes = [found.name for found in census.unreadable if found.kind == NODES]
        # These hold a pod of unknown size, so their free room is known only as an upper bound.
        self.doubtful = self.nodes.names & {found.node for found in census.unreadable if found.kind == PODS}
        self._namespace_labels = {
            found.metadata.name: found.metadata.labels for found in census.inventory.items(NAMESPACES)
        }
        self.quotas = quotas_by_namespace(census.quotas, census.pods)
        self._nominated: dict[str, list[PodShape]] = defaultdict(list)
        for pod in census.pods:
            if pod.state == "pending" and (node := pod.pod.status.nominated_node_name) in self.nodes.names:
                self._nominated[node].append(PodShape.of(pod))
        self._free = self._free_beside(self.residents)
        self._nothing_free = dict.fromkeys(self.nodes.names, 0)

    def free(self, resource: str) -> Mapping[str, int]:
        """Allocatable less requests on each node; negative on one that is overfull."""
        return self._free.get(resource, self._nothing_free)

    def free_when_empty(self, resource: str) -> Mapping[str, int]:
        """Allocatable less what never leaves a node: its DaemonSet and static pods."""
        return (self._before_placing or self)._free_when_empty.get(resource, self._nothing_free)

    def free_after(self, rivals: Mapping[str, Sequence[PodShape]], resource: str) -> Mapping[str, int]:
        free = self.free(resource)
        promised = {node: sum(one.needs.get(resource, 0) for one in pods) for node, pods in rivals.items()}
        return (
            {**free, **{node: free[node] - amount for node, amount in promised.items()}} if rivals else free
        )

    def rivals(
        self, *, priority: int, but: SizedPod | None = None, on: Names | None = None
    ) -> dict[str, list[PodShape]]:
        """By node, the nominated pods that come before a pod of this priority."""
        nominated = self._nominated
        ahead = {
            node: [one for one in nominated[node] if one.spec.priority >= priority and one.pod is not but]
            for node in (nominated if on is None else nominated.keys() & on)
        }
        return {node: pods for node, pods in ahead.items() if pods}

    def with_placed(self, shape: PodShape, copies: Mapping[str, int]) -> "SchedulerState":
        changed = copy.copy(self)
        changed._before_placing = self._before_placing or self
        changed.placed = (*self.placed, (shape, copies))
        changed._free = dict(self._free)
        for resource, amount in shape.needs.items():
            changed._free[resource] = free = dict(self.free(resource))
            for node, count in copies.items():
                free[node] -= amount * count
        return changed

    def count(self, namespace: str, selector: Selector, *, terminating: bool) -> Counter[str]:
        """The matching pods on each node, placed copies included."""
        found = self.residents.count(namespace, selector, terminating=terminating)
        for shape, copies in self.placed:
            if shape.namespace == namespace and matches(selector, shape.labels):
                found.update(copies)
        return found

    def covers(self, term: Term, namespace: str) -> bool:
        """Raises NamespaceLabelsUnreadError."""
        if namespace in term.namespaces:
            return True
        labels = self._namespace_labels.get(namespace)
        by_labels = any(rule.key != _NAME_LABEL for rule in term.namespace_selector or ())
        if labels is None and by_labels:
            raise NamespaceLabelsUnreadError(namespace)
        return matches(term.namespace_selector, {**(labels or {}), _NAME_LABEL: namespace})

    def selects(self, term: Term, shape: PodShape) -> bool:
        return matches(term.selector, shape.labels) and self.covers(term, shape.namespace)

    @cached_property
    def priorities(self) -> Mapping[str, int]:
        """The value of each priority class that a listed pod uses. The classes themselves are not read."""
        specs = (pod.pod.spec for pod in self.census.pods)
        return {spec.priority_class_name: spec.priority for spec in specs if spec.priority_class_name}

    def key_of(self, shape: PodShape) -> Hashable:
        """Equal for pods that get the same answer."""
        return shape.key(frozenset(self.terms_against(shape)))

    def terms_against(self, shape: PodShape) -> list[Term]:
        """The anti-affinity terms of bound and nominated pods that match it, namespace selectors aside."""
        hooks = (None, *shape.labels.items())
        return [
            term
            for hook in hooks
            for term in (self._before_placing or self)._terms_by_label.get(hook, ())
            if (shape.namespace in term.namespaces or term.namespace_selector is not None)
            and matches(term.selector, shape.labels)
        ]

    @cached_property
    def _terms_by_label(self) -> Mapping[tuple[str, str] | None, list[Term]]:
        """Each under a label that a pod needs in order to match it, or else under None."""
        nominated = (term for pods in self._nominated.values() for pod in pods for term in pod.anti_affinity)
        index: dict[tuple[str, str] | None, list[Term]] = defaultdict(list)
        for term in dict.fromkeys((*self.residents.anti_affinity, *nominated)):
            needed = [rule for rule in term.selector or () if rule.operator == "In"]
            for hook in [(needed[0].key, value) for value in needed[0].values] if needed else [None]:
                index[hook].append(term)
        return index

    @cached_property
    def _free_when_empty(self) -> dict[str, dict[str, int]]:
        return self._free_beside(
            pod
            for pod in self.residents
            for owner in pod.pod.metadata.owner_references[:1]
            if owner.kind in ("DaemonSet", "Node") and not pod.pod.metadata.deletion_timestamp
        )

    def _free_beside(self, pods: Iterable[SizedPod]) -> dict[str, dict[str, int]]:
        columns: dict[str, dict[str, int]] = defaultdict(lambda: dict.fromkeys(self.nodes.names, 0))
        for name, node in self.nodes.usage.items():
            for resource, amount in node.allocatable.items():
                columns[resource][name] = amount
        hosts = defaultdict(list)
        for pod in pods:
            hosts[pod.size].append(pod.pod.spec.node_name)
        for size, names in hosts.items():
            for resource, amount in needs_of(size).items():
                free = columns[resource]
                for name in names:
                    free[name] -= amount
        return dict(columns)

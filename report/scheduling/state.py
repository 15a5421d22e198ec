"""The scheduler's view of a census: nodes, the pods that are bound or nominated to them, and what is free."""

import copy
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import msgspec

from report.accounting.accelerators import is_accelerator
from report.accounting.nodes import NodeAllocation
from report.accounting.pods import SizedPod
from report.census import Census
from report.cluster.inventory import NAMESPACES, NODES, PODS
from report.cluster.objects import NodeSelectorTerm, PodAffinity, Taint, Toleration
from report.scheduling.pod_shape import HostPort, PodShape, host_ports, resource_needs
from report.scheduling.quota import group_quotas_by_namespace
from report.scheduling.selectors import (
    AffinityTerm,
    Selector,
    SelectorRequirement,
    find_untolerated_taint,
    matches,
    parse_affinity_terms,
    require_labels,
)

_NAMESPACE_NAME_LABEL = "kubernetes.io/metadata.name"
_DEFAULT_SCHEDULERS = ("", "default-scheduler")
_BATCH_SCHEDULERS = ("yunikorn", "volcano")  # Like the default one, these count only what the nodes list.
# These name an amount within a device, such as HAMi's `nvidia.com/gpumem`, and not a device that a node would list.
_WITHIN_DEVICE = re.compile(r"(cores|ucore|mem|memory|percentage)$")

NodeNames = frozenset[str]
_PodsByLabelValues = dict[tuple[str | None, ...], list[SizedPod]]


class NamespaceLabelsUnreadError(Exception):
    """The result depends on the labels of a namespace that was not read."""

    def __init__(self, name: str) -> None:
        super().__init__(f"an affinity rule selects on the labels of namespace {name}, which were not read")


class NodeIndex:
    """The nodes, indexed by what does not depend on their pods: labels, taints and pools."""

    def __init__(self, nodes: Sequence[NodeAllocation]) -> None:
        self.by_name = {node.name: node for node in nodes}
        self.names = frozenset(self.by_name)
        self.virtual = frozenset(node.name for node in nodes if node.virtual)
        self.cordoned = frozenset(node.name for node in nodes if node.node.spec.unschedulable)
        self.pools: dict[str | None, set[str]] = {}  # Virtual nodes are in no pool.
        self._taint_groups: dict[bytes, tuple[Sequence[Taint], set[str]]] = {}
        for node in nodes:
            if not node.virtual:
                self.pools.setdefault(node.pool, set()).add(node.name)
            taints = node.node.spec.taints
            _, names = self._taint_groups.setdefault(msgspec.json.encode(taints), (taints, set()))
            names.add(node.name)
        self._untolerated: dict[bytes, NodeNames] = {}
        self._label_values: dict[str, dict[str, str]] = {}
        self._domains: dict[str, dict[str, NodeNames]] = {}

    def label_values(self, key: str) -> Mapping[str, str]:
        """Map each node that has this label to its value."""
        if key not in self._label_values:
            labelled = ((name, node.node.metadata.labels) for name, node in self.by_name.items())
            self._label_values[key] = {name: labels[key] for name, labels in labelled if key in labels}
        return self._label_values[key]

    def domains(self, key: str) -> Mapping[str, NodeNames]:
        """Map each value of this label, which is a topology domain, to its nodes."""
        if key not in self._domains:
            members = defaultdict(list)
            for name, value in self.label_values(key).items():
                members[value].append(name)
            self._domains[key] = {value: frozenset(names) for value, names in members.items()}
        return self._domains[key]

    def sharing_domain(self, key: str, nodes: Iterable[str]) -> NodeNames:
        """Return every node that shares a topology domain with one of these nodes."""
        values, domains = self.label_values(key), self.domains(key)
        occupied = {values[node] for node in nodes if node in values}
        return NodeNames().union(*(domains[value] for value in occupied))

    def untolerated_nodes(self, tolerations: Sequence[Toleration]) -> NodeNames:
        """Return the nodes that have a taint which these tolerations do not cover."""
        key = msgspec.json.encode(tolerations)
        if key not in self._untolerated:
            groups = self._taint_groups.values()
            tainted = (names for taints, names in groups if find_untolerated_taint(taints, tolerations))
            self._untolerated[key] = NodeNames().union(*tainted)
        return self._untolerated[key]

    def selected_by(self, shape: PodShape, among: NodeNames) -> NodeNames:
        """Return the nodes that match the pod's node selector and a term of its required node affinity."""
        among = self._match_labels(require_labels(shape.spec.node_selector), among)
        if shape.node_affinity is None:
            return among
        terms = shape.node_affinity.node_selector_terms
        return NodeNames().union(*(self._match_term(term, among) for term in terms))

    def _match_term(self, term: NodeSelectorTerm, among: NodeNames) -> NodeNames:
        if not term.match_expressions and not term.match_fields:
            return NodeNames()
        for rule in map(SelectorRequirement.from_api, term.match_fields):
            among = frozenset(name for name in among if rule.key == "metadata.name" and rule.allows(name))
        return self._match_labels(map(SelectorRequirement.from_api, term.match_expressions), among)

    def _match_labels(self, rules: Iterable[SelectorRequirement], among: NodeNames) -> NodeNames:
        for rule in rules:
            values = self.label_values(rule.key)
            allowed = {value for value in set(map(values.get, among)) if rule.allows(value)}
            among = frozenset(name for name in among if values.get(name) in allowed)
        return among


class BoundPods:
    """The pods that are bound to nodes, indexed on first use for the filters that look at other pods."""

    def __init__(self, pods: Iterable[SizedPod]) -> None:
        self.by_namespace: dict[str, list[SizedPod]] = defaultdict(list)
        for pod in pods:
            self.by_namespace[pod.namespace].append(pod)
        self._groups: dict[tuple[str, tuple[str, ...]], _PodsByLabelValues] = {}
        self._counts: dict[tuple[str, Selector, bool], Counter[str]] = {}

    def __iter__(self) -> Iterator[SizedPod]:
        for pods in self.by_namespace.values():
            yield from pods

    def count_matching(self, namespace: str, selector: Selector, *, terminating: bool) -> Counter[str]:
        """Count the matching pods on each node. `terminating` says whether pods being deleted count."""
        if selector is None:
            return Counter()
        key = (namespace, selector, terminating)
        if key not in self._counts:
            self._counts[key] = Counter(
                pod.pod.spec.node_name
                for pod in self._select(namespace, selector)
                if terminating or not pod.pod.metadata.deletion_timestamp
            )
        return self._counts[key].copy()

    @cached_property
    def ports(self) -> Mapping[HostPort, set[str]]:
        """Map each host port to the nodes on which it is in use."""
        nodes_by_port = defaultdict(set)
        for pod in self:
            for port in host_ports(pod.pod.spec):
                nodes_by_port[port].add(pod.node)
        return dict(nodes_by_port)

    @cached_property
    def anti_affinity(self) -> Mapping[AffinityTerm, set[str]]:
        """Map each anti-affinity term to the nodes of the pods that have it."""
        # Replicas are grouped first, so that their terms are parsed only once.
        replicas: dict[tuple[str, bytes], tuple[PodAffinity, set[str]]] = {}
        for pod in self:
            rules = pod.pod.spec.affinity and pod.pod.spec.affinity.pod_anti_affinity
            if rules and rules.required:
                _, nodes = replicas.setdefault((pod.namespace, msgspec.json.encode(rules)), (rules, set()))
                nodes.add(pod.node)
        nodes_by_term: dict[AffinityTerm, set[str]] = defaultdict(set)
        for (namespace, _), (rules, nodes) in replicas.items():
            for term in parse_affinity_terms(rules, namespace):
                nodes_by_term[term] |= nodes
        return dict(nodes_by_term)

    def _select(self, namespace: str, selector: tuple[SelectorRequirement, ...]) -> list[SizedPod]:
        """Group the pods by the labels that the selector reads, so that it is tested once for each group."""
        keys = tuple(sorted({rule.key for rule in selector}))
        if (namespace, keys) not in self._groups:
            groups = self._groups[namespace, keys] = defaultdict(list)
            for pod in self.by_namespace.get(namespace, ()):
                groups[tuple(map(pod.pod.metadata.labels.get, keys))].append(pod)
        selected: list[SizedPod] = []
        for values, pods in self._groups[namespace, keys].items():
            labels = {key: value for key, value in zip(keys, values, strict=True) if value is not None}
            if matches(selector, labels):
                selected += pods
        return selected


class SchedulerState:
    """Everything that the filters know of a cluster. It never changes: `assume` returns a new state."""

    def __init__(self, census: Census) -> None:
        self.census = census
        self.nodes = NodeIndex(census.nodes)
        # To the scheduler, Admiralty's proxies are ordinary pods that take room on their virtual node.
        self.bound_pods = BoundPods(
            pod for pod in census.pods if pod.state != "finished" and pod.node in self.nodes.names
        )
        self.assumed: tuple[tuple[PodShape, Mapping[str, int]], ...] = ()
        self.quotas = group_quotas_by_namespace(census.quotas, census.pods)

        self.unread = [kind.plural for kind in (NODES, PODS) if not census.inventory.was_read(kind)]
        # If this is set, nothing is evaluated: missing pods would look like room, and missing nodes like none.
        self.unusable_reason = f"{' and '.join(self.unread)} were not read" if self.unread else ""
        if any(notice.code == "cut_off_list" for notice in census.inventory.notices):
            self.unusable_reason = "a list in the dump is cut off"
        self.unreadable_nodes = [item.name for item in census.unreadable if item.kind == NODES]
        # These hold a pod of unknown size, so their free room is only an upper bound.
        self.nodes_with_unreadable_pods = self.nodes.names.intersection(
            item.node for item in census.unreadable if item.kind == PODS
        )

        namespaces = census.inventory.items(NAMESPACES)
        self._namespace_labels = {item.metadata.name: item.metadata.labels for item in namespaces}
        self._nominated: dict[str, list[PodShape]] = defaultdict(list)
        for pod in census.pods:
            if pod.state == "pending" and (node := pod.pod.status.nominated_node_name) in self.nodes.names:
                self._nominated[node].append(PodShape.from_pod(pod))
        self._free = self._allocatable_minus(self.bound_pods)
        self._nothing_free = dict.fromkeys(self.nodes.names, 0)
        self._original: SchedulerState | None = None  # States from `assume` share the original's caches.

    def assume(self, shape: PodShape, copies: Mapping[str, int]) -> "SchedulerState":
        """Return the state in which each node in `copies` runs that many more pods of this shape."""
        state = copy.copy(self)
        state._original = self._original or self
        state.assumed = (*self.assumed, (shape, copies))
        state._free = dict(self._free)
        for resource, amount in shape.needs.items():
            state._free[resource] = free = dict(self.free(resource))
            for node, count in copies.items():
                free[node] -= amount * count
        return state

    def free(self, resource: str) -> Mapping[str, int]:
        """Return each node's allocatable minus its requests, which is negative on an overfull node."""
        return self._free.get(resource, self._nothing_free)

    def free_when_empty(self, resource: str) -> Mapping[str, int]:
        """Return what each node would have free with only its DaemonSet and static pods."""
        return (self._original or self)._free_when_empty.get(resource, self._nothing_free)

    def free_after(self, nominated: Mapping[str, Sequence[PodShape]], resource: str) -> Mapping[str, int]:
        """Return what each node will have free once these nominated pods are bound to it."""
        if not nominated:
            return self.free(resource)
        free = dict(self.free(resource))
        for node, pods in nominated.items():
            free[node] -= sum(pod.needs.get(resource, 0) for pod in pods)
        return free

    def nominated_pods(
        self, *, min_priority: int, excluding: SizedPod | None = None, among: NodeNames | None = None
    ) -> dict[str, list[PodShape]]:
        """Return, by node, the nominated pods that a pod of priority `min_priority` must leave room for."""
        by_node: dict[str, list[PodShape]] = {}
        for node in self._nominated if among is None else self._nominated.keys() & among:
            for shape in self._nominated[node]:
                if shape.spec.priority >= min_priority and shape.pod is not excluding:
                    by_node.setdefault(node, []).append(shape)
        return by_node

    def count_matching(self, namespace: str, selector: Selector, *, terminating: bool) -> Counter[str]:
        """Count the matching pods on each node, both bound and assumed."""
        counts = self.bound_pods.count_matching(namespace, selector, terminating=terminating)
        for shape, copies in self.assumed:
            if shape.namespace == namespace and matches(selector, shape.labels):
                counts.update(copies)
        return counts

    def term_covers(self, term: AffinityTerm, namespace: str) -> bool:
        """Return whether the term applies to a namespace. This can raise NamespaceLabelsUnreadError."""
        if namespace in term.namespaces:
            return True
        labels = self._namespace_labels.get(namespace)
        needs_labels = any(rule.key != _NAMESPACE_NAME_LABEL for rule in term.namespace_selector or ())
        if labels is None and needs_labels:
            raise NamespaceLabelsUnreadError(namespace)
        return matches(term.namespace_selector, {**(labels or {}), _NAMESPACE_NAME_LABEL: namespace})

    def term_selects(self, term: AffinityTerm, shape: PodShape) -> bool:
        """Return whether the term matches a pod's labels and namespace."""
        return matches(term.selector, shape.labels) and self.term_covers(term, shape.namespace)

    @cached_property
    def priorities(self) -> Mapping[str, int]:
        """Map priority classes to their values. We do not list the classes, so these come from the pods."""
        specs = (pod.pod.spec for pod in self.census.pods)
        return {spec.priority_class_name: spec.priority for spec in specs if spec.priority_class_name}

    def mark_uncounted(self, shape: PodShape) -> PodShape:
        """Return the shape with the resources that no node lists, and that another scheduler seems to count itself.

        HAMi's scheduler does so with `nvidia.com/gpucores`. A manifest may get its scheduler only from a webhook.
        """
        scheduler = shape.spec.scheduler_name

        def is_counted_elsewhere(resource: str) -> bool:
            placed_by = self._schedulers_by_unlisted_resource.get(resource, set())
            if scheduler in _DEFAULT_SCHEDULERS:
                return bool(placed_by) and shape.pod is None
            is_device = is_accelerator(resource) and not _WITHIN_DEVICE.search(resource)
            return scheduler in placed_by or not (is_device or scheduler in _BATCH_SCHEDULERS)

        unlisted = (
            name
            for name, _ in shape.size.extended_requests
            if "/" in name and name not in self._listed_resources
        )
        uncounted = tuple(filter(is_counted_elsewhere, unlisted))
        return replace(shape, uncounted=uncounted) if uncounted else shape

    @cached_property
    def _listed_resources(self) -> set[str]:
        return {resource for node in self.census.nodes for resource in node.allocatable}

    @cached_property
    def _schedulers_by_unlisted_resource(self) -> Mapping[str, set[str]]:
        """Map each resource that no node lists to the other schedulers that have placed a pod which requests it."""
        schedulers = defaultdict(set)
        for pod in self.bound_pods:
            for resource, _ in pod.size.extended_requests:
                if (
                    resource not in self._listed_resources
                    and pod.pod.spec.scheduler_name not in _DEFAULT_SCHEDULERS
                ):
                    schedulers[resource].add(pod.pod.spec.scheduler_name)
        return schedulers

    def equivalence_key(self, shape: PodShape) -> Hashable:
        """Return a key that is equal for pods that get the same result from the filters."""
        return shape.equivalence_key(frozenset(self.existing_anti_affinity_terms(shape)))

    def existing_anti_affinity_terms(self, shape: PodShape) -> list[AffinityTerm]:
        """Return the terms of bound and nominated pods that match this pod, ignoring namespace selectors."""
        terms_by_label = (self._original or self)._terms_by_label
        return [
            term
            for label in (None, *shape.labels.items())
            for term in terms_by_label.get(label, ())
            if (shape.namespace in term.namespaces or term.namespace_selector is not None)
            and matches(term.selector, shape.labels)
        ]

    @cached_property
    def _terms_by_label(self) -> Mapping[tuple[str, str] | None, list[AffinityTerm]]:
        """Index each anti-affinity term by the labels of its first `In` rule, or by None if it has none."""
        nominated = (term for pods in self._nominated.values() for pod in pods for term in pod.anti_affinity)
        index: dict[tuple[str, str] | None, list[AffinityTerm]] = defaultdict(list)
        for term in dict.fromkeys((*self.bound_pods.anti_affinity, *nominated)):
            rule = next((rule for rule in term.selector or () if rule.operator == "In"), None)
            for label in [(rule.key, value) for value in rule.values] if rule else [None]:
                index[label].append(term)
        return index

    @cached_property
    def _free_when_empty(self) -> dict[str, dict[str, int]]:
        return self._allocatable_minus(
            pod
            for pod in self.bound_pods
            for owner in pod.pod.metadata.owner_references[:1]
            if owner.kind in ("DaemonSet", "Node") and not pod.pod.metadata.deletion_timestamp
        )

    def _allocatable_minus(self, pods: Iterable[SizedPod]) -> dict[str, dict[str, int]]:
        """Return what is free with only these pods bound, by resource and then by node."""
        free: dict[str, dict[str, int]] = defaultdict(lambda: dict.fromkeys(self.nodes.names, 0))
        for name, node in self.nodes.by_name.items():
            for resource, amount in node.allocatable.items():
                free[resource][name] = amount
        nodes_by_size = defaultdict(list)
        for pod in pods:
            nodes_by_size[pod.size].append(pod.pod.spec.node_name)
        for size, names in nodes_by_size.items():
            for resource, amount in resource_needs(size).items():
                free_by_node = free[resource]
                for name in names:
                    free_by_node[name] -= amount
        return dict(free)

"""The pods that are on nodes, indexed on first use for the rules that look at other pods."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

import msgspec

from report.accounting.pods import SizedPod
from report.cluster.objects import PodAffinity
from report.scheduling.selectors import Selector, SelectorRequirement, Term, matches, terms_of
from report.scheduling.shape import HostPort, host_ports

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

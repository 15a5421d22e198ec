"""A pod as the filters see it. Replicas have one shape, so they are worked out once."""

from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import msgspec

from report.accounting.pods import SizedPod
from report.accounting.size import Size
from report.cluster.objects import Affinity, Marker, NodeSelector, PodSpec
from report.scheduling.selectors import Labels, Selector, Term, equalities, selector_of, terms_of

ANY_ADDRESS = "0.0.0.0"


class HostPort(NamedTuple):
    protocol: str
    number: int
    address: str

    def clashes_with(self, other: "HostPort") -> bool:
        return (self.protocol, self.number) == (other.protocol, other.number) and (
            self.address == other.address or ANY_ADDRESS in (self.address, other.address)
        )


class Spread(NamedTuple):
    """A DoNotSchedule topology spread constraint."""

    selector: Selector
    topology_key: str
    max_skew: int
    min_domains: int
    honors_affinity: bool
    honors_taints: bool


@dataclass(frozen=True, kw_only=True, eq=False)
class PodShape:
    namespace: str
    labels: Labels
    spec: PodSpec
    size: Size
    pod: SizedPod | None = None  # Set for a listed pod, which does not compete with its own nomination.
    unseen: tuple[str, ...] = ()  # Settings that may add to `spec`: rules, overhead or tolerations.

    @classmethod
    def of(cls, pod: SizedPod) -> "PodShape":
        labels = pod.pod.metadata.labels
        return cls(namespace=pod.namespace, labels=labels, spec=pod.pod.spec, size=pod.size, pod=pod)

    @cached_property
    def needs(self) -> dict[str, int]:
        return needs_of(self.size)

    @cached_property
    def ports(self) -> tuple[HostPort, ...]:
        return tuple(host_ports(self.spec))

    @property
    def node_affinity(self) -> NodeSelector | None:
        affinity = self.spec.affinity
        return affinity.node_affinity.required if affinity and affinity.node_affinity else None

    @cached_property
    def affinity(self) -> tuple[Term, ...]:
        return terms_of((self.spec.affinity or Affinity()).pod_affinity, self.namespace)

    @cached_property
    def anti_affinity(self) -> tuple[Term, ...]:
        return terms_of((self.spec.affinity or Affinity()).pod_anti_affinity, self.namespace)

    @cached_property
    def spreads(self) -> tuple[Spread, ...]:
        return tuple(
            Spread(
                self._narrowed(selector_of(found.label_selector), found.match_label_keys),
                found.topology_key,
                found.max_skew,
                max(found.min_domains or 1, 1),
                honors_affinity=found.node_affinity_policy != "Ignore",
                honors_taints=found.node_taints_policy == "Honor",
            )
            for found in self.spec.topology_spread_constraints
            if found.when_unsatisfiable == "DoNotSchedule"
        )

    @property
    def unevaluated(self) -> tuple[str, ...]:
        """What the scheduler checks and we do not."""
        # A volume's source is decoded only if it is of a kind that the volume filters look at.
        sources = (field for volume in self.spec.volumes for field in msgspec.structs.astuple(volume))
        volumes = any(isinstance(source, Marker) for source in sources)
        used = (("volumes", volumes), ("device claims", self.spec.resource_claims))
        return tuple(dict.fromkeys([*(name for name, found in used if found), *self.unseen]))

    def key(self, barred: frozenset[Term]) -> Hashable:
        """Equal for pods that every filter treats alike, given the terms of other pods that may select it.

        A label or the namespace counts only where a rule looks at it: each Spark executor has its own labels.
        """
        spec = self.spec
        selectors = [rule.selector for rule in (*self.affinity, *self.anti_affinity)]
        selectors += [spread.selector for spread in self.spreads]
        own = {rule.key for selector in selectors for rule in selector or ()}
        return (
            self.namespace if selectors or barred else None,
            frozenset(item for item in self.labels.items() if item[0] in own),
            barred,
            self.size,
            self.ports,
            self.affinity,
            self.anti_affinity,
            self.spreads,
            self.unevaluated,
            spec.priority,
            self.pod.pod.status.nominated_node_name if self.pod else "",
            msgspec.json.encode((spec.node_name, spec.node_selector, self.node_affinity, spec.tolerations)),
        )

    def _narrowed(self, selector: Selector, keys: Collection[str]) -> Selector:
        if selector is None:
            return None
        own = equalities({key: self.labels[key] for key in keys if key in self.labels})
        return tuple(dict.fromkeys((*selector, *own)))


def needs_of(size: Size) -> dict[str, int]:
    """What one pod takes of a node's allocatable, its pod slot included."""
    return {resource: amount for resource, amount in size.requests.items() if amount} | {"pods": 1}


def host_ports(spec: PodSpec) -> Iterator[HostPort]:
    """An ordinary init container's ports are free again before the pod runs, so they do not count."""
    for container in (*spec.containers, *(found for found in spec.init_containers if found.is_sidecar)):
        for port in container.ports:
            if number := port.host_port or (port.container_port if spec.host_network else 0):
                yield HostPort(port.protocol or "TCP", number, port.host_ip or ANY_ADDRESS)

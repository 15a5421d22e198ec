"""A pod as the filters see it. Replicas have one shape, so they are worked out once.

From a pod as people write it to the pod that the API server would store.

Amounts, sizes and places as the explanations name them.
"""

from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from report.accounting.nodes import NodeAllocation
from report.accounting.pod_size import pod_size
from report.accounting.pods import SizedPod
from report.accounting.size import STANDARD_RESOURCES, Size
from report.cluster.objects import (
    Affinity,
    Container,
    LabelSelector,
    Marker,
    NodeSelector,
    PodAffinity,
    PodAffinityTerm,
    PodSpec,
    Requirement,
    Resources,
    Toleration,
)
from report.formatting import bytes_text, count_text, number_text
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
        sources = (source for volume in self.spec.volumes for source in msgspec.structs.astuple(volume))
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


_DEFAULT_TOLERATIONS = tuple(
    Toleration(key=f"node.kubernetes.io/{state}", operator="Exists", effect="NoExecute")
    for state in ("not-ready", "unreachable")
)
_SKIPS_SCHEDULER = Toleration(operator="Exists", effect="NoSchedule")


def template_shape(
    spec: PodSpec,
    *,
    namespace: str,
    labels: Labels,
    priorities: Mapping[str, int],
    unseen: tuple[str, ...] = (),
) -> PodShape:
    """Raises QuantityError. Requests from limits, and host ports from hostNetwork, need no help here."""
    tolerations = spec.tolerations + tuple(
        default
        for default in _DEFAULT_TOLERATIONS
        if not any(
            own.key in ("", default.key) and own.effect in ("", "NoExecute") for own in spec.tolerations
        )
    )
    affinity = spec.affinity and replace(
        spec.affinity,
        pod_affinity=_with_label_keys(spec.affinity.pod_affinity, labels),
        pod_anti_affinity=_with_label_keys(spec.affinity.pod_anti_affinity, labels),
    )
    stored = replace(
        spec,
        tolerations=(*tolerations, _SKIPS_SCHEDULER) if spec.node_name else tolerations,
        affinity=affinity,
        priority=spec.priority or priorities.get(spec.priority_class_name, 0),
    )
    return PodShape(namespace=namespace, labels=labels, spec=stored, size=pod_size(spec), unseen=unseen)


def _with_label_keys(affinity: PodAffinity | None, labels: Labels) -> PodAffinity | None:
    return affinity and PodAffinity(required=tuple(_merged(term, labels) for term in affinity.required))


def _merged(term: PodAffinityTerm, labels: Labels) -> PodAffinityTerm:
    selector = term.label_selector
    if selector is None:
        return term
    added = tuple(
        Requirement(key=key, operator=operator, values=(labels[key],))
        for operator, keys in (("In", term.match_label_keys), ("NotIn", term.mismatch_label_keys))
        for key in keys
        if key in labels
    )
    merged = LabelSelector(
        match_labels=selector.match_labels, match_expressions=selector.match_expressions + added
    )
    return replace(term, label_selector=merged)


def number_of(resource: str, amount: int) -> str:
    """Without the resource's name: `3.5`, `8 GiB`."""
    if resource == "cpu":
        return number_text(amount / 1000)
    return bytes_text(amount) if _is_bytes(resource) else f"{amount:,}"


def amount_text(resource: str, amount: int) -> str:
    """`3.5 cores`, `8 GiB of memory`, `2 nvidia.com/gpu`."""
    if resource == "pods":
        return count_text(amount, "pod slot")
    if resource == "cpu":
        return f"{number_of(resource, amount)} {'core' if amount == 1000 else 'cores'}"
    return f"{number_of(resource, amount)} {'of ' if _is_bytes(resource) else ''}{resource}"


def requests_text(size: Size) -> str:
    asked = [
        amount_text(resource, amount) for resource, amount in needs_of(size).items() if resource != "pods"
    ]
    return ", ".join(asked) or "nothing"


def place_text(node: NodeAllocation) -> str:
    return f"pool {node.pool}" if node.pool else f"node {node.name}"


def _is_bytes(resource: str) -> bool:
    return resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")


def is_resource(name: str) -> bool:
    return name in STANDARD_RESOURCES or "/" in name or name.startswith("hugepages-")


_FORBID_UNKNOWN_KEYS = {"extra": "forbid", "coerce_numbers_to_str": True}


@dataclass(frozen=True, kw_only=True)
class NamedToleration:
    __pydantic_config__: ClassVar = _FORBID_UNKNOWN_KEYS

    key: str = ""
    operator: Literal["Equal", "Exists"] = "Equal"
    value: str = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""


@dataclass(frozen=True, kw_only=True)
class NamedShape:
    """Raises QuantityError, which is a ValueError, for an amount that Kubernetes would refuse."""

    __pydantic_config__: ClassVar = _FORBID_UNKNOWN_KEYS

    requests: dict[str, str]  # By Kubernetes resource name.
    node_selector: dict[str, str] = field(default_factory=dict)
    tolerations: tuple[NamedToleration, ...] = ()
    namespace: str | None = None  # Brings in that namespace's quotas.

    def __post_init__(self) -> None:
        for name in self.requests:
            if not is_resource(name):
                raise ValueError(
                    f"{name!r} is no resource: use cpu, memory, ephemeral-storage "
                    "or a full name such as nvidia.com/gpu"
                )
        pod_size(self.spec)

    @property
    def spec(self) -> PodSpec:
        """Limits equal requests, so that a quota on either applies."""
        return PodSpec(
            containers=(Container(resources=Resources(limits=dict(self.requests))),),
            node_selector=self.node_selector,
            tolerations=tuple(Toleration(**vars(toleration)) for toleration in self.tolerations),
        )

"""A pod's shape: the parts of it that the filters read. Replicas share a shape, and are evaluated once."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple, Self

import msgspec

from report.accounting.pod_size import pod_size
from report.accounting.pods import SizedPod
from report.accounting.size import STANDARD_RESOURCES, Size
from report.cluster.objects import Affinity, Container, Marker, NodeSelector, PodSpec, Resources, Toleration
from report.scheduling.selectors import (
    AffinityTerm,
    Selector,
    parse_affinity_terms,
    parse_selector,
    require_labels,
)

_ANY_ADDRESS = "0.0.0.0"
_PYDANTIC_CONFIG = {"extra": "forbid", "coerce_numbers_to_str": True}


class HostPort(NamedTuple):
    """A port that a pod opens on its node."""

    protocol: str
    number: int
    address: str

    def conflicts_with(self, other: "HostPort") -> bool:
        return (self.protocol, self.number) == (other.protocol, other.number) and (
            self.address == other.address or _ANY_ADDRESS in (self.address, other.address)
        )


class TopologySpread(NamedTuple):
    """A DoNotSchedule topology spread constraint, with its defaults filled in."""

    selector: Selector
    topology_key: str
    max_skew: int
    min_domains: int
    honors_affinity: bool
    honors_taints: bool


@dataclass(frozen=True, kw_only=True, eq=False)
class PodShape:
    """A pod to be scheduled, which may be listed in the cluster or only described by a template."""

    namespace: str
    labels: Mapping[str, str]
    spec: PodSpec
    size: Size
    pod: SizedPod | None = None  # This is set for a listed pod, so that its own nomination is ignored.
    unread_settings: tuple[str, ...] = ()  # These may add rules, overhead or tolerations to `spec`.
    # These are the resources that it requests and only its own scheduler counts.
    uncounted: tuple[str, ...] = ()

    @classmethod
    def from_pod(cls, pod: SizedPod) -> Self:
        labels = pod.pod.metadata.labels
        return cls(namespace=pod.namespace, labels=labels, spec=pod.pod.spec, size=pod.size, pod=pod)

    @cached_property
    def needs(self) -> dict[str, int]:
        return {
            name: amount for name, amount in resource_needs(self.size).items() if name not in self.uncounted
        }

    @cached_property
    def ports(self) -> tuple[HostPort, ...]:
        return tuple(host_ports(self.spec))

    @property
    def node_affinity(self) -> NodeSelector | None:
        affinity = self.spec.affinity
        return affinity.node_affinity.required if affinity and affinity.node_affinity else None

    @cached_property
    def affinity(self) -> tuple[AffinityTerm, ...]:
        return parse_affinity_terms((self.spec.affinity or Affinity()).pod_affinity, self.namespace)

    @cached_property
    def anti_affinity(self) -> tuple[AffinityTerm, ...]:
        return parse_affinity_terms((self.spec.affinity or Affinity()).pod_anti_affinity, self.namespace)

    @cached_property
    def spreads(self) -> tuple[TopologySpread, ...]:
        return tuple(
            TopologySpread(
                self._add_label_keys(parse_selector(constraint.label_selector), constraint.match_label_keys),
                constraint.topology_key,
                constraint.max_skew,
                max(constraint.min_domains or 1, 1),
                honors_affinity=constraint.node_affinity_policy != "Ignore",
                honors_taints=constraint.node_taints_policy == "Honor",
            )
            for constraint in self.spec.topology_spread_constraints
            if constraint.when_unsatisfiable == "DoNotSchedule"
        )

    @property
    def unevaluated(self) -> tuple[str, ...]:
        """Name the pod's features that the scheduler checks and we do not."""
        # A volume's source is decoded only if it is of a kind that the volume filters look at.
        sources = (source for volume in self.spec.volumes for source in msgspec.structs.astuple(volume))
        features = ["volumes"] if any(isinstance(source, Marker) for source in sources) else []
        if self.spec.resource_claims:
            features.append("device claims")
        return (*features, *(f"{name} requests" for name in self.uncounted), *self.unread_settings)

    def equivalence_key(self, existing_terms: frozenset[AffinityTerm]) -> Hashable:
        """Return a key that is equal for pods that every filter treats alike.

        `existing_terms` are other pods' anti-affinity terms that may select this one. A label or the
        namespace counts only if a rule reads it, because each Spark executor has labels of its own.
        """
        spec = self.spec
        selectors = [term.selector for term in (*self.affinity, *self.anti_affinity)]
        selectors += [spread.selector for spread in self.spreads]
        selected_keys = {rule.key for selector in selectors for rule in selector or ()}
        return (
            self.namespace if selectors or existing_terms else None,
            frozenset((key, value) for key, value in self.labels.items() if key in selected_keys),
            existing_terms,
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

    def _add_label_keys(self, selector: Selector, keys: Collection[str]) -> Selector:
        if selector is None:
            return None
        added = require_labels({key: self.labels[key] for key in keys if key in self.labels})
        return tuple(dict.fromkeys((*selector, *added)))


@dataclass(frozen=True, kw_only=True)
class NamedToleration:
    """A toleration of a `NamedShape`."""

    __pydantic_config__: ClassVar = _PYDANTIC_CONFIG

    key: str = ""
    operator: Literal["Equal", "Exists"] = "Equal"
    value: str = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""


@dataclass(frozen=True, kw_only=True)
class NamedShape:
    """An entry of the `shapes` setting. An invalid resource name or amount raises ValueError."""

    __pydantic_config__: ClassVar = _PYDANTIC_CONFIG

    requests: dict[str, str]  # The keys are Kubernetes resource names.
    node_selector: dict[str, str] = field(default_factory=dict)
    tolerations: tuple[NamedToleration, ...] = ()
    namespace: str | None = None  # If this is set, that namespace's quotas apply.

    def __post_init__(self) -> None:
        for name in self.requests:
            if not is_resource_name(name):
                raise ValueError(
                    f"{name!r} is not a resource name: use cpu, memory, ephemeral-storage "
                    "or a full name such as nvidia.com/gpu"
                )
        pod_size(self.spec)  # This parses the amounts.

    @property
    def spec(self) -> PodSpec:
        """Build a pod whose limits equal its requests, so that a quota on either applies."""
        return PodSpec(
            containers=(Container(resources=Resources(limits=dict(self.requests))),),
            node_selector=self.node_selector,
            tolerations=tuple(Toleration(**vars(toleration)) for toleration in self.tolerations),
        )


def resource_needs(size: Size) -> dict[str, int]:
    """Return what one pod takes of a node's allocatable: its requests and a pod slot."""
    return {resource: amount for resource, amount in size.requests.items() if amount} | {"pods": 1}


def host_ports(spec: PodSpec) -> Iterator[HostPort]:
    """Yield a pod's host ports. Those of an ordinary init container are free again before the pod runs."""
    sidecars = (container for container in spec.init_containers if container.is_sidecar)
    for container in (*spec.containers, *sidecars):
        for port in container.ports:
            if number := port.host_port or (port.container_port if spec.host_network else 0):
                yield HostPort(port.protocol or "TCP", number, port.host_ip or _ANY_ADDRESS)


def is_resource_name(name: str) -> bool:
    """Return whether a container may request a resource of this name."""
    return name in STANDARD_RESOURCES or "/" in name or name.startswith("hugepages-")

"""What a node's well-known labels say of it. None means that no label tells.

What each node offers and what its pods hold.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from report.accounting.pods import SizedPod
from report.accounting.quantity import QuantityError, parse_amount, to_scheduler_units
from report.accounting.size import Size, is_gpu, total
from report.cluster.inventory import NODES, Unreadable
from report.cluster.objects import Node

VirtualKind = Literal["admiralty", "fargate", "virtual-kubelet"]

POOL_LABELS = (
    "karpenter.sh/nodepool",
    "karpenter.sh/provisioner-name",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "kops.k8s.io/instancegroup",
    "doks.digitalocean.com/node-pool",
    "node-pool",
    "nodepool",
    "pool",
)
_ZONE_LABELS = ("topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone")
_INSTANCE_TYPE_LABELS = ("node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type")
_CAPACITY_TYPES = {
    "on-demand": "on-demand",
    "ondemand": "on-demand",
    "regular": "on-demand",
    "normal": "on-demand",
    "standard": "on-demand",
    "spot": "spot",
    "preemptible": "spot",
    "reserved": "reserved",
    "capacity-block": "reserved",
}
_CAPACITY_TYPE_LABELS = (
    "karpenter.sh/capacity-type",
    "eks.amazonaws.com/capacitytype",
    "cloud.google.com/gke-provisioning",
    "kubernetes.azure.com/priority",
    "kubernetes.azure.com/scalesetpriority",
    "node.kubernetes.io/lifecycle",
)
_SPOT_FLAGS = ("cloud.google.com/gke-spot", "cloud.google.com/gke-preemptible")


def pool(node: Node, pool_labels: Sequence[str]) -> str | None:
    return _first(node.metadata.labels, pool_labels)


def zone(node: Node) -> str | None:
    return _first(node.metadata.labels, _ZONE_LABELS)


def instance_type(node: Node) -> str | None:
    return _first(node.metadata.labels, _INSTANCE_TYPE_LABELS)


def capacity_type(node: Node) -> str | None:
    """`on-demand`, `spot` or `reserved`. Providers differ in letter case, in keys and values alike."""
    labels = {key.lower(): value.lower().replace("_", "-") for key, value in node.metadata.labels.items()}
    if any(labels.get(flag) == "true" for flag in _SPOT_FLAGS):
        return "spot"
    return _first(_CAPACITY_TYPES, [labels.get(key, "") for key in _CAPACITY_TYPE_LABELS])


def capacity_type_named(name: str) -> str | None:
    return _CAPACITY_TYPES.get(name.lower().replace("_", "-").replace(" ", "-"))


def virtual_kind(node: Node) -> VirtualKind | None:
    """Set for a node whose declared capacity is no machine's."""
    marks = {taint.key: taint.value for taint in node.spec.taints} | node.metadata.labels
    if marks.get("virtual-kubelet.io/provider") == "admiralty":
        return "admiralty"
    if marks.get("eks.amazonaws.com/compute-type") == "fargate":
        return "fargate"
    if marks.get("type") == "virtual-kubelet" or "virtual-kubelet.io/provider" in marks:
        return "virtual-kubelet"
    return None


def _first(values: Mapping[str, str], keys: Sequence[str]) -> str | None:
    return next((values[key] for key in keys if values.get(key)), None)


@dataclass(frozen=True, kw_only=True, eq=False)
class NodeAllocation:
    """`allocatable` is as declared, in the scheduler's units, even where `virtual` makes it no capacity."""

    node: Node
    allocatable: Mapping[str, int]
    pods: Sequence[SizedPod]  # Held ones.
    held: Size
    pool: str | None
    zone: str | None
    instance_type: str | None
    capacity_type: str | None
    virtual: VirtualKind | None

    @property
    def name(self) -> str:
        return self.node.metadata.name

    @property
    def ready(self) -> bool | None:
        """False also when the kubelet has gone silent; None only when there is no such condition."""
        found = (condition for condition in self.node.status.conditions if condition.type == "Ready")
        return next((condition.status == "True" for condition in found), None)

    @property
    def true_conditions(self) -> list[str]:
        """Those besides Ready that hold now, such as MemoryPressure."""
        holding = {found.type for found in self.node.status.conditions if found.status == "True"}
        return sorted(holding - {"Ready"})

    def free(self, resource: str) -> int | None:
        """What the scheduler can still hand out: nothing on a cordoned or overfull node."""
        capacity = self.capacity_of(resource)
        if capacity is None:
            return None
        return 0 if self.node.spec.unschedulable else max(capacity - self.held.requests.get(resource, 0), 0)

    def capacity_of(self, resource: str) -> int | None:
        """What counts as capacity: unknown on a virtual node, and where the node does not say."""
        return None if self.virtual else self.allocatable.get(resource)

    @property
    def gpu_capacity(self) -> int | None:
        """A node that reports its resources and names no GPU has none."""
        if self.virtual or not self.allocatable:
            return None
        return sum(amount for resource, amount in self.allocatable.items() if is_gpu(resource))


def account_nodes(
    nodes: Iterable[Node], pods: Iterable[SizedPod], *, pool_labels: Sequence[str] = POOL_LABELS
) -> tuple[list[NodeAllocation], list[Unreadable]]:
    """Sorted by name. Pods count on a node whatever its taints, cordon or conditions."""
    held_on = defaultdict(list)
    for pod in pods:
        if pod.state == "held":
            held_on[pod.node].append(pod)

    usages, unreadable = [], []
    for node in sorted(nodes, key=lambda node: node.metadata.name):
        try:
            allocatable = _allocatable(node)
        except QuantityError as error:
            unreadable.append(Unreadable.of(NODES, node, cause=str(error)))
            continue
        held = held_on[node.metadata.name]
        usages.append(
            NodeAllocation(
                node=node,
                allocatable=allocatable,
                pods=held,
                held=total(pod.size for pod in held),
                pool=pool(node, pool_labels),
                zone=zone(node),
                instance_type=instance_type(node),
                capacity_type=capacity_type(node),
                virtual=virtual_kind(node),
            )
        )
    return usages, unreadable


def _allocatable(node: Node) -> dict[str, int]:
    # The API server copies capacity only when allocatable is absent as a whole.
    declared = node.status.allocatable or node.status.capacity
    return {name: to_scheduler_units(name, parse_amount(name, amount)) for name, amount in declared.items()}

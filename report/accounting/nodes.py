"""Work out what each node offers, what its pods hold, and what its well-known labels say about it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from report.accounting.accelerators import Accelerators
from report.accounting.node_labels import (
    VirtualKind,
    capacity_type,
    is_billed_by_pod,
    is_stopped,
    virtual_kind,
)
from report.accounting.pods import SizedPod
from report.accounting.quantity import QuantityError, parse_amount, to_scheduler_units
from report.accounting.size import Size, count_gpus, sum_sizes
from report.cluster.inventory import NODES, Unreadable
from report.cluster.objects import Node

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
ZONE_LABELS = ("topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone")
INSTANCE_TYPE_LABELS = ("node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type")


@dataclass(frozen=True, kw_only=True, eq=False)
class NodeAllocation:
    """A node with its held pods. The fields that come from labels are None if no label gives them."""

    node: Node
    allocatable: Mapping[str, int]  # As declared, in the scheduler's units, even on a virtual node.
    pods: Sequence[SizedPod]  # Only the held pods.
    held: Size
    pool: str | None
    zone: str | None
    instance_type: str | None
    capacity_type: str | None
    virtual: VirtualKind | None  # Set if the declared capacity is not that of a real machine.
    is_stopped: bool  # Its machine is shut down, and so costs nothing.
    is_billed_by_pod: bool  # Its provider bills its pods' requests, and not the machine.
    accelerators: Accelerators

    @property
    def name(self) -> str:
        return self.node.metadata.name

    @property
    def ready(self) -> bool | None:
        """A node whose kubelet stopped reporting is not ready. This is None only without a Ready condition."""
        ready = (condition for condition in self.node.status.conditions if condition.type == "Ready")
        return next((condition.status == "True" for condition in ready), None)

    @property
    def active_conditions(self) -> list[str]:
        """The conditions other than Ready that are true, such as MemoryPressure."""
        active = {condition.type for condition in self.node.status.conditions if condition.status == "True"}
        return sorted(active - {"Ready"})

    def free(self, resource: str) -> int | None:
        """Return what the scheduler can still allocate, which is 0 on a cordoned or overcommitted node."""
        capacity = self.capacity(resource)
        if capacity is None:
            return None
        return 0 if self.node.spec.unschedulable else max(capacity - self.held.requests.get(resource, 0), 0)

    def capacity(self, resource: str) -> int | None:
        """Return the allocatable amount, or None if the node is virtual or does not report it."""
        return None if self.virtual else self.allocatable.get(resource)

    @property
    def gpu_capacity(self) -> int | None:
        """The number of GPUs. A node that reports its resources but lists no GPU has 0."""
        return count_gpus(self.allocatable.items()) if self.allocatable and not self.virtual else None


def account_nodes(
    nodes: Iterable[Node],
    pods: Iterable[SizedPod],
    accelerators: Mapping[str, Accelerators],
    *,
    pool_labels: Sequence[str],
    spot_labels: Sequence[str],
) -> tuple[list[NodeAllocation], list[Unreadable]]:
    """Return the readable nodes, sorted by name, and the unreadable ones. Unhealthy nodes hold pods too."""
    pods_by_node = defaultdict(list)
    for pod in pods:
        if pod.state == "held":
            pods_by_node[pod.node].append(pod)

    allocations, unreadable = [], []
    for node in sorted(nodes, key=lambda node: node.metadata.name):
        try:
            allocatable = _allocatable(node)
        except QuantityError as error:
            unreadable.append(Unreadable.from_object(NODES, node, cause=str(error)))
            continue
        held, labels = pods_by_node[node.metadata.name], node.metadata.labels
        allocations.append(
            NodeAllocation(
                node=node,
                allocatable=allocatable,
                pods=held,
                held=sum_sizes(pod.size for pod in held),
                pool=_first_value(labels, pool_labels),
                zone=_first_value(labels, ZONE_LABELS),
                instance_type=_first_value(labels, INSTANCE_TYPE_LABELS),
                capacity_type=capacity_type(node, spot_labels),
                virtual=virtual_kind(node),
                is_stopped=is_stopped(node),
                is_billed_by_pod=is_billed_by_pod(node),
                accelerators=accelerators[node.metadata.name],
            )
        )
    return allocations, unreadable


def _allocatable(node: Node) -> dict[str, int]:
    # The API server defaults allocatable to capacity only if it is absent altogether.
    declared = node.status.allocatable or node.status.capacity
    return {name: to_scheduler_units(name, parse_amount(name, amount)) for name, amount in declared.items()}


def _first_value(values: Mapping[str, str], keys: Sequence[str]) -> str | None:
    return next((values[key] for key in keys if values.get(key)), None)

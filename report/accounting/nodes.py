"""What each node offers and what its pods hold."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from report.accounting import node_labels
from report.accounting.pods import SizedPod
from report.accounting.quantity import QuantityError, parse_amount, to_scheduler_units
from report.accounting.size import Size, is_gpu, total
from report.cluster.objects import Node
from report.cluster.reading import NODES, Unreadable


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
    virtual: node_labels.VirtualKind | None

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
    nodes: Iterable[Node], pods: Iterable[SizedPod], *, pool_labels: Sequence[str] = node_labels.POOL_LABELS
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
                pool=node_labels.pool(node, pool_labels),
                zone=node_labels.zone(node),
                instance_type=node_labels.instance_type(node),
                capacity_type=node_labels.capacity_type(node),
                virtual=node_labels.virtual_kind(node),
            )
        )
    return usages, unreadable


def _allocatable(node: Node) -> dict[str, int]:
    # The API server copies capacity only when allocatable is absent as a whole.
    declared = node.status.allocatable or node.status.capacity
    return {name: to_scheduler_units(name, parse_amount(name, amount)) for name, amount in declared.items()}

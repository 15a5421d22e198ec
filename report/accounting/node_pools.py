"""Compare what each of Karpenter's NodePools has provisioned with its limits."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from report.accounting.nodes import NodeAllocation
from report.accounting.quantity import QuantityError, parse_amount, to_scheduler_units
from report.cluster.inventory import Unreadable
from report.cluster.karpenter import NODE_POOL_LABEL, NODE_POOLS, NodePool, NodePoolStatus
from report.cluster.objects import ResourceList


@dataclass(frozen=True, kw_only=True, eq=False)
class NodePoolAllocation:
    """A NodePool with its amounts in the scheduler's units. Karpenter counts capacity, and not allocatable."""

    node_pool: NodePool
    pool: str  # The pool that its nodes are reported in. It is its name, unless `pool_labels` say otherwise.
    limits: Mapping[str, int]
    provisioned: Mapping[str, int]  # It has CPU, memory and every resource that is limited.

    @property
    def name(self) -> str:
        return self.node_pool.metadata.name

    @property
    def remaining(self) -> dict[str, int]:
        """What is left under each limit. It can be negative, since nodes that start together can overshoot."""
        return {resource: limit - self.provisioned[resource] for resource, limit in self.limits.items()}

    @property
    def inactive_reason(self) -> str | None:
        """Why Karpenter adds no node to it for a pending pod, whatever the limits."""
        conditions = (self.node_pool.status or NodePoolStatus()).conditions
        if self.node_pool.metadata.deletion_timestamp:
            return "is being deleted"
        if any(condition.type == "Ready" and condition.status != "True" for condition in conditions):
            return "is not ready"
        return None if self.node_pool.spec.replicas is None else "has a fixed number of nodes"


def account_node_pools(
    node_pools: Iterable[NodePool], nodes: Sequence[NodeAllocation]
) -> tuple[list[NodePoolAllocation], list[Unreadable]]:
    """Return the NodePools that could be read, sorted by name, and those that could not."""
    members = defaultdict(list)
    for node in nodes:
        members[node.node.metadata.labels.get(NODE_POOL_LABEL)].append(node)
    allocations, unreadable = [], []
    for node_pool in sorted(node_pools, key=lambda node_pool: node_pool.metadata.name):
        try:
            allocations.append(_account(node_pool, members[node_pool.metadata.name]))
        except QuantityError as error:
            unreadable.append(Unreadable.from_object(NODE_POOLS, node_pool, cause=str(error)))
    return allocations, unreadable


def _account(node_pool: NodePool, nodes: Sequence[NodeAllocation]) -> NodePoolAllocation:
    limits = _parse(node_pool.spec.limits)
    reported = _parse(node_pool.status.resources if node_pool.status else None)
    listed = Counter({"nodes": len(nodes)})
    for node in nodes:
        listed.update(_parse(node.node.status.capacity) or node.allocatable)
    pools = Counter(node.pool for node in nodes if node.pool)
    return NodePoolAllocation(
        node_pool=node_pool,
        pool=pools.most_common(1)[0][0] if pools else node_pool.metadata.name,
        limits=limits,
        # The status knows of nodes that have not joined yet, but it lags behind, and a manifest has none.
        provisioned={name: max(reported.get(name, 0), listed[name]) for name in ("cpu", "memory", *limits)},
    )


def _parse(resources: ResourceList | None) -> dict[str, int]:
    amounts = (resources or {}).items()
    return {name: to_scheduler_units(name, parse_amount(name, quantity)) for name, quantity in amounts}

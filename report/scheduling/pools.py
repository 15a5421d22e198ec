"""The headroom of each node pool: what is free, and how much of that no pod can use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from report.accounting.nodes import NodeAllocation
from report.scheduling.state import SchedulerState

# A node with less than this free is too full for any pod worth counting.
_MIN_USABLE = {"cpu": 100, "memory": 128 * 2**20, "pods": 1}
# Taints with these prefixes mean that a node is unhealthy, starting or leaving, and not that it is dedicated.
_OUT_OF_SERVICE_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupt",
    "karpenter.sh/unregistered",
)

AmountByResource = Mapping[str, int]


@dataclass(frozen=True, kw_only=True)
class PoolHeadroom:
    """A pool's free resources. They cover its open nodes: those in service whose free room is known."""

    pool: str | None
    nodes: Sequence[NodeAllocation]
    open_nodes: Sequence[NodeAllocation]
    known: bool  # This is false if the pool has nodes in service, but the free room of none is known.
    free: AmountByResource
    stranded: AmountByResource  # This is free on nodes that have run out of another resource.
    largest_cpu_pod: AmountByResource  # This and the next are empty if no node has a pod slot.
    largest_memory_pod: AmountByResource
    limiting_resource: str | None


def measure_pools(state: SchedulerState) -> list[PoolHeadroom]:
    """Return each pool's headroom, sorted by name. A NodePool needs no nodes, and virtual nodes are in no pool."""
    # Room that is reserved for a nominated pod is not free for an ordinary one.
    nominated = state.nominated_pods(min_priority=0)
    resources = sorted(set(_MIN_USABLE).union(*(node.allocatable for node in state.census.nodes)))
    free = {resource: state.free_after(nominated, resource) for resource in resources}
    free_by_node = {
        node: {resource: max(free[resource][node], 0) for resource in resources} for node in state.nodes.names
    }
    scaled_to_zero = (node_pool.pool for node_pool in state.census.node_pools)
    pools = sorted({*state.nodes.pools, *scaled_to_zero}, key=lambda pool: pool or "")
    return [_measure_pool(state, pool, resources, free_by_node) for pool in pools]


def _measure_pool(
    state: SchedulerState, pool: str | None, resources: list[str], by_node: Mapping[str, AmountByResource]
) -> PoolHeadroom:
    nodes = [state.nodes.by_name[name] for name in sorted(state.nodes.pools.get(pool, ()))]
    in_service = [node for node in nodes if is_in_service(node)]
    unknown = state.nodes_with_unreadable_pods
    open_nodes = [node for node in in_service if node.allocatable and node.name not in unknown]
    free_on_nodes = [by_node[node.name] for node in open_nodes]
    free, stranded, free_share = {}, {}, {}
    for resource in resources:
        free[resource] = sum(node[resource] for node in free_on_nodes)
        stranded[resource] = sum(node[resource] for node in free_on_nodes if _is_stranded(node, resource))
        allocatable = sum(node.allocatable.get(resource, 0) for node in open_nodes)
        if allocatable and free[resource] / allocatable < 1:
            free_share[resource] = free[resource] / allocatable
    return PoolHeadroom(
        pool=pool,
        nodes=nodes,
        open_nodes=open_nodes,
        known=not state.unusable_reason and (bool(open_nodes) or not in_service),
        free=free,
        stranded=stranded,
        largest_cpu_pod=_largest_pod(free_on_nodes, "cpu", "memory"),
        largest_memory_pod=_largest_pod(free_on_nodes, "memory", "cpu"),
        limiting_resource=min(free_share, key=lambda resource: free_share[resource], default=None),
    )


def _is_stranded(free: AmountByResource, resource: str) -> bool:
    return any(free[other] < minimum for other, minimum in _MIN_USABLE.items() if other != resource)


def _largest_pod(free_on_nodes: Sequence[AmountByResource], resource: str, other: str) -> AmountByResource:
    """Return all that is free on the node with the most of `resource`, preferring nodes that are not full."""
    with_slot = [free for free in free_on_nodes if free["pods"]]
    usable = [
        free for free in with_slot if all(free[name] >= _MIN_USABLE[name] for name in (resource, other))
    ]
    return max(usable or with_slot, key=lambda free: (free[resource], free[other]), default={})


def is_in_service(node: NodeAllocation) -> bool:
    """Return whether the node takes pods, rather than being unhealthy, starting or leaving."""
    spec = node.node.spec
    hard_taints = (taint for taint in spec.taints if taint.effect != "PreferNoSchedule")
    tainted = any(taint.key.startswith(_OUT_OF_SERVICE_TAINTS) for taint in hard_taints)
    return not (spec.unschedulable or tainted or node.ready is False)

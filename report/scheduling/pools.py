"""The free room of each node pool, and how much of it no pod can use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from report.accounting.nodes import NodeAllocation
from report.scheduling.state import SchedulerState

# With less than this left, a node is full for any pod worth counting.
FULL_BELOW = {"cpu": 100, "memory": 128 * 2**20, "pods": 1}
# Taints that say a node is sick, starting or leaving, rather than whom it is for.
_OUT_OF_SERVICE = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupt",
    "karpenter.sh/unregistered",
)

Amounts = Mapping[str, int]


@dataclass(frozen=True, kw_only=True)
class PoolRoom:
    pool: str | None
    nodes: Sequence[NodeAllocation]
    open_nodes: Sequence[NodeAllocation]  # In service, with known room. All figures are about these.
    known: bool  # False where the only nodes in service are ones whose room is unknown.
    free: Amounts
    stranded: Amounts
    most_cpu: Amounts  # All that is free on the node that can take the most CPU; empty if none takes a pod.
    most_memory: Amounts
    limiting_resource: str | None


def pool_rooms(snapshot: SchedulerState) -> list[PoolRoom]:
    """Sorted by pool. Virtual nodes are in none."""
    index = snapshot.nodes
    pools = {pool: [index.usage[name] for name in sorted(names)] for pool, names in index.pools.items()}
    # Room that is promised to a nominated pod is not there for an ordinary one.
    rivals = snapshot.rivals(priority=0)
    resources = sorted({*FULL_BELOW}.union(*(node.allocatable for node in snapshot.census.nodes)))
    room = {resource: snapshot.free_after(rivals, resource) for resource in resources}
    return [
        _pool_room(snapshot, pool, pools[pool], room) for pool in sorted(pools, key=lambda pool: pool or "")
    ]


def _pool_room(
    snapshot: SchedulerState, pool: str | None, nodes: Sequence[NodeAllocation], room: Mapping[str, Amounts]
) -> PoolRoom:
    serving = [node for node in nodes if _in_service(node)]
    usable = [node for node in serving if node.allocatable and node.name not in snapshot.doubtful]
    spare = [{resource: max(free[node.name], 0) for resource, free in room.items()} for node in usable]
    free = {resource: sum(node[resource] for node in spare) for resource in room}
    exhausted = [
        {resource for resource, least in FULL_BELOW.items() if node[resource] < least} for node in spare
    ]
    with_slot = [node for node in spare if node["pods"]]
    offered = {resource: sum(node.allocatable.get(resource, 0) for node in usable) for resource in room}
    share_left = {resource: free[resource] / whole for resource, whole in offered.items() if whole}
    return PoolRoom(
        pool=pool,
        nodes=nodes,
        open_nodes=usable,
        known=not snapshot.unusable and (bool(usable) or not serving),
        free=free,
        stranded={
            resource: sum(
                node[resource] for node, full in zip(spare, exhausted, strict=True) if full - {resource}
            )
            for resource in room
        },
        most_cpu=_largest(with_slot, "cpu", "memory"),
        most_memory=_largest(with_slot, "memory", "cpu"),
        limiting_resource=min(
            (name for name in share_left if share_left[name] < 1), key=share_left.__getitem__, default=None
        ),
    )


def _largest(nodes: Sequence[Amounts], resource: str, other: str) -> Amounts:
    """A node that has run out of the other resource offers no pod worth the name, unless all have."""
    useful = [node for node in nodes if min(node[name] - FULL_BELOW[name] for name in (resource, other)) >= 0]
    return max(useful or nodes, key=lambda node: (node[resource], node[other]), default={})


def _in_service(node: NodeAllocation) -> bool:
    spec = node.node.spec
    leaving = any(
        taint.key.startswith(_OUT_OF_SERVICE) and taint.effect != "PreferNoSchedule" for taint in spec.taints
    )
    return not (spec.unschedulable or leaving or node.ready is False)

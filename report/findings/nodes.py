"""Findings about nodes and pools at one moment."""

from collections import defaultdict
from collections.abc import Iterator

from report.formatting import bytes_text, count_text, duration_text, first_of, percent_text, size_text, verb
from report.notices import Finding
from report.tables.snapshot import SnapshotReport
from report.tables.snapshot.nodes import NodeRow

STARTUP_SECONDS = 5 * 60  # A node that an autoscaler adds is not ready at first.
OVERCOMMITTED = 1.5
NEARLY_OUT_OF_MEMORY = 0.9
STRANDED = 0.1
IDLE_GPUS = 0.25
_LEAST_STRANDED_CORES, _LEAST_STRANDED_BYTES = 2, 8 * 2**30
# The kubelet's and node-problem-detector's. Other agents add conditions for which true is healthy.
BAD_CONDITIONS = frozenset(
    (
        *("MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"),
        *("KernelDeadlock", "ReadonlyFilesystem", "CorruptDockerOverlay2", "FrequentUnregisterNetDevice"),
        *("FrequentKubeletRestart", "FrequentDockerRestart", "FrequentContainerdRestart"),
        *("KubeletUnhealthy", "ContainerRuntimeUnhealthy"),
    )
)


def bad_conditions(node: NodeRow) -> list[str]:
    return [name for name in (node.conditions or "").split() if name in BAD_CONDITIONS]


def sick_nodes(present: SnapshotReport) -> Iterator[Finding]:
    sick = [(node, ailments) for node in present.nodes if (ailments := _ailments(present, node))]
    if not sick:
        return
    sick.sort(key=lambda found: (found[0].ready is not False, -(found[0].pod_count or 0)))
    pods = sum(node.pod_count or 0 for node, _ in sick)
    names = first_of([f"{node.node} ({', '.join(ailments)})" for node, ailments in sick], 2)
    yield Finding(
        "sick_nodes",
        f"{count_text(len(sick), 'node')} {verb(len(sick), 'is', 'are')} unhealthy",
        f"{names}, with {count_text(pods, 'pod')}." if pods else f"{names}.",
        "Find the cause with kubectl describe node, then drain and replace what does not recover.",
        "high",
    )


def _ailments(present: SnapshotReport, node: NodeRow) -> list[str]:
    if node.ready is not False:
        return bad_conditions(node)
    conditions = present.node_conditions.get(node.node, ())
    since = next((found.last_transition_time for found in conditions if found.type == "Ready"), None)
    if since is None:
        return ["not ready", *bad_conditions(node)]
    seconds = present.taken_at.timestamp() - since.timestamp()
    if seconds < STARTUP_SECONDS:
        return []
    return [f"not ready for {duration_text(seconds)}", *bad_conditions(node)]


def memory_overcommit(present: SnapshotReport) -> Iterator[Finding]:
    over = [
        node
        for node in present.nodes
        if (node.memory_limit_fraction or 0) > OVERCOMMITTED or (node.memory_request_fraction or 0) > 1
    ]
    if not over:
        return

    def is_tight(node: NodeRow) -> bool:
        return (node.memory_usage_fraction or 0) >= NEARLY_OUT_OF_MEMORY

    worst = max(over, key=lambda node: (is_tight(node), node.memory_limit_fraction or 0))
    used = worst.memory_usage_fraction
    yield Finding(
        "memory_overcommit",
        f"Memory is overcommitted on {count_text(len(over), 'node')}",
        f"On {worst.node}, limits come to {percent_text(worst.memory_limit_fraction)} and requests to "
        f"{percent_text(worst.memory_request_fraction)} of {bytes_text(worst.memory_allocatable_bytes)}"
        + ("." if used is None else f"; {percent_text(used)} is in use."),
        "Bring memory requests closer to limits, or pods are evicted or killed when several peak together.",
        "high" if is_tight(worst) else "medium",
    )


def stranded_capacity(present: SnapshotReport) -> Iterator[Finding]:
    cores: dict[str | None, float] = defaultdict(float)
    memory: dict[str | None, int] = defaultdict(int)
    for node in present.nodes:
        cores[node.pool] += node.cpu_allocatable_cores or 0
        memory[node.pool] += node.memory_allocatable_bytes or 0
    pools = [
        pool
        for pool in present.scheduling.pools
        if (pool.cpu_stranded_cores or 0) >= max(cores[pool.pool] * STRANDED, _LEAST_STRANDED_CORES)
        or (pool.memory_stranded_bytes or 0) >= max(memory[pool.pool] * STRANDED, _LEAST_STRANDED_BYTES)
    ]
    if not pools:
        return
    pools.sort(key=lambda pool: (-(pool.cpu_stranded_cores or 0), -(pool.memory_stranded_bytes or 0)))
    parts = [
        f"{size_text(pool.cpu_stranded_cores, pool.memory_stranded_bytes)} in {pool.pool or 'no pool'}"
        for pool in pools
    ]
    yield Finding(
        "stranded_capacity",
        f"Capacity is stranded in {count_text(len(pools), 'pool')}",
        f"Free, but on nodes that have run out of something else: {first_of(parts)}.",
        "Choose instance types whose ratio of CPU to memory matches the pods, or reshape the requests.",
        "low",
    )


def idle_gpus(present: SnapshotReport) -> Iterator[Finding]:
    free: dict[str, int] = defaultdict(int)
    for node in present.nodes:
        if node.gpu_allocatable and node.size.gpu_request is not None:
            free[node.pool or "(unnamed)"] += max(node.gpu_allocatable - node.size.gpu_request, 0)
    idle, offered = sum(free.values()), present.totals.gpu_allocatable or 0
    if idle and idle >= offered * IDLE_GPUS:
        pools = [
            f"{free[pool]:,} in {pool}" for pool in sorted(free, key=lambda pool: -free[pool]) if free[pool]
        ]
        yield Finding(
            "idle_gpus",
            f"{idle:,} of {count_text(offered, 'GPU')} {verb(idle, 'is', 'are')} idle",
            f"Requested by no pod: {first_of(pools)}.",
            "If this lasts, let the GPU pool scale down, to zero if it can.",
        )

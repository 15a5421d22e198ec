"""Findings about the nodes and pools of a snapshot."""

from collections import defaultdict

from report.formatting import (
    bytes_text,
    count_text,
    duration_text,
    join_first,
    percent_text,
    singular_or_plural,
    size_text,
)
from report.notices import Finding, list_subjects
from report.tables.snapshot import SnapshotReport
from report.tables.snapshot.nodes import NodeRow

_STARTUP_SECONDS = 5 * 60  # A node that an autoscaler adds is not ready at first.
_MAX_MEMORY_LIMIT_FRACTION = 1.5
_NEARLY_OUT_OF_MEMORY = 0.9
_MIN_STRANDED_SHARE = 0.1
_MIN_STRANDED_CORES = 2
_MIN_STRANDED_BYTES = 8 * 2**30
# These come from the kubelet and node-problem-detector. Other agents add conditions for which true is healthy.
_BAD_CONDITIONS = {
    *("MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"),
    *("KernelDeadlock", "ReadonlyFilesystem", "CorruptDockerOverlay2", "FrequentUnregisterNetDevice"),
    *("FrequentKubeletRestart", "FrequentDockerRestart", "FrequentContainerdRestart"),
    *("KubeletUnhealthy", "ContainerRuntimeUnhealthy"),
}


def sick_nodes(snapshot: SnapshotReport) -> Finding | None:
    """Report nodes that are not ready or have a bad condition."""
    sick = [node for node in snapshot.nodes if _health_problems(snapshot, node)]
    if not sick:
        return None
    sick.sort(key=lambda node: (node.ready is not False, -(node.pod_count or 0)))
    names = [f"{node.node} ({', '.join(_health_problems(snapshot, node))})" for node in sick]
    evidence = f"This applies to {join_first(names, 2)}."
    if pod_count := sum(node.pod_count or 0 for node in sick):
        evidence += f" {singular_or_plural(len(sick), 'It has', 'They have')} {count_text(pod_count, 'pod')}."
    return Finding(
        "sick_nodes",
        f"{count_text(len(sick), 'node')} {singular_or_plural(len(sick), 'is', 'are')} unhealthy",
        evidence,
        "Find the cause with kubectl describe node, then drain and replace any node that does not recover.",
        "high",
        subjects=list_subjects((node.node,) for node in sick),
    )


def memory_overcommit(snapshot: SnapshotReport) -> Finding | None:
    """Report nodes whose memory limits or requests exceed what they can provide."""
    overcommitted = [
        node
        for node in snapshot.nodes
        if (node.memory_limit_fraction or 0) > _MAX_MEMORY_LIMIT_FRACTION
        or (node.memory_request_fraction or 0) > 1
    ]
    if not overcommitted:
        return None
    worst = max(overcommitted, key=lambda node: (_is_nearly_full(node), node.memory_limit_fraction or 0))
    used = worst.memory_usage_fraction
    return Finding(
        "memory_overcommit",
        f"Memory is overcommitted on {count_text(len(overcommitted), 'node')}",
        f"On {worst.node}, limits come to {percent_text(worst.memory_limit_fraction)} and requests to "
        f"{percent_text(worst.memory_request_fraction)} of {bytes_text(worst.memory_allocatable_bytes)}"
        + ("." if used is None else f"; {percent_text(used)} is in use."),
        "Bring memory requests closer to limits. Otherwise pods are evicted or killed when several peak together.",
        "high" if _is_nearly_full(worst) else "medium",
        subjects=list_subjects((node.node,) for node in overcommitted),
    )


def stranded_capacity(snapshot: SnapshotReport) -> Finding | None:
    """Report pools with much free CPU or memory on nodes that have run out of something else."""
    cores: dict[str | None, float] = defaultdict(float)
    memory: dict[str | None, int] = defaultdict(int)
    for node in snapshot.nodes:
        cores[node.pool] += node.cpu_allocatable_cores or 0
        memory[node.pool] += node.memory_allocatable_bytes or 0
    pools = [
        row
        for row in snapshot.scheduling.pools
        if (row.cpu_stranded_cores or 0) >= max(cores[row.pool] * _MIN_STRANDED_SHARE, _MIN_STRANDED_CORES)
        or (row.memory_stranded_bytes or 0)
        >= max(memory[row.pool] * _MIN_STRANDED_SHARE, _MIN_STRANDED_BYTES)
    ]
    if not pools:
        return None
    pools.sort(key=lambda row: (-(row.cpu_stranded_cores or 0), -(row.memory_stranded_bytes or 0)))
    amounts = [
        f"{size_text(row.cpu_stranded_cores, row.memory_stranded_bytes)} in {row.pool or 'no pool'}"
        for row in pools
    ]
    return Finding(
        "stranded_capacity",
        f"Capacity is stranded in {count_text(len(pools), 'pool')}",
        f"This capacity is free, but its nodes have run out of something else: {join_first(amounts)}.",
        "Choose instance types whose ratio of CPU to memory matches the pods, or change the pods' requests.",
        "low",
        subjects=list_subjects((row.pool or "(no pool)",) for row in pools),
    )


def bad_conditions(node: NodeRow) -> list[str]:
    """Return the node's conditions that are true and mean that it is unhealthy."""
    return [name for name in (node.conditions or "").split() if name in _BAD_CONDITIONS]


def _health_problems(snapshot: SnapshotReport, node: NodeRow) -> list[str]:
    if node.ready is not False:
        return bad_conditions(node)
    conditions = snapshot.node_conditions.get(node.node, ())
    ready = next((condition for condition in conditions if condition.type == "Ready"), None)
    if ready is None or ready.last_transition_time is None:
        return ["not ready", *bad_conditions(node)]
    seconds = snapshot.taken_at.timestamp() - ready.last_transition_time.timestamp()
    if seconds < _STARTUP_SECONDS:
        return []
    return [f"not ready for {duration_text(seconds)}", *bad_conditions(node)]


def _is_nearly_full(node: NodeRow) -> bool:
    return (node.memory_usage_fraction or 0) >= _NEARLY_OUT_OF_MEMORY

"""Work out from a pod's status how long it waited, why it ended, and how its containers failed.

The reasons are those of Kubernetes' page on disruptions. Times are seconds since the epoch.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from report.accounting.periods import DAY
from report.accounting.pods import (
    SizedPod,
    binding_time,
    deletion_requested_at,
    finish_time,
    is_proxy,
    known_seconds,
)
from report.accounting.quantity import QuantityError, parse_amount, to_scheduler_units
from report.cluster.objects import ContainerState, ContainerStatus, Pod, Terminated
from report.formatting import shorten_key

# The view `pod_lifetimes` shows `out_of_heap` as `failed`, because the JVM exited by itself.
EndReason = Literal[
    "completed", "failed", "oom_killed", "out_of_heap", "evicted", "preempted", "node_lost", "deleted"
]
# A pod that ended for one of these reasons was lost: it neither finished its work nor was told to stop.
LOSS_REASONS: tuple[EndReason, ...] = (
    "oom_killed",
    "out_of_heap",
    "evicted",
    "preempted",
    "node_lost",
    "failed",
)

_OOM_KILLED = "OOMKilled"
_SPARK_CONTAINERS = ("spark-kubernetes-driver", "spark-kubernetes-executor")
_SPARK_OUT_OF_HEAP = 52  # Spark's SparkExitCode.OOM.
_SIGNAL_EXIT_CODES = (137, 143)  # SIGKILL and SIGTERM, with which the kubelet stops a deleted pod.
CRASH_LOOP_RESTARTS = 5
_MAX_RESTART_COUNT = 2**31 - 1  # The API's own limit, which a dump may exceed.
_BY_STATUS_REASON: dict[str, EndReason] = {
    "Evicted": "evicted",
    "Preempting": "preempted",
    "NodeLost": "node_lost",
    **dict.fromkeys(("Terminated", "Shutdown", "NodeShutdown"), "node_lost"),  # The node was shutting down.
}
_BY_DISRUPTION_REASON: dict[str, EndReason] = {
    "PreemptionByScheduler": "preempted",
    "PreemptionByKubeScheduler": "preempted",  # Its name up to Kubernetes 1.26.
    "EvictionByEvictionAPI": "evicted",
    "TerminationByKubelet": "evicted",
    "DeletionByTaintManager": "node_lost",
    "DeletionByPodGC": "node_lost",
}


class ContainerExit(NamedTuple):
    """One end of a container's process."""

    at: int | None
    oom_killed: bool  # The kernel killed it. Exit code 137 alone can be any SIGKILL.
    out_of_heap: bool  # Spark's JVM gave up, which a larger memory overhead would not have prevented.


class FailedContainer(NamedTuple):
    """A container that has restarted or run out of memory."""

    pod: SizedPod
    name: str
    restart_count: int
    exits: list[ContainerExit]  # The API keeps only the last two.
    backing_off: bool  # The kubelet is waiting before it restarts the container yet again.
    memory_limit_bytes: int | None

    @property
    def last_exit_at(self) -> int | None:
        return max((end.at for end in self.exits if end.at), default=None)

    def is_crash_looping(self, now: int) -> bool:
        """Between two crashes a container runs. It is in a loop then too, if it restarts daily and did so lately."""
        days = (now - (binding_time(self.pod.pod) or now)) / DAY
        crashed_lately = (self.last_exit_at or now) > now - DAY
        return self.backing_off or (crashed_lately and self.restart_count >= max(CRASH_LOOP_RESTARTS, days))


def pending_seconds(pod: Pod) -> int | None:
    """Return the time from a bound pod's creation to its binding, or None if either is not recorded."""
    created_at = known_seconds(pod.metadata.creation_timestamp)
    if created_at is None or not (pod.status.start_time or pod.status.condition("PodScheduled")):
        return None
    return max((binding_time(pod) or created_at) - created_at, 0)


def unbound_seconds(pod: SizedPod, now: int) -> int | None:
    """Return how long a pod without a node has waited for one, or had when it was deleted. Otherwise return None."""
    metadata = pod.pod.metadata
    created_at, deleted_at = (
        known_seconds(metadata.creation_timestamp),
        known_seconds(metadata.deletion_timestamp),
    )
    if pod.node or created_at is None or not (deleted_at or pod.state == "pending"):
        return None
    return max(min(deleted_at or now, now) - created_at, 0)


def end_reason(sized: SizedPod, *, node_last_seen: int | None = None) -> EndReason | None:
    """Return why a pod has ended or is being deleted, or None if it has not and is not.

    `node_last_seen` is set if the pod's node is gone. Before Kubernetes 1.26, nothing else shows that it was lost.
    """
    pod, status = sized.pod, sized.pod.status
    if sized.state != "finished" and not pod.metadata.deletion_timestamp:
        return None
    errors = [
        (container, end)
        for container in status.container_statuses + status.init_container_statuses
        if (end := _termination(container.state)) and (end.exit_code or end.reason == _OOM_KILLED)
    ]
    exits = [_describe_exit(pod, container, end) for container, end in errors if status.phase != "Succeeded"]
    if status.reason in _BY_STATUS_REASON:
        return _BY_STATUS_REASON[status.reason]
    if any(end.oom_killed for end in exits):
        return "oom_killed"
    disruption = status.condition("DisruptionTarget")
    if disruption and disruption.status == "True":
        return _BY_DISRUPTION_REASON.get(disruption.reason, "evicted")
    if any(end.out_of_heap for end in exits):
        return "out_of_heap"
    outlived_node = node_last_seen is not None and node_last_seen < (deletion_requested_at(pod) or 0)
    if outlived_node and not errors and status.phase not in ("Succeeded", "Failed"):
        return "node_lost"
    if _was_stopped_by_deletion(pod, [end.exit_code for _, end in errors]):
        return "deleted"
    return "completed" if status.phase == "Succeeded" else "failed"


def failed_containers(pods: Iterable[SizedPod]) -> Iterator[FailedContainer]:
    """Yield the containers that have restarted or run out of memory. A proxy only mirrors another pod's."""
    for pod in pods:
        status = pod.pod.status
        for container in status.container_statuses + status.init_container_statuses:
            state = container.state
            if not (container.restart_count or container.last_state or (state and state.terminated)):
                continue
            ends = filter(None, map(_termination, (container.last_state, state)))
            # The kubelet can show one end as both the state and the last state.
            exits = list(dict.fromkeys(_describe_exit(pod.pod, container, end) for end in ends))
            ran_out_of_memory = any(end.oom_killed or end.out_of_heap for end in exits)
            if (container.restart_count > 0 or ran_out_of_memory) and not is_proxy(pod.pod):
                yield FailedContainer(
                    pod=pod,
                    name=shorten_key(container.name),
                    restart_count=min(max(container.restart_count, 0), _MAX_RESTART_COUNT),
                    exits=exits,
                    backing_off=bool(state and state.waiting and state.waiting.reason == "CrashLoopBackOff"),
                    memory_limit_bytes=_memory_limit(pod.pod, container.name),
                )


def _termination(state: ContainerState | None) -> Terminated | None:
    return state.terminated if state else None


def _describe_exit(pod: Pod, container: ContainerStatus, end: Terminated) -> ContainerExit:
    is_spark = container.name in _SPARK_CONTAINERS or "spark-role" in pod.metadata.labels
    oom_killed = end.reason == _OOM_KILLED
    out_of_heap = is_spark and end.exit_code == _SPARK_OUT_OF_HEAP and not oom_killed
    return ContainerExit(known_seconds(end.finished_at), oom_killed, out_of_heap)


def _was_stopped_by_deletion(pod: Pod, exit_codes: list[int]) -> bool:
    """Tell a pod that was stopped from one that ended by itself and was then cleaned up, as Spark does at once."""
    if pod.status.phase not in ("Succeeded", "Failed") and not exit_codes:
        return True
    if (requested_at := deletion_requested_at(pod)) is None:
        return False
    # The kubelet's own last deletion can move that time past the end, so signals count too.
    was_signalled = bool(exit_codes) and all(code in _SIGNAL_EXIT_CODES for code in exit_codes)
    return was_signalled or (finish_time(pod) or 0) > requested_at


def _memory_limit(pod: Pod, name: str) -> int | None:
    for container in pod.spec.containers + pod.spec.init_containers:
        if container.name == name and "memory" in container.resources.limits:
            with suppress(QuantityError):
                return to_scheduler_units(
                    "memory", parse_amount("memory", container.resources.limits["memory"])
                )
    return None

"""Work out each pod's size, state, start and end, and add up the pods of each namespace."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Literal

import msgspec

from report.accounting.periods import as_seconds
from report.accounting.pod_size import DEFAULT_VERSION, Version, pod_size
from report.accounting.quantity import QuantityError
from report.accounting.size import Size, sum_sizes
from report.cluster.inventory import PODS, Unreadable
from report.cluster.objects import ApiObject, ContainerStatus, Pod

PodState = Literal["held", "pending", "proxy", "finished"]

_EPOCH_YEAR = 1970  # Runtimes write the epoch, or the year 1, for a time that they do not know.


class SizedPod(msgspec.Struct, frozen=True, eq=False, gc=False):
    """A pod with its size, which it keeps when it finishes. It is hashed by identity, so it can key a dict."""

    pod: Pod
    size: Size
    state: PodState
    # These are copied from the pod, because they are read too often to be properties.
    namespace: str
    name: str
    node: str


@dataclass(frozen=True, kw_only=True)
class NamespaceAllocation:
    """The totals of a namespace's held and pending pods."""

    held: Size
    held_count: int
    pending: Size
    pending_count: int


def is_proxy(pod: Pod) -> bool:
    """Return whether the pod is an Admiralty proxy, which has the requests of a pod in another cluster."""
    return pod.spec.scheduler_name == "admiralty-proxy"


def size_pods(
    pods: Iterable[Pod], version: Version = DEFAULT_VERSION
) -> tuple[list[SizedPod], list[Unreadable]]:
    """Return the pods that could be sized and those that could not. Equal pods are sized only once."""
    sizes: dict[bytes, Size] = {}
    sized: list[SizedPod] = []
    unreadable: list[Unreadable] = []
    for _, adjacent in groupby(pods, key=_replica_key):
        replicas = list(adjacent)
        key = _size_cache_key(replicas[0])
        try:
            if key not in sizes:
                sizes[key] = pod_size(replicas[0].spec, replicas[0].status, version)
        except QuantityError as error:
            cause = str(error)
            unreadable += (
                Unreadable.from_object(PODS, pod, cause=cause, node=pod.spec.node_name) for pod in replicas
            )
            continue
        size = sizes[key]
        sized += [
            SizedPod(
                pod, size, _pod_state(pod), pod.metadata.namespace, pod.metadata.name, pod.spec.node_name
            )
            for pod in replicas
        ]
    return sized, unreadable


def account_namespaces(names: Iterable[str], pods: Iterable[SizedPod]) -> dict[str, NamespaceAllocation]:
    """Return the totals of the named namespaces and of all that have pods, sorted by name."""
    sizes: defaultdict[tuple[str, str], list[Size]] = defaultdict(list)
    for pod in pods:
        sizes[pod.namespace, pod.state].append(pod.size)
    return {
        name: NamespaceAllocation(
            held=sum_sizes(sizes[name, "held"]),
            held_count=len(sizes[name, "held"]),
            pending=sum_sizes(sizes[name, "pending"]),
            pending_count=len(sizes[name, "pending"]),
        )
        for name in sorted({*names, *(namespace for namespace, _ in sizes)})
    }


def binding_time(pod: Pod) -> int | None:
    """Return when the pod was bound, in epoch seconds. A pod that was created on its node has no condition."""
    scheduled = pod.status.condition("PodScheduled")
    binding = scheduled.last_transition_time if scheduled and scheduled.status == "True" else None
    created = pod.metadata.creation_timestamp
    for time in (binding, pod.status.start_time, created):
        if time and time.year > _EPOCH_YEAR:
            # The API server stamps the creation, but a node with a wrong clock may have stamped the start.
            return as_seconds(max(time, created or time))
    return None


def finish_time(pod: Pod) -> int | None:
    """Return when the pod's last container ended, in epoch seconds, or None if nothing records the end."""
    statuses = pod.status.container_statuses + pod.status.init_container_statuses
    end_times = _end_times(statuses)
    if end_times and len(end_times) == len(statuses):
        return max(end_times)
    # The containers of an evicted pod may have no end, but its conditions changed when it ended.
    transition_times = _known_times(
        condition.last_transition_time
        for condition in pod.status.conditions
        if (condition.type, condition.status) in (("Ready", "False"), ("DisruptionTarget", "True"))
    )
    if transition_times or _end_times(pod.status.container_statuses):
        return max(end_times + transition_times)
    return None  # An init container's end alone proves nothing: the app may then have run for days.


def deletion_requested_at(item: ApiObject) -> int | None:
    """Return when the object's deletion was requested. Its `deletionTimestamp` is the end of the grace period."""
    deadline = item.metadata.deletion_timestamp
    return as_seconds(deadline) - item.metadata.deletion_grace_period_seconds if deadline else None


def known_seconds(time: datetime | None) -> int | None:
    """Return a timestamp in epoch seconds, or None if it is missing or stands for an unknown time."""
    return as_seconds(time) if time and time.year > _EPOCH_YEAR else None


def _pod_state(pod: Pod) -> PodState:
    if pod.status.phase in ("Succeeded", "Failed"):
        return "finished"
    if is_proxy(pod):
        return "proxy"
    return "held" if pod.spec.node_name else "pending"


def _replica_key(pod: Pod) -> tuple[object, ...]:
    """Return the fields that decide the size. Replicas share these objects, so comparing them is cheap."""
    spec, status = pod.spec, pod.status
    statuses = status.container_statuses, status.init_container_statuses, status.condition("PodResizePending")
    pod_level = spec.resources, status.resources, status.allocated_resources, status.claims
    return spec.containers, spec.init_containers, spec.overhead, pod_level, statuses


def _size_cache_key(pod: Pod) -> bytes:
    """Leave out the containers' names and ports, so that different workloads of one size share a key."""
    spec, status = pod.spec, pod.status
    granted = {
        container.name: (container.resources, container.allocated_resources)
        for container in status.container_statuses + status.init_container_statuses
    }
    amounts = [
        [(container.resources, container.restart_policy, granted.get(container.name)) for container in group]
        for group in (spec.containers, spec.init_containers)
    ]
    pod_level = spec.resources, status.resources, status.allocated_resources, status.claims
    return msgspec.json.encode((amounts, pod_level, spec.overhead, status.condition("PodResizePending")))


def _end_times(statuses: Iterable[ContainerStatus]) -> list[int]:
    states = (status.state for status in statuses)
    return _known_times(state.terminated.finished_at for state in states if state and state.terminated)


def _known_times(times: Iterable[datetime | None]) -> list[int]:
    return list(filter(None, map(known_seconds, times)))

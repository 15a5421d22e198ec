"""Each listed pod with its size and its state.

When a pod was bound and when it finished, by the API's own timestamps.

What each namespace holds, and what it waits for.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Literal

import msgspec

from report.accounting.periods import as_seconds
from report.accounting.pod_size import pod_size
from report.accounting.quantity import QuantityError
from report.accounting.size import Size, total
from report.cluster.inventory import PODS, Unreadable
from report.cluster.objects import Pod

PodState = Literal["held", "pending", "proxy", "finished"]


class SizedPod(msgspec.Struct, frozen=True, eq=False, gc=False):
    """Hashed by identity, so it can key a dict. A finished pod keeps the size that it once held."""

    pod: Pod
    size: Size
    state: PodState
    # The pod's own, which are asked for too often to be properties.
    namespace: str
    name: str
    node: str


def is_proxy(pod: Pod) -> bool:
    """An Admiralty proxy keeps the full requests of a pod that runs in another cluster."""
    return pod.spec.scheduler_name == "admiralty-proxy"


def pod_state(pod: Pod) -> PodState:
    if pod.status.phase in ("Succeeded", "Failed"):
        return "finished"
    if is_proxy(pod):
        return "proxy"
    return "held" if pod.spec.node_name else "pending"


def size_pods(pods: Iterable[Pod]) -> tuple[list[SizedPod], list[Unreadable]]:
    """Replicas are sized once and share the result."""
    sizes: dict[bytes, Size] = {}
    sized: list[SizedPod] = []
    unreadable: list[Unreadable] = []
    for _, alike in groupby(pods, key=_sizing_parts):
        replicas = list(alike)
        first = replicas[0]
        shape = _sizing_inputs(first)
        try:
            if shape not in sizes:
                sizes[shape] = pod_size(first.spec, first.status)
        except QuantityError as error:
            cause = str(error)
            unreadable += (Unreadable.of(PODS, pod, cause=cause, node=pod.spec.node_name) for pod in replicas)
        else:
            size = sizes[shape]
            sized += [
                SizedPod(
                    pod, size, pod_state(pod), pod.metadata.namespace, pod.metadata.name, pod.spec.node_name
                )
                for pod in replicas
            ]
    return sized, unreadable


def _sizing_parts(pod: Pod) -> tuple[object, ...]:
    """Replicas share these objects, so neighbours are compared at no cost."""
    spec, status = pod.spec, pod.status
    statuses = status.container_statuses, status.init_container_statuses, status.condition("PodResizePending")
    return spec.containers, spec.init_containers, spec.resources, spec.overhead, statuses


def _sizing_inputs(pod: Pod) -> bytes:
    """Without the containers' names and ports, so that different workloads of one size are the same."""
    spec, status = pod.spec, pod.status
    granted = {
        found.name: (found.resources, found.allocated_resources)
        for found in status.container_statuses + status.init_container_statuses
    }
    containers = [
        [(found.resources, found.restart_policy, granted.get(found.name)) for found in part]
        for part in (spec.containers, spec.init_containers)
    ]
    return msgspec.json.encode(
        (containers, spec.resources, spec.overhead, status.condition("PodResizePending"))
    )


_NO_REAL_YEAR = 1970  # Runtimes write the epoch, or the year 1, for a time that they don't know.


def bound_at(pod: Pod) -> int | None:
    """A pod that the scheduler bound has the condition; one without it was created on its node."""
    scheduled = pod.status.condition("PodScheduled")
    binding = scheduled.last_transition_time if scheduled and scheduled.status == "True" else None
    for moment in (binding, pod.status.start_time, pod.metadata.creation_timestamp):
        if moment and moment.year > _NO_REAL_YEAR:
            return as_seconds(moment)
    return None


def finished_at(pod: Pod) -> int | None:
    """The last container's end. An evicted pod may have none, but its conditions changed when it ended."""
    states = (found.state for found in pod.status.container_statuses + pod.status.init_container_statuses)
    ends = [state.terminated.finished_at if state and state.terminated else None for state in states]
    if ends and len(_real(ends)) == len(ends):
        return max(_real(ends))
    changes = [
        condition.last_transition_time
        for condition in pod.status.conditions
        if (condition.type, condition.status) in (("Ready", "False"), ("DisruptionTarget", "True"))
    ]
    # Alone, an init container's end says nothing: the main containers may then have run for days.
    app_ends = ends[: len(pod.status.container_statuses)]
    return max(_real((*ends, *changes))) if _real((*app_ends, *changes)) else None


def _real(moments: Iterable[datetime | None]) -> list[int]:
    return [as_seconds(moment) for moment in moments if moment and moment.year > _NO_REAL_YEAR]


@dataclass(frozen=True, kw_only=True)
class NamespaceAllocation:
    held: Size
    held_count: int
    pending: Size
    pending_count: int


def account_namespaces(names: Iterable[str], pods: Iterable[SizedPod]) -> dict[str, NamespaceAllocation]:
    """For the given namespaces and those of the pods, sorted by name."""
    sizes: defaultdict[tuple[str, str], list[Size]] = defaultdict(list)
    for pod in pods:
        sizes[pod.namespace, pod.state].append(pod.size)
    return {
        name: NamespaceAllocation(
            held=total(sizes[name, "held"]),
            held_count=len(sizes[name, "held"]),
            pending=total(sizes[name, "pending"]),
            pending_count=len(sizes[name, "pending"]),
        )
        for name in sorted({*names, *(namespace for namespace, _ in sizes)})
    }

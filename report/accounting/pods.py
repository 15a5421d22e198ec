"""Each listed pod with its size and its state."""

from collections.abc import Iterable
from itertools import groupby
from typing import Literal

import msgspec

from report.accounting.pod_size import pod_size
from report.accounting.quantity import QuantityError
from report.accounting.size import Size
from report.cluster.objects import Pod
from report.cluster.reading import PODS, Unreadable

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

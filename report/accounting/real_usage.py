"""Add up what metrics measured. CPU is in nanocores, so that sums need no rounding, and memory in bytes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from msgspec import Struct

from report.accounting.pods import SizedPod
from report.accounting.quantity import NANO, QuantityError, parse_amount, to_scheduler_units
from report.cluster.inventory import NODE_METRICS, POD_METRICS, Inventory, Unreadable
from report.cluster.objects import ContainerMetrics, PodMetrics
from report.iterables import group_by

K = TypeVar("K")

NANOS_PER_MILLI = NANO // 1000


class ContainerUsage(Struct, frozen=True, gc=False):
    """The real usage of one container of one pod."""

    name: str
    cpu_nanos: int
    memory_bytes: int


class MetricsSample(Struct, frozen=True, gc=False):
    """The real usage of one pod or node."""

    cpu_nanos: int
    memory_bytes: int
    containers: tuple[ContainerUsage, ...] = ()


class RequestComparison(Struct, frozen=True, gc=False):
    """The real usage of one resource by some pods, compared with their requests."""

    used: int
    compared: int  # The part of `used` that comes from pods which request the resource.
    requested: int

    @property
    def unused(self) -> int:
        return max(self.requested - self.compared, 0)

    @property
    def efficiency(self) -> float | None:
        """Used over requested, for the pods that have both."""
        return self.compared / self.requested if self.requested else None


class MeasuredUsage(Struct, frozen=True, gc=False):
    """The real usage and the requests of those pods of a group that have metrics."""

    pod_count: int
    cpu: RequestComparison
    memory: RequestComparison

    def without_requests(self) -> "MeasuredUsage":
        """Return the same usage with nothing to compare it with, so that its efficiency is unknown."""
        return MeasuredUsage(
            self.pod_count, RequestComparison(self.cpu.used, 0, 0), RequestComparison(self.memory.used, 0, 0)
        )


ZERO_USAGE = MeasuredUsage(0, RequestComparison(0, 0, 0), RequestComparison(0, 0, 0))


@dataclass(frozen=True, kw_only=True)
class RealUsage:
    """The metrics of one snapshot. A pod or node that is absent has unknown usage, not zero usage."""

    pods: Mapping[SizedPod, MetricsSample]  # Only held pods.
    nodes: Mapping[str, MetricsSample]

    def measure(self, pods: Iterable[SizedPod]) -> MeasuredUsage | None:
        """Add up the pods that have metrics, or return None if none has any."""
        if not self.pods:
            return None
        count = cpu = cpu_compared = requested_millis = memory = memory_compared = requested_bytes = 0
        for pod in pods:
            if usage := self.pods.get(pod):
                count += 1
                cpu += usage.cpu_nanos
                memory += usage.memory_bytes
                if request := pod.size.cpu_request_millis:
                    cpu_compared += usage.cpu_nanos
                    requested_millis += request
                if request := pod.size.memory_request_bytes:
                    memory_compared += usage.memory_bytes
                    requested_bytes += request
        if not count:
            return None
        return MeasuredUsage(
            count,
            RequestComparison(cpu, cpu_compared, requested_millis * NANOS_PER_MILLI),
            RequestComparison(memory, memory_compared, requested_bytes),
        )

    def measure_by(self, key: Callable[[SizedPod], K]) -> dict[K, MeasuredUsage]:
        """Group the pods that have metrics by a key, and add up each group."""
        groups = group_by(self.pods, key)
        return {name: measured for name, pods in groups.items() if (measured := self.measure(pods))}


def account_real_usage(inventory: Inventory, pods: Sequence[SizedPod]) -> tuple[RealUsage, list[Unreadable]]:
    """Match metrics to held pods and to nodes, and also return the metrics that are unreadable."""
    by_pod, by_node, unreadable = {}, {}, []
    samples = {(item.metadata.namespace, item.metadata.name): item for item in inventory.items(POD_METRICS)}
    for pod in pods if samples else ():
        sample = samples.get((pod.namespace, pod.name))
        if sample and pod.state == "held" and not _predates_pod(sample, pod):
            try:
                if usage := _sum_usage(sample.containers):
                    by_pod[pod] = usage
            except QuantityError as error:
                unreadable.append(Unreadable.from_object(POD_METRICS, sample, cause=str(error)))
    for node in inventory.items(NODE_METRICS):
        try:
            if usage := _sum_usage([ContainerMetrics(usage=node.usage)]):
                by_node[node.metadata.name] = usage
        except QuantityError as error:
            unreadable.append(Unreadable.from_object(NODE_METRICS, node, cause=str(error)))
    return RealUsage(pods=by_pod, nodes=by_node), unreadable


def _predates_pod(sample: PodMetrics, pod: SizedPod) -> bool:
    """Detect a sample of an earlier pod. Metrics have no UID, and drivers and StatefulSets reuse names."""
    created = pod.pod.metadata.creation_timestamp
    return bool(created and sample.timestamp and sample.timestamp < created)


def _sum_usage(parts: Sequence[ContainerMetrics]) -> MetricsSample | None:
    cpu = memory = 0
    containers = []
    for part in parts:
        if part.usage.cpu is None or part.usage.memory is None:
            return None
        cpu_nanos, memory_nanos = (
            parse_amount("cpu", part.usage.cpu),
            parse_amount("memory", part.usage.memory),
        )
        cpu, memory = cpu + cpu_nanos, memory + memory_nanos
        containers.append(ContainerUsage(part.name, cpu_nanos, memory_nanos // NANO))
    to_scheduler_units("cpu", cpu)  # This raises if the amount does not fit in 64 bits.
    return MetricsSample(cpu, to_scheduler_units("memory", memory), tuple(containers)) if parts else None

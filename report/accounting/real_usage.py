"""What pods and nodes really use. CPU is in nanocores, so that sums round nothing; memory is in bytes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from msgspec import Struct

from report.accounting.pods import SizedPod
from report.accounting.quantity import NANO, QuantityError, parse_amount, to_scheduler_units
from report.cluster.inventory import NODE_METRICS, POD_METRICS, Inventory, Unreadable
from report.cluster.objects import PodMetrics, ResourceUsage

K = TypeVar("K")

NANOS_PER_MILLI = NANO // 1000


class Use(Struct, frozen=True, gc=False):
    cpu_nanos: int
    memory_bytes: int


class Comparison(Struct, frozen=True, gc=False):
    """One resource of some measured pods. `compared` is the part of `used` by those that request it."""

    used: int
    compared: int
    requested: int

    @property
    def unused(self) -> int:
        return max(self.requested - self.compared, 0)


class Measured(Struct, frozen=True, gc=False):
    pod_count: int
    cpu: Comparison
    memory: Comparison


NOTHING = Measured(0, Comparison(0, 0, 0), Comparison(0, 0, 0))


@dataclass(frozen=True, kw_only=True)
class RealUsage:
    """A pod or node that is absent has no metrics, which is not the same as using nothing."""

    pods: Mapping[SizedPod, Use]  # Held ones.
    nodes: Mapping[str, Use]

    def of(self, pods: Iterable[SizedPod]) -> Measured | None:
        if not self.pods:
            return None
        count = cpu = cpu_compared = millis = memory = memory_compared = requested_bytes = 0
        for pod in pods:
            if use := self.pods.get(pod):
                count += 1
                cpu += use.cpu_nanos
                memory += use.memory_bytes
                if request := pod.size.cpu_request_millis:
                    cpu_compared += use.cpu_nanos
                    millis += request
                if request := pod.size.memory_request_bytes:
                    memory_compared += use.memory_bytes
                    requested_bytes += request
        if not count:
            return None
        return Measured(
            count,
            Comparison(cpu, cpu_compared, millis * NANOS_PER_MILLI),
            Comparison(memory, memory_compared, requested_bytes),
        )

    def by(self, key: Callable[[SizedPod], K]) -> dict[K, Measured]:
        groups = defaultdict(list)
        for pod in self.pods:
            groups[key(pod)].append(pod)
        return {name: measured for name, pods in groups.items() if (measured := self.of(pods))}


def account_real_usage(inventory: Inventory, pods: Sequence[SizedPod]) -> tuple[RealUsage, list[Unreadable]]:
    """Metrics of a pod that is not listed, or no longer runs, are left out."""
    of_pods, of_nodes, unreadable = {}, {}, []
    samples = {
        (found.metadata.namespace, found.metadata.name): found for found in inventory.items(POD_METRICS)
    }
    for pod in pods if samples else ():
        sample = samples.get((pod.namespace, pod.name))
        if sample and pod.state == "held" and not _is_of_a_namesake(sample, pod):
            try:
                if use := _use_of([container.usage for container in sample.containers]):
                    of_pods[pod] = use
            except QuantityError as error:
                unreadable.append(Unreadable.of(POD_METRICS, sample, cause=str(error)))
    for node in inventory.items(NODE_METRICS):
        try:
            if use := _use_of([node.usage]):
                of_nodes[node.metadata.name] = use
        except QuantityError as error:
            unreadable.append(Unreadable.of(NODE_METRICS, node, cause=str(error)))
    return RealUsage(pods=of_pods, nodes=of_nodes), unreadable


def _is_of_a_namesake(sample: PodMetrics, pod: SizedPod) -> bool:
    """Metrics carry no UID, and drivers and StatefulSets use their names again."""
    created = pod.pod.metadata.creation_timestamp
    return bool(created and sample.timestamp and sample.timestamp < created)


def _use_of(parts: Sequence[ResourceUsage]) -> Use | None:
    cpu = memory = 0
    for part in parts:
        if part.cpu is None or part.memory is None:
            return None
        cpu += parse_amount("cpu", part.cpu)
        memory += parse_amount("memory", part.memory)
    to_scheduler_units("cpu", cpu)  # Refuses what is beyond 64 bits.
    return Use(cpu, to_scheduler_units("memory", memory)) if parts else None

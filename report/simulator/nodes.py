"""A node, as a managed node group on EKS registers it, and the capacity that is free on it."""

from dataclasses import dataclass

from report.simulator.objects import (
    JsonObject,
    SimulatedObject,
    build_condition,
    drop_empty,
    format_cpu,
    format_memory,
)
from report.simulator.scenario import PoolSpec
from report.simulator.true_hours import Footprint

POOL_LABEL = "eks.amazonaws.com/nodegroup"
GPU = "nvidia.com/gpu"
MAX_PODS = 110
_NO_PRESSURE = {
    "MemoryPressure": "KubeletHasSufficientMemory",
    "DiskPressure": "KubeletHasNoDiskPressure",
    "PIDPressure": "KubeletHasSufficientPID",
}


@dataclass(slots=True)
class FreeCapacity:
    millicores: int
    mib: int
    gpus: int
    pods: int = MAX_PODS

    def fits(self, pod: Footprint) -> bool:
        has_cpu_and_memory = pod.millicores <= self.millicores and pod.mib <= self.mib
        return has_cpu_and_memory and pod.gpus <= self.gpus and self.pods > 0

    def take(self, pod: Footprint, count: int = 1) -> None:
        """Subtract the requests of `count` pods. A negative count frees them."""
        self.millicores -= count * pod.millicores
        self.mib -= count * pod.mib
        self.gpus -= count * pod.gpus
        self.pods -= count

    def shortfalls(self, pod: Footprint) -> list[str]:
        """Return why the pod does not fit, in the scheduler's words."""
        checks = {
            "Insufficient cpu": pod.millicores > self.millicores,
            "Insufficient memory": pod.mib > self.mib,
            f"Insufficient {GPU}": pod.gpus > self.gpus,
            "Too many pods": self.pods < 1,
        }
        return [reason for reason, applies in checks.items() if applies]


class Node(SimulatedObject):
    kind = "Node"

    def __init__(self, pool: PoolSpec, number: int, uid: str, created_at: int) -> None:
        address = f"10-{number // 62500 % 250}-{number // 250 % 250}-{number % 250 + 4}"
        super().__init__(None, f"ip-{address}.ec2.internal", uid, created_at)
        self.pool, self.free = pool, empty_capacity(pool)
        self.pulled_images: set[str] = set()
        self.workload_pods = 0  # DaemonSet pods do not count.
        self.ready = "False"  # The status of the Ready condition. It is "Unknown" on a lost node.
        self.ready_since = self.idle_since = created_at
        self.cordoned = self.schedulable = False
        self.labels = {
            "kubernetes.io/hostname": self.name,
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": "amd64",
            "node.kubernetes.io/instance-type": pool.machine.instance_type,
            "topology.kubernetes.io/region": "us-east-1",
            "topology.kubernetes.io/zone": "us-east-1" + "abc"[number % 3],
            POOL_LABEL: pool.name,
            "eks.amazonaws.com/capacityType": "SPOT" if pool.spot else "ON_DEMAND",
        }

    def set_ready(self, status: str, now: int) -> None:
        self.ready, self.ready_since = status, now
        self.schedulable = status == "True" and not self.cordoned
        self.mark_changed()

    def cordon(self) -> None:
        self.cordoned, self.schedulable = True, False
        self.mark_changed()

    def spec(self) -> JsonObject:
        taints = [build_pool_taint(self.pool)] if self.pool.tainted else []
        if self.ready != "True":
            key = "node.kubernetes.io/" + ("not-ready" if self.ready == "False" else "unreachable")
            taints += [{"key": key, "effect": effect} for effect in ("NoSchedule", "NoExecute")]
        if self.cordoned:
            taints.append({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"})
        return drop_empty(taints=taints, unschedulable=self.cordoned)

    def status(self) -> JsonObject:
        machine, size = self.pool.machine, allocatable(self.pool)
        counts = {"pods": str(MAX_PODS)} | ({GPU: str(machine.gpus)} if machine.gpus else {})
        capacity = {"cpu": str(machine.cores), "memory": format_memory(machine.gib * 990)}
        available = {"cpu": format_cpu(size.millicores), "memory": format_memory(size.mib)}
        return {
            "capacity": capacity | {"ephemeral-storage": "200Gi"} | counts,
            "allocatable": available | {"ephemeral-storage": "179Gi"} | counts,
            "conditions": self._conditions(),
        }

    def _conditions(self) -> list[JsonObject]:
        if self.ready == "Unknown":
            lost = ("Unknown", self.ready_since, "NodeStatusUnknown", "Kubelet stopped posting node status.")
            return [build_condition(name, *lost) for name in (*_NO_PRESSURE, "Ready")]
        reason = "KubeletReady" if self.ready == "True" else "KubeletNotReady"
        healthy = [build_condition(name, "False", self.created_at, why) for name, why in _NO_PRESSURE.items()]
        return [*healthy, build_condition("Ready", self.ready, self.ready_since, reason)]


def allocatable(pool: PoolSpec) -> Footprint:
    """Return the machine's size, less about what the kernel and the kubelet reserve."""
    instance_type, cores, gib, gpus = pool.machine
    return Footprint(pool.name, instance_type, cores * 1000 - 70 - cores * 5 // 2, gib * 990 - 1565, gpus)


def empty_capacity(pool: PoolSpec) -> FreeCapacity:
    size = allocatable(pool)
    return FreeCapacity(size.millicores, size.mib, size.gpus)


def build_pool_taint(pool: PoolSpec) -> JsonObject:
    return {"key": "dedicated", "value": pool.name, "effect": "NoSchedule"}

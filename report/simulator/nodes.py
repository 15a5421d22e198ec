"""A node, as a managed node group on EKS registers it, and the room that is left on it."""

from dataclasses import dataclass

from report.simulator.objects import Listed, Manifest, condition, cpu, memory
from report.simulator.scenario import Pool
from report.simulator.true_hours import Holding

POOL_LABEL = "eks.amazonaws.com/nodegroup"
GPU = "nvidia.com/gpu"
MAX_PODS = 110


@dataclass(slots=True)
class Room:
    millis: int
    mib: int
    gpus: int
    pods: int = MAX_PODS

    def fits(self, pod: Holding) -> bool:
        return pod.millis <= self.millis and pod.mib <= self.mib and pod.gpus <= self.gpus and self.pods > 0

    def take(self, pod: Holding, count: int = 1) -> None:
        self.millis -= count * pod.millis
        self.mib -= count * pod.mib
        self.gpus -= count * pod.gpus
        self.pods -= count

    def shortfalls(self, pod: Holding) -> list[str]:
        short = {
            "Insufficient cpu": pod.millis > self.millis,
            "Insufficient memory": pod.mib > self.mib,
            f"Insufficient {GPU}": pod.gpus > self.gpus,
            "Too many pods": self.pods < 1,
        }
        return [reason for reason, applies in short.items() if applies]


def allocatable(pool: Pool) -> Holding:
    """The machine, less about what the kernel and the kubelet keep."""
    machine = pool.machine
    millis = machine.cores * 1000 - 70 - machine.cores * 5 // 2
    return Holding(pool.name, machine.instance_type, millis, machine.gib * 990 - 1565, machine.gpus)


def empty_room(pool: Pool) -> Room:
    size = allocatable(pool)
    return Room(size.millis, size.mib, size.gpus)


def pool_taint(pool: str) -> Manifest:
    return {"key": "dedicated", "value": pool, "effect": "NoSchedule"}


class Node(Listed):
    kind = "Node"

    def __init__(self, pool: Pool, number: int, uid: str, created: int) -> None:
        address = f"10-{number // 62500 % 250}-{number // 250 % 250}-{number % 250 + 4}"
        super().__init__(None, f"ip-{address}.ec2.internal", uid, created)
        self.pool = pool
        self.room = empty_room(pool)
        self.images: set[str] = set()
        self.work = 0  # Pods other than a DaemonSet's.
        self.idle_since = created
        self.ready, self.ready_since = "False", created
        self.cordoned = False
        self.schedulable = False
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
        self.changed()

    def cordon(self) -> None:
        self.cordoned, self.schedulable = True, False
        self.changed()

    def spec(self) -> Manifest:
        taints = [pool_taint(self.pool.name)] if self.pool.tainted else []
        if self.ready != "True":
            key = "node.kubernetes.io/" + ("not-ready" if self.ready == "False" else "unreachable")
            taints += [{"key": key, "effect": effect} for effect in ("NoSchedule", "NoExecute")]
        if self.cordoned:
            taints.append({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"})
        return {key: value for key, value in (("taints", taints), ("unschedulable", self.cordoned)) if value}

    def status(self) -> Manifest:
        machine, size = self.pool.machine, allocatable(self.pool)
        shared = {"pods": str(MAX_PODS)} | ({GPU: str(machine.gpus)} if machine.gpus else {})
        capacity = {"cpu": str(machine.cores), "memory": memory(machine.gib * 990)}
        available = {"cpu": cpu(size.millis), "memory": memory(size.mib)}
        return {
            "capacity": capacity | {"ephemeral-storage": "200Gi"} | shared,
            "allocatable": available | {"ephemeral-storage": "179Gi"} | shared,
            "conditions": self._conditions(),
        }

    def _conditions(self) -> list[Manifest]:
        calm = {
            "MemoryPressure": "KubeletHasSufficientMemory",
            "DiskPressure": "KubeletHasNoDiskPressure",
            "PIDPressure": "KubeletHasSufficientPID",
        }
        if self.ready == "Unknown":
            why = ("NodeStatusUnknown", "Kubelet stopped posting node status.")
            return [condition(name, "Unknown", self.ready_since, *why) for name in (*calm, "Ready")]
        reason = "KubeletReady" if self.ready == "True" else "KubeletNotReady"
        pressures = [condition(name, "False", self.created, why) for name, why in calm.items()]
        return [*pressures, condition("Ready", self.ready, self.ready_since, reason)]

"""A pod, and how the API shows each stage of its life."""

from typing import NamedTuple

from report.simulator.clock import Action, format_timestamp
from report.simulator.nodes import GPU, Node
from report.simulator.objects import (
    JsonObject,
    SimulatedObject,
    build_condition,
    drop_empty,
    format_cpu,
    format_memory,
)
from report.simulator.true_hours import Footprint

GRACE_SECONDS = 30
_OOM_KILL: JsonObject = {"exitCode": 137, "reason": "OOMKilled"}


class PodTemplate(NamedTuple):
    """What the replicas of a workload have in common."""

    footprint: Footprint
    pool: str | None  # None for a DaemonSet, which runs on every node.
    containers: list[JsonObject]  # The main container comes last.
    restart_policy: str = "Always"
    scheduler: str = "default-scheduler"
    utilization: float = 0.55


class Pod(SimulatedObject):
    kind = "Pod"

    def __init__(self, template: PodTemplate, name: str, uid: str, now: int, placement: JsonObject) -> None:
        super().__init__(template.footprint.group, name, uid, now)
        self.template, self.footprint = template, template.footprint
        self.node: Node | None = None
        self.bound_at = self.started_at = self.exited_at = self.deleted_at = 0  # Each is 0 until it happens.
        self.exit_code = 0
        self.oom_killed = False
        self.disruption: JsonObject | None = None  # The condition that says why it was made to end.
        self._restart_count = self._restarted_at = 0
        self._grace_seconds = GRACE_SECONDS
        self.released = False  # The pod has finished or is gone, so it holds nothing any more.
        self.unschedulable_condition: JsonObject | None = None
        self.on_evicted: Action | None = None
        self._placement = placement
        self._on_running: list[Action] = []

    def when_running(self, action: Action) -> None:
        """Call `action` when the pod starts, or at once if it has started."""
        if self.started_at:
            action()
        else:
            self._on_running.append(action)

    def start(self, now: int) -> None:
        if self.released or self.deleted_at:
            return
        self.started_at = now
        self.mark_changed()
        while self._on_running:
            self._on_running.pop(0)()

    def mark_removed(self, now: int) -> None:
        """Delete it without a grace period, as the kubelet does once the containers have stopped."""
        self.deleted_at, self._grace_seconds = now, 0
        self.mark_changed()

    def restart_after_oom_kill(self, now: int) -> None:
        """Kill the main container, and start it again at once."""
        self._restart_count, self._restarted_at = self._restart_count + 1, now
        self.mark_changed()

    def metadata(self) -> JsonObject:
        metadata = super().metadata()
        if self.owners and self.owners[0]["kind"] in ("ReplicaSet", "DaemonSet", "Job"):
            metadata["generateName"] = self.owners[0]["name"] + "-"
        if self.deleted_at:
            metadata["deletionTimestamp"] = format_timestamp(self.deleted_at + self._grace_seconds)
            metadata["deletionGracePeriodSeconds"] = self._grace_seconds
        return metadata

    def spec(self) -> JsonObject:
        return {
            "containers": self.template.containers,
            "restartPolicy": self.template.restart_policy,
            "schedulerName": self.template.scheduler,
            **self._placement,
            **({"nodeName": self.node.name} if self.node else {}),
        }

    def status(self) -> JsonObject:
        if self.node is None:
            condition = self.unschedulable_condition
            return {"phase": "Pending"} | ({"conditions": [condition]} if condition else {})
        scheduled = build_condition("PodScheduled", "True", self.bound_at)
        return {
            "phase": self._phase(),
            "startTime": format_timestamp(self.bound_at),
            "conditions": [self._readiness(self.node), scheduled, *filter(None, [self.disruption])],
            "containerStatuses": list(map(self._container_status, self.template.containers)),
        }

    def _phase(self) -> str:
        if self.released:
            return "Failed" if self.exit_code else "Succeeded"
        return "Running" if self.started_at else "Pending"

    def _readiness(self, node: Node) -> JsonObject:
        if self.released:
            reason = "PodFailed" if self.exit_code else "PodCompleted"
            return build_condition("Ready", "False", self.exited_at, reason)
        if node.ready == "Unknown":
            return build_condition("Ready", "False", node.ready_since)
        if self.exited_at or not self.started_at:
            return build_condition("Ready", "False", self.exited_at or self.bound_at, "ContainersNotReady")
        return build_condition("Ready", "True", self.started_at)

    def _container_status(self, container: JsonObject) -> JsonObject:
        state: JsonObject = {"waiting": {"reason": "ContainerCreating"}}
        started = {"startedAt": format_timestamp(self.started_at)}
        if self.exited_at and container is self.template.containers[-1]:
            outcome: JsonObject = {
                "exitCode": self.exit_code,
                "reason": "Error" if self.exit_code else "Completed",
            }
            outcome |= _OOM_KILL if self.oom_killed else {}
            state = {"terminated": outcome | started | {"finishedAt": format_timestamp(self.exited_at)}}
        elif self.started_at:
            state = {"running": started}
        status = {"name": container["name"], "ready": "running" in state, "restartCount": 0, "state": state}
        if self._restart_count and container is self.template.containers[-1]:
            last_exit = _OOM_KILL | {"finishedAt": format_timestamp(self._restarted_at)}
            status |= {"restartCount": self._restart_count, "lastState": {"terminated": last_exit}}
        return status


def build_container(footprint: Footprint, name: str = "", image: str = "") -> JsonObject:
    """Return a container with a memory limit and no CPU limit, as Spark and most charts have it."""
    _, workload, millicores, mib, gpus = footprint
    limits = ({"memory": format_memory(mib)} if mib else {}) | ({GPU: str(gpus)} if gpus else {})
    requests = ({"cpu": format_cpu(millicores)} if millicores else {}) | limits
    container = {"name": name or workload, "image": f"registry.example.com/{image or workload}"}
    return container | {"resources": drop_empty(requests=requests, limits=limits)}

"""A pod, and how the API shows each stage of its life."""

from dataclasses import dataclass

from report.simulator.clock import Action, timestamp
from report.simulator.nodes import GPU, POOL_LABEL, Node, pool_taint
from report.simulator.objects import Listed, Manifest, condition, cpu, memory
from report.simulator.true_hours import Holding

GRACE_SECONDS = 30


@dataclass(frozen=True)
class Template:
    """What replicas share. A DaemonSet's has no pool."""

    holding: Holding
    pool: str | None
    containers: list[Manifest]
    restart_policy: str = "Always"
    scheduler: str = "default-scheduler"
    busy: float = 0.55


def container(name: str, image: str, millis: int, mib: int, gpus: int = 0) -> Manifest:
    """With a memory limit and no CPU limit, as Spark and most charts have it."""
    limits = ({"memory": memory(mib)} if mib else {}) | ({GPU: str(gpus)} if gpus else {})
    requests = ({"cpu": cpu(millis)} if millis else {}) | limits
    resources = {key: value for key, value in (("requests", requests), ("limits", limits)) if value}
    return {"name": name, "image": f"registry.example.com/{image}", "resources": resources}


def placement(pool: str, *, tainted: bool) -> Manifest:
    tolerations = {"tolerations": [pool_taint(pool) | {"operator": "Equal"}]} if tainted else {}
    return {"nodeSelector": {POOL_LABEL: pool}} | tolerations


class Pod(Listed):
    kind = "Pod"

    def __init__(self, template: Template, name: str, uid: str, created: int, where: Manifest) -> None:
        super().__init__(template.holding.group, name, uid, created)
        self.template = template
        self.holding = template.holding
        self.node: Node | None = None
        self.bound = self.started = self.exited = self.deleted = 0  # 0 until it happens.
        self.exit_code = 0
        self.released = False  # It holds nothing any more.
        self.refusal: Manifest | None = None
        self.on_evicted: Action | None = None
        self._where = where
        self._waiting: list[Action] = []

    def when_running(self, action: Action) -> None:
        if self.started:
            action()
        else:
            self._waiting.append(action)

    def start(self, now: int) -> None:
        if self.released or self.deleted:
            return
        self.started = now
        self.changed()
        while self._waiting:
            self._waiting.pop(0)()

    def metadata(self) -> Manifest:
        metadata = super().metadata()
        if self.owners and self.owners[0]["kind"] in ("ReplicaSet", "DaemonSet", "Job"):
            metadata["generateName"] = self.owners[0]["name"] + "-"
        if self.deleted:
            metadata["deletionTimestamp"] = timestamp(self.deleted + GRACE_SECONDS)
            metadata["deletionGracePeriodSeconds"] = GRACE_SECONDS
        return metadata

    def spec(self) -> Manifest:
        return {
            "containers": self.template.containers,
            "restartPolicy": self.template.restart_policy,
            "schedulerName": self.template.scheduler,
            **self._where,
            **({"nodeName": self.node.name} if self.node else {}),
        }

    def status(self) -> Manifest:
        if self.node is None:
            return {"phase": "Pending"} | ({"conditions": [self.refusal]} if self.refusal else {})
        last = len(self.template.containers) - 1
        return {
            "phase": self._phase(),
            "startTime": timestamp(self.bound),
            "conditions": [self._readiness(self.node), condition("PodScheduled", "True", self.bound)],
            "containerStatuses": [
                self._container_status(spec, is_main=index == last)
                for index, spec in enumerate(self.template.containers)
            ],
        }

    def _phase(self) -> str:
        if self.released:
            return "Failed" if self.exit_code else "Succeeded"
        return "Running" if self.started else "Pending"

    def _readiness(self, node: Node) -> Manifest:
        if self.released:
            return condition("Ready", "False", self.exited, "PodFailed" if self.exit_code else "PodCompleted")
        if node.ready == "Unknown":
            return condition("Ready", "False", node.ready_since)
        if self.exited or not self.started:
            return condition("Ready", "False", self.exited or self.bound, "ContainersNotReady")
        return condition("Ready", "True", self.started)

    def _container_status(self, spec: Manifest, *, is_main: bool) -> Manifest:
        state: Manifest = {"waiting": {"reason": "ContainerCreating"}}
        if self.exited and is_main:
            times = {"startedAt": timestamp(self.started), "finishedAt": timestamp(self.exited)}
            reason = "Error" if self.exit_code else "Completed"
            state = {"terminated": {"exitCode": self.exit_code, "reason": reason, **times}}
        elif self.started:
            state = {"running": {"startedAt": timestamp(self.started)}}
        return {"name": spec["name"], "ready": "running" in state, "restartCount": 0, "state": state}

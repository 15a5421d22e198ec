"""The cluster's machinery: the API server and kubelets (`World`), the scheduler and autoscaler (`NodePool`)."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from report.simulator.clock import DAY, MINUTE, Clock, Process
from report.simulator.nodes import (
    POOL_LABEL,
    FreeCapacity,
    Node,
    allocatable,
    build_pool_taint,
    empty_capacity,
)
from report.simulator.objects import (
    JsonObject,
    Namespace,
    ResourceQuota,
    SimulatedObject,
    build_condition,
    build_owner,
    drop_empty,
)
from report.simulator.pods import Pod, PodTemplate, build_container
from report.simulator.rng import Rng
from report.simulator.scenario import DaemonSet, PoolSpec, Scenario, TeamNamespace
from report.simulator.true_hours import Footprint, HoursRecorder

_ANY_NODE: JsonObject = {"tolerations": [{"operator": "Exists"}]}
_AUTOSCALER_SCAN_SECONDS = 10
_SCALE_DOWN_IDLE_SECONDS = 10 * MINUTE


class Event(NamedTuple):
    """A change as a watch would get it. Of the modifications, only a Spark application's new states are events."""

    at: int
    type: str
    manifest: JsonObject


class World:
    """The objects that exist now, the operations that change them, and the record of true hours."""

    def __init__(self, scenario: Scenario, seed: int, now: int) -> None:
        self.scenario, self._seed = scenario, seed
        self.clock, self.rng = Clock(now), Rng(seed, "cluster")
        self.objects: dict[str, SimulatedObject] = {}  # By UID.
        self.pod_hours, self.node_hours = HoursRecorder(), HoursRecorder()
        self.events: list[Event] | None = None  # They are recorded only if this is a list.
        self._quotas: dict[str | None, ResourceQuota] = {}
        self._daemon_pods: dict[Node, list[Pod]] = {}
        self._nodes_added = 0
        for namespace in scenario.namespaces:
            self.add_namespace(namespace)
        self._daemon_sets = [self._build_daemon_set(spec) for spec in scenario.daemon_sets]
        self.pools = {spec.name: NodePool(self, spec) for spec in scenario.pools}

    def workload_rng(self, namespace: str, name: str) -> Rng:
        return Rng(self._seed, f"{namespace}/{name}")

    def add(self, api_object: SimulatedObject) -> None:
        self.objects[api_object.uid] = api_object

    def remove(self, api_object: SimulatedObject) -> None:
        if self.objects.pop(api_object.uid, None):
            self.record_event("DELETED", api_object)

    def record_event(self, event_type: str, api_object: SimulatedObject) -> None:
        if self.events is not None:
            self.events.append(Event(self.clock.now, event_type, api_object.manifest()))

    def add_namespace(self, spec: TeamNamespace) -> None:
        rng, created_at = self.workload_rng(spec.name, ""), self.clock.now - 200 * DAY
        namespace = Namespace(None, spec.name, rng.uid(), created_at)
        namespace.labels = {"kubernetes.io/metadata.name": spec.name} | drop_empty(team=spec.team)
        self.add(namespace)
        if spec.quota:
            self._quotas[spec.name] = ResourceQuota(spec.name, rng.uid(), created_at, *spec.quota)
            self.add(self._quotas[spec.name])

    def add_node(self, spec: PoolSpec) -> Node:
        """Register a node, which is not ready yet, and bind a pod of each DaemonSet to it."""
        self._nodes_added += 1
        # A prime stride scatters the addresses without repeating one.
        node = Node(spec, self._nodes_added * 7919 % 250**3, self.rng.uid(), self.clock.now)
        self.add(node)
        self.record_event("ADDED", node)
        self.node_hours.start(node.uid, allocatable(spec), self.clock.now)
        self._daemon_pods[node] = []
        for template, labels, owner in self._daemon_sets:
            pod = self.create_pod(template, f"{owner['name']}-{self.rng.name_suffix()}", labels, [owner])
            self.bind_pod(pod, node)
            self._daemon_pods[node].append(pod)
        return node

    def remove_node(self, node: Node) -> None:
        self.remove(node)
        self.node_hours.end(node.uid, self.clock.now)
        for pod in self._daemon_pods.pop(node):
            self.delete_pod(pod)

    def create_pod(
        self, template: PodTemplate, name: str, labels: dict[str, str], owners: list[JsonObject]
    ) -> Pod:
        """Add a pod and, unless it is a DaemonSet's, pass it to the scheduler."""
        pool = self.pools[template.pool] if template.pool else None
        pod = Pod(template, name, self.rng.uid(), self.clock.now, pool.placement if pool else _ANY_NODE)
        pod.labels, pod.owners = labels, owners
        self.add(pod)
        if quota := self._quotas.get(pod.namespace):
            quota.charge(pod.footprint, 1)
        if pool:
            latency = self.rng.skewed(0, 1) + (template.scheduler == "yunikorn")
            self.clock.call_later(latency, lambda: pool.schedule(pod))
        return pod

    def bind_pod(self, pod: Pod, node: Node) -> None:
        """Put the pod on the node, where it starts once its image is pulled."""
        pod.node, pod.bound_at = node, self.clock.now
        pod.mark_changed()
        node.free.take(pod.footprint)
        node.workload_pods += pod.template.pool is not None
        self.pod_hours.start(pod.uid, pod.footprint, pod.bound_at)
        image = pod.template.containers[-1]["image"]

        def start() -> None:
            node.pulled_images.add(image)
            pod.start(self.clock.now)

        delay = self.rng.between(1, 4) if image in node.pulled_images else self.rng.between(8, 40)
        self.clock.call_later(delay, start)

    def finish_pod(self, pod: Pod, exit_code: int) -> None:
        """End the main container. A pod with a sidecar keeps running, and holds all that it requested."""
        pod.exited_at, pod.exit_code = self.clock.now, exit_code
        pod.mark_changed()
        if len(pod.template.containers) == 1:
            self._release_pod(pod)

    def delete_pod(self, pod: Pod, shutdown_seconds: int = 0) -> None:
        """Delete the pod. On a lost node it stays Terminating, because no kubelet confirms its end."""
        is_lost = pod.node is not None and pod.node.ready == "Unknown"
        if pod.node and not pod.released and (shutdown_seconds or is_lost):
            pod.deleted_at = self.clock.now
            pod.mark_changed()
            if not is_lost:
                self.clock.call_later(shutdown_seconds, lambda: self.delete_pod(pod))
        else:
            pod.mark_removed(self.clock.now)
            self.remove(pod)
            self._release_pod(pod)

    def _release_pod(self, pod: Pod) -> None:
        if pod.released:
            return
        pod.released, pod.on_evicted = True, None
        if quota := self._quotas.get(pod.namespace):
            quota.charge(pod.footprint, -1)
        if pod.node:
            pod.node.free.take(pod.footprint, -1)
            pod.node.workload_pods -= pod.template.pool is not None
            self.pod_hours.end(pod.uid, self.clock.now)
        if pod.template.pool:
            self.pools[pod.template.pool].release(pod)

    def _build_daemon_set(self, spec: DaemonSet) -> tuple[PodTemplate, dict[str, str], JsonObject]:
        """Return the template, labels and owner reference of a DaemonSet's pods."""
        footprint = Footprint(*spec)
        labels = {
            "app.kubernetes.io/name": spec.name,
            "controller-revision-hash": self.rng.name_suffix(10),
            "pod-template-generation": "1",
        }
        template = PodTemplate(footprint, None, [build_container(footprint)], utilization=0.3)
        return template, labels, build_owner("apps/v1", "DaemonSet", spec.name, self.rng.uid())


class NodePool:
    """The scheduler and the autoscaler of one pool. Every pod but a DaemonSet's selects exactly one pool."""

    def __init__(self, world: World, spec: PoolSpec) -> None:
        self._world, self._clock, self._spec = world, world.clock, spec
        tolerations = [build_pool_taint(spec) | {"operator": "Equal"}] if spec.tainted else []
        self.placement = {"nodeSelector": {POOL_LABEL: spec.name}} | drop_empty(tolerations=tolerations)
        self._is_autoscaled = spec.max_nodes > spec.nodes
        self._pending: dict[str, Pod] = {}
        self._booting_nodes = self._first_candidate = 0
        self._is_scan_due = False
        self._new_node_capacity = empty_capacity(spec)
        for daemon_set in world.scenario.daemon_sets:
            self._new_node_capacity.take(Footprint(*daemon_set))
        self.nodes = [world.add_node(spec) for _ in range(spec.nodes)]
        for node in self.nodes:
            node.set_ready("True", world.clock.now)

    def schedule(self, pod: Pod) -> None:
        """Bind the pod, or leave it pending and wake the autoscaler."""
        if pod.released:
            return
        if node := self._find_node(pod):
            self._world.bind_pod(pod, node)
            return
        self._pending[pod.uid] = pod
        self.mark_unschedulable(pod)
        if self._is_autoscaled and not self._is_scan_due:
            self._is_scan_due = True
            self._clock.call_later(self._world.rng.between(1, _AUTOSCALER_SCAN_SECONDS), self._scale_up)

    def release(self, pod: Pod) -> None:
        """Forget a pod that has ended, and offer the capacity that it held to the pending pods."""
        if pod.node:
            self._fill_node(pod.node)
        else:
            self._pending.pop(pod.uid, None)

    def mark_unschedulable(self, pod: Pod) -> None:
        """Give a pending pod the scheduler's message, which counts the nodes that fail for each reason."""
        nodes = [node for pool in self._world.pools.values() for node in pool.nodes]
        reasons = Counter(reason for node in nodes for reason in self._rejection_reasons(pod, node))
        counts = ", ".join(sorted(f"{count} {reason}" for reason, count in reasons.items()))
        message = f"0/{len(nodes)} nodes are available: {counts}."
        condition = build_condition("PodScheduled", "False", pod.created_at, "Unschedulable", message)
        pod.unschedulable_condition = condition
        pod.mark_changed()

    def _rejection_reasons(self, pod: Pod, node: Node) -> list[str]:
        in_other_pool = node.pool is not self._spec
        if node.cordoned:
            return ["node(s) were unschedulable"]
        if node.ready != "True" or (in_other_pool and node.pool.tainted):
            return ["node(s) had untolerated taint(s)"]
        if in_other_pool:
            return ["node(s) didn't match Pod's node affinity/selector"]
        return node.free.shortfalls(pod.footprint)

    def _find_node(self, pod: Pod) -> Node | None:
        """A fixed pool spreads its pods. An autoscaled one fills its oldest nodes, so new ones can empty."""
        nodes = self.nodes
        if nodes and not self._is_autoscaled:
            self._first_candidate = (self._first_candidate + 1) % len(nodes)
            nodes = nodes[self._first_candidate :] + nodes[: self._first_candidate]
        return next((node for node in nodes if node.schedulable and node.free.fits(pod.footprint)), None)

    def _fill_node(self, node: Node) -> None:
        for pod in list(self._pending.values()):
            if node.schedulable and node.free.fits(pod.footprint):
                del self._pending[pod.uid]
                self._world.bind_pod(pod, node)
        if self._is_autoscaled and node.workload_pods == 0:
            node.idle_since = self._clock.now
            self._clock.call_later(_SCALE_DOWN_IDLE_SECONDS, lambda: self._scale_down(node))

    def _scale_up(self) -> None:
        """Pack the pending pods onto imagined nodes, and boot as many as that takes."""
        self._is_scan_due = False
        planned: list[FreeCapacity] = []
        for pod in self._pending.values():
            if self._new_node_capacity.fits(pod.footprint):
                if not any(free.fits(pod.footprint) for free in planned):
                    planned.append(replace(self._new_node_capacity))
                next(free for free in planned if free.fits(pod.footprint)).take(pod.footprint)
        booted = sum(node.ready != "False" for node in self.nodes)
        for _ in range(min(len(planned), self._spec.max_nodes - booted) - self._booting_nodes):
            self._booting_nodes += 1
            self._clock.spawn(self._boot_node())

    def _boot_node(self) -> Process:
        yield self._world.rng.between(30, 55)
        node = self._world.add_node(self._spec)
        self.nodes.append(node)
        yield self._world.rng.between(12, 30)
        node.set_ready("True", self._clock.now)
        self._booting_nodes -= 1
        self._fill_node(node)
        self._scale_up()

    def _scale_down(self, node: Node) -> None:
        is_idle = node.workload_pods == 0 and self._clock.now - node.idle_since >= _SCALE_DOWN_IDLE_SECONDS
        if is_idle and node.schedulable and len(self.nodes) > self._spec.nodes and node in self.nodes:
            self.nodes.remove(node)
            self._world.remove_node(node)

"""The control plane and the kubelets: what is listed, what runs where, and the record of it.

The scheduler and the autoscaler, for one pool. Every pod but a DaemonSet's selects one pool.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from report.simulator.clock import DAY, MINUTE, Clock, Process
from report.simulator.nodes import Node, Room, allocatable, empty_room
from report.simulator.objects import Listed, ListedNamespace, Manifest, Quota, condition, owner
from report.simulator.pods import Pod, Template, container, placement
from report.simulator.rng import Rng
from report.simulator.scenario import DaemonSet, Namespace, Pool, Scenario
from report.simulator.true_hours import Holding, Ledger

_EVERYWHERE: Manifest = {"tolerations": [{"operator": "Exists"}]}


class Daemon(NamedTuple):
    template: Template
    labels: dict[str, str]
    owner: Manifest


class World:
    def __init__(self, scenario: Scenario, seed: int, now: int) -> None:
        self.scenario = scenario
        self.seed = seed
        self.clock = Clock(now)
        self.dice = Rng(seed, "cluster")
        self.listed: dict[str, Listed] = {}
        self.pod_ledger, self.node_ledger = Ledger(), Ledger()
        self._quotas: dict[str | None, Quota] = {}
        self._daemon_pods: dict[str, list[Pod]] = {}
        self._nodes_made = 0
        self._placements = {pool.name: placement(pool.name, tainted=pool.tainted) for pool in scenario.pools}
        for namespace in scenario.namespaces:
            self.add_namespace(namespace)
        self.daemons = [self._daemon(spec) for spec in scenario.daemon_sets]
        self.pools = {pool.name: NodePool(self, pool) for pool in scenario.pools}

    def dice_for(self, namespace: str, name: str) -> Rng:
        return Rng(self.seed, f"{namespace}/{name}")

    def add(self, listed: Listed) -> None:
        self.listed[listed.uid] = listed

    def remove(self, listed: Listed) -> None:
        self.listed.pop(listed.uid, None)

    def add_namespace(self, spec: Namespace) -> None:
        dice, created = self.dice_for(spec.name, ""), self.clock.now - 200 * DAY
        self.add(ListedNamespace(spec.name, dice.uid(), created, spec.team))
        if spec.quota:
            self._quotas[spec.name] = Quota(spec.name, dice.uid(), created, spec.quota)
            self.add(self._quotas[spec.name])

    def add_node(self, pool: Pool) -> Node:
        self._nodes_made += 1
        # A stride scatters the addresses without repeating one.
        node = Node(pool, self._nodes_made * 7919 % 250**3, self.dice.uid(), self.clock.now)
        self.add(node)
        self.node_ledger.open(node.uid, allocatable(pool), self.clock.now)
        self._daemon_pods[node.uid] = []
        for template, labels, reference in self.daemons:
            pod = self.create(template, f"{reference['name']}-{self.dice.suffix()}", labels, [reference])
            self.bind(pod, node)
            self._daemon_pods[node.uid].append(pod)
        return node

    def remove_node(self, node: Node) -> None:
        self.remove(node)
        self.node_ledger.close(node.uid, self.clock.now)
        for pod in self._daemon_pods.pop(node.uid):
            self.delete(pod)

    def placement(self, pool: str | None) -> Manifest:
        return self._placements[pool] if pool else _EVERYWHERE

    def create(self, template: Template, name: str, labels: dict[str, str], owners: list[Manifest]) -> Pod:
        pod = Pod(template, name, self.dice.uid(), self.clock.now, self.placement(template.pool))
        pod.labels, pod.owners = labels, owners
        self.add(pod)
        if pod.namespace in self._quotas:
            self._quotas[pod.namespace].charge(pod.holding, 1)
        if template.pool:
            pool = self.pools[template.pool]
            latency = self.dice.skewed(0, 1) + (template.scheduler == "yunikorn")
            self.clock.after(latency, lambda: pool.schedule(pod))
        return pod

    def bind(self, pod: Pod, node: Node) -> None:
        pod.node, pod.bound = node, self.clock.now
        pod.changed()
        node.room.take(pod.holding)
        node.work += pod.template.pool is not None
        self.pod_ledger.open(pod.uid, pod.holding, pod.bound)
        image = pod.template.containers[-1]["image"]
        delay = self.dice.between(1, 4) if image in node.images else self.dice.between(8, 40)
        self.clock.after(delay, lambda: self._start(pod, node, image))

    def finish(self, pod: Pod, exit_code: int = 0) -> None:
        """The main container exits. With a sidecar beside it, the pod runs on and holds all it asked for."""
        pod.exited, pod.exit_code = self.clock.now, exit_code
        pod.changed()
        if len(pod.template.containers) == 1:
            self._release(pod)

    def delete(self, pod: Pod, stops_in: int = 0) -> None:
        """A pod on a lost node stays Terminating, since no kubelet confirms its end."""
        lost = pod.node is not None and pod.node.ready == "Unknown"
        if pod.node and not pod.released and (stops_in or lost):
            pod.deleted = self.clock.now
            pod.changed()
            if not lost:
                self.clock.after(stops_in, lambda: self.delete(pod))
        else:
            self._release(pod)
            self.remove(pod)

    def _start(self, pod: Pod, node: Node, image: str) -> None:
        node.images.add(image)
        pod.start(self.clock.now)

    def _release(self, pod: Pod) -> None:
        if pod.released:
            return
        pod.released, pod.on_evicted = True, None
        if pod.namespace in self._quotas:
            self._quotas[pod.namespace].charge(pod.holding, -1)
        if pod.node:
            pod.node.room.take(pod.holding, -1)
            pod.node.work -= pod.template.pool is not None
            self.pod_ledger.close(pod.uid, self.clock.now)
        if pod.template.pool:
            self.pools[pod.template.pool].release(pod)

    def _daemon(self, spec: DaemonSet) -> Daemon:
        holding = Holding(spec.namespace, spec.name, spec.millis, spec.mib, 0)
        template = Template(holding, None, [container(spec.name, spec.name, spec.millis, spec.mib)], busy=0.3)
        labels = {
            "app.kubernetes.io/name": spec.name,
            "controller-revision-hash": self.dice.suffix(10),
            "pod-template-generation": "1",
        }
        return Daemon(template, labels, owner("apps/v1", "DaemonSet", spec.name, self.dice.uid()))


_SCAN_SECONDS = 10
_UNNEEDED_SECONDS = 10 * MINUTE


class NodePool:
    def __init__(self, world: "World", spec: Pool) -> None:
        self.spec = spec
        self.nodes: list[Node] = []
        self._world = world
        self._autoscaled = spec.max_nodes > spec.nodes
        self._pending: dict[str, Pod] = {}
        self._booting = 0
        self._scan_due = False
        self._turn = 0
        self._fresh_room = empty_room(spec)
        for daemon in world.daemons:
            self._fresh_room.take(daemon.template.holding)
        for _ in range(spec.nodes):
            self._register().set_ready("True", world.clock.now)

    def schedule(self, pod: Pod) -> None:
        if pod.released:
            return
        node = self._find_node(pod)
        if node:
            self._world.bind(pod, node)
            return
        self._pending[pod.uid] = pod
        self.explain(pod)
        if self._autoscaled and not self._scan_due:
            self._scan_due = True
            self._world.clock.after(self._world.dice.between(1, _SCAN_SECONDS), self._scale_up)

    def release(self, pod: Pod) -> None:
        if pod.node:
            self._offer(pod.node)
        else:
            self._pending.pop(pod.uid, None)

    def explain(self, pod: Pod) -> None:
        """Give a pending pod the scheduler's count of reasons."""
        reasons: Counter[str] = Counter()
        nodes = [node for pool in self._world.pools.values() for node in pool.nodes]
        for node in nodes:
            reasons.update(self._objections(pod, node))
        counts = ", ".join(sorted(f"{count} {reason}" for reason, count in reasons.items()))
        message = f"0/{len(nodes)} nodes are available: {counts}."
        pod.refusal = condition("PodScheduled", "False", pod.created, "Unschedulable", message)
        pod.changed()

    def _objections(self, pod: Pod, node: Node) -> Iterable[str]:
        foreign = node.pool is not self.spec
        if node.cordoned:
            return ["node(s) were unschedulable"]
        if node.ready != "True" or (foreign and node.pool.tainted):
            return ["node(s) had untolerated taint(s)"]
        if foreign:
            return ["node(s) didn't match Pod's node affinity/selector"]
        return node.room.shortfalls(pod.holding)

    def _find_node(self, pod: Pod) -> Node | None:
        """A fixed pool spreads its pods; an autoscaled one fills its oldest nodes, so new ones can empty."""
        nodes = self.nodes
        if nodes and not self._autoscaled:
            self._turn = (self._turn + 1) % len(nodes)
            nodes = nodes[self._turn :] + nodes[: self._turn]
        return next((node for node in nodes if node.schedulable and node.room.fits(pod.holding)), None)

    def _offer(self, node: Node) -> None:
        for pod in list(self._pending.values()):
            if node.schedulable and node.room.fits(pod.holding):
                del self._pending[pod.uid]
                self._world.bind(pod, node)
        if self._autoscaled and node.work == 0:
            node.idle_since = self._world.clock.now
            self._world.clock.after(_UNNEEDED_SECONDS, lambda: self._scale_down(node))

    def _scale_up(self) -> None:
        self._scan_due = False
        rooms: list[Room] = []
        for pod in self._pending.values():
            if self._fresh_room.fits(pod.holding):
                room = next((room for room in rooms if room.fits(pod.holding)), None)
                if room is None:
                    rooms.append(room := replace(self._fresh_room))
                room.take(pod.holding)
        ready = sum(node.ready != "False" for node in self.nodes)
        for _ in range(min(len(rooms), self.spec.max_nodes - ready) - self._booting):
            self._booting += 1
            self._world.clock.spawn(self._boot())

    def _boot(self) -> Process:
        yield self._world.dice.between(30, 55)
        node = self._register()
        yield self._world.dice.between(12, 30)
        node.set_ready("True", self._world.clock.now)
        self._booting -= 1
        self._offer(node)
        self._scale_up()

    def _register(self) -> Node:
        node = self._world.add_node(self.spec)
        self.nodes.append(node)
        return node

    def _scale_down(self, node: Node) -> None:
        unneeded = node.work == 0 and self._world.clock.now - node.idle_since >= _UNNEEDED_SECONDS
        if unneeded and node.schedulable and len(self.nodes) > self.spec.nodes and node in self.nodes:
            self.nodes.remove(node)
            self._world.remove_node(node)

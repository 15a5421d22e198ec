"""The control plane and the kubelets: what is listed, what runs where, and the record of it."""

from typing import NamedTuple

from report.simulator.api import Listed, Manifest, owner
from report.simulator.clock import DAY, Clock
from report.simulator.ledger import Holding, Ledger
from report.simulator.namespaces import ListedNamespace, Quota
from report.simulator.nodes import Node, allocatable
from report.simulator.pods import Pod, Template, container, placement
from report.simulator.pools import NodePool
from report.simulator.rng import Rng
from report.simulator.scenario import DaemonSet, Namespace, Pool, Scenario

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

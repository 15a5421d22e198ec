"""The scheduler and the autoscaler, for one pool. Every pod but a DaemonSet's selects one pool."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from report.simulator.api import condition
from report.simulator.clock import MINUTE, Process
from report.simulator.nodes import Node, Room, empty_room
from report.simulator.pods import Pod
from report.simulator.scenario import Pool

if TYPE_CHECKING:
    from report.simulator.world import World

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

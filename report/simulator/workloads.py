"""A Deployment: rolling updates, replicas that follow the day, and replacements for evicted pods.

A CronJob with `concurrencyPolicy: Forbid`, whose history limit covers the scenario's `keep_finished`.
"""

from collections import deque

from report.simulator.clock import MINUTE, Process, load
from report.simulator.objects import owner
from report.simulator.pods import GRACE_SECONDS, Pod, Template, container
from report.simulator.scenario import CronJob, Service
from report.simulator.true_hours import Holding
from report.simulator.world import World


class Deployment:
    def __init__(self, world: World, spec: Service) -> None:
        self._world, self._spec = world, spec
        self._dice = world.dice_for(spec.namespace, spec.name)
        self._pods: list[Pod] = []
        holding = Holding(spec.namespace, spec.name, spec.millis, spec.mib, spec.gpus)
        containers = [container(spec.name, spec.name, spec.millis, spec.mib, spec.gpus)]
        self._template = Template(holding, spec.pool, containers, busy=spec.busy)
        self._new_revision()

    def run(self) -> Process:
        spec, clock = self._spec, self._world.clock
        self._scale()
        every = spec.rollout_every
        if every is None:
            return
        # The first comes anywhere in a gap, as if rollouts had always been going on.
        rollout_at = clock.now + self._dice.between(1, every)
        while True:
            scales = spec.max_replicas > spec.replicas
            yield self._dice.between(10 * MINUTE, 30 * MINUTE) if scales else max(1, rollout_at - clock.now)
            self._scale()
            if clock.now >= rollout_at:
                rollout_at += self._dice.between(every // 2, every * 3 // 2)
                yield from self._roll_out()

    def _scale(self) -> None:
        spec = self._spec
        extra = max(0, spec.max_replicas - spec.replicas)
        wanted = spec.replicas + round(extra * load(self._world.clock.now))
        while len(self._pods) < wanted:
            self._add_pod()
        while len(self._pods) > wanted:
            self._remove_pod(self._pods[-1])

    def _roll_out(self) -> Process:
        """A quarter at a time; an old pod goes only when a new one is ready."""
        self._new_revision()
        old, surge = list(self._pods), -(-len(self._pods) // 4)
        while old := [pod for pod in old if not pod.deleted and not pod.released]:
            for pod in [self._add_pod() for _ in old[:surge]]:
                yield pod.when_running
            yield self._dice.between(5, 30)
            for pod in old[:surge]:
                self._remove_pod(pod)

    def _new_revision(self) -> None:
        revision = self._dice.suffix(10)
        self._labels = {"app.kubernetes.io/name": self._spec.name, "pod-template-hash": revision}
        self._owners = [owner("apps/v1", "ReplicaSet", f"{self._spec.name}-{revision}", self._dice.uid())]

    def _add_pod(self) -> Pod:
        name = f"{self._owners[0]['name']}-{self._dice.suffix()}"
        pod = self._world.create(self._template, name, self._labels, self._owners)
        pod.on_evicted = lambda: self._replace(pod)
        self._pods.append(pod)
        return pod

    def _remove_pod(self, pod: Pod) -> None:
        if pod in self._pods:
            self._pods.remove(pod)
            self._world.delete(pod, self._dice.skewed(2, GRACE_SECONDS))

    def _replace(self, pod: Pod) -> None:
        if pod in self._pods:
            self._remove_pod(pod)
            self._add_pod()


_DEFAULT_HISTORY_LIMIT = 3
_FAILURE_RATE = 0.02


def run_cron_job(world: World, spec: CronJob) -> Process:
    clock, dice = world.clock, world.dice_for(spec.namespace, spec.name)
    holding = Holding(spec.namespace, spec.name, spec.millis, spec.mib, 0)
    containers = [container(spec.name, spec.name, spec.millis, spec.mib)]
    template = Template(holding, "batch", containers, restart_policy="Never", busy=0.8)
    limit = max(_DEFAULT_HISTORY_LIMIT, world.scenario.keep_finished // spec.every + 2)
    history: deque[list[Pod]] = deque()
    while True:
        yield clock.until_slot(spec.every, spec.offset)
        job, uid = f"{spec.name}-{clock.now // MINUTE}", dice.uid()
        labels = {"job-name": job, "controller-uid": uid}
        labels |= {f"batch.kubernetes.io/{key}": value for key, value in labels.items()}
        owners = [owner("batch/v1", "Job", job, uid)]
        history.append([])
        while True:
            pod = world.create(template, f"{job}-{dice.suffix()}", labels, owners)
            history[-1].append(pod)
            yield pod.when_running
            failed = dice.chance(_FAILURE_RATE)
            yield dice.between(1, spec.seconds[0]) if failed else dice.between(*spec.seconds)
            world.finish(pod, int(failed))
            if not failed:
                break
            yield 10  # The Job controller's first back-off.
        if len(history) > limit:
            for pod in history.popleft():
                world.delete(pod)

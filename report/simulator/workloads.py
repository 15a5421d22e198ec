"""The controllers of Deployments and CronJobs."""

import math
from collections import deque

from report.simulator.clock import MINUTE, Process, daily_load
from report.simulator.objects import build_owner
from report.simulator.pods import GRACE_SECONDS, Pod, PodTemplate, build_container
from report.simulator.scenario import CronJob, Service
from report.simulator.true_hours import Footprint
from report.simulator.world import World

_DEFAULT_JOB_HISTORY_LIMIT = 3
_JOB_FAILURE_RATE = 0.02


class Deployment:
    """A Deployment that rolls out updates, scales with the daily load and replaces evicted pods."""

    def __init__(self, world: World, spec: Service) -> None:
        self._world, self._spec, self._rng = world, spec, world.workload_rng(spec.namespace, spec.name)
        self._pods: list[Pod] = []
        size = Footprint(spec.namespace, spec.name, spec.millicores, spec.mib, spec.gpus)
        self._template = PodTemplate(size, spec.pool, [build_container(size)], utilization=spec.utilization)
        self._start_revision()

    def run(self) -> Process:
        clock, rng, every = self._world.clock, self._rng, self._spec.rollout_every
        self._scale()
        if every is None:
            return
        # The first rollout can come at any time, as if rollouts had always been going on.
        rollout_at = clock.now + rng.between(1, every)
        is_autoscaled = self._spec.max_replicas > self._spec.replicas
        while True:
            yield rng.between(10 * MINUTE, 30 * MINUTE) if is_autoscaled else max(1, rollout_at - clock.now)
            self._scale()
            if clock.now >= rollout_at:
                rollout_at += rng.between(every // 2, every * 3 // 2)
                yield from self._roll_out()

    def _scale(self) -> None:
        extra = max(0, self._spec.max_replicas - self._spec.replicas)
        replicas = self._spec.replicas + round(extra * daily_load(self._world.clock.now))
        while len(self._pods) < replicas:
            self._add_pod()
        while len(self._pods) > replicas:
            self._remove_pod(self._pods[-1])

    def _roll_out(self) -> Process:
        """Replace a quarter of the pods at a time. An old pod goes only when a new one is ready."""
        self._start_revision()
        old_pods, surge = list(self._pods), math.ceil(len(self._pods) / 4)
        while old_pods := [pod for pod in old_pods if not pod.deleted_at and not pod.released]:
            for pod in [self._add_pod() for _ in old_pods[:surge]]:
                yield pod.when_running
            yield self._rng.between(5, 30)
            for pod in old_pods[:surge]:
                self._remove_pod(pod)

    def _start_revision(self) -> None:
        revision = self._rng.name_suffix(10)
        self._labels = {"app.kubernetes.io/name": self._spec.name, "pod-template-hash": revision}
        self._owner = build_owner("apps/v1", "ReplicaSet", f"{self._spec.name}-{revision}", self._rng.uid())

    def _add_pod(self) -> Pod:
        name = f"{self._owner['name']}-{self._rng.name_suffix()}"
        pod = self._world.create_pod(self._template, name, self._labels, [self._owner])
        pod.on_evicted = lambda: self._replace_pod(pod)
        self._pods.append(pod)
        return pod

    def _remove_pod(self, pod: Pod) -> None:
        if pod in self._pods:
            self._pods.remove(pod)
            self._world.delete_pod(pod, self._rng.skewed(2, GRACE_SECONDS))

    def _replace_pod(self, pod: Pod) -> None:
        if pod in self._pods:
            self._remove_pod(pod)
            self._add_pod()


def run_cron_job(world: World, spec: CronJob) -> Process:
    """Run a CronJob with `concurrencyPolicy: Forbid` and a history limit that covers `keep_finished`."""
    clock, rng = world.clock, world.workload_rng(spec.namespace, spec.name)
    footprint = Footprint(spec.namespace, spec.name, spec.millicores, spec.mib)
    template = PodTemplate(footprint, "batch", [build_container(footprint)], "Never", utilization=0.8)
    history_limit = max(_DEFAULT_JOB_HISTORY_LIMIT, world.scenario.keep_finished // spec.every + 2)
    pods_by_job: deque[list[Pod]] = deque()
    while True:
        yield clock.seconds_to_slot(spec.every, spec.offset)
        job, uid = f"{spec.name}-{clock.now // MINUTE}", rng.uid()
        labels = {"job-name": job, "controller-uid": uid}
        labels |= {f"batch.kubernetes.io/{key}": value for key, value in labels.items()}
        owners = [build_owner("batch/v1", "Job", job, uid)]
        pods_by_job.append([])
        while True:
            pod = world.create_pod(template, f"{job}-{rng.name_suffix()}", labels, owners)
            pods_by_job[-1].append(pod)
            yield pod.when_running
            fails = rng.chance(_JOB_FAILURE_RATE)
            yield rng.between(1, spec.seconds[0]) if fails else rng.between(*spec.seconds)
            world.finish_pod(pod, exit_code=int(fails))
            if not fails:
                break
            yield 10  # The Job controller's first back-off.
        if len(pods_by_job) > history_limit:
            for pod in pods_by_job.popleft():
                world.delete_pod(pod)

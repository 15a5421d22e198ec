"""What Spark itself does: it sizes pods, and its driver starts and stops executors."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from report.simulator.clock import HOUR, Process
from report.simulator.objects import JsonObject
from report.simulator.pods import Pod, PodTemplate, build_container
from report.simulator.rng import Rng
from report.simulator.scenario import SparkJob
from report.simulator.true_hours import Footprint
from report.simulator.world import World

SPARK_VERSION = "3.5.3"
SPARK_IMAGE = f"spark:{SPARK_VERSION}"
_MIN_OVERHEAD_MIB = 384
_ALLOCATION_BATCH = 5  # Pods a second.
_IDLE_TIMEOUT = 60
_JVM_START_SECONDS = 4
_MEAN_SECONDS_TO_LOSS = 40 * HOUR  # An executor is OOM-killed this rarely.


@dataclass
class Executors:
    """The executors of one run. `on_state` is called with each pod's state as the operator would see it."""

    world: World
    rng: Rng
    template: PodTemplate
    labels: dict[str, str]
    owners: list[JsonObject]
    on_state: Callable[[Pod, str], None] = lambda pod, state: None

    def __post_init__(self) -> None:
        self._name_prefix = f"{self.labels['spark-app-name']}-{self.rng.hex(16)}"
        self.pods: list[Pod] = []
        self._last_id = 0

    def run_static(self, count: int, seconds: int) -> Process:
        """Do the work that takes `count` executors `seconds`, and then delete them."""
        yield from self._grow(count, _ALLOCATION_BATCH)
        yield from self._work(count * seconds)
        self._shrink(0)

    def run_dynamic(self, minimum: int, maximum: int, seconds: int) -> Process:
        """Run stages of differing width. A backlog adds executors, and idle ones go after a minute."""
        yield from self._grow(minimum, _ALLOCATION_BATCH)
        yield self.rng.between(5, 25)
        narrow_stage, wide_stage = (1, max(1, maximum // 4)), (math.ceil(maximum / 2), maximum)
        while seconds > 0:
            stage_seconds = min(seconds, self.rng.skewed(40, 900))
            seconds -= stage_seconds
            count = max(minimum, self.rng.between(*(narrow_stage if self.rng.chance(0.4) else wide_stage)))
            if count < len(self.pods):
                yield min(stage_seconds, _IDLE_TIMEOUT)
                stage_seconds -= _IDLE_TIMEOUT
                if stage_seconds <= 0:
                    continue
                self._shrink(count)
            yield from self._grow(count, 1)
            yield from self._work(count * stage_seconds)
        self._shrink(0)

    def _grow(self, count: int, batch: int) -> Process:
        while len(self.pods) < count:
            for _ in range(min(batch, count - len(self.pods))):
                self._add_executor()
            batch = min(2 * batch, _ALLOCATION_BATCH)
            yield 1

    def _shrink(self, count: int) -> None:
        while len(self.pods) > count:
            pod = self.pods.pop()
            shutdown_seconds = self.rng.between(1, 3) if pod.node else 0
            # The operator learns of a clean exit only if it checks before the pod is gone.
            state = "COMPLETED" if pod.started_at and self.rng.chance(0.7) else "UNKNOWN"
            self.world.delete_pod(pod, shutdown_seconds)
            self.world.clock.call_later(shutdown_seconds, partial(self.on_state, pod, state))

    def _work(self, executor_seconds: int) -> Process:
        """Only executors that have started do work, so a wait for nodes makes the run longer."""
        while executor_seconds > 0:
            latest_start = self.world.clock.now - _JVM_START_SECONDS
            working = sum(0 < pod.started_at <= latest_start for pod in self.pods)
            if working < len(self.pods):
                yield 5
                executor_seconds -= 5 * working
                continue
            step = min(math.ceil(executor_seconds / working), self.rng.between(300, 900))
            yield step
            executor_seconds -= step * working
            if executor_seconds > 0 and self.rng.chance(step * working / _MEAN_SECONDS_TO_LOSS):
                yield from self.lose_executor()

    def lose_executor(self) -> Process:
        """Have one executor OOM-killed. The driver deletes and replaces it."""
        pod = self.pods.pop(self.rng.between(0, len(self.pods) - 1))
        pod.oom_killed = True
        self.world.finish_pod(pod, exit_code=137)
        self.on_state(pod, "FAILED")
        yield self.rng.between(1, 3)
        self.world.delete_pod(pod)
        self._add_executor()

    def _replace_executor(self, pod: Pod) -> None:
        if pod in self.pods:
            self.pods.remove(pod)
            self.on_state(pod, "FAILED")
            self._add_executor()

    def _add_executor(self) -> None:
        self._last_id += 1
        labels = self.labels | {"spark-role": "executor", "spark-exec-resourceprofile-id": "0"}
        labels["spark-exec-id"] = str(self._last_id)
        name = f"{self._name_prefix}-exec-{self._last_id}"
        pod = self.world.create_pod(self.template, name, labels, self.owners)
        self.pods.append(pod)
        pod.on_evicted = partial(self._replace_executor, pod)
        self.on_state(pod, "PENDING")
        pod.when_running(partial(self.on_state, pod, "RUNNING"))


def build_driver_template(job: SparkJob) -> PodTemplate:
    footprint = Footprint(job.namespace, job.name, 1000, _pod_mib(job.driver_memory, python=job.python))
    return _build_template(job, "driver", footprint, "batch", utilization=0.3)


def build_executor_template(job: SparkJob, utilization: float = 0.75) -> PodTemplate:
    millicores, mib = job.request_millicores or job.cores * 1000, _pod_mib(job.memory, python=job.python)
    footprint = Footprint(job.namespace, job.name, millicores, mib, job.gpus)
    return _build_template(job, "executor", footprint, executor_pool(job), utilization)


def executor_pool(job: SparkJob) -> str:
    return "gpu" if job.gpus else "spark"


def _build_template(job: SparkJob, role: str, size: Footprint, pool: str, utilization: float) -> PodTemplate:
    containers = [build_container(size, f"spark-kubernetes-{role}", SPARK_IMAGE)]
    scheduler = "yunikorn" if job.queue else "default-scheduler"
    return PodTemplate(size, pool, containers, "Never", scheduler, utilization)


def _pod_mib(heap: str, *, python: bool) -> int:
    """Return a heap such as `512m` or `8g` plus its overhead, which Spark truncates from a double."""
    mib = int(heap[:-1]) * {"m": 1, "g": 1024}[heap[-1]]
    return mib + max(int((0.4 if python else 0.1) * mib), _MIN_OVERHEAD_MIB)

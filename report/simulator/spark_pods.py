"""The pods that Spark makes for a job, and the spec that asks for them.

What a Spark driver does: ask for executors, work until its stages are done, and delete them.
"""

from collections.abc import Callable

from report.simulator.clock import HOUR, Process
from report.simulator.nodes import GPU
from report.simulator.objects import Manifest, cpu
from report.simulator.pods import Pod, Template, container
from report.simulator.rng import Rng
from report.simulator.scenario import SparkJob
from report.simulator.true_hours import Holding
from report.simulator.world import World

SPARK_VERSION = "3.5.3"
IMAGE = f"spark:{SPARK_VERSION}"
_MIN_OVERHEAD_MIB = 384


def pod_mib(heap: str, *, python: bool) -> int:
    """Heap plus overhead, for a heap such as `512m` or `8g`. Spark cuts the product of two doubles."""
    mib = int(heap[:-1]) * {"m": 1, "g": 1024}[heap[-1]]
    return mib + max(int((0.4 if python else 0.1) * mib), _MIN_OVERHEAD_MIB)


def driver_template(job: SparkJob) -> Template:
    mib = pod_mib(job.driver_memory, python=job.python)
    return _template(job, "driver", "batch", (1000, mib, 0), busy=0.3)


def executor_template(job: SparkJob) -> Template:
    size = (job.request_millis or job.cores * 1000, pod_mib(job.memory, python=job.python), job.gpus)
    return _template(job, "executor", _executor_pool(job), size, busy=0.75)


def application_spec(world: World, job: SparkJob, ttl: int | None) -> Manifest:
    shared: Manifest = {"serviceAccount": "spark"}
    if job.queue:
        shared |= {"schedulerName": "yunikorn", "labels": {"queue": job.queue}}
    driver = {"cores": 1, "memory": job.driver_memory} | shared | world.placement("batch")
    executor = {"cores": job.cores, "memory": job.memory} | shared | world.placement(_executor_pool(job))
    main_file = f"local:///opt/jobs/{job.name}.{'py' if job.python else 'jar'}"
    spec: Manifest = {
        "type": "Python" if job.python else "Scala",
        "mode": "cluster",
        "sparkVersion": SPARK_VERSION,
        "image": f"registry.example.com/{IMAGE}",
        "mainApplicationFile": main_file,
        "restartPolicy": {"type": "Never"},
        "driver": driver,
        "executor": executor,
    }
    if job.request_millis:
        executor["coreRequest"] = cpu(job.request_millis)
    if job.gpus:
        executor["gpu"] = {"name": GPU, "quantity": job.gpus}
    if job.min_executors is None:
        executor["instances"] = job.executors
    else:
        bounds = {"minExecutors": job.min_executors, "maxExecutors": job.executors}
        spec["dynamicAllocation"] = {"enabled": True, "initialExecutors": job.min_executors, **bounds}
    if job.retries:
        retry = {"onFailureRetries": job.retries, "onFailureRetryInterval": 10}
        spec["restartPolicy"] = {"type": "OnFailure", **retry}
    if ttl is not None:
        spec["timeToLiveSeconds"] = ttl
    return spec


def _executor_pool(job: SparkJob) -> str:
    return "gpu" if job.gpus else "spark"


def _template(job: SparkJob, role: str, pool: str, size: tuple[int, int, int], *, busy: float) -> Template:
    return Template(
        Holding(job.namespace, job.name, *size),
        pool,
        [container(f"spark-kubernetes-{role}", IMAGE, *size)],
        restart_policy="Never",
        scheduler="yunikorn" if job.queue else "default-scheduler",
        busy=busy,
    )


_ALLOCATION_BATCH = 5  # Pods a second.
_IDLE_TIMEOUT = 60
_MEAN_SECONDS_TO_LOSS = 40 * HOUR  # For one executor: out of memory, a full disk, an eviction.


class Executors:
    """One run's. `observe` is told each pod's state as the operator would come to see it."""

    def __init__(
        self,
        world: World,
        dice: Rng,
        template: Template,
        *,
        labels: dict[str, str],
        owners: list[Manifest],
        observe: Callable[[int, str, str], None] = lambda *_: None,
    ) -> None:
        self._world, self._dice, self._template = world, dice, template
        self._labels = labels | {"spark-role": "executor", "spark-exec-resourceprofile-id": "0"}
        self._owners, self._observe = owners, observe
        self._prefix = f"{labels['spark-app-name']}-{dice.hex(16)}"
        self._live: list[Pod] = []
        self._last_id = 0

    def run_static(self, count: int, seconds: int) -> Process:
        yield from self._grow(count, _ALLOCATION_BATCH)
        yield from self._work(count * seconds)

    def run_dynamic(self, least: int, most: int, seconds: int) -> Process:
        """Stages of differing width: a backlog ramps executors up, and idle ones go after a minute."""
        dice = self._dice
        yield from self._grow(least, _ALLOCATION_BATCH)
        yield dice.between(5, 25)
        while seconds > 0:
            stage = min(seconds, dice.skewed(40, 900))
            seconds -= stage
            narrow = dice.chance(0.4)
            width = dice.between(1, max(1, most // 4)) if narrow else dice.between(-(-most // 2), most)
            keep = max(width, least)
            if keep < len(self._live):
                if stage <= _IDLE_TIMEOUT:
                    yield stage
                    continue
                yield _IDLE_TIMEOUT
                stage -= _IDLE_TIMEOUT
                self._shrink(keep)
            yield from self._grow(keep, 1)
            yield from self._work(keep * stage)

    def stop(self) -> None:
        self._shrink(0)

    def _grow(self, count: int, batch: int) -> Process:
        while len(self._live) < count:
            for _ in range(min(batch, count - len(self._live))):
                self._request()
            batch = min(2 * batch, _ALLOCATION_BATCH)
            yield 1

    def _shrink(self, count: int) -> None:
        while len(self._live) > count:
            pod = self._live.pop()
            stops_in = self._dice.between(1, 3) if pod.node else 0
            # The operator learns of a clean exit only if it looks before the pod is gone.
            state = "COMPLETED" if pod.started and self._dice.chance(0.7) else "UNKNOWN"
            self._world.delete(pod, stops_in)
            self._tell_after(stops_in, pod, state)

    def _work(self, executor_seconds: int) -> Process:
        """Only executors that have started do work, so a wait for nodes makes the run longer."""
        clock = self._world.clock
        while executor_seconds > 0:
            working = sum(0 < pod.started <= clock.now - 4 for pod in self._live)  # The JVM takes a moment.
            if working < len(self._live):
                yield 5
                executor_seconds -= 5 * working
                continue
            step = min(-(-executor_seconds // working), self._dice.between(300, 900))
            yield step
            executor_seconds -= step * working
            if executor_seconds > 0 and self._dice.chance(step * working / _MEAN_SECONDS_TO_LOSS):
                yield from self._lose_one()

    def _lose_one(self) -> Process:
        pod = self._live.pop(self._dice.between(0, len(self._live) - 1))
        self._world.finish(pod, 137)
        self._tell(pod, "FAILED")
        yield self._dice.between(1, 3)
        self._world.delete(pod)
        self._request()

    def _request(self) -> None:
        self._last_id += 1
        labels = self._labels | {"spark-exec-id": str(self._last_id)}
        pod = self._world.create(self._template, f"{self._prefix}-exec-{self._last_id}", labels, self._owners)
        self._live.append(pod)
        self._tell(pod, "PENDING")
        pod.when_running(lambda: self._tell(pod, "RUNNING"))

    def _tell(self, pod: Pod, state: str) -> None:
        self._observe(int(pod.labels["spark-exec-id"]), pod.name, state)

    def _tell_after(self, seconds: int, pod: Pod, state: str) -> None:
        self._world.clock.after(seconds, lambda: self._tell(pod, state))

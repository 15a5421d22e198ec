"""Who starts Spark runs, and who clears them away: a schedule, Airflow, a pipeline, a notebook."""

from report.simulator.api import Listed, Manifest, owner
from report.simulator.clock import DAY, HOUR, MINUTE, Process, is_weekend, timestamp
from report.simulator.executors import Executors
from report.simulator.ledger import Holding
from report.simulator.pods import Template, container
from report.simulator.scenario import Notebook, SparkJob
from report.simulator.spark_operator import GROUP, Application
from report.simulator.spark_pods import IMAGE, SPARK_VERSION, application_spec, pod_mib
from report.simulator.world import World

_AIRFLOW_TRIES = 2


class Schedule(Listed):
    api_version = f"{GROUP}/v1beta2"
    kind = "ScheduledSparkApplication"

    def __init__(self, world: World, job: SparkJob) -> None:
        self._dice = world.dice_for(job.namespace, job.name)
        super().__init__(job.namespace, job.name, self._dice.uid(), world.clock.now)
        self._world, self._job = world, job
        self._ttl = world.scenario.schedule_ttl
        self._status: Manifest = {"scheduleState": "Scheduled"}
        world.add(self)

    def run(self) -> Process:
        clock, job = self._world.clock, self._job
        self._plan(lastRun=None)
        while True:
            yield clock.until_slot(job.every, job.offset)
            name = f"{job.name}-{clock.now}{self._dice.between(0, 10**9 - 1):09d}"
            application = Application(self._world, self._dice, job, name, self._ttl)
            application.labels = {f"{GROUP}/scheduled-app-name": job.name}
            application.owners = [self.as_owner(controller=False)]
            self._plan(lastRun=timestamp(clock.now), lastRunName=name)
            yield from application.run()
            clock.after(self._ttl, application.delete)

    def spec(self) -> Manifest:
        limit = self._ttl // self._job.every + 2  # So high that the TTL decides.
        return {
            "schedule": _cron(self._job.every, self._job.offset),
            "concurrencyPolicy": "Forbid",
            "successfulRunHistoryLimit": limit,
            "failedRunHistoryLimit": limit,
            "template": application_spec(self._world, self._job, self._ttl),
        }

    def status(self) -> Manifest:
        return self._status

    def _plan(self, **fields: str | None) -> None:
        clock = self._world.clock
        next_run = timestamp(clock.now + clock.until_slot(self._job.every, self._job.offset))
        self._status = self._status | fields | {"nextRun": next_run}
        self.changed()


def run_spark_job(world: World, job: SparkJob) -> Process:
    if job.launcher == "schedule":
        return Schedule(world, job).run()
    return _airflow_task(world, job) if job.launcher == "airflow" else _applied_manifest(world, job)


def run_notebook(world: World, spec: Notebook) -> Process:
    clock, dice = world.clock, world.dice_for(spec.namespace, spec.name)
    containers = [container("notebook", "jupyter", 1000, 4096)]
    template = Template(Holding(spec.namespace, spec.name, 1000, 4096, 0), "batch", containers, busy=0.1)
    name, stateful_set = f"{spec.name}-0", owner("apps/v1", "StatefulSet", spec.name, dice.uid())
    server = world.create(template, name, {"statefulset.kubernetes.io/pod-name": name}, [stateful_set])
    # In client mode nothing marks the application as Python, so the overhead is the JVM's.
    size = (spec.cores * 1000, pod_mib(spec.memory, python=False), 0)
    containers = [container("spark-kubernetes-executor", IMAGE, *size)]
    template = Template(Holding(spec.namespace, spec.name, *size), "spark", containers, "Never", busy=0.12)
    while True:
        yield dice.between(20 * MINUTE, 2 * HOUR)
        if is_weekend(clock.now) or not 8 * HOUR <= clock.now % DAY < 17 * HOUR:
            continue
        labels = {"spark-app-name": spec.name, "spark-app-selector": f"spark-{dice.hex(32)}"}
        labels["spark-version"] = SPARK_VERSION
        executors = Executors(world, dice, template, labels=labels, owners=[server.as_owner()])
        yield from executors.run_static(spec.executors, dice.between(20 * MINUTE, 3 * HOUR))
        executors.stop()


def _airflow_task(world: World, job: SparkJob) -> Process:
    clock, dice, scenario = world.clock, world.dice_for(job.namespace, job.name), world.scenario
    while True:
        yield clock.until_slot(job.every, job.offset)
        run_id = f"scheduled__{timestamp(clock.now).replace(':', '')[:-1]}0000-{dice.hex(9)}"
        yield 5 + dice.skewed(0, 8 * MINUTE)  # Sensors and upstream tasks.
        for attempt in range(1, _AIRFLOW_TRIES + 1):
            application = Application(world, dice, job, f"{job.name}-{dice.suffix(8)}")
            task = {"dag_id": job.dag, "task_id": job.name.replace("-", "_")}
            application.labels = task | {"run_id": run_id, "try_number": str(attempt)}
            yield from application.run()
            yield dice.between(1, 10)  # Airflow polls.
            clock.after(0 if scenario.airflow_deletes else scenario.keep_finished, application.delete)
            if application.state == "COMPLETED":
                break
            yield 5 * MINUTE


def _applied_manifest(world: World, job: SparkJob) -> Process:
    """Deleted and created again for each run: the same name, and the same driver name, under new UIDs."""
    dice = world.dice_for(job.namespace, job.name)
    application = None
    while True:
        yield world.clock.until_slot(job.every, job.offset) + dice.between(5, 50)
        if application:
            application.delete()
        application = Application(world, dice, job, job.name)
        yield from application.run()


def _cron(every: int, offset: int) -> str:
    hour, minute = divmod(offset % every // MINUTE, 60)
    if every < HOUR and HOUR % every == 0:
        return f"{minute}-59/{every // MINUTE} * * * *"
    if every % HOUR == 0 and DAY % every == 0:
        hours = {HOUR: "*", DAY: str(hour)}.get(every, f"{hour}-23/{every // HOUR}")
        return f"{minute} {hours} * * *"
    return f"@every {every}s"

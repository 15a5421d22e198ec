"""A SparkApplication, taken through its states as the Kubeflow operator (2.x) takes it.

Who starts Spark runs, and who clears them away: a schedule, Airflow, a pipeline, a notebook.
"""

from report.simulator.clock import DAY, HOUR, MINUTE, Process, is_weekend, load, timestamp
from report.simulator.objects import Listed, Manifest, owner
from report.simulator.pods import Pod, Template, container
from report.simulator.rng import Rng
from report.simulator.scenario import Notebook, SparkJob
from report.simulator.spark_pods import (
    IMAGE,
    SPARK_VERSION,
    Executors,
    application_spec,
    driver_template,
    executor_template,
    pod_mib,
)
from report.simulator.true_hours import Holding
from report.simulator.world import World

GROUP = "sparkoperator.k8s.io"
_MAX_TRACKED_EXECUTORS = 1000


class Application(Listed):
    api_version = f"{GROUP}/v1beta2"
    kind = "SparkApplication"

    def __init__(self, world: World, dice: Rng, job: SparkJob, name: str, ttl: int | None = None) -> None:
        super().__init__(job.namespace, name, dice.uid(), world.clock.now)
        self._world, self._dice, self._job = world, dice, job
        self.declared = application_spec(world, job, ttl)
        self.driver_template = driver_template(job)
        self.state = ""
        self._error = ""
        self._fields: Manifest = {}
        self._executor_states: dict[str, str] = {}
        self._driver: Pod | None = None
        world.add(self)

    def run(self) -> Process:
        """Ends when the application is COMPLETED or FAILED."""
        for attempt in range(1, self._job.retries + 2):
            fails = self._dice.chance(self._job.failure_rate)
            yield from self._attempt(attempt, fails=fails)
            yield 1
            if not fails or attempt > self._job.retries:
                self._enter("FAILED" if fails else "COMPLETED")
                return
            # The back-off counts from the submission, so it is long over: the failed run is wiped at once.
            self._delete_driver()
            self._fields, self._executor_states, self._error = {"executionAttempts": attempt}, {}, ""
            self._enter("PENDING_RERUN")

    def refuse(self, message: str) -> None:
        """spark-submit failed, and nothing is retried."""
        now = timestamp(self._world.clock.now)
        self._error = message
        times = {"lastSubmissionAttemptTime": now, "terminationTime": now}
        self._enter("FAILED", submissionAttempts=1, submissionID=self._dice.uid(), **times)

    def delete(self) -> None:
        """The garbage collector takes the driver with it."""
        self._world.remove(self)
        self._delete_driver()

    def spec(self) -> Manifest:
        return self.declared

    def status(self) -> Manifest:
        state = {"state": self.state} | ({"errorMessage": self._error} if self._error else {})
        unset: Manifest = {"driverInfo": {}, "lastSubmissionAttemptTime": None, "terminationTime": None}
        executors = {"executorState": dict(self._executor_states)} if self._executor_states else {}
        return {"applicationState": state, **unset, **self._fields, **executors}

    def render(self) -> Manifest:
        manifest = super().render()
        if not self.state:
            del manifest["status"]
        return manifest

    def _attempt(self, attempt: int, *, fails: bool) -> Process:
        world, dice = self._world, self._dice
        yield dice.skewed(0, 6)  # The operator's queue.
        # The time is taken before spark-submit runs, but stored only after it.
        submitted, submission, run_id = timestamp(world.clock.now), dice.uid(), f"spark-{dice.hex(32)}"
        yield 3 + dice.skewed(0, 12)
        labels = self._pod_labels(submission, run_id)
        driver = self._driver = world.create(
            self.driver_template, f"{self.name}-driver", labels | {"spark-role": "driver"}, [self.as_owner()]
        )
        self._enter(
            "SUBMITTED",
            submissionID=submission,
            sparkApplicationId=run_id,
            lastSubmissionAttemptTime=submitted,
            driverInfo={"podName": driver.name},
            submissionAttempts=1,
            executionAttempts=attempt,
        )
        yield driver.when_running
        self._enter("RUNNING")
        yield 6 + dice.skewed(0, 20)  # The JVM and the SparkContext start.
        yield from self._compute(driver, labels, share=0.1 + 0.8 * dice.fraction() if fails else 1.0)
        yield 3 + dice.skewed(0, 6)
        world.finish(driver, int(fails))
        yield dice.skewed(0, 3)
        # The operator takes an executor that vanished for failed, even in a run that succeeds.
        for name, state in self._executor_states.items():
            self._executor_states[name] = "COMPLETED" if state == "COMPLETED" else "FAILED"
        self._error = "driver container failed with ExitCode: 1, Reason: Error" if fails else ""
        self._enter("FAILING" if fails else "SUCCEEDING", terminationTime=timestamp(world.clock.now))

    def _compute(self, driver: Pod, labels: dict[str, str], *, share: float) -> Process:
        job, dice = self._job, self._dice
        owners = [driver.as_owner(), self.as_owner(controller=False)]
        executors = Executors(
            self._world, dice, executor_template(job), labels=labels, owners=owners, observe=self._observe
        )
        # Half of a run's length is luck, and half is how much data the hour has brought.
        shortest, longest = job.seconds
        weight = (dice.fraction() + load(self._world.clock.now)) / 2
        seconds = max(1, int(share * (shortest + (longest - shortest) * weight)))
        if job.min_executors is None:
            yield from executors.run_static(job.executors, seconds)
        else:
            yield from executors.run_dynamic(job.min_executors, job.executors, seconds)
        executors.stop()

    def _pod_labels(self, submission: str, run_id: str) -> dict[str, str]:
        return {
            **self.labels,
            **({"queue": self._job.queue} if self._job.queue else {}),
            "spark-app-name": self.name,
            "spark-app-selector": run_id,
            "spark-version": SPARK_VERSION,
            f"{GROUP}/app-name": self.name,
            f"{GROUP}/launched-by-spark-operator": "true",
            f"{GROUP}/submission-id": submission,
        }

    def _observe(self, executor_id: int, name: str, state: str) -> None:
        if executor_id <= _MAX_TRACKED_EXECUTORS:
            self._executor_states[name] = state
            self.changed()

    def _enter(self, state: str, **fields: object) -> None:
        self.state = state
        self._fields |= fields
        self.changed()

    def _delete_driver(self) -> None:
        if self._driver:
            self._world.delete(self._driver)
            self._driver = None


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

"""Spark runs as the Kubeflow operator (2.x) manages them, and the launchers that start and delete them."""

from report.simulator.clock import DAY, HOUR, MINUTE, Process, daily_load, format_timestamp, is_weekend
from report.simulator.nodes import GPU
from report.simulator.objects import JsonObject, SimulatedObject, build_owner, drop_empty, format_cpu
from report.simulator.pods import Pod, PodTemplate, build_container
from report.simulator.rng import Rng
from report.simulator.scenario import Notebook, SparkJob
from report.simulator.spark_pods import (
    SPARK_IMAGE,
    SPARK_VERSION,
    Executors,
    build_driver_template,
    build_executor_template,
    executor_pool,
)
from report.simulator.true_hours import Footprint
from report.simulator.world import World

_GROUP = "sparkoperator.k8s.io"
_MAX_TRACKED_EXECUTORS = 1000
_AIRFLOW_TRIES = 2


class SparkApplication(SimulatedObject):
    """One run of a job, which goes through the operator's states. Creating it adds it to the world."""

    api_version = f"{_GROUP}/v1beta2"
    kind = "SparkApplication"

    def __init__(self, world: World, rng: Rng, job: SparkJob, name: str, ttl: int | None = None) -> None:
        super().__init__(job.namespace, name, rng.uid(), world.clock.now)
        self._world, self._rng, self._job = world, rng, job
        self._spec = _build_application_spec(world, job, ttl)
        self.driver_template = build_driver_template(job)
        self.state = self._error = ""
        self._status_fields: JsonObject = {}
        self._executor_states: dict[str, str] = {}
        self._driver: Pod | None = None
        self.executors: Executors | None = None  # Those of the latest attempt.
        world.add(self)

    def run(self, *, sure_failures: int = 0) -> Process:
        """Run the job, with its retries, until it is COMPLETED or FAILED. The first `sure_failures` attempts fail."""
        for attempt in range(1, self._job.retries + 2):
            fails = self._rng.chance(self._job.failure_rate) or attempt <= sure_failures
            yield from self._run_attempt(attempt, fails=fails)
            yield 1
            if not fails or attempt > self._job.retries:
                self._set_state("FAILED" if fails else "COMPLETED")
                return
            # The back-off counts from the submission and is long over, so the failed run is wiped at once.
            self._delete_driver()
            self._status_fields, self._executor_states, self._error = {"executionAttempts": attempt}, {}, ""
            self._set_state("PENDING_RERUN")

    def fail_submission(self, message: str) -> None:
        """Fail as when spark-submit rejects the spec, which is never retried."""
        self._error = f"failed to run spark-submit: {message}"
        now = format_timestamp(self._world.clock.now)
        times = {"lastSubmissionAttemptTime": now, "terminationTime": now}
        self._set_state("FAILED", submissionAttempts=1, submissionID=self._rng.uid(), **times)

    def delete(self) -> None:
        """Delete the application and, as the garbage collector would, its driver."""
        self._world.remove(self)
        self._delete_driver()

    def spec(self) -> JsonObject:
        return self._spec

    def status(self) -> JsonObject:
        if not self.state:
            return {}
        state = {"state": self.state} | drop_empty(errorMessage=self._error)
        unset: JsonObject = {"driverInfo": {}, "lastSubmissionAttemptTime": None, "terminationTime": None}
        executors = drop_empty(executorState=dict(self._executor_states))
        return {"applicationState": state, **unset, **self._status_fields, **executors}

    def _run_attempt(self, attempt: int, *, fails: bool) -> Process:
        world, rng = self._world, self._rng
        yield rng.skewed(0, 6)  # The application waits in the operator's queue.
        # The time is taken before spark-submit runs, but stored only after it.
        submitted_at = format_timestamp(world.clock.now)
        submission_id, run_id = rng.uid(), f"spark-{rng.hex(32)}"
        yield 3 + rng.skewed(0, 12)
        labels = self.labels | drop_empty(queue=self._job.queue) | _build_spark_labels(self.name, run_id)
        labels[f"{_GROUP}/app-name"] = self.name
        labels[f"{_GROUP}/launched-by-spark-operator"] = "true"
        labels[f"{_GROUP}/submission-id"] = submission_id
        driver = self._driver = world.create_pod(
            self.driver_template, f"{self.name}-driver", labels | {"spark-role": "driver"}, [self.as_owner()]
        )
        self._set_state(
            "SUBMITTED",
            submissionID=submission_id,
            sparkApplicationId=run_id,
            lastSubmissionAttemptTime=submitted_at,
            driverInfo={"podName": driver.name},
            submissionAttempts=1,
            executionAttempts=attempt,
        )
        yield driver.when_running
        self._set_state("RUNNING")
        yield 6 + rng.skewed(0, 20)  # The JVM and the SparkContext start.
        work_share = 0.1 + 0.8 * rng.fraction() if fails else 1.0
        yield from self._run_executors(driver, labels, work_share)
        yield 3 + rng.skewed(0, 6)
        world.finish_pod(driver, exit_code=int(fails))
        yield rng.skewed(0, 3)
        # The operator marks an executor that vanished as failed, even in a run that succeeds.
        for name, state in self._executor_states.items():
            self._executor_states[name] = "COMPLETED" if state == "COMPLETED" else "FAILED"
        self._error = "driver container failed with ExitCode: 1, Reason: Error" if fails else ""
        ended_at = format_timestamp(world.clock.now)
        self._set_state("FAILING" if fails else "SUCCEEDING", terminationTime=ended_at)

    def _run_executors(self, driver: Pod, labels: dict[str, str], work_share: float) -> Process:
        world, job, rng = self._world, self._job, self._rng
        owners = [driver.as_owner(), self.as_owner(controller=False)]
        executors = Executors(world, rng, build_executor_template(job), labels, owners, self._track_executor)
        self.executors = executors
        # A run's length depends half on chance, and half on how much data this time of day brings.
        shortest, longest = job.seconds
        weight = (rng.fraction() + daily_load(world.clock.now)) / 2
        seconds = max(1, int(work_share * (shortest + (longest - shortest) * weight)))
        if job.min_executors is None:
            return executors.run_static(job.executors, seconds)
        return executors.run_dynamic(job.min_executors, job.executors, seconds)

    def _track_executor(self, pod: Pod, state: str) -> None:
        if int(pod.labels["spark-exec-id"]) <= _MAX_TRACKED_EXECUTORS:
            self._executor_states[pod.name] = state
            self.mark_changed()

    def _set_state(self, state: str, **status_fields: object) -> None:
        self.state = state
        self._status_fields |= status_fields
        self.mark_changed()
        self._world.record_event("MODIFIED", self)

    def _delete_driver(self) -> None:
        if self._driver:
            self._world.delete_pod(self._driver)
            self._driver = None


class ScheduledSparkApplication(SimulatedObject):
    """A schedule that creates a SparkApplication in each slot. Creating it adds it to the world."""

    api_version = f"{_GROUP}/v1beta2"
    kind = "ScheduledSparkApplication"

    def __init__(self, world: World, job: SparkJob) -> None:
        self._world, self._job, self._rng = world, job, world.workload_rng(job.namespace, job.name)
        super().__init__(job.namespace, job.name, self._rng.uid(), world.clock.now)
        self._ttl = world.scenario.schedule_ttl
        self._status: JsonObject = {"scheduleState": "Scheduled"}
        world.add(self)

    def run(self) -> Process:
        clock, job = self._world.clock, self._job
        self._update_status(lastRun=None)
        while True:
            yield clock.seconds_to_slot(job.every, job.offset)
            name = f"{job.name}-{clock.now}{self._rng.between(0, 10**9 - 1):09d}"
            application = SparkApplication(self._world, self._rng, job, name, self._ttl)
            application.labels = {f"{_GROUP}/scheduled-app-name": job.name}
            application.owners = [self.as_owner(controller=False)]
            self._update_status(lastRun=format_timestamp(clock.now), lastRunName=name)
            yield from application.run()
            clock.call_later(self._ttl, application.delete)

    def spec(self) -> JsonObject:
        history_limit = self._ttl // self._job.every + 2  # This is so high that the TTL decides.
        return {
            "schedule": _format_cron(self._job.every, self._job.offset),
            "concurrencyPolicy": "Forbid",
            "successfulRunHistoryLimit": history_limit,
            "failedRunHistoryLimit": history_limit,
            "template": _build_application_spec(self._world, self._job, self._ttl),
        }

    def status(self) -> JsonObject:
        return self._status

    def _update_status(self, **fields: str | None) -> None:
        clock = self._world.clock
        next_run = clock.now + clock.seconds_to_slot(self._job.every, self._job.offset)
        self._status = self._status | fields | {"nextRun": format_timestamp(next_run)}
        self.mark_changed()


def run_spark_job(world: World, job: SparkJob) -> Process:
    """Launch the job in each of its slots, in the way that its `launcher` says."""
    if job.launcher == "schedule":
        return ScheduledSparkApplication(world, job).run()
    return _run_airflow_task(world, job) if job.launcher == "airflow" else _reapply_manifest(world, job)


def run_notebook(world: World, spec: Notebook) -> Process:
    """Run a notebook server, which starts Spark sessions in office hours without the operator."""
    clock, rng = world.clock, world.workload_rng(spec.namespace, spec.name)
    size = Footprint(spec.namespace, spec.name, 1000, 4096)
    template = PodTemplate(size, "batch", [build_container(size, "notebook", "jupyter")], utilization=0.1)
    name, owner = f"{spec.name}-0", build_owner("apps/v1", "StatefulSet", spec.name, rng.uid())
    server = world.create_pod(template, name, {"statefulset.kubernetes.io/pod-name": name}, [owner])
    # In client mode nothing marks the application as Python, so its executors get the JVM's overhead.
    session = SparkJob(spec.namespace, spec.name, "apply", 0, 0, (20 * MINUTE, 3 * HOUR), spec.executors)
    executor_template = build_executor_template(session, utilization=0.12)
    while True:
        yield rng.between(20 * MINUTE, 2 * HOUR)
        if not is_weekend(clock.now) and 8 * HOUR <= clock.now % DAY < 17 * HOUR:
            labels = _build_spark_labels(spec.name, f"spark-{rng.hex(32)}")
            executors = Executors(world, rng, executor_template, labels, [server.as_owner()])
            yield from executors.run_static(session.executors, rng.between(*session.seconds))


def _run_airflow_task(world: World, job: SparkJob) -> Process:
    clock, rng = world.clock, world.workload_rng(job.namespace, job.name)
    keep_seconds = 0 if world.scenario.airflow_deletes else world.scenario.keep_finished
    task_labels = {"dag_id": job.dag, "task_id": job.name.replace("-", "_")}
    while True:
        yield clock.seconds_to_slot(job.every, job.offset)
        run_id = f"scheduled__{format_timestamp(clock.now).replace(':', '')[:-1]}0000-{rng.hex(9)}"
        yield 5 + rng.skewed(0, 8 * MINUTE)  # Sensors and upstream tasks run first.
        for attempt in range(1, _AIRFLOW_TRIES + 1):
            application = SparkApplication(world, rng, job, f"{job.name}-{rng.name_suffix(8)}")
            application.labels = task_labels | {"run_id": run_id, "try_number": str(attempt)}
            yield from application.run()
            yield rng.between(1, 10)  # Airflow polls.
            clock.call_later(keep_seconds, application.delete)
            if application.state == "COMPLETED":
                break
            yield 5 * MINUTE


def _reapply_manifest(world: World, job: SparkJob) -> Process:
    """Delete and create the application for each run, so its name and its driver's recur with new UIDs."""
    rng, application = world.workload_rng(job.namespace, job.name), None
    while True:
        yield world.clock.seconds_to_slot(job.every, job.offset) + rng.between(5, 50)
        if application:
            application.delete()
        application = SparkApplication(world, rng, job, job.name)
        yield from application.run()


def _build_spark_labels(name: str, run_id: str) -> dict[str, str]:
    return {"spark-app-name": name, "spark-app-selector": run_id, "spark-version": SPARK_VERSION}


def _build_application_spec(world: World, job: SparkJob, ttl: int | None) -> JsonObject:
    common: JsonObject = {"serviceAccount": "spark"}
    if job.queue:
        common |= {"schedulerName": "yunikorn", "labels": {"queue": job.queue}}
    executor = {"cores": job.cores, "memory": job.memory} | common | world.pools[executor_pool(job)].placement
    spec: JsonObject = {
        "type": "Python" if job.python else "Scala",
        "mode": "cluster",
        "sparkVersion": SPARK_VERSION,
        "image": f"registry.example.com/{SPARK_IMAGE}",
        "mainApplicationFile": f"local:///opt/jobs/{job.name}.{'py' if job.python else 'jar'}",
        "restartPolicy": {"type": "Never"},
        "driver": {"cores": 1, "memory": job.driver_memory} | common | world.pools["batch"].placement,
        "executor": executor,
    }
    if job.request_millicores:
        executor["coreRequest"] = format_cpu(job.request_millicores)
    if job.gpus:
        executor["gpu"] = {"name": GPU, "quantity": job.gpus}
    if job.min_executors is None:
        executor["instances"] = job.executors
    else:
        bounds = {"minExecutors": job.min_executors, "maxExecutors": job.executors}
        spec["dynamicAllocation"] = {"enabled": True, "initialExecutors": job.min_executors, **bounds}
    if job.retries:
        retries = {"onFailureRetries": job.retries, "onFailureRetryInterval": 10}
        spec["restartPolicy"] = {"type": "OnFailure", **retries}
    if ttl is not None:
        spec["timeToLiveSeconds"] = ttl
    return spec


def _format_cron(every: int, offset: int) -> str:
    hour, minute = divmod(offset % every // MINUTE, 60)
    if every < HOUR and HOUR % every == 0:
        return f"{minute}-59/{every // MINUTE} * * * *"
    if every % HOUR == 0 and DAY % every == 0:
        hours = {HOUR: "*", DAY: str(hour)}.get(every, f"{hour}-23/{every // HOUR}")
        return f"{minute} {hours} * * *"
    return f"@every {every}s"

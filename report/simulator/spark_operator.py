"""A SparkApplication, taken through its states as the Kubeflow operator (2.x) takes it."""

from report.simulator.api import Listed, Manifest
from report.simulator.clock import Process, load, timestamp
from report.simulator.executors import Executors
from report.simulator.pods import Pod
from report.simulator.rng import Rng
from report.simulator.scenario import SparkJob
from report.simulator.spark_pods import SPARK_VERSION, application_spec, driver_template, executor_template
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

"""Interpret the states of the Kubeflow operator (internal/controller/sparkapplication/controller.go)."""

from report.workloads.spark.objects import ApplicationStatus, SparkApplication

NEW = "NEW"  # Our name for the operator's empty state.
ENDED = "ENDED"  # Our own state: the pods show that the run is over, but not whether it succeeded.

ABOUT_TO_START = (NEW, "PENDING_RERUN", "RESUMING")
LAUNCHED = ("SUBMITTED", "RUNNING", "UNKNOWN")
OVER = ("SUCCEEDING", "FAILING", "COMPLETED", "FAILED", "SUSPENDED", ENDED)
FAILURES = ("FAILING", "FAILED")
SUCCESSES = ("SUCCEEDING", "COMPLETED")
KNOWN = (*ABOUT_TO_START, *LAUNCHED, *OVER, "SUBMISSION_FAILED", "INVALIDATING", "SUSPENDING")


def application_status(application: SparkApplication) -> ApplicationStatus:
    """Return the status, which is empty until the operator has written one."""
    return application.status or ApplicationStatus()


def application_state(application: SparkApplication) -> str:
    """Return the operator's state, or NEW if there is none yet."""
    return application_status(application).application_state.state or NEW


def describes_a_run(application: SparkApplication) -> bool:
    """Return False if the status has the ids of an earlier run, or of an attempt that created no pod."""
    state, status = application_state(application), application_status(application)
    # An INVALIDATING application still has the old run's status, but already has the next run's spec.
    if state in (*ABOUT_TO_START, "SUBMISSION_FAILED", "INVALIDATING"):
        return False
    if state in ("FAILED", "SUSPENDING", "SUSPENDED"):
        return bool(status.spark_application_id or status.execution_attempts or status.executor_state)
    return True


def wants_pods(application: SparkApplication) -> bool | None:
    """Return whether the application is active, or None if we do not know its state."""
    state = application_state(application)
    if application.spec.suspend or application.metadata.deletion_timestamp:
        return False
    if state == "SUBMISSION_FAILED":
        return _will_resubmit(application)
    return state in ABOUT_TO_START + LAUNCHED if state in KNOWN else None


def _will_resubmit(application: SparkApplication) -> bool:
    policy = application.spec.restart_policy
    if policy is None or policy.type != "OnFailure":
        return policy is not None and policy.type == "Always"
    retries = policy.on_submission_failure_retries
    return retries is not None and application_status(application).submission_attempts <= retries

"""What the operator's states mean (internal/controller/sparkapplication/controller.go)."""

from report.workloads.spark.objects import ApplicationStatus, SparkApplication

NEW = "NEW"  # Ours, for the operator's empty state.
ENDED = "ENDED"  # Ours: the pods show that the run is over, but not how it went.

ABOUT_TO_START = (NEW, "PENDING_RERUN", "RESUMING")
LAUNCHED = ("SUBMITTED", "RUNNING", "UNKNOWN")
OVER = ("SUCCEEDING", "FAILING", "COMPLETED", "FAILED", "SUSPENDED", ENDED)
KNOWN = (*ABOUT_TO_START, *LAUNCHED, *OVER, "SUBMISSION_FAILED", "INVALIDATING", "SUSPENDING")


def status_of(application: SparkApplication) -> ApplicationStatus:
    return application.status or ApplicationStatus()


def application_state(application: SparkApplication) -> str:
    return status_of(application).application_state.state or NEW


def describes_a_run(application: SparkApplication) -> bool:
    """False where the ids in the status are those of an earlier run, or of an attempt that made no pod.

    INVALIDATING still has the old run's status, but already the next one's spec.
    """
    state, status = application_state(application), status_of(application)
    if state in (*ABOUT_TO_START, "SUBMISSION_FAILED", "INVALIDATING"):
        return False
    if state in ("FAILED", "SUSPENDING", "SUSPENDED"):
        return bool(status.spark_application_id or status.execution_attempts or status.executor_state)
    return True


def wants_pods(application: SparkApplication) -> bool | None:
    """Whether it is active. None for a state that we do not know."""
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
    return retries is not None and status_of(application).submission_attempts <= retries

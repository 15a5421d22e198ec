"""Work out which runs of an application were attempts that failed, and that the operator retried.

Each attempt is a run with an id of its own. The CR describes only the last, but counts them all.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from report.workloads.spark import states
from report.workloads.spark.objects import SparkApplication

_NOT_FAILED = (*states.SUCCESSES, "SUSPENDING", "SUSPENDED")


class StoredAttempt(NamedTuple):
    """A stored run of one CR. They sort by their start."""

    started_at: int
    id: int
    state: str
    attempt: int | None  # It is None if the run is known from its pods alone.
    retried: bool | None


def attempt_count(application: SparkApplication) -> int | None:
    """Return how many attempts the operator has submitted, or None if the CR does not say.

    Only a failure leads to another attempt. Under any other restart policy, each rerun counts as a first attempt.
    """
    count = states.application_status(application).execution_attempts
    policy = application.spec.restart_policy
    if not 0 < count < 2**31:
        return None
    return 1 if policy and policy.type in ("Always", "Never") else count


def awaits_retry(application: SparkApplication) -> bool:
    """Return whether the last attempt has failed, and the next has no driver yet."""
    policy = application.spec.restart_policy
    is_between_runs = states.application_state(application) in ("PENDING_RERUN", "SUBMISSION_FAILED")
    return is_between_runs and policy is not None and policy.type == "OnFailure"


def find_retried(earlier: Iterable[StoredAttempt], count: int) -> Iterator[tuple[StoredAttempt, int]]:
    """Yield those of a CR's earlier runs that are among its `count` failed attempts, each with its number."""
    for run in sorted(earlier, reverse=True):
        number = run.attempt or count
        if not 0 < number <= count or run.state in _NOT_FAILED:
            return  # The operator counts from 1 again when the spec changes.
        yield run, number
        count = number - 1

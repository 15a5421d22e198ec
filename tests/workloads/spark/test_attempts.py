import pytest

from report.workloads.spark.attempts import StoredAttempt, find_retried

# Each case has the earlier runs' states and numbers, the count of failed attempts, and the numbers by position.
CASES = {
    "every earlier attempt": ([("VANISHED", 1), ("FAILING", 2)], 2, {0: 1, 1: 2}),
    "runs that are known from their pods alone": ([("FAILED", None), ("ENDED", None)], 2, {0: 1, 1: 2}),
    "an attempt that nothing saw": ([("VANISHED", 1)], 2, {0: 1}),
    "a run of the spec before": ([("VANISHED", 1), ("VANISHED", 1)], 1, {1: 1}),
    "a run that succeeded": ([("COMPLETED", 1)], 1, {}),
    "a run that was suspended and resumed": ([("SUSPENDED", 1)], 1, {}),
}


@pytest.mark.parametrize(("earlier", "count", "expected"), CASES.values(), ids=CASES)
def test_which_earlier_runs_were_failed_attempts(earlier, count, expected):
    stored = [
        StoredAttempt(index, index, state, number, None) for index, (state, number) in enumerate(earlier)
    ]
    assert {run.id: number for run, number in find_retried(stored, count)} == expected

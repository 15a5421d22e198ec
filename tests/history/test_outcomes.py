"""Waits, end reasons, container failures and attempts, through the public views."""

import pytest

from tests.support.builders import minutes, pod
from tests.support.history import DAY
from tests.support.outcomes import crashing, created, deleted, ended
from tests.support.spark import application, driver, executor

FAILURES = (
    "SELECT day, restart_count, oom_kill_count, memory_limit_bytes FROM daily_container_failures ORDER BY day"
)


def attempt(number, *, policy="OnFailure", **fields):
    cr = application(run=f"s{number}", spec={"restartPolicy": {"type": policy}}, **fields)
    cr["status"]["executionAttempts"] = number
    return cr


def test_a_pod_keeps_its_wait_and_the_first_reason_for_its_end(history):
    job, web, lost = (created(pod(name, started=minutes(1)), -2) for name in ("job", "web", "lost"))
    history.snapshot(0)
    history.snapshot(5, job, deleted(web, 4.9), lost)
    assert history.rows("SELECT DISTINCT pending_seconds, end_reason FROM pod_lifetimes") == [(180, None)]

    history.snapshot(10, ended(job, 7, 137))
    history.snapshot(15, deleted(ended(job, 7, 137), 14))
    reasons = dict(history.rows("SELECT pod, end_reason FROM pod_lifetimes"))
    assert reasons == {"job": "failed", "web": "deleted", "lost": None}


def test_each_restart_and_kill_counts_once_on_its_day_and_outlives_the_pod(history):
    history.settings = {"keep_lifetimes_days": 3}
    history.snapshot(0, crashing(200, at=-2, started=-5 * DAY))  # Only its last restart has a date.
    history.snapshot_series(5, 10, crashing(203, at=4, started=-5 * DAY, reason="OOMKilled"))
    history.snapshot(DAY, crashing(204, at=DAY - 1, started=-5 * DAY, reason="OOMKilled"))
    for day in (2, 6):
        history.snapshot(day * DAY)

    assert history.rows("SELECT * FROM pod_lifetimes") == []
    assert history.rows("SELECT * FROM census_container_marks") == []
    assert history.rows(FAILURES) == [("2026-03-02", 4, 1, 2**30), ("2026-03-03", 1, 1, 2**30)]


def test_all_restarts_count_of_a_pod_that_had_none_before(history):
    history.snapshot(0, pod("web", started=minutes(-5 * DAY)))
    history.snapshot(5, crashing(3, at=4, started=-5 * DAY))
    assert history.rows(FAILURES) == [("2026-03-02", 3, 0, None)]


@pytest.mark.parametrize(
    ("policy", "expected"),
    [("OnFailure", ("FAILED", 1, True, pytest.approx(6.5 / 60))), ("Always", ("VANISHED", 1, False, None))],
)
def test_an_attempt_that_the_operator_retried_has_failed(history, policy, expected):
    history.snapshot(0)
    history.snapshot(5, attempt(1, policy=policy, submitted=1), driver(started=1))
    history.snapshot_series(10, 15, attempt(2, policy=policy, submitted=9), driver(run="s2", started=9))

    first, second = history.rows(
        "SELECT state, attempt, retried, wasted_core_hours FROM spark_runs ORDER BY run_id"
    )
    assert first == expected
    assert second == ("RUNNING", 2 if policy == "OnFailure" else 1, False, None)


def test_a_run_counts_its_lost_executors_by_cause(history):
    executors = [created(executor(number, started=2), 2 - number / 2) for number in (1, 2, 3, 4)]
    run = [application(submitted=0, executors=4), created(driver(started=0.5), 0)]
    columns = "driver_pending_seconds, executor_pending_seconds, executors_lost, executors_oom_killed"
    query = f"SELECT {columns}, executors_out_of_heap, lost_executor_core_hours FROM spark_runs"
    history.snapshot(0)
    history.snapshot(5, *run, *executors)
    assert history.rows(query) == [(30, 120, None, None, None, None)]

    ends = [(137, "OOMKilled"), (52, "Error"), (0, "Completed")]
    history.snapshot(10, *run, *(ended(item, 8, *end) for item, end in zip(executors, ends, strict=False)))
    assert history.rows(query) == [(30, 120, 2, 1, 1, pytest.approx(0.4))]
    assert history.rows(
        "SELECT role, oom_kill_count, heap_exhaustion_count FROM daily_container_failures"
    ) == [("executor", 1, 1)]
    assert {reason for (reason,) in history.rows("SELECT end_reason FROM pod_lifetimes")} == {
        *("oom_killed", "failed", "completed", None)
    }
    [row] = history.usage(0, 10).runs
    assert (row.outcome.executors_lost, row.outcome.lost_executor_core_hours) == (2, pytest.approx(0.4))


def test_an_executor_that_never_gets_a_node_counts_for_as_long_as_it_was_seen_to_wait(history):
    waiting = created(executor(1, started=0), 2) | {"status": {"phase": "Pending"}}
    del waiting["spec"]["nodeName"]
    history.snapshot(0)
    history.snapshot_series(5, 10, application(submitted=1), driver(started=1), waiting)
    history.snapshot(15, application(submitted=1, ended=12, state="FAILED"))
    assert history.rows("SELECT executor_pending_seconds FROM spark_runs") == [(8 * 60,)]

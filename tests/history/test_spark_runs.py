"""Spark runs and their estimated pods. Times are minutes after noon; core-minutes are (total, estimated)."""

import pytest

from report.census import CensusOptions
from report.workloads.attribution import MANAGERS
from report.workloads.model import Attribution, Manager, WorkloadOptions
from tests.support.builders import minutes, node, stamp
from tests.support.history import DAY
from tests.support.spark import application, driver, executor

BOTH_DONE = {1: "COMPLETED", 2: "COMPLETED"}


@pytest.fixture(autouse=True)
def _room_for_every_executor(history):
    history.nodes = [node(allocatable={"cpu": "16", "memory": "64Gi"})]


def running(started=0, *, run="s1", executors=(1, 2)):
    pods = [executor(number, run=run, started=started) for number in executors]
    return [application(run=run, submitted=started), driver(run=run, started=started), *pods]


def finished(started, ended, *, run="s1", **fields):
    resource = application(run=run, submitted=started, ended=ended, **({"states": BOTH_DONE} | fields))
    return [resource, driver(run=run, started=started, finished=ended)]


def test_an_application_between_two_snapshots_has_its_executors_estimated_once(history):
    history.snapshot(0)
    history.snapshot_series(5, 20, *finished(1, 4))

    assert history.core_minutes() == history.core_minutes(view="spark_runs") == (3 + 12, 12)
    assert history.rows("SELECT name, run_id, workload, state, started_at, ended_at FROM spark_runs") == [
        ("etl", "s1", "etl", "COMPLETED", stamp(minutes(1)), stamp(minutes(4)))
    ]
    assert history.rows("SELECT role, seen FROM pod_lifetimes ORDER BY role") == [
        ("driver", True),
        ("executor", False),
        ("executor", False),
    ]


def test_a_cr_whose_driver_is_gone_too_is_all_estimated(history):
    history.snapshot(0)
    history.snapshot(5, application(submitted=1, ended=4))

    assert history.core_minutes() == (15, 15)


def test_a_failed_application_without_executors_is_charged_none(history):
    history.snapshot(0)
    history.snapshot(5, *finished(1, 4, state="FAILED", states={1: "PENDING"}))

    assert history.core_minutes() == (3, 0)


def test_replaced_executors_do_not_add_slots(history):
    history.snapshot(0)
    history.snapshot(5, *finished(1, 4, states=BOTH_DONE | {3: "FAILED", 4: "FAILED"}))

    assert history.core_minutes() == (15, 12)


def test_executors_start_no_sooner_than_a_driver_that_had_to_wait(history):
    history.snapshot(0)
    history.snapshot(5, application(submitted=1, ended=4, states=BOTH_DONE), driver(started=3, finished=4))

    assert history.core_minutes() == (1 + 4, 4)


def test_seen_executors_end_with_their_application_and_are_not_estimated_again(history):
    history.snapshot_series(0, 10, *running())
    history.snapshot_series(15, 20, *finished(0, 11))

    assert history.core_minutes() == (5 * 11, 4)
    assert history.rows("SELECT COUNT(*) FROM pod_lifetimes") == [(3,)]


def test_only_the_executors_that_no_snapshot_saw_are_estimated(history):
    history.snapshot_series(0, 5, *running(executors=[1]))
    history.snapshot(10, *finished(0, 8))

    assert history.core_minutes("NOT seen", view="pod_lifetimes") == (2 * 3, 2 * 3)
    assert history.rows("SELECT pod FROM pod_lifetimes WHERE NOT seen") == [("etl-s1-exec-2",)]


def test_an_executor_that_turns_up_later_replaces_its_estimate(history):
    history.snapshot(0)
    history.snapshot(5, *finished(1, 4))
    history.snapshot(10, *finished(1, 4), executor(1, started=2, finished=4))

    assert history.core_minutes() == (3 + 4 + 6, 6)


def test_a_filtered_dump_estimates_no_executors(history):
    history.snapshot(0)
    history.snapshot(5, *finished(1, 4), whole=False)

    assert history.core_minutes() == (3, 0)


def test_reruns_are_runs_of_one_workload(history):
    history.snapshot(0)
    history.snapshot(5, *finished(1, 4))
    history.snapshot(10, *finished(6, 8, run="s2"))

    assert history.core_minutes("run_id = 's1'", view="spark_runs") == (15, 12)
    assert history.core_minutes("run_id = 's2'", view="spark_runs") == (10, 8)
    assert history.rows("SELECT DISTINCT workload FROM daily_usage") == [("etl",)]


def test_a_dynamic_executor_that_no_snapshot_saw_gets_half_an_interval(history):
    dynamic = {"dynamicAllocation": {"enabled": True, "minExecutors": 1, "maxExecutors": 9}}
    live = [application(submitted=0, executors=1, spec=dynamic), driver(started=0), executor(1, started=0)]
    history.snapshot_series(0, 5, *live)
    history.snapshot(10, *live, executor(2, started=8))
    history.snapshot(15, *live)
    history.snapshot(20, *finished(0, 17, executors=1, spec=dynamic, states=BOTH_DONE | {3: "COMPLETED"}))

    by_pod = {
        number: history.core_minutes(f"pod LIKE '%exec-{number}'", "pod_lifetimes") for number in (1, 2, 3)
    }
    assert by_pod == {1: (34, 4), 2: (9, 5), 3: (5, 5)}


def test_the_wait_for_executors_is_learnt_from_runs_that_were_seen(history):
    history.snapshot(0)
    for number in range(5):
        run, start = f"seen{number}", 10 * number + 1
        live = [application(run=run, submitted=start, executors=1), driver(run=run, started=start)]
        history.snapshot(start + 4, *live, executor(1, run=run, started=start + 1))
        history.snapshot(
            start + 9, *finished(start, start + 6, run=run, executors=1, states={1: "COMPLETED"})
        )
    history.snapshot(55, *finished(51, 54))

    assert history.core_minutes("run_id = 's1'", view="spark_runs") == (3 + 8, 8)


def test_a_finished_application_that_holds_its_driver_is_still_charged(history):
    history.snapshot(0, *running(executors=[]))
    history.snapshot_series(5, 30, application(submitted=0, ended=3, state="FAILED"), driver(started=0))

    assert history.core_minutes(view="spark_runs") == (30, 0)


def test_a_snapshot_without_the_crs_splits_no_lifetime_and_ends_no_run(history):
    history.snapshot(0, *running())
    history.snapshot(5, *running(), unread=["sparkapplications"])
    history.snapshot(10, *running())

    assert history.rows("SELECT COUNT(*) FROM pod_lifetimes") == [(3,)]
    assert history.rows("SELECT state, ended_at FROM spark_runs") == [("RUNNING", None)]
    assert history.core_minutes(view="spark_runs") == (50, 0)


def test_a_run_ends_with_its_pods_even_if_the_crs_are_never_read(history):
    history.snapshot(0, *running(), unread=["sparkapplications"])
    history.snapshot(5, *running(5, run="s2"), unread=["sparkapplications"])

    assert history.rows("SELECT run_id FROM spark_runs WHERE ended_at IS NULL") == [("s2",)]


def test_a_run_keeps_its_workload_when_the_pod_that_named_it_is_gone(history):
    named = driver(started=0)
    named["metadata"]["labels"] |= {"dag_id": "sales", "task_id": "load"}
    history.snapshot(0, named, executor(1, started=0))
    history.snapshot_series(5, 10, executor(1, started=0))

    [(workload,)] = history.rows("SELECT DISTINCT workload FROM daily_usage")
    assert "sales" in workload
    assert history.rows("SELECT workload FROM spark_runs") == [(workload,)]


def without_ids(objects):
    for item in objects:
        for name in ("submissionID", "sparkApplicationId"):
            item["status"].pop(name, None)
        for name in ("spark-app-selector", "sparkoperator.k8s.io/submission-id"):
            item["metadata"].get("labels", {}).pop(name, None)
    return objects


def test_a_run_without_ids_stays_one_run_as_its_pods_go(history):
    history.snapshot(0, *without_ids(running()))
    history.snapshot(5, *without_ids(finished(0, 4)))
    history.snapshot_series(10, 15, *without_ids(finished(0, 4)[:1]))

    assert history.core_minutes() == (20, 16)
    assert history.rows("SELECT state FROM spark_runs") == [("COMPLETED",)]


def test_a_run_seen_by_its_pods_is_recognised_in_its_cr(history):
    pods = running()[1:]
    for item in pods:
        item["metadata"]["labels"] = {
            name: item["metadata"]["labels"][name] for name in ("spark-role", "spark-app-selector")
        }
    history.snapshot(0, *pods, unread=["sparkapplications"])
    history.snapshot(5, finished(0, 4)[0])

    assert history.core_minutes() == (20, 20)
    assert history.rows("SELECT run_id, state FROM spark_runs") == [("s1", "COMPLETED")]


def test_a_rerun_that_follows_at_once_is_another_run(history):
    history.snapshot(0, *running())
    history.snapshot(5, *finished(0, 5))
    history.snapshot(10, *finished(5, 8, run="s2"))

    assert history.core_minutes("run_id = 's2'", view="spark_runs") == (15, 12)


def test_a_cr_without_a_submission_time_began_when_it_was_created(history):
    resource = application(submitted=1, ended=4)
    resource["metadata"]["creationTimestamp"] = resource["status"].pop("lastSubmissionAttemptTime")
    history.snapshot(0)
    history.snapshot(5, resource)

    assert history.core_minutes() == (15, 15)


def test_a_run_without_pods_is_not_ended_while_the_crs_are_unread(history):
    history.snapshot(0, application(submitted=0, state="SUBMITTED"))
    history.snapshot(5, unread=["sparkapplications"])

    assert history.rows("SELECT state, ended_at FROM spark_runs") == [("SUBMITTED", None)]


def test_a_run_without_pods_ends_with_its_cr_even_if_another_managers_crs_are_unread(history):
    other = Manager(name="other", attribute=lambda _: Attribution(by_pod={}), kinds=(), declares_intent=True)
    options = CensusOptions(available_managers=(*MANAGERS, other))
    history.snapshot(0, application(submitted=0, state="SUBMITTED"), options=options)
    history.snapshot(5, options=options)

    assert history.rows("SELECT state FROM spark_runs") == [("VANISHED",)]


def test_pods_are_counted_without_the_spark_manager(history):
    history.snapshot_series(0, 5, *running(), options=CensusOptions(workloads=WorkloadOptions(managers=())))

    assert history.core_minutes() == (25, 0)
    assert history.rows("SELECT name FROM spark_runs") == []


def test_runs_that_keep_vanishing_are_reported_with_the_fix(history):
    for number in range(3):
        history.snapshot(5 * number, *running(5 * number, run=f"s{number}"))
    assert "vanishing_runs" not in [notice.code for notice in history.usage(0, 20).notices]
    history.snapshot(15)

    assert set(history.rows("SELECT state, end_recorded FROM spark_runs")) == {("VANISHED", False)}
    [notice] = [notice for notice in history.usage(0, 20).notices if notice.code == "vanishing_runs"]
    assert "3 Spark runs" in notice.message
    assert "Keep finished CRs" in notice.message
    assert "kube-census watch" in notice.message


def test_a_cr_that_stays_listed_past_retention_is_not_counted_again(history):
    history.settings = {"keep_lifetimes_days": 1}
    history.snapshot(0)
    history.snapshot_series(5, 10 * DAY, *finished(1, 4), step=2 * DAY)

    assert history.core_minutes() == (15, 12)
    assert history.rows("SELECT name FROM spark_runs") == []


def test_a_long_run_keeps_the_hours_of_its_pruned_executors(history):
    history.settings = {"keep_lifetimes_days": 1}
    history.snapshot(0, *running())
    history.snapshot(5, *running(executors=[1]))
    history.snapshot(5 * DAY, *running(executors=[1]))

    assert history.rows("SELECT COUNT(*) FROM pod_lifetimes") == [(2,)]
    assert history.core_minutes(view="spark_runs") == history.core_minutes() == (3 * 5 * DAY + 5, 5)

"""No pod has hours that it cannot have had. Times are minutes after noon; core-minutes are (total, estimated)."""

import os
from pathlib import Path

import pytest

from report.census import CensusOptions
from report.history.db import open_database
from report.workloads.model import WorkloadOptions
from tests.support.builders import minutes, node, pod, stamp
from tests.support.fleets import query
from tests.support.history import DAY, History
from tests.support.spark import application, driver, executor

pytestmark = pytest.mark.slow

ONE_CORE = {"cpu": "1"}
SPARK_OFF = CensusOptions(workloads=WorkloadOptions(managers=()))


@pytest.fixture
def history(tmp_path):
    """These rules are the same on both databases, and test_spark_runs.py runs their SQL on both."""
    url = str(tmp_path / "census.db")
    with open_database(url, create=True) as database:
        history = History(database, url)
        history.nodes = [node(allocatable={"cpu": "10", "memory": "40Gi"})]
        yield history


def created(minute):
    return {"creationTimestamp": stamp(minutes(minute))}


def completed(count):
    return dict.fromkeys(range(1, count + 1), "COMPLETED")


def test_a_dump_that_is_dated_too_early_counts_nothing_before_its_creation(history):
    nodes, service = [node(metadata=created(-60))], pod("web", requests=ONE_CORE, metadata=created(-30))
    history.snapshot(-10 * DAY, service, nodes=nodes)
    history.snapshot(0, service, nodes=nodes)

    assert history.core_minutes() == (30, 0)
    assert history.rows("SELECT SUM(node_hours) FROM daily_nodes") == [(1,)]


@pytest.mark.parametrize("node_created", [-60, -800 * DAY], ids=["new node", "old node"])
def test_a_first_dump_that_is_dated_too_early_starts_no_fixed_cost_and_no_report(command, node_created):
    objects = [node(metadata=created(node_created)), pod("web", requests=ONE_CORE, metadata=created(-30))]
    Path("census.yaml").write_text("{currency: USD, fixed_costs: [{hourly: 1}]}")
    long_ago = minutes(-730 * DAY)
    os.utime(dump := command.dump(objects), (long_ago.timestamp(),) * 2)
    first = command("run", "--from-file", dump, "--complete", "--config", "census.yaml")
    command.run_at(0, objects, "--config", "census.yaml")

    assert "the history begins at 2026-03-02T11:30:00Z" in " ".join(first.messages("warning"))
    totals = query(command, "SELECT SUM(total_cost), SUM(cpu_core_hours) FROM daily_chargeback")
    assert totals == [(0.5, 0.5)]
    assert not Path("reports/month").exists()


def test_a_start_before_the_pods_creation_counts_from_its_creation(history):
    wrong_start = minutes(-25 * 365 * DAY)
    job = pod("job", requests=ONE_CORE, started=wrong_start, finished=minutes(602), metadata=created(601))
    history.snapshot(0)
    history.snapshot(605, job)

    assert history.core_minutes() == (1, 0)


def test_a_submission_before_the_crs_creation_counts_from_its_creation(history):
    resource = application(submitted=-DAY, ended=4)
    resource["metadata"] |= created(1)
    history.snapshot(0)
    history.snapshot(5, resource)

    assert history.core_minutes() == (15, 15)


def test_executors_that_were_seen_pending_are_not_billed(command):
    case = Path(__file__).parents[1] / "cases/faults/spark-pending-executors-billed"
    config = ("--config", case / "census.yaml")
    for number in range(4):
        at = f"2026-03-02T10:{5 * number:02}:00Z"
        assert (
            command("snapshot", *config, "--from-file", case / f"dump{number}.json", "--at", at).status == 0
        )

    sql = "SELECT SUM(cpu_core_hours) AS hours FROM daily_usage WHERE namespace = 'spark'"
    assert command("query", "--format", "json", sql).json == [{"hours": pytest.approx(1.95)}]


@pytest.mark.parametrize("states", [completed(3), None], ids=["recorded", "not recorded"])
def test_a_pending_executor_is_not_billed_even_if_the_cluster_had_room(history, states):
    waiting = [executor(number, started=0) for number in (2, 3)]
    for item in waiting:
        del item["spec"]["nodeName"]
        item["status"] = {"phase": "Pending"}
    history.snapshot(
        0, application(submitted=0, executors=3), driver(started=0), executor(1, started=0), *waiting
    )
    history.snapshot(
        5, application(submitted=0, ended=4, executors=3, states=states), driver(started=0, finished=4)
    )

    assert history.core_minutes() == (4 + 8, 8)


@pytest.mark.parametrize(
    ("requests", "executors"), [({}, 4), ({"cpu": "4"}, 2), ({"memory": "37Gi"}, 1), ({"cpu": "9"}, 0)]
)
def test_unseen_executors_get_only_the_room_that_other_pods_left(history, requests, executors):
    other = pod("other", requests=requests)
    history.snapshot(0, other)
    resource = application(submitted=1, ended=4, executors=20, states=completed(20))
    history.snapshot(5, other, resource, driver(started=1, finished=4))

    assert history.core_minutes("namespace = 'spark'") == (3 + 6 * executors, 6 * executors)


def test_runs_at_the_same_time_share_the_room(history):
    history.snapshot(0)
    history.snapshot(
        5,
        *(application(name, run=name, submitted=1, ended=4, executors=4) for name in "ab"),
        *(driver(name, run=name, started=1, finished=4) for name in "ab"),
    )

    assert history.core_minutes() == (10 * 3, 8 * 3)


def test_a_driver_on_a_node_that_no_snapshot_saw_shows_that_there_was_more_room(history):
    elsewhere = driver(started=1, finished=4)
    elsewhere["spec"]["nodeName"] = "short-lived"
    history.snapshot(0)
    history.snapshot(5, application(submitted=1, ended=4, executors=20), elsewhere)

    assert history.core_minutes() == (3 + 120, 120)


@pytest.mark.parametrize("states", [completed(2), None], ids=["recorded", "not recorded"])
@pytest.mark.parametrize("driver_stays", [True, False])
def test_turning_the_spark_manager_on_counts_no_pod_twice(history, states, driver_stays):
    pods = [driver(started=0), executor(1, started=0), executor(2, started=0)]
    ended = [application(submitted=0, ended=7, states=states)]
    ended += [driver(started=0, finished=7)] if driver_stays else []
    history.snapshot_series(0, 5, application(submitted=0), *pods, options=SPARK_OFF)
    history.snapshot(10, *ended, options=SPARK_OFF)
    before = history.core_minutes()
    history.snapshot(15, *ended)

    assert history.core_minutes() == before
    assert history.rows("SELECT COUNT(*) FROM pod_lifetimes") == [(3,)]


def deleted(minute):
    return pod(
        "stuck", node="lost", requests=ONE_CORE, metadata={"deletionTimestamp": stamp(minutes(minute))}
    )


def test_a_pod_past_its_deletion_ends_with_its_node_and_stays_ended(history):
    history.snapshot_series(0, 10, deleted(1), nodes=[node(), node("lost")])
    history.snapshot_series(15, 20, deleted(1))
    history.snapshot(25, deleted(1), unread=["nodes"])
    history.snapshot(DAY, deleted(1))

    assert history.core_minutes() == (12.5, 2.5)


def test_a_pod_that_was_stranded_before_the_first_snapshot_never_counts(history):
    history.snapshot_series(0, 10, deleted(-DAY))

    assert history.core_minutes() == (0, 0)


def test_a_terminating_pod_counts_while_nothing_shows_that_its_node_is_gone(history):
    history.snapshot_series(0, 10, deleted(-DAY), unread=["nodes"])

    assert history.core_minutes() == (10, 0)

"""How watched changes become lifetimes and runs. Times are minutes, and a plain pod has one core."""

import msgspec
import pytest

from report.accounting.periods import as_seconds
from report.census import CensusOptions
from report.cluster.changes import Batch, Change, Cursor
from report.replay.compact import compact_changes, kinds_to_watch
from report.replay.departures import MAX_BATCHES
from tests.support.builders import minutes, namespace, node, pod, stamp
from tests.support.history import DAY
from tests.support.spark import application, driver, executor

KINDS = {kind.name: kind for kind in kinds_to_watch(CensusOptions())}


@pytest.fixture
def database_url(tmp_path):
    """The rules are the same on both databases, and the tests on real servers cover PostgreSQL."""
    return f"sqlite:///{tmp_path / 'census.db'}"


def at(minute):
    return as_seconds(minutes(minute))


def batch(since, until, *events, number=1):
    """One call, which read these events without a gap. Each is a type and a manifest."""
    changes = [
        Change(
            resource=KINDS[item["kind"]].resource,
            type=event_type,
            version=str(version),
            item=msgspec.convert(item, KINDS[item["kind"]].type),
            earliest=at(since),
            latest=at(until),
        )
        for version, (event_type, item) in enumerate(events)
    ]
    cursors = {kind.resource: Cursor("1", at(since), at(until)) for kind in KINDS.values()}
    return Batch(number=number, cursors=cursors, changes=compact_changes(changes))


def gone(*items):
    return [("DELETED", item) for item in items]


def task(name="task", *, started, finished=None, deadline=None, grace=0, **fields):
    deletion = deadline and {
        "deletionTimestamp": stamp(minutes(deadline)),
        "deletionGracePeriodSeconds": grace,
    }
    times = {"started": minutes(started), "finished": finished and minutes(finished)}
    return pod(name, requests={"cpu": "1"}, metadata=deletion, **times, **fields)


def created(item, minute):
    return item | {"metadata": item["metadata"] | {"creationTimestamp": stamp(minutes(minute))}}


def notices(history, first, last):
    return {notice.code: notice.message for notice in history.usage(first, last).notices}


@pytest.mark.parametrize(
    ("last_state", "core_minutes"),
    [
        pytest.param(task(started=1, finished=2, deadline=3), (1, 0), id="its containers' end"),
        pytest.param(task(started=1, deadline=3), (2, 0), id="a forced deletion"),
        pytest.param(task(started=1, deadline=3, grace=60), (1.5, 0.5), id="the middle of its grace period"),
        pytest.param(task(started=1), (2, 1), id="the middle of the call"),
        pytest.param(task(started=1, finished=90), (3, 0), id="the call, if the kubelet's clock is ahead"),
        pytest.param(task(started=1, deadline=3, node=None), (0, 0), id="nothing, if it had no node"),
    ],
)
def test_a_pod_that_no_list_saw_counts_until(history, last_state, core_minutes):
    history.snapshot(0)
    history.snapshot(5, batches=[batch(0, 2), batch(2, 4, *gone(last_state)), batch(4, 5)])

    assert history.core_minutes() == core_minutes


def test_changes_that_are_folded_twice_count_once_and_stay_out_of_the_latest_report(history):
    spot = created(node("spot"), 1)
    batches = [
        batch(
            0, 4, *gone(task("old", started=-9, deadline=2), task(started=1, deadline=4, node="spot"), spot)
        )
    ]
    history.snapshot(0, task("old", started=-9))

    for minute in (5, 10):
        report = history.snapshot(minute, batches=batches).report

        assert history.core_minutes() == (5, 0)
        assert history.rows("SELECT COUNT(*) FROM node_lifetimes WHERE node = 'spot'") == [(1,)]
        assert (len(report.pods), len(report.nodes)) == (0, 1)


def test_a_deletion_that_arrives_late_replaces_the_estimate(history):
    history.snapshot(0, task(started=-1))
    history.snapshot(5)
    assert history.core_minutes() == (2.5, 2.5)

    history.snapshot(10, batches=[batch(0, 10, *gone(task(started=-1, deadline=4)))])

    assert history.core_minutes() == (4, 0)


def test_a_pod_that_is_deleted_after_the_list_waits_for_the_next_snapshot(history):
    batches = [batch(0, 4, number=7), batch(4, 6, *gone(task(started=1, deadline=6)), number=8)]
    history.snapshot(0)

    assert history.snapshot(5, task(started=1), batches=batches).replay.done_through == 7
    assert history.snapshot(10, batches=batches[1:]).replay.done_through == 8
    assert history.core_minutes() == (5, 0)


def test_a_snapshot_that_cannot_list_pods_leaves_the_changes_to_the_next(history):
    batches = [batch(0, 5, *gone(task(started=1, deadline=2)))]
    history.snapshot(0)

    assert history.snapshot(5, batches=batches, unread=["pods"]).replay.done_through == 0
    assert history.rows("SELECT pod FROM pod_lifetimes") == []


def test_a_pod_that_ends_in_a_gap_is_estimated_and_the_report_gives_the_watched_share(history):
    history.snapshot(0, batches=[])
    history.snapshot(10, batches=[batch(0, 2, ("ADDED", task(started=1))), batch(6, 10, number=2)])

    assert history.core_minutes() == (3, 2)
    assert history.rows("SELECT end_reason FROM pod_lifetimes") == [(None,)]
    assert history.usage(0, 10).coverage.clusters[0].watched_hours == pytest.approx(0.1)
    assert "60% of the period was watched" in notices(history, 0, 10)["unwatched_time"]
    assert "unwatched_time" not in notices(history, 6, 10)


def test_only_a_live_cluster_is_told_to_watch(history):
    history.snapshot_series(0, 5)
    assert "unwatched_time" not in notices(history, 0, 5)

    history.snapshot(10, batches=[])

    assert ": 0% of the period" in notices(history, 0, 15)["unwatched_time"]


def test_a_nodes_end_lies_between_the_events_around_its_deletion(history):
    events = [
        *gone(task(started=1, deadline=2), created(node("spot"), 1)),
        ("ADDED", created(task("next", started=3), 3)),
    ]
    history.snapshot(0)
    history.snapshot(5, task("next", started=3), batches=[batch(0, 5, *events)])

    ends = history.rows("SELECT ended_at, end_estimated FROM node_lifetimes WHERE node = 'spot'")
    assert ends == [(stamp(minutes(2.5)), True)]


def test_a_request_to_delete_dates_the_events_before_it(history):
    events = [("MODIFIED", task(started=1)), *gone(created(node("spot"), 1), task(started=1, deadline=3))]
    history.snapshot(0)
    history.snapshot(5, batches=[batch(0, 1), batch(1, 5, *events)])

    assert history.rows("SELECT ended_at FROM node_lifetimes WHERE node = 'spot'") == [(stamp(minutes(2)),)]


def test_a_node_that_leaves_between_the_replay_and_the_list_still_carries_its_pods(history):
    spot = created(node("spot"), 1)
    history.snapshot(0)
    history.snapshot(
        5, batches=[batch(0, 4, ("ADDED", spot), *gone(task(started=1, finished=2, node="spot")))]
    )
    history.snapshot(10, batches=[batch(4, 4.5, *gone(spot), number=2)])

    assert history.rows("SELECT ended_at FROM node_lifetimes WHERE node = 'spot'") == [
        (stamp(minutes(4.25)),)
    ]
    assert "unseen_nodes" not in notices(history, 0, 10)
    assert history.rows("SELECT COUNT(*) FROM census_nodes WHERE node = 'spot'") == [(1,)]


def test_a_node_that_joins_just_after_the_list_is_counted_once_it_is_listed(history):
    new = created(node("new"), 5)
    history.snapshot(0)
    history.snapshot(5, batches=[batch(0, 5, ("ADDED", new))])
    history.snapshot(10, nodes=[node(), new])

    assert history.rows("SELECT started_at, ended_at FROM node_lifetimes WHERE node = 'new'") == [
        (stamp(minutes(5)), None)
    ]


def test_a_pod_that_its_kubelet_rejected_is_not_billed_until_it_is_cleaned_up(history):
    rejected = created(task(started=1, deadline=9), 1) | {"status": {"phase": "Failed", "reason": "OutOfcpu"}}
    history.snapshot(0)
    history.snapshot(10, batches=[batch(0, 10, *gone(rejected))])

    assert history.core_minutes() == (0, 0)


def test_pods_on_a_node_that_was_never_seen_bring_a_warning(history):
    history.snapshot(0)
    history.snapshot(
        5, task("lost", started=1, finished=2, node="spot"), task("early", started=4, node="late")
    )
    history.snapshot(10, nodes=[node(), node("late")])

    assert "1 pod ran on 1 node that the job never saw (spot)" in notices(history, 0, 10)["unseen_nodes"]
    assert "unseen_nodes" not in notices(history, 5, 10)


def test_a_pod_keeps_the_team_of_a_namespace_that_was_deleted_with_it(history):
    history.snapshot(0, namespace("ci", labels={"team": "tools"}))
    history.snapshot(5, batches=[batch(0, 5, *gone(task(namespace="ci", started=1, deadline=2)))])

    assert history.rows("SELECT team FROM pod_lifetimes") == [("tools",)]


def test_a_cr_that_is_deleted_before_its_last_state_takes_that_of_its_driver(history):
    running = [application(submitted=0), driver(started=0), executor(1, started=0)]
    history.snapshot(0, *running)
    last_states = [running[0], driver(started=0, finished=3), executor(1, started=0, finished=2)]
    history.snapshot(5, batches=[batch(0, 5, *gone(*last_states))])

    assert history.rows("SELECT state, ended_at FROM spark_runs") == [("COMPLETED", stamp(minutes(3)))]
    assert history.core_minutes() == (7, 0)


def test_a_retried_attempt_is_a_failed_run_and_a_watched_run_gets_no_estimates(history):
    failing = application(submitted=1, ended=2, state="FAILING", states={1: "FAILED", 2: "FAILED"})
    retry = [application(run="s2", submitted=3), driver(run="s2", started=3)]
    events = [("MODIFIED", failing), *gone(driver(started=1, finished=2)), ("MODIFIED", retry[0])]
    history.snapshot(0)
    history.snapshot(5, *retry, batches=[batch(0, 5, *events)])

    assert history.rows("SELECT run_id, state FROM spark_runs ORDER BY 1") == [
        ("s1", "FAILED"),
        ("s2", "RUNNING"),
    ]
    assert history.core_minutes() == (3, 0)


def test_a_stored_cr_has_no_secret():
    secrets = {
        "arguments": ["hunter2"],
        "sparkConf": {"spark.hadoop.key": "hunter2"},
        "driver": {"envVars": {"K": "hunter2"}},
    }
    cr = application(submitted=1, spec=secrets | {"mainApplicationFile": "https://host/app.py?token=hunter2"})
    cr["metadata"]["annotations"] = {"key": "hunter2"}

    stored = msgspec.json.encode(batch(0, 1, *gone(cr))).decode()

    assert ("etl" in stored, "hunter2" in stored) == (True, False)


def test_no_day_is_sealed_while_changes_wait_to_be_folded(history):
    idle = [batch(minute, minute + 1, number=minute + 1) for minute in range(MAX_BATCHES)]
    late = batch(MAX_BATCHES, 3 * DAY, *gone(task(started=10, deadline=20)), number=MAX_BATCHES + 1)
    history.snapshot(0)

    assert history.snapshot(3 * DAY, batches=[*idle, late]).replay.done_through == MAX_BATCHES
    history.snapshot(3 * DAY + 5, batches=[late])

    assert history.rows("SELECT cpu_core_hours * 60, final FROM daily_usage") == [(pytest.approx(10), True)]


def test_a_batch_from_a_wrong_clock_is_dropped(history):
    history.snapshot(0)

    replay = history.snapshot(5, batches=[batch(DAY, DAY + 1, *gone(task(started=1)), number=4)]).replay

    assert (replay.done_through, replay.watched, history.core_minutes()) == (4, [], (0, 0))

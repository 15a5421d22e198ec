"""The lifetimes of pods and nodes. Times are minutes after noon; core-minutes are (total, estimated)."""

import pytest
from sqlalchemy import Engine, event

from report.cluster.inventory import PODS, Unreadable
from tests.support.builders import minutes, node, pod, stamp
from tests.support.history import DAY

MIDNIGHT = 12 * 60


def one_core(name="job", *, started=0, finished=None, cpu="1", **fields):
    end = None if finished is None else minutes(finished)
    return pod(name, requests={"cpu": cpu}, started=minutes(started), finished=end, **fields)


def test_a_pod_counts_from_its_binding_to_its_finish(history):
    history.snapshot(0)
    history.snapshot_series(5, 10, one_core(started=2))
    history.snapshot(15, one_core(started=2, finished=13))

    assert history.core_minutes() == (11, 0)
    assert history.rows("SELECT pod, node, started_at, ended_at, end_estimated FROM pod_lifetimes") == [
        ("job", "node-a", stamp(minutes(2)), stamp(minutes(13)), False)
    ]


def test_memory_and_gpus_are_counted_like_cores(history):
    history.snapshot_series(
        0, 30, pod("train", requests={"cpu": "500m", "memory": "3Gi", "nvidia.com/gpu": "2"})
    )

    assert history.rows("SELECT cpu_core_hours, memory_gib_hours, gpu_hours FROM daily_usage") == [
        (0.25, 1.5, 1)
    ]


def test_nothing_counts_before_the_first_snapshot(history):
    history.snapshot_series(0, 10, one_core(started=-600), one_core("old", started=-60, finished=-30))

    assert history.core_minutes() == (10, 0)
    assert history.rows("SELECT pod, started_at, ended_at FROM pod_lifetimes") == [
        ("job", stamp(minutes(0)), None)
    ]


def test_a_job_between_two_snapshots_counts_by_its_timestamps_once(history):
    history.snapshot(0)
    history.snapshot_series(5, 20, one_core(started=1, finished=4))

    assert history.core_minutes() == (3, 0)


def test_a_name_reused_under_a_new_uid_is_another_pod(history):
    history.snapshot(0)
    history.snapshot(15, one_core("etl-driver", started=1, finished=11, metadata={"uid": "first"}))
    history.snapshot(1335, one_core("etl-driver", started=1321, finished=1331, metadata={"uid": "second"}))

    assert history.core_minutes() == (20, 0)


def test_one_name_in_two_namespaces_is_two_pods(history):
    history.snapshot_series(0, 5, one_core(namespace="a"), one_core(namespace="b", cpu="2"))

    assert history.core_minutes("namespace = 'a'") == (5, 0)
    assert history.core_minutes("namespace = 'b'") == (10, 0)


def test_a_vanished_pod_ends_at_the_midpoint(history):
    history.snapshot_series(0, 10, one_core())
    history.snapshot(15)

    assert history.core_minutes() == (12.5, 2.5)
    assert history.rows("SELECT end_estimated FROM pod_lifetimes") == [(True,)]


def test_a_pod_that_failed_without_any_end_time_is_like_one_that_vanished(history):
    history.snapshot(0, one_core())
    history.snapshot_series(5, 15, one_core(phase="Failed"))

    assert history.core_minutes() == (2.5, 2.5)


def test_a_resize_starts_a_new_lifetime_and_the_change_is_estimated(history):
    history.snapshot_series(0, 10, one_core())
    history.snapshot_series(15, 25, one_core(cpu="3"))

    assert history.rows("SELECT cpu_request_cores FROM pod_lifetimes ORDER BY started_at") == [(1,), (3,)]
    assert history.core_minutes() == (12.5 + 3 * 12.5, 2.5 + 3 * 2.5)


def test_an_outage_keeps_a_pod_seen_on_both_sides_and_does_not_stretch_one_that_vanished(history):
    history.snapshot_series(0, 10, one_core("stays"), one_core("goes"))
    history.snapshot(370, one_core("stays"))

    assert history.core_minutes("workload = 'stays'") == (370, 0)
    assert history.core_minutes("workload = 'goes'") == (10, 0)
    assert history.usage(0, 370).coverage.observed_hours == pytest.approx(10 / 60)


@pytest.mark.parametrize(("gap", "expected"), [(15, 7.5), (16, 0)])
def test_a_gap_is_more_than_three_intervals(history, gap, expected):
    history.snapshot(0, one_core())
    history.snapshot(gap)

    assert history.core_minutes() == (expected, expected)


def test_the_interval_is_a_setting(history):
    history.settings = {"interval": "1m"}
    history.snapshot_series(0, 2, one_core("a"), one_core("b"), step=1)
    history.snapshot(3, one_core("b"))
    history.snapshot(8)

    assert history.core_minutes("workload = 'a'") == (2.5, 0.5)
    assert history.core_minutes("workload = 'b'") == (3, 0)


def test_a_pod_that_spans_midnight_is_split_between_the_days(history):
    history.snapshot_series(MIDNIGHT - 10, MIDNIGHT + 20, one_core())

    assert history.core_minutes("day = '2026-03-02'") == (10, 0)
    assert history.core_minutes("day = '2026-03-03'") == (20, 0)


def test_a_late_seen_finished_pod_belongs_to_yesterday(history):
    history.snapshot_series(0, 10)
    history.snapshot(DAY, one_core(started=60, finished=90))

    assert history.rows("SELECT day, cpu_core_hours FROM daily_usage") == [("2026-03-02", 0.5)]


def test_a_pending_pod_counts_only_from_its_binding(history):
    created = {"creationTimestamp": stamp(minutes(-30))}
    history.snapshot_series(0, 10, pod("job", node=None, requests={"cpu": "1"}, metadata=created))
    history.snapshot(15, one_core(started=12, metadata=created))

    assert history.core_minutes() == (3, 0)


def test_timestamps_are_clamped_to_what_the_snapshots_saw(history):
    history.snapshot(0)
    history.snapshot(5)
    history.snapshot_series(10, 15, one_core(started=1))
    history.snapshot(20, one_core(started=1, finished=12))

    assert history.rows("SELECT started_at, ended_at FROM pod_lifetimes") == [
        (stamp(minutes(5)), stamp(minutes(15)))
    ]


def test_a_clock_ahead_of_the_servers_charges_no_future_time(history):
    history.snapshot(0)
    history.snapshot(5, one_core("a", started=7), one_core("b", started=3, finished=6))

    assert history.core_minutes() == (2, 0)


@pytest.mark.parametrize(
    "fields",
    [{"metadata": {"uid": ""}}, {"spec": {"schedulerName": "admiralty-proxy"}}, {"node": None}],
    ids=["no UID", "a proxy", "never bound"],
)
def test_a_pod_needs_a_uid_and_a_real_node_to_get_a_lifetime(history, fields):
    history.snapshot_series(0, 5, one_core(**fields))
    history.snapshot(10, one_core(finished=8, **fields))

    assert history.rows("SELECT pod FROM pod_lifetimes") == []


def test_a_filtered_dump_ends_nothing_and_extends_nothing(history):
    history.snapshot_series(0, 5, one_core("a"), one_core("b"))
    history.snapshot(10, one_core("a"), whole=False)

    assert history.rows("SELECT ended_at FROM pod_lifetimes") == [(None,), (None,)]
    assert history.core_minutes() == (10, 0)

    history.snapshot(15)
    assert history.core_minutes("workload = 'a'") == (12.5, 2.5)
    assert history.core_minutes("workload = 'b'") == (10, 5)


def test_filtered_dumps_alone_still_count_a_finished_pod(history):
    history.snapshot(0, whole=False)
    history.snapshot(5, one_core(started=1, finished=4), one_core("open"), whole=False)

    assert history.core_minutes() == (3, 0)


def test_an_unread_pod_list_ends_no_pod_but_the_node_list_still_ends_nodes(history):
    history.snapshot(0, one_core())
    history.snapshot(5, nodes=[], unread=["pods"])

    assert history.rows("SELECT ended_at FROM pod_lifetimes") == [(None,)]
    assert history.rows("SELECT ended_at FROM node_lifetimes") == [(stamp(minutes(2.5)),)]
    assert history.rows("SELECT node_count, pod_count FROM snapshots ORDER BY taken_at") == [
        (1, 1),
        (0, None),
    ]


def test_an_unread_node_list_ends_no_node_but_pods_are_still_counted(history):
    history.snapshot(0, one_core())
    history.snapshot(5, unread=["nodes"])

    assert history.rows("SELECT ended_at FROM node_lifetimes") == [(None,)]
    assert history.core_minutes() == (2.5, 2.5)


def test_an_unreadable_pod_protects_only_its_own_uid(history):
    history.snapshot(0, one_core("a"), one_core("b"), one_core("c"))
    undecoded = Unreadable(kind=PODS, name="b", uid="uid-default-b", cause="it is broken")
    history.snapshot(5, one_core("a", cpu="lots"), unreadable=[undecoded])

    assert history.rows("SELECT pod FROM pod_lifetimes WHERE ended_at IS NULL ORDER BY pod") == [
        ("a",),
        ("b",),
    ]
    assert history.rows("SELECT complete, whole FROM snapshots ORDER BY taken_at") == [
        (True, True),
        (False, True),
    ]


@pytest.mark.parametrize(("finished", "expected"), [(None, 10), (9, 9)])
def test_a_pod_that_is_missing_from_one_whole_list_is_counted_once(history, finished, expected):
    history.snapshot(0, one_core())
    history.snapshot(5)
    history.snapshot(10, one_core(finished=finished))

    assert history.core_minutes() == (expected, 0)
    assert history.rows("SELECT COUNT(*) FROM pod_lifetimes") == [(1,)]


def test_a_pod_on_an_unlisted_node_counts_for_its_namespace(history):
    history.snapshot_series(0, 5, one_core(node="node-b"))

    assert history.core_minutes() == (5, 0)
    assert history.rows("SELECT node FROM pod_lifetimes") == [("node-b",)]


def test_nodes_have_lifetimes_too(history):
    labels = {"karpenter.sh/nodepool": "spark", "karpenter.sh/capacity-type": "spot"}
    extra = node("node-b", labels=labels, metadata={"creationTimestamp": stamp(minutes(3))})
    history.snapshot(0)
    history.snapshot_series(5, 10, nodes=[node(), extra])
    history.snapshot(15)

    columns = "pool, capacity_type, started_at, ended_at, cpu_allocatable_cores"
    assert history.rows(f"SELECT {columns} FROM node_lifetimes WHERE node = 'node-b'") == [
        ("spark", "spot", stamp(minutes(3)), stamp(minutes(12.5)), 4)
    ]
    [spark] = [row for row in history.usage(0, 15).nodes if row.pool == "spark"]
    assert (spark.node_hours, spark.node_hours_estimated) == pytest.approx((9.5 / 60, 2.5 / 60))
    assert spark.cpu_allocatable_core_hours == pytest.approx(4 * 9.5 / 60)


def test_writes_follow_churn_not_cluster_size(history):
    pods = [one_core(f"pod-{number}") for number in range(50)]
    history.snapshot(0, *pods)
    written = []

    def count(connection, cursor, statement, *_):
        if statement.startswith(("INSERT INTO census_pod_lifetimes", "UPDATE census_pod_lifetimes")):
            written.append(cursor.rowcount)

    event.listen(Engine, "after_cursor_execute", count)
    try:
        history.snapshot(5, *pods[1:], one_core("new", started=4))
    finally:
        event.remove(Engine, "after_cursor_execute", count)
    assert sum(written) == 2


def test_amounts_that_add_up_beyond_64_bits_lose_no_snapshot(history):
    history.snapshot_series(
        0, 65, *(pod(name, requests={"cpu": "1", "memory": "7Ei"}) for name in "ab"), step=13
    )

    assert set(history.rows("SELECT cpu_request_cores, memory_request_bytes FROM node_history")) == {
        (2, None)
    }
    assert history.core_minutes() == (130, 0)

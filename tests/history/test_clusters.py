"""How a snapshot finds its cluster, and what renaming and retiring do. Times are minutes after noon."""

import pytest

from report.errors import ConfigError, HistoryError
from report.history.write import retire_cluster
from tests.support.builders import minutes, pod, stamp
from tests.support.history import DAY

SERVICE = pod("service", requests={"cpu": "1"})
NAMES = "SELECT cluster, COUNT(*) FROM snapshots GROUP BY cluster ORDER BY MIN(taken_at), cluster"


def retire(history, name):
    history.database.write_transaction(lambda connection: retire_cluster(connection, name))


@pytest.mark.parametrize("minute", [5, 4], ids=["the same time", "an earlier time"])
def test_a_run_that_is_not_after_the_latest_snapshot_stores_nothing(history, minute):
    history.snapshot_series(0, 5, SERVICE)
    repeated = history.snapshot(minute)

    assert not repeated.is_new
    assert [row.pod for row in repeated.report.pods] == ["service"]
    assert history.rows(NAMES) == [("test", 2)]
    assert history.core_minutes() == (5, 0)


def test_a_second_run_for_one_slot_stores_nothing(history):
    assert history.snapshot(0, slot=minutes(0)).is_new
    assert not history.snapshot(1, slot=minutes(0)).is_new
    assert history.snapshot(5, slot=minutes(5)).is_new
    assert not history.snapshot(6, slot=minutes(0)).is_new


def test_a_slot_in_the_future_blocks_no_later_run(history):
    assert history.snapshot(0, slot=minutes(DAY)).is_new
    assert history.snapshot(5, slot=minutes(5)).is_new


def test_another_cluster_under_a_known_name_is_rejected_with_the_fix(history):
    history.snapshot(0, SERVICE, uid="old")

    with pytest.raises(HistoryError, match="kube-census retire --cluster test"):
        history.snapshot(5, uid="new")
    assert history.rows(NAMES) == [("test", 1)]


def test_a_known_cluster_cannot_take_the_name_of_another(history):
    history.snapshot(0, cluster="a")
    history.snapshot(0, cluster="b")

    with pytest.raises(HistoryError, match="belongs to another cluster"):
        history.snapshot(5, cluster="b", uid="uid-of-a")


def test_a_chosen_name_renames_a_cluster_and_a_contexts_name_does_not(history):
    history.snapshot(0, SERVICE, cluster="old", uid="same")
    history.snapshot(5, SERVICE, cluster="new", uid="same")
    stored = history.snapshot(10, SERVICE, cluster=None, uid="same")

    assert stored.report.nodes[0].cluster == "new"
    assert history.rows(NAMES) == [("new", 3)]
    assert history.core_minutes() == (10, 0)


def test_without_kube_system_a_cluster_goes_by_name_and_learns_its_uid_later(history):
    history.snapshot(0, unread=["namespaces"])
    history.snapshot(5, uid="first")
    history.snapshot(10, unread=["namespaces"])

    assert history.rows(NAMES) == [("test", 3)]
    with pytest.raises(HistoryError):
        history.snapshot(15, uid="second")


def test_with_neither_name_nor_uid_a_cluster_is_known_by_its_nodes(history):
    history.snapshot(0, SERVICE)
    history.snapshot(5, SERVICE, cluster=None, unread=["namespaces"])

    assert history.rows(NAMES) == [("test", 2)]


def test_clusters_do_not_end_each_others_lifetimes(history):
    history.snapshot_series(0, 10, SERVICE, cluster="a")
    history.snapshot_series(0, 5, SERVICE, cluster="b")
    history.snapshot(10, cluster="b")

    assert history.core_minutes("cluster = 'a'") == (10, 0)
    assert history.core_minutes("cluster = 'b'") == (7.5, 2.5)
    assert [row.cluster for row in history.usage(0, 10, cluster="b").namespaces] == ["b"]


def test_retiring_closes_lifetimes_keeps_history_and_frees_the_name(history):
    history.snapshot_series(0, 10, SERVICE, uid="old")
    retire(history, "test")

    for view in ("pod_lifetimes", "node_lifetimes"):
        assert history.rows(f"SELECT cluster, ended_at FROM {view}") == [("test", stamp(minutes(10)))]

    history.snapshot_series(120, 125, SERVICE, uid="new")
    assert history.rows(NAMES) == [("test (retired 2026-03-02T12:10:00Z)", 3), ("test", 2)]
    assert history.core_minutes() == (15, 0)


def test_a_silent_cluster_keeps_reports_provisional_until_it_is_retired(history):
    history.snapshot_series(0, 5, SERVICE, cluster="gone")
    history.snapshot(0)
    history.snapshot(5 * DAY)
    later = history.usage(DAY / 2, 3 * DAY / 2)
    assert not later.final
    assert "silent_cluster" in [notice.code for notice in later.notices]

    retire(history, "gone")
    history.snapshot(5 * DAY + 5)
    assert history.usage(-DAY / 2, DAY / 2).final
    assert history.usage(DAY / 2, 3 * DAY / 2).final
    assert history.core_minutes("final") == (5, 0)


def test_a_cluster_retired_by_mistake_resumes(history):
    history.snapshot_series(0, 5, SERVICE)
    retire(history, "test")
    history.snapshot(10, SERVICE)

    assert history.core_minutes() == (10, 0)
    assert history.rows(NAMES) == [("test", 3)]


def test_a_snapshot_in_a_retired_clusters_sealed_time_stores_nothing(history):
    history.snapshot_series(0, 5, SERVICE)
    retire(history, "test")
    history.snapshot(5 * DAY, cluster="other")

    assert not history.snapshot(10, SERVICE).is_new
    assert history.usage(0, 60, cluster="test").totals.cpu_core_hours == pytest.approx(5 / 60)


def test_retiring_an_unknown_cluster_names_the_known_ones(history):
    history.snapshot(0)

    with pytest.raises(HistoryError, match=r"no cluster 'tset'.*test"):
        retire(history, "tset")


def test_the_time_zone_is_fixed_per_database(history):
    history.settings = {"time_zone": "Asia/Tokyo"}
    history.snapshot(0, SERVICE)
    history.settings = {}
    history.snapshot(240, SERVICE)
    assert history.rows("SELECT day, cpu_core_hours FROM daily_usage ORDER BY day") == [
        ("2026-03-02", 3),
        ("2026-03-03", 1),
    ]

    history.settings = {"time_zone": "UTC"}
    with pytest.raises(ConfigError, match="Set time_zone to Asia/Tokyo"):
        history.snapshot(245)

"""Sealing and pruning. Times are minutes after noon on 2 March."""

import pytest

from report.errors import HistoryError
from tests.support.builders import minutes, node, pod, quota, stamp
from tests.support.history import DAY

MIDNIGHT = 12 * 60
SEAL = MIDNIGHT + 2 * DAY
SERVICE = pod("service", requests={"cpu": "1"})
DAYS = "SELECT day, final, SUM(cpu_core_hours) FROM daily_usage GROUP BY day, final ORDER BY day"


def job(name, started, finished):
    return pod(name, requests={"cpu": "1"}, started=minutes(started), finished=minutes(finished))


def test_a_snapshot_48_hours_past_its_end_seals_a_day_with_the_same_figures(history):
    history.snapshot(0, SERVICE)
    history.snapshot(SEAL - 1, SERVICE)
    assert history.rows(DAYS)[0] == ("2026-03-02", False, 12)
    assert not history.usage(0, MIDNIGHT).final

    history.snapshot(SEAL, SERVICE)
    assert history.rows(DAYS) == [
        ("2026-03-02", True, 12),
        ("2026-03-03", False, 24),
        ("2026-03-04", False, 24),
    ]
    assert history.rows("SELECT final, node_hours FROM daily_nodes ORDER BY day")[0] == (True, 12)
    assert history.usage(0, MIDNIGHT).final


def test_only_a_whole_snapshot_seals(history):
    history.snapshot(0, SERVICE)
    history.snapshot(SEAL, whole=False)
    history.snapshot(SEAL + 5, SERVICE)

    assert history.rows(DAYS)[0] == ("2026-03-02", True, 12)


def test_pods_that_are_seen_late_are_clipped_to_unsealed_time(history):
    history.snapshot(0)
    history.snapshot(SEAL)
    history.snapshot(SEAL + 5, job("sealed", 10, 20), job("across", MIDNIGHT - 60, MIDNIGHT + 30))

    assert history.rows(DAYS) == [("2026-03-03", False, 0.5)]
    assert history.usage(0, SEAL).totals.cpu_core_hours == 0.5


def test_a_finished_pod_that_stays_listed_for_months_is_counted_once(history):
    history.snapshot(0)
    history.snapshot_series(60, 120 * DAY, job("done", 10, 40), step=20 * DAY)

    assert history.rows(DAYS) == [("2026-03-02", True, 0.5)]
    assert history.rows("SELECT pod FROM pod_lifetimes") == []


def test_pruning_changes_no_total_and_drops_no_open_lifetime(history):
    history.settings = {"keep_lifetimes_days": 1, "keep_samples_days": 1, "keep_hourly_days": 3}
    history.snapshot(0, SERVICE, nodes=[node(), node("short-lived")])
    history.snapshot(5, SERVICE, job("done", 1, 4))
    history.snapshot(SEAL, SERVICE)
    sealed = history.rows(DAYS)[0]
    history.snapshot_series(SEAL + DAY, SEAL + 5 * DAY, SERVICE, step=DAY)

    assert history.rows(DAYS)[0] == sealed == ("2026-03-02", True, 12.05)
    assert history.usage(-MIDNIGHT, MIDNIGHT).totals.cpu_core_hours == pytest.approx(12.05)
    assert history.rows("SELECT pod, started_at FROM pod_lifetimes") == [("service", stamp(minutes(0)))]
    assert (
        history.rows("SELECT node FROM node_lifetimes")
        == history.rows("SELECT node FROM census_nodes")
        == [("node-a",)]
    )
    assert history.rows("SELECT COUNT(*) FROM node_history") == [(2,)]
    assert history.rows("SELECT COUNT(*) FROM hourly_nodes") == [(3,)]


def test_unsealed_lifetimes_outlast_a_short_retention(history):
    history.settings = {"keep_lifetimes_days": 1}
    history.snapshot(0)
    history.snapshot_series(5, 2 * DAY + 5, job("done", 1, 4), step=DAY)

    assert history.core_minutes() == (3, 0)


def test_a_range_adds_sealed_days_and_the_lifetimes_at_its_edges(history):
    history.snapshot(0, SERVICE)
    history.snapshot(6 * DAY, SERVICE)

    assert history.usage(90, 5 * DAY + 30).totals.cpu_core_hours == pytest.approx(5 * 24 - 1)
    assert history.usage(90, 120).totals.cpu_core_hours == pytest.approx(0.5)
    assert history.usage(90, 5 * DAY + 30).nodes[0].node_hours == pytest.approx(5 * 24 - 1)


def test_part_of_a_day_whose_lifetimes_are_pruned_is_rejected(history):
    history.snapshot(0)
    history.snapshot(60, job("done", 10, 40))
    history.snapshot(60 * DAY)

    with pytest.raises(HistoryError, match=r"only as daily totals.*midnight"):
        history.usage(20, 2 * DAY)


def test_days_past_their_own_retention_are_rejected_not_shown_as_zero(history):
    history.settings = {"keep_lifetimes_days": 1, "keep_daily_days": 5}
    history.snapshot(0)
    history.snapshot(60, job("done", 10, 40))
    history.snapshot(10 * DAY)

    assert history.rows(DAYS) == []
    with pytest.raises(HistoryError, match="within what is kept"):
        history.usage(-MIDNIGHT, MIDNIGHT)


def test_an_hour_that_is_over_is_rolled_up_from_its_whole_snapshots(history):
    history.snapshot(0, SERVICE)
    history.snapshot(20, SERVICE, pod("burst", requests={"cpu": "2"}))
    history.snapshot(40, whole=False)
    history.snapshot_series(60, 65, SERVICE)

    figures = "hour, sample_count, mean_cpu_request_cores, peak_cpu_request_cores, mean_pod_count"
    expected = [(stamp(minutes(0)), 2, 2, 3, 2)]
    assert history.rows(f"SELECT {figures} FROM hourly_nodes") == expected
    assert history.rows(f"SELECT {figures} FROM hourly_namespaces WHERE namespace = 'default'") == expected


def test_a_day_keeps_each_quotas_last_limit_and_highest_use(history):
    for minute, hard, used in ((0, "10", "9500m"), (5, "20", "4"), (DAY, "20", "1")):
        history.snapshot(minute, quota("team", hard={"cpu": hard}, used={"cpu": used}))

    assert history.rows("SELECT day, resource, hard, peak_used FROM daily_quotas ORDER BY day") == [
        ("2026-03-02", "cpu", 20, 9.5),
        ("2026-03-03", "cpu", 20, 1),
    ]

"""Compare the history with a simulated cluster's true hours. `benchmarks/accuracy.py` runs longer trials."""

from datetime import timedelta

import pytest

from benchmarks.accuracy import run_trial
from report.simulator.presets import AIRFLOW_DELETES, PLATFORM

pytestmark = pytest.mark.slow


def run_checked_trial(scenario, tmp_path, *, hours, minutes, watch="never"):
    length, interval = timedelta(hours=hours), timedelta(minutes=minutes)
    trial = run_trial(
        scenario, seed=4, length=length, interval=interval, database=str(tmp_path / "census.db"), watch=watch
    )
    for row in trial.usage.namespaces:
        observed = row.hours.cpu_core_hours - row.hours.cpu_core_hours_estimated
        assert observed <= trial.truth[row.namespace] + 1e-9, row.namespace
    return trial


def codes(trial):
    return [notice.code for notice in trial.usage.notices]


def test_work_that_leaves_a_trace_is_placed_within_3_percent(tmp_path):
    trial = run_checked_trial(PLATFORM, tmp_path, hours=12, minutes=5)

    assert trial.misplaced(trial.counted) <= 0.03 < trial.misplaced(trial.sampled)
    assert trial.worst(trial.counted)[1] == pytest.approx(0, abs=0.10)
    assert "vanishing_runs" not in codes(trial)


def test_work_that_leaves_no_trace_is_reported_and_caught_by_one_minute_snapshots(tmp_path):
    trial = run_checked_trial(AIRFLOW_DELETES, tmp_path, hours=2, minutes=1)

    assert trial.misplaced(trial.counted) <= 0.03
    assert "vanishing_runs" in codes(trial)


def test_watching_every_minute_places_work_that_leaves_no_trace_within_0_2_percent(tmp_path):
    trial = run_checked_trial(AIRFLOW_DELETES, tmp_path, hours=2, minutes=5, watch="always")

    assert trial.misplaced(trial.counted) < 0.002
    assert trial.usage.totals.cpu_core_hours_estimated < 0.01 * trial.usage.totals.cpu_core_hours
    assert {"vanishing_runs", "unwatched_time", "unseen_nodes"}.isdisjoint(codes(trial))

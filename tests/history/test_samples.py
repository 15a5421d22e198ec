"""Real usage in the history. Times are minutes after noon on 2 March."""

from tests.support.billing import node_metrics, pod_metrics, team_pod
from tests.support.builders import namespace
from tests.support.history import DAY
from tests.support.spark import driver

GIB = 2**30
FIGURES = "sample_count, mean_cpu_usage_cores, peak_cpu_usage_cores, mean_memory_usage_bytes, cpu_efficiency"


def replica(name, team):
    owner = {"kind": "StatefulSet", "name": "db", "controller": True}
    return team_pod(name, team, metadata={"ownerReferences": [owner]})


def test_a_workload_keeps_a_daily_mean_and_peak_of_its_pods_together(history):
    pods = [replica("db-0", "a"), replica("db-1", "b")]
    history.snapshot(0, *pods, pod_metrics("db-0", ("100m", "1Gi")), pod_metrics("db-1", ("700m", "1Gi")))
    history.snapshot(5, *pods, pod_metrics("db-0", ("300m", "2Gi")), pod_metrics("db-1", ("100m", "2Gi")))
    history.snapshot(10, *pods)  # Missing metrics do not count as zero usage.
    history.snapshot(15, *pods, pod_metrics("db-0", ("9", "9Gi")), whole=False)
    usage = history.usage(0, 60)

    assert history.rows(f"SELECT {FIGURES} FROM daily_real_usage") == [(2, 0.6, 0.8, 3 * GIB, 0.3)]
    assert [(row.team, row.mean_cpu_usage_cores) for row in usage.workloads] == [("a", 0.2), ("b", 0.4)]
    assert {(row.peak_cpu_usage_cores, row.peak_memory_usage_bytes) for row in usage.workloads} == {
        (0.8, 4 * GIB)
    }
    assert [(row.team, row.cpu_efficiency) for row in usage.teams] == [("a", 0.2), ("b", 0.4)]


def test_a_namespace_averages_over_all_measured_snapshots_and_a_run_only_over_its_own(history):
    other = [team_pod("p"), pod_metrics("p", ("1", "1Gi"))]
    history.snapshot(
        0, *other, driver(started=0), pod_metrics("etl-driver", ("500m", "704Mi"), namespace="spark")
    )
    history.snapshot(5, *other)
    usage = history.usage(0, DAY)

    assert [(row.namespace, row.mean_cpu_usage_cores) for row in usage.namespaces] == [
        ("default", 1),
        ("spark", 0.25),
    ]
    # A driver alone says nothing about a run's efficiency.
    assert (usage.runs[0].mean_cpu_usage_cores, usage.runs[0].memory_efficiency) == (0.5, None)
    assert history.rows(f"SELECT {FIGURES} FROM spark_run_real_usage") == [(1, 0.5, 0.5, 704 * 2**20, None)]


def test_samples_hold_real_usage_or_null_without_metrics(history):
    history.snapshot(0, team_pod("p"), pod_metrics("p", ("250m", "1Gi")), node_metrics("node-a", "1", "2Gi"))
    history.snapshot_series(5, 65, team_pod("p"), step=60)

    columns = "cpu_usage_cores, memory_usage_bytes, cpu_efficiency"
    assert history.rows(f"SELECT {columns}, cpu_usage_fraction FROM node_history ORDER BY taken_at")[:2] == [
        (1, 2 * GIB, 0.25, 0.25),
        (None,) * 4,
    ]
    query = f"SELECT {columns}, cpu_unused_cores FROM namespace_history WHERE namespace = 'default' ORDER BY taken_at"
    assert history.rows(query)[:2] == [(0.25, GIB, 0.25, 0.75), (None,) * 4]
    assert history.rows("SELECT mean_cpu_usage_cores, peak_memory_usage_bytes FROM hourly_nodes") == [
        (1, 2 * GIB)
    ]


def test_without_metrics_a_period_claims_no_usage(history):
    history.snapshot_series(0, 5, team_pod("p"))
    usage = history.usage(0, 60)

    assert {row.cpu_efficiency for row in (*usage.namespaces, *usage.workloads, *usage.teams)} == {None}
    assert usage.namespaces[0].mean_cpu_usage_cores is usage.workloads[0].peak_cpu_usage_cores is None


def test_a_namespace_without_pods_uses_nothing_in_its_hourly_mean(history):
    always = [namespace("spark"), team_pod("p"), pod_metrics("p", ("1", "1Gi"))]
    history.snapshot(
        0, *always, driver(started=0), pod_metrics("etl-driver", ("500m", "1Gi"), namespace="spark")
    )
    history.snapshot_series(30, 60, *always, step=30)

    figures = "mean_cpu_request_cores, mean_cpu_usage_cores"
    assert history.rows(f"SELECT {figures} FROM hourly_namespaces WHERE namespace = 'spark'") == [(0.5, 0.25)]

from datetime import timedelta

import pytest
from msgspec.structs import replace

from report.findings import RULES, period_findings
from report.tables.advice import PoolAdviceRow, RequestCosts
from report.tables.period import ContainerFailureRow, Hours, NodePoolPeakRow, SparkApplicationRow
from report.tables.runs import Comparison, Usual
from report.tables.snapshot.node_pools import build_pool_peak
from tests.support.outcomes import recorded_run
from tests.support.pages import END, START, busy_objects, pool, priced_week, snapshot_report, week, workload

CPU, MEMORY = "cpu_requests_above_usage", "memory_requests_above_usage"
HEAD = {
    "period_start": START,
    "period_end": END,
    "final": True,
    "cluster": "test",
    "namespace": "shop",
    "team": "a",
}
THREE_TIMES_THE_USUAL = Comparison(
    recorded_run(1, core_hours=3), Usual(5, seconds=600, core_hours=1, cost=None)
)


def week_with_failure(*workloads, **counts):
    row = ContainerFailureRow(**HEAD, workload_kind="Deployment", workload="web", container="app", **counts)
    return replace(week(list(workloads)), failures=[row])


def week_with_runs(**cells):
    row = SparkApplicationRow(**HEAD, workload="etl", hours=Hours(), run_count=7, **cells)
    return replace(week([]), applications=[row])


def week_with_idle_cost(idle, *, saving):
    cells = dict.fromkeys(PoolAdviceRow.__struct_fields__) | {"cluster": "test", "cost": 100}
    return priced_week(
        {}, pool_advice=[PoolAdviceRow(**cells | {"idle_cost": idle, "monthly_node_saving": saving})]
    )


def week_with_pool_peak(percent):
    peak = build_pool_peak("spark", "cpu", hard=100_000, peak=percent * 1000)
    row = NodePoolPeakRow(period_start=START, period_end=END, final=True, cluster="test", peak=peak)
    return replace(week([]), node_pools=[row])


CASES = {
    "unknown real usage gives no finding": (week([workload("web", 100)]), []),
    "30% used is enough": (week([workload("web", 100, cpu_efficiency=0.3)]), []),
    "29% used is too little": (week([workload("web", 100, cpu_efficiency=0.29)]), [(CPU, "high")]),
    "zero used is not unknown": (week([workload("web", 100, cpu_efficiency=0)]), [(CPU, "high")]),
    "a twentieth of the cluster": (
        week([workload("a", 5, cpu_efficiency=0), workload("b", 95)]),
        [(CPU, "medium")],
    ),
    "a hundredth is not reported": (week([workload("a", 1, cpu_efficiency=0), workload("b", 99)]), []),
    "memory is judged separately": (
        week([workload("web", 100, gib_hours=50, cpu_efficiency=0.9, memory_efficiency=0.1)]),
        [(MEMORY, "high")],
    ),
    "GPUs mostly requested": (week([workload("a", 1, gpu_hours=76)], nodes=[pool(gpu_hours=100)]), []),
    "a quarter idle": (
        week([workload("a", 1, gpu_hours=75)], nodes=[pool(gpu_hours=100)]),
        [("idle_gpus", "medium")],
    ),
    "half idle": (
        week([workload("a", 1, gpu_hours=50)], nodes=[pool(gpu_hours=100)]),
        [("idle_gpus", "high")],
    ),
    "a fifth of the nodes' cost is idle": (week_with_idle_cost(20, saving=50), []),
    "half is idle": (week_with_idle_cost(50, saving=50), [("idle_capacity", "high")]),
    "half is idle, but no node can go": (week_with_idle_cost(50, saving=0), [("idle_capacity", "low")]),
    "an OOM kill": (week_with_failure(oom_kill_count=1), [("oom_kills", "medium")]),
    "many JVM heap errors": (week_with_failure(heap_exhaustion_count=3), [("oom_kills", "high")]),
    "an OOM-killed workload is not oversized": (
        week_with_failure(workload("web", 100, cpu_efficiency=0, memory_efficiency=0), oom_kill_count=1),
        [("oom_kills", "medium")],
    ),
    "restarts outside a loop": (week_with_failure(restart_count=50), []),
    "a crash loop": (
        week_with_failure(restart_count=5, crash_loop_restart_count=5),
        [("crash_loops", "high")],
    ),
    "a failed run": (week_with_runs(failed_count=1), [("failing_runs", "medium")]),
    "runs that keep failing": (
        week_with_runs(failed_count=3, last_run_failed=True),
        [("failing_runs", "high")],
    ),
    "a run far above the usual": (
        week_with_runs(unusual=[THREE_TIMES_THE_USUAL]),
        [("unusual_runs", "medium")],
    ),
    "a NodePool at 89% of its limit": (week_with_pool_peak(89), []),
    "a NodePool at 90% of its limit": (week_with_pool_peak(90), [("pool_near_limit", "medium")]),
    "another cluster's rows": (week([workload("web", 100, cpu_efficiency=0, cluster="other")]), []),
}


@pytest.mark.parametrize(("report", "expected"), CASES.values(), ids=CASES)
def test_a_period_gives_the_expected_findings(report, expected):
    findings = period_findings(report, "test", None)
    assert [(finding.code, finding.severity) for finding in findings] == expected
    assert all(finding.as_of is None for finding in findings)


def test_every_rule_for_periods_has_a_case():
    tested = {code for _, expected in CASES.values() for code, _ in expected}
    assert tested == {rule.code for rule in RULES if rule.check_period}


def test_evidence_gives_the_unused_hours_and_what_they_cost():
    rows = [
        workload("small", 100, cpu_efficiency=0.1, cost=10.5),
        workload("large", 500, cpu_efficiency=0.2, cost=1000),
        workload("busy", 400, cpu_efficiency=0.9, cost=7),
    ]
    costs = [
        RequestCosts("test", row.team, "shop", row.workload_kind, row.workload, row.cost / 2, 1)
        for row in rows[1:]
    ]
    [finding] = period_findings(replace(priced_week({}), workloads=rows, request_costs=costs), "test", None)
    assert finding.title == "2 workloads used under 30% of the CPU they requested"
    assert finding.evidence == (
        "This applies to shop/large (20%), shop/small (10%). "
        "About 490 core-hours went unused, which is 49% of all that were requested. "
        "The unused part cost 400.00 EUR."
    )


@pytest.mark.parametrize(
    ("taken_at", "shown"),
    [
        (START - timedelta(seconds=1), False),
        (START, True),
        (END + timedelta(hours=49), True),
        (END + timedelta(days=3, seconds=1), False),
    ],
)
def test_a_snapshot_counts_only_near_the_period(taken_at, shown):
    findings = period_findings(week([]), "test", snapshot_report(busy_objects(), at=taken_at))
    assert ("sick_nodes" in [finding.code for finding in findings]) is shown


def test_a_snapshots_findings_state_their_local_time_and_follow_the_periods_own():
    report = week([workload("web", 100, cpu_efficiency=0)], time_zone="Asia/Tokyo")
    first, *rest = period_findings(report, "test", snapshot_report(busy_objects()))
    assert first.code == CPU
    assert {finding.evidence[:28] for finding in rest} == {"As of Mon 2026-03-02 21:00: "}
    assert "idle_gpus" not in [finding.code for finding in rest]


def test_with_several_clusters_a_title_names_its_cluster():
    report = week([workload("web", 100, cpu_efficiency=0)])
    report = replace(report, coverage=replace(report.coverage, clusters=report.coverage.clusters * 2))
    [finding] = period_findings(report, "test", None)
    assert finding.title.startswith("test: 1 workload used")

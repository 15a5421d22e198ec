from datetime import timedelta

import pytest
from msgspec.structs import replace

from report.findings import period_findings
from tests.support.pages import END, START, busy_objects, pool, present, priced_week, week, workload

CPU, MEMORY = "cpu_requests_above_usage", "memory_requests_above_usage"
RULES = {
    "unknown usage claims nothing": (week([workload("web", 100)]), []),
    "30% used is enough": (week([workload("web", 100, cpu_efficiency=0.3)]), []),
    "less is not": (week([workload("web", 100, cpu_efficiency=0.29)]), [(CPU, "high")]),
    "nothing used is known": (week([workload("web", 100, cpu_efficiency=0)]), [(CPU, "high")]),
    "a twentieth of the cluster": (
        week([workload("a", 5, cpu_efficiency=0), workload("b", 95)]),
        [(CPU, "medium")],
    ),
    "a hundredth is not worth telling": (week([workload("a", 1, cpu_efficiency=0), workload("b", 99)]), []),
    "memory is judged apart": (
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
    "another cluster's rows": (week([workload("web", 100, cpu_efficiency=0, cluster="other")]), []),
}


@pytest.mark.parametrize(("usage", "expected"), RULES.values(), ids=RULES)
def test_rule(usage, expected):
    found = period_findings(usage, "test", None)
    assert [(each.code, each.severity) for each in found] == expected
    assert all(each.as_of is None for each in found)


def test_evidence_gives_the_unused_hours_and_what_those_workloads_cost():
    rows = [
        workload("small", 100, cpu_efficiency=0.1, cost=10.5),
        workload("large", 500, cpu_efficiency=0.2, cost=1000),
        workload("busy", 400, cpu_efficiency=0.9, cost=7),
    ]
    [found] = period_findings(replace(priced_week({}), workloads=rows), "test", None)
    assert found.title == "2 workloads used under 30% of the CPU they requested"
    assert found.evidence == (
        "shop/large (20%), shop/small (10%). About 490 core-hours went unused, 49% of all requested. "
        "They cost 1,010.50 EUR in all."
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
def test_the_present_counts_only_near_the_period(taken_at, shown):
    found = period_findings(week([]), "test", present(busy_objects(), at=taken_at))
    assert ("sick_nodes" in [each.code for each in found]) is shown


def test_the_present_says_its_time_in_the_periods_zone_and_follows_the_period():
    usage = week([workload("web", 100, cpu_efficiency=0)], time_zone="Asia/Tokyo")
    first, *rest = period_findings(usage, "test", present(busy_objects()))
    assert first.code == CPU
    assert {each.evidence[:28] for each in rest} == {"As of Mon 2026-03-02 21:00: "}
    assert "idle_gpus" not in [each.code for each in rest]


def test_with_several_clusters_a_title_names_its_own():
    usage = week([workload("web", 100, cpu_efficiency=0)])
    usage = replace(usage, coverage=replace(usage.coverage, clusters=usage.coverage.clusters * 2))
    [found] = period_findings(usage, "test", None)
    assert found.title.startswith("test: 1 workload used")

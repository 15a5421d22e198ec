import random
import string

import pytest

from report.workloads.names import strip_run_suffix
from tests.support.inventories import census_of
from tests.workloads.objects import driver, labelled, owner


@pytest.mark.parametrize(
    "suffix",
    [
        "a1b2c3d4",
        "qzxkvbnw",
        "x7k2p",
        "1772452800000000000",
        "29540880",
        "20260301",
        "2026-03-01",
        "20260301t120000",
        "20260301t120000-2",
        "2026-03-01-12-00-00",
        "20260301-k3j9x0aa",
        "20260301-73920184",
        "0f8fad5b-d9cb-469f-a165-70867728950e",
        "9b1deb4d3b7d4bad",
    ],
)
def test_a_run_suffix_is_stripped(suffix):
    assert strip_run_suffix(f"daily-pipeline-{suffix}") == "daily-pipeline"


@pytest.mark.parametrize(
    "name",
    [
        "sales-backfill",
        "hr-employee",
        "etl-region01",
        "etl-v2",
        "shard-12",
        "load-mssql",
        "load-dynamodb",
        "bench-tpcds",
        "sales-regional",
        "a1b2c3d4",
        "tpc-2024",
    ],
)
def test_words_and_small_numbers_are_kept(name):
    assert strip_run_suffix(name) == name


POD_BUILDERS = {
    "Spark": driver,
    "Job": lambda name, **fields: labelled(
        f"{name}-x7k2p", {}, owners=[owner("Job", name, api_version="batch/v1")], **fields
    ),
    "bare pod": lambda name, **fields: labelled(name, {}, **fields),
}


def workloads(pods):
    by_pod = census_of(pods).attribution.by_pod
    return {(pod.namespace, attribution.workload.name) for pod, attribution in by_pod.items()}


@pytest.mark.parametrize("build", POD_BUILDERS.values(), ids=POD_BUILDERS)
def test_three_thousand_runs_are_as_many_workloads_as_there_are_jobs(build):
    choose, characters = random.Random(0).choices, string.ascii_lowercase + string.digits
    names = [f"job{number % 30}-{''.join(choose(characters, k=8))}" for number in range(3000)]
    assert any(strip_run_suffix(name) == name for name in names)
    pods = [*map(build, names), build("job1-backfill"), build("job1-regional", namespace="other")]
    assert workloads(pods) == {
        *(("default", f"job{number}") for number in range(30)),
        ("default", "job1-backfill"),
        ("other", "job1-regional"),
    }


@pytest.mark.parametrize("suffixes", [["k3j9x0aa", "qzxkvbnw"], [f"2026030{day}" for day in range(1, 10)]])
def test_a_word_is_kept_beside_dates_or_a_few_random_suffixes(suffixes):
    pods = [driver(f"sales-{suffix}") for suffix in (*suffixes, "regional")]
    assert workloads(pods) == {("default", "sales"), ("default", "sales-regional")}


@pytest.mark.parametrize(
    ("name", "pattern", "stripped"),
    [
        ("sales-backfill", r"-[a-z0-9]{8}", "sales"),
        ("etl-run-12", r"(?i)-RUN-\d+$", "etl"),
        ("etl-run-12-x", r"-run-\d+", "etl-run-12-x"),
        ("etl-a1b2c3d4", "", "etl-a1b2c3d4"),
        ("etl-12", r"\d+", "etl"),
    ],
)
def test_a_configured_pattern_replaces_the_rule_and_matches_at_the_end(name, pattern, stripped):
    assert strip_run_suffix(name, pattern) == stripped

"""`spark.csv`."""

import msgspec
import pytest

from report.tables.snapshot.spark import SparkRow, spark_rows
from tests.support.builders import minutes, pod, quota, stamp
from tests.support.inventories import census_of
from tests.workloads.objects import MIB, application, connect, driver, executor, placeholder, schedule


def only_row(objects, **fields):
    (row,) = spark_rows(census_of(objects, **fields))
    return row


def test_a_run_shows_declared_beside_held():
    cr = application(executor={"instances": 4, "memory": "8g", "cores": 2, "coreLimit": "3"})
    row = only_row([cr, driver(), executor(1), executor(2, node=None), placeholder(1)])
    assert (row.run_id, row.application_id, row.age_seconds) == ("sub-etl-1", "spark-etl-1", 1800)
    assert (row.executors_declared, row.executors_running, row.executors_pending) == (4, 1, 1)
    assert (row.driver_cpu_limit_cores, row.executor_cpu_limit_cores) == (None, 3)
    assert (row.pod_count, row.placeholder_count, row.size.cpu_request_cores) == (3, 1, 3)
    assert (row.unlaunched_cpu_cores, row.executor_memory_overhead_bytes) == (2, 819 * MIB)
    assert row.memory_overhead_fraction == (384 + 4 * 819) / (1408 + 4 * 9011)


def test_an_invalid_size_is_empty_and_the_row_says_why():
    row = only_row([application(state=None, executor={"memory": "1.5g"})])
    assert (row.executor_memory_request_bytes, row.unlaunched_cpu_cores, row.memory_overhead_fraction) == (
        None,
    ) * 3
    assert (row.state, row.run_id, row.problem) == ("NEW", None, "refused_spec")
    assert "spark.executor.memory (1.5g)" in row.detail


def test_pod_figures_are_empty_when_pods_were_not_read():
    row = only_row([application()], unread=("pods",))
    assert (row.pod_count, row.executors_running, row.size.cpu_request_cores, row.unlaunched_cpu_cores) == (
        None,
    ) * 4


@pytest.mark.parametrize(
    ("fields", "next_run"),
    [
        ({}, minutes(14 * 60)),
        ({"status": {"nextRun": stamp(minutes(7))}}, minutes(7)),
        ({"status": {"nextRun": stamp(minutes(7))}, "suspend": True}, None),
        ({"status": {"scheduleState": "FailedValidation"}}, None),
    ],
    ids=["computed", "from the operator's status", "suspended", "invalid"],
)
def test_a_schedule_shows_its_next_run_unless_it_is_suspended_or_invalid(fields, next_run):
    row = only_row([schedule(**fields)])
    assert (row.next_run_at, row.next_run_cpu_cores, row.pod_count) == (next_run, next_run and 4, None)


HIGH = {"scopeSelector": {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "Exists"}]}}
FITS = {
    "no quota": ([], True),
    "exactly": ([quota("q", hard={"cpu": "10"}, used={"cpu": "6"})], True),
    "a millicore short": ([quota("q", hard={"cpu": "10"}, used={"cpu": "6001m"})], False),
    "memory with its overhead": ([quota("q", hard={"memory": "5Gi"}, used={"memory": "0"})], False),
    "too many pods": ([quota("q", hard={"pods": "3"}, used={"pods": "0"})], False),
    "another namespace's": ([quota("q", hard={"cpu": "1"}, used={"cpu": "1"}, namespace="other")], True),
    "out of scope": ([quota("q", hard={"cpu": "1"}, used={"cpu": "1"}, spec=HIGH)], True),
    "without a status, the listed pods are its use": ([quota("q", hard={"cpu": "4"})], True),
    "without a status, too small": ([quota("q", hard={"cpu": "3"})], False),
    "a limit that the pods do not set": (
        [quota("q", hard={"limits.cpu": "9"}, used={"limits.cpu": "0"})],
        None,
    ),
    "an unreadable quota": ([quota("q", hard={"cpu": "lots"})], None),
}


@pytest.mark.parametrize(("quotas", "fits"), FITS.values(), ids=FITS)
def test_the_next_run_is_checked_against_the_quotas(quotas, fits):
    row = only_row([schedule(), *quotas])
    assert row.next_run_fits_quota is fits
    assert (row.detail is None) == bool(fits)


@pytest.mark.parametrize(("held", "fits"), [("1", True), ("99", False)])
def test_a_quota_without_a_status_is_charged_for_the_listed_pods(held, fits):
    resource = schedule()
    other = pod("other", namespace=resource["metadata"].get("namespace", "default"), requests={"cpu": held})
    assert only_row([resource, other, quota("q", hard={"cpu": "100"})]).next_run_fits_quota is fits


def test_the_fit_is_unknown_when_quotas_were_not_read():
    assert only_row([schedule()], unread=("resourcequotas",)).next_run_fits_quota is None


def test_rows_are_sorted_and_survive_json():
    rows = spark_rows(census_of([connect(), application("b"), driver("a"), schedule()]))
    assert [row.name for row in rows] == ["nightly", "a", "b", "sql"]
    assert msgspec.json.decode(msgspec.json.encode(rows), type=list[SparkRow]) == rows

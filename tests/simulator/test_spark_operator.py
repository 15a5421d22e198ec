from collections import defaultdict
from dataclasses import replace
from datetime import datetime, timedelta

import pytest
from cronsim import CronSim

from report.simulator.clock import DAY, HOUR
from report.simulator.presets import AIRFLOW_DELETES, PLATFORM
from report.simulator.scenario import SparkJob
from tests.simulator.manifests import (
    START,
    held,
    label,
    last_versions,
    of_kind,
    requests,
    simulate,
    state,
    uid,
    watch,
)

pytestmark = pytest.mark.slow

JOB = SparkJob("ingest", "etl", "apply", HOUR, 0, (300, 300), 3, failure_rate=0)


def one_job(**changes):
    return replace(PLATFORM, services=(), cron_jobs=(), notebooks=(), spark_jobs=(replace(JOB, **changes),))


def pods_in_role(objects, role):
    return [pod for pod in of_kind(objects, "Pod") if label(pod, "spark-role") == role]


@pytest.mark.parametrize(
    ("heap", "python", "mib"),
    [
        ("512m", False, 896),
        ("1g", False, 1408),
        ("4g", False, 4505),
        ("8g", False, 9011),
        ("2g", True, 2867),
        ("8g", True, 11468),
    ],
)
def test_pods_are_the_size_that_spark_makes_of_the_spec(heap, python, mib):
    scenario = one_job(memory=heap, driver_memory=heap, python=python, cores=4, request_millicores=3500)
    objects = simulate(scenario, hours=1).objects_at(START + timedelta(minutes=5))
    (spec,) = [item["spec"] for item in of_kind(objects, "SparkApplication")]
    assert (spec["driver"]["memory"], spec["executor"]["memory"]) == (heap, heap)
    assert (spec["executor"]["coreRequest"], spec["executor"]["instances"]) == ("3500m", 3)
    assert spec["mainApplicationFile"].endswith(".py") == python
    assert [requests(pod) for pod in pods_in_role(objects, "driver")] == [(1000, mib, 0)]
    assert [requests(pod) for pod in pods_in_role(objects, "executor")] == [(3500, mib, 0)] * 3


def test_run_goes_through_the_operators_states_and_leaves_only_its_driver():
    simulation = simulate(one_job(launcher="schedule", every=DAY, offset=60), hours=0.25)
    states, executors = [], {}
    for _, objects in watch(simulation, seconds=1):
        states += [state(item) for item in of_kind(objects, "SparkApplication")]
        executors |= {pod["metadata"]["name"]: pod for pod in pods_in_role(objects, "executor")}
    assert list(dict.fromkeys(states)) == ["", "SUBMITTED", "RUNNING", "SUCCEEDING", "COMPLETED"]

    (application,), (driver,) = of_kind(objects, "SparkApplication"), pods_in_role(objects, "driver")
    status = application["status"]
    assert not pods_in_role(objects, "executor")
    assert status["executorState"].keys() == executors.keys()
    assert set(status["executorState"].values()) <= {"COMPLETED", "FAILED"}
    for pod in (driver, *executors.values()):
        assert label(pod, "spark-app-selector") == status["sparkApplicationId"]
        assert label(pod, "sparkoperator.k8s.io/submission-id") == status["submissionID"]
        assert label(pod, "sparkoperator.k8s.io/scheduled-app-name") == "etl"
        assert pod["metadata"]["ownerReferences"][0]["uid"] == uid(application if pod is driver else driver)
    first_executor = min(pod["status"]["startTime"] for pod in executors.values())
    finished = driver["status"]["containerStatuses"][0]["state"]["terminated"]["finishedAt"]
    assert status["lastSubmissionAttemptTime"] < driver["status"]["startTime"] < first_executor < finished
    assert finished <= status["terminationTime"]


def test_failed_run_is_rerun_under_the_same_name():
    simulation = simulate(one_job(failure_rate=1, retries=2, offset=60), hours=0.9)
    objects = last_versions(simulation, seconds=10)
    application = of_kind(objects, "SparkApplication")[-1]
    drivers = [pod for pod in pods_in_role(objects, "driver") if uid(application) in str(pod["metadata"])]
    assert (state(application), application["status"]["executionAttempts"]) == ("FAILED", 3)
    assert [pod["metadata"]["name"] for pod in drivers] == ["etl-driver"] * 3
    assert len({label(pod, "spark-app-selector") for pod in drivers}) == 3
    assert len(application["status"]["executorState"]) == 3


def test_lost_executor_is_replaced_under_a_new_id():
    objects = simulate(one_job(executors=10, seconds=(9 * DAY, 9 * DAY)), hours=1).objects_at(START)
    (application,) = of_kind(objects, "SparkApplication")
    states = list(application["status"]["executorState"].values())
    assert states.count("RUNNING") == len(pods_in_role(objects, "executor")) == 10
    assert states.count("FAILED") == len(states) - 10 > 0


def test_dynamic_executors_come_and_go_within_their_bounds():
    simulation = simulate(one_job(executors=16, min_executors=2, seconds=(9 * DAY, 9 * DAY)), hours=4)
    counts = [
        sum("deletionTimestamp" not in pod["metadata"] for pod in pods_in_role(objects, "executor"))
        for _, objects in watch(simulation, seconds=60)
    ]
    assert 2 <= min(counts) <= 4
    assert 13 <= max(counts) <= 16


def test_platform_has_each_kind_of_spark_work():
    objects = last_versions(simulate(PLATFORM, hours=18), seconds=600)
    executors, lengths = pods_in_role(objects, "executor"), defaultdict(list)
    for item in of_kind(objects, "SparkApplication"):
        if state(item) == "COMPLETED":
            began, ended = (item["status"][key] for key in ("lastSubmissionAttemptTime", "terminationTime"))
            length = datetime.fromisoformat(ended) - datetime.fromisoformat(began)
            lengths[label(item, "sparkoperator.k8s.io/scheduled-app-name")].append(length.total_seconds())
    assert sorted(lengths["compact-events"])[len(lengths["compact-events"]) * 3 // 4] < 300
    assert max(lengths[None]) > 2 * HOUR
    assert any(label(pod, "dag_id") and label(pod, "task_id") for pod in executors)
    assert any(label(pod, "queue") and pod["spec"]["schedulerName"] == "yunikorn" for pod in executors)
    assert any(requests(pod)[2] for pod in executors)
    notebooks = [pod for pod in executors if not label(pod, "sparkoperator.k8s.io/app-name")]
    assert {requests(pod) for pod in notebooks} == {(2000, 9011, 0)}


def test_schedule_names_the_time_of_its_next_run():
    moment = START + timedelta(seconds=1830)
    schedules = of_kind(simulate(PLATFORM, hours=1).objects_at(moment), "ScheduledSparkApplication")
    assert len(schedules) == 8
    for item in schedules:
        expected = next(CronSim(item["spec"]["schedule"], moment))
        assert datetime.fromisoformat(item["status"]["nextRun"]) == expected


def test_deleting_runs_changes_the_listed_objects_but_not_the_true_hours():
    keeps, deletes = simulate(PLATFORM, hours=3), simulate(AIRFLOW_DELETES, hours=3)
    kept, left = keeps.objects_at(keeps.end), deletes.objects_at(keeps.end)
    assert keeps.true_workload_hours(START, keeps.end) == deletes.true_workload_hours(START, keeps.end)
    assert held(kept) == held(left)

    def finished_tasks(objects):
        applications = [item for item in of_kind(objects, "SparkApplication") if state(item) == "COMPLETED"]
        drivers = [pod for pod in pods_in_role(objects, "driver") if pod["status"]["phase"] == "Succeeded"]
        return sum(bool(label(item, "dag_id")) for item in applications + drivers)

    assert finished_tasks(kept) > 30
    assert finished_tasks(left) == 0
    assert len(of_kind(left, "SparkApplication")) < len(of_kind(kept, "SparkApplication")) / 5

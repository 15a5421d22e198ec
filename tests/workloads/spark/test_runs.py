import pytest

from report.census import CensusOptions
from report.workloads.model import RunKey, Workload, WorkloadOptions
from tests.support.builders import minutes, stamp
from tests.support.inventories import census_of
from tests.workloads.objects import (
    MIB,
    OPERATOR,
    application,
    attributions,
    connect,
    driver,
    driver_with_ended_spark,
    executor,
    labelled,
    owner,
    placeholder,
    pod_workload,
)

AIRFLOW = {"dag_id": "sales", "task_id": "load"}
NAME = "load-k3j9x0aa"
PODS = [driver(NAME, labels=AIRFLOW), executor(1, NAME)]


def airflow_cr(state, **fields):
    return application(NAME, state, driver={"labels": AIRFLOW}, **fields)


def only_run(objects, **fields):
    (run,) = census_of(objects, **fields).attribution.runs
    return run


LIFECYCLE = {
    "before the CR has a status": ([airflow_cr(None), *PODS], (), True),
    "before it has Spark's id": (
        [airflow_cr("SUBMITTED", status={"sparkApplicationId": ""}), *PODS],
        (),
        True,
    ),
    "running": ([airflow_cr("RUNNING"), *PODS], (), True),
    "when only an executor is left": ([airflow_cr("FAILING"), PODS[1]], (), True),
    "when no pod is left": ([airflow_cr("COMPLETED")], (), True),
    "when a rerun is about to start": ([airflow_cr("PENDING_RERUN"), *PODS], (), False),
    "when the spec has changed": ([airflow_cr("INVALIDATING"), *PODS], (), False),
    "when the CR is deleted": (PODS, (), False),
    "when the CR is forbidden": (PODS, ("sparkapplications",), False),
}


@pytest.mark.parametrize(("objects", "unread", "has_cr"), LIFECYCLE.values(), ids=LIFECYCLE)
def test_a_run_keeps_its_key_and_workload(objects, unread, has_cr):
    census = census_of(objects, unread=unread)
    (run,) = census.attribution.runs
    expected = (RunKey("default", f"sub-{NAME}-1"), Workload("SparkApplication", "sales/load"))
    assert (run.key, run.workload, run.has_cr) == (*expected, has_cr)
    assert all(
        (attribution.run, attribution.workload) == expected for attribution in attributions(census).values()
    )


def test_a_rerun_is_another_run_of_the_same_workload():
    old, new = census_of([application(run="2"), executor(1), driver(run="2")]).attribution.runs
    assert (old.key.run_id, old.has_cr, old.finished, old.executor_size) == ("sub-etl-1", False, True, None)
    assert (new.key.run_id, new.has_cr, new.finished) == ("sub-etl-2", True, False)
    assert old.workload == new.workload


def test_a_reruns_driver_is_found_before_the_status_names_it():
    run = only_run(
        [application(state="PENDING_RERUN", status={"executorState": {"e": "FAILED"}}), driver(run="2")]
    )
    assert (run.key.run_id, run.has_cr, run.state, run.executor_states) == ("sub-etl-2", True, "RUNNING", {})


def test_a_new_cr_does_not_adopt_the_pods_of_a_deleted_one_of_its_name():
    cr = application(state=None, metadata={"creationTimestamp": stamp(minutes(-1))})
    assert not only_run([cr, driver(metadata={"creationTimestamp": stamp(minutes(-9))})]).has_cr


NO_SUBMISSION = {OPERATOR + "submission-id": None}
FALLBACKS = {
    "pods without a submission id": ({}, NO_SUBMISSION, "sub-etl-1"),
    "pods without any operator label": ({}, NO_SUBMISSION | {OPERATOR + "app-name": None}, "sub-etl-1"),
    "pods without any id": ({}, NO_SUBMISSION | {"spark-app-selector": None}, "sub-etl-1"),
    "a CR without a submission id": ({"submissionID": ""}, {}, "spark-etl-1"),
    "a CR without any id": ({"submissionID": "", "sparkApplicationId": ""}, {}, "sub-etl-1"),
}


@pytest.mark.parametrize(("status", "labels", "run_id"), FALLBACKS.values(), ids=FALLBACKS)
def test_pods_and_cr_are_one_run_despite_missing_ids(status, labels, run_id):
    run = only_run([application(status=status), driver(labels=labels), executor(1, labels=labels)])
    assert (run.key.run_id, run.has_cr) == (run_id, True)


def test_the_same_name_in_another_namespace_is_another_run():
    runs = census_of([application(), driver(namespace="other")]).attribution.runs
    assert [(run.key.namespace, run.has_cr) for run in runs] == [("default", True), ("other", False)]


def test_a_finished_cr_without_pods_reports_its_times_sizes_and_executors():
    status = {"terminationTime": stamp(minutes(-5)), "executorState": {"e-1": "COMPLETED"}}
    run = only_run([application(state="COMPLETED", status=status)])
    assert (run.finished, run.started_at, run.ended_at) == (True, minutes(-30), minutes(-5))
    assert (run.executor_size.memory_request_bytes, run.initial_executors) == (1408 * MIB, 3)
    assert run.executor_states == {"e-1": "COMPLETED"}


@pytest.mark.parametrize(("state", "ended"), [("RUNNING", -5), ("RUNNING", -40), ("FAILING", -40)])
def test_an_earlier_attempts_termination_time_is_ignored(state, ended):
    run = only_run([application(state=state, status={"terminationTime": stamp(minutes(ended))})])
    assert run.ended_at is None


def test_a_run_ends_with_sparks_container_not_with_its_pod():
    run = only_run([driver_with_ended_spark(minutes(-5))])
    assert (run.state, run.finished, run.ended_at) == ("ENDED", True, minutes(-5))


@pytest.mark.parametrize(
    "cr",
    [
        application(state=None),
        application(state="SUBMISSION_FAILED"),
        application(state="FAILED", status={"sparkApplicationId": ""}),
        application(state="PENDING_RERUN"),
    ],
)
def test_a_cr_that_never_created_a_pod_has_no_run(cr):
    attribution = census_of([cr]).attribution
    assert (list(attribution.runs), len(attribution.spark_entries)) == ([], 1)


SCHEDULED = {OPERATOR + "scheduled-app-name": "nightly"}
WORKLOADS = {
    "labels beat the schedule": (AIRFLOW | SCHEDULED, {}, ("SparkApplication", "sales/load")),
    "half a group of labels is none": ({"dag_id": "sales"}, {}, ("SparkApplication", "load")),
    "the schedule beats the name": (SCHEDULED, {}, ("ScheduledSparkApplication", "nightly")),
    "the first complete group wins": (
        AIRFLOW | {"job": "j"},
        {"spark_workload_labels": (("flow",), ("job",), ("dag_id",))},
        ("SparkApplication", "j"),
    ),
    "a configured suffix": ({}, {"spark_run_suffix": "aa"}, ("SparkApplication", "load-k3j9x0")),
}


@pytest.mark.parametrize(("labels", "options", "workload"), WORKLOADS.values(), ids=WORKLOADS)
def test_a_workload_is_named_by_labels_then_schedule_then_name(labels, options, workload):
    options = CensusOptions(workloads=WorkloadOptions(**options))
    for objects in ([driver(NAME, labels=labels)], [application(NAME, metadata={"labels": labels})]):
        assert only_run(objects, options=options).workload == Workload(*workload)


STACKABLE = {"app.kubernetes.io/name": "spark-k8s", "app.kubernetes.io/instance": "etl"}
LAUNCHERS = {
    "spark-submit": {"spark-app-name": "etl"},
    "SparkApplication.spark.apache.org": {"spark.operator/spark-app-name": "etl"},
    "SparkApplication.spark.stackable.tech": STACKABLE,
    "SparkApplication.radanalytics.io": {"radanalytics.io/SparkApplication": "etl"},
}


@pytest.mark.parametrize(("kind", "labels"), LAUNCHERS.items())
def test_other_launchers_pods_are_runs_of_their_own_beside_a_kubeflow_cr_of_that_name(kind, labels):
    labels = labels | {"spark-app-selector": "spark-other"}
    pods = [labelled(role, labels | {"spark-role": role}) for role in ("driver", "executor")]
    other, ours = census_of([application(), *pods]).attribution.spark_entries
    assert (other.kind, other.run.key.run_id, other.pods.held_count) == (kind, "spark-other", 2)
    assert (other.workload.name, other.state, other.problems) == ("etl", "RUNNING", [])
    assert (ours.pods.held_count, ours.unlaunched.cpu_request_millis) == (0, 4000)


def test_an_old_sparks_notebook_is_named_by_its_executors_pods():
    labels = {"spark-role": "executor", "spark-app-selector": "spark-application-1"}
    run = only_run([labelled(f"notebook-9b1deb4d3b7d4bad-exec-{number}", labels) for number in (1, 2)])
    assert (run.name, run.state) == ("notebook", "RUNNING")


@pytest.mark.parametrize(
    ("labels", "owners", "workload"),
    [
        ({"spark-role": "operator"}, [], ("Pod", "p")),
        ({"spark-role": "driver"}, [], ("Pod", "p")),
        ({"spark-role": "worker", "spark.operator/spark-cluster-name": "c"}, [], ("SparkCluster", "c")),
        (STACKABLE, [owner("Job", "etl")], ("SparkApplication", "etl")),
        (STACKABLE, [owner("StatefulSet", "history")], ("StatefulSet", "history")),
    ],
)
def test_not_every_pod_around_spark_is_in_a_run(labels, owners, workload):
    census = census_of([labelled("p", labels, owners=owners)])
    assert (pod_workload(census, "p"), list(census.attribution.runs)) == (workload, [])


def test_a_placeholder_is_in_its_run_but_is_not_an_executor():
    by_id = placeholder(1, labels={"spark-role": "executor", "spark-app-selector": "spark-etl-1"})
    by_owner = placeholder(2, "custom", owners=[owner("Pod", "etl-driver", controller=False)])
    by_name = attributions(census_of([driver(), by_id, by_owner]))
    assert sorted(attribution.role for attribution in by_name.values()) == [
        "driver",
        "placeholder",
        "placeholder",
    ]
    assert len({(attribution.run, attribution.workload) for attribution in by_name.values()}) == 1


def test_a_connect_server_and_its_executors_are_one_run_with_or_without_each_other():
    named = {OPERATOR + "connect-name": "sql"}
    server = labelled("sql-server", named | {"spark-role": "connect-server"})
    labels = named | {"spark-role": "executor", "spark-app-selector": "spark-1"}
    worker = labelled("sql-exec-1", labels, owners=[owner("Pod", "sql-server")])
    for objects in ([connect(), server], [connect(), server, worker], [server, worker], [worker]):
        run = only_run(objects)
        assert (run.key.run_id, run.workload) == ("uid-default-sql-server", Workload("SparkConnect", "sql"))

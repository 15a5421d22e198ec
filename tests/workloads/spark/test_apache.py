"""The CRs of Apache's Spark operator, in `spark` and `fit`."""

import msgspec
import pytest

from report.scheduling.manifests import MANIFEST_TYPES
from report.tables.fit import fit_rows
from report.tables.snapshot.spark import spark_rows
from tests.scheduling.objects import build_state, host
from tests.support.builders import container, minutes, stamp
from tests.support.inventories import census_of
from tests.workloads.objects import MIB, SPARK_POD, application, labelled

CONF = {"spark.executor.instances": "3", "spark.executor.memory": "4g", "spark.executor.cores": "2"}


def apache(kind="SparkApplication", states=(), **spec):
    history = {
        str(number): {"currentStateSummary": state, "lastTransitionTime": stamp(minutes(number - 30))}
        for number, state in enumerate(states)
    }
    status = (
        {"currentState": history[str(len(states) - 1)], "stateTransitionHistory": history} if states else None
    )
    metadata = {"name": "pi", "namespace": "default", "uid": "uid-pi"}
    return {
        "apiVersion": "spark.apache.org/v1",
        "kind": kind,
        "metadata": metadata,
        "spec": spec,
        "status": status,
    }


def standalone(**fields):
    worker = {"template": {"spec": {"containers": [container("worker", requests={"cpu": "2"})]}}}
    counts = {"instanceConfig": {"initWorkers": 3, "minWorkers": 3, "maxWorkers": 3}}
    return apache("SparkCluster", clusterTolerations=counts, workerSpec={"statefulSetSpec": worker}, **fields)


def row_of(*objects):
    [row] = spark_rows(census_of(objects))
    return row


@pytest.mark.parametrize(
    ("files", "mebibytes"),
    [({"jars": "a.jar", "pyFiles": "a.py"}, 4505), ({"pyFiles": "a.zip"}, 5734), ({}, 4505)],
)
def test_an_application_is_sized_from_its_conf_and_templates(files, mebibytes):
    sidecar = {
        "podTemplateSpec": {
            "spec": {"containers": [container("log", requests={"cpu": "1"}), container("main")]}
        }
    }
    conf = CONF | {"spark.kubernetes.driver.podTemplateContainerName": "main"}
    row = row_of(apache(sparkConf=conf, driverSpec=sidecar, **files))

    assert (row.kind, row.state, row.executors_declared) == ("SparkApplication.spark.apache.org", "NEW", 3)
    assert (row.driver_cpu_request_cores, row.executor_cpu_request_cores, row.unlaunched_cpu_cores) == (
        2,
        2,
        8,
    )
    assert row.executor_memory_request_bytes == mebibytes * MIB


def test_an_application_joins_its_pods_and_not_those_of_kubeflows_of_the_same_name():
    labels = {"spark.operator/spark-app-name": "pi", "spark-role": "driver", "spark-app-selector": "pi-0"}
    running = apache(states=["Submitted", "DriverRequested", "RunningHealthy"], sparkConf=CONF)
    rows = spark_rows(
        census_of([running, labelled("pi-0-driver", labels, requests=SPARK_POD), application("pi", None)])
    )

    assert [(row.run_id, row.state, row.has_cr, row.pod_count, row.unlaunched_cpu_cores) for row in rows] == [
        (None, "NEW", True, 0, 4),
        ("pi-0", "RUNNING", True, 1, 6),
    ]


@pytest.mark.parametrize(("outcome", "state"), [("Succeeded", "COMPLETED"), ("DriverEvicted", "FAILED")])
def test_a_released_application_keeps_the_outcome_of_its_last_attempt(outcome, state):
    states = [
        "DriverRequested",
        "Failed",
        "ScheduledToRestart",
        "DriverRequested",
        outcome,
        "ResourceReleased",
    ]
    row = row_of(apache(states=states))
    assert (row.state, row.started_at, row.ended_at, row.unlaunched_cpu_cores) == (
        state,
        minutes(-27),
        minutes(-26),
        0,
    )


def test_a_standalone_cluster_declares_its_master_and_workers():
    labels = {"spark.operator/spark-cluster-name": "pi", "spark-role": "worker"}
    row = row_of(
        standalone(states=["RunningHealthy"]), labelled("pi-worker-0", labels, requests={"cpu": "2"})
    )
    assert (row.executors_declared, row.executors_running, row.unlaunched_cpu_cores) == (3, 1, 4)


@pytest.mark.parametrize(
    ("manifest", "fits"),
    [
        (apache(sparkConf=CONF), [2, 16, 7]),
        (apache(sparkConf={"spark.kubernetes.driver.master": "local[4]", "spark.driver.cores": "5"}), [3]),
        (apache(mainClass="org.apache.spark.deploy.history.HistoryServer"), [16]),
        (standalone(), [2, 110, 8]),
    ],
)
def test_fit_counts_whole_applications_and_clusters(manifest, fits):
    decoded = msgspec.convert(manifest, MANIFEST_TYPES[manifest["kind"]]["spark.apache.org"])
    rows = fit_rows(build_state([host("a", cpu="16", memory="64Gi")]), manifest["kind"], decoded)
    assert [row.fits for row in rows] == fits


def test_nothing_secret_is_kept():
    manifest = apache(
        pyFiles="https://host/a.py?token=hunter2",
        sparkConf={"spark.master": "k8s://hunter2", "key": "hunter2"},
    )
    decoded = msgspec.convert(manifest, MANIFEST_TYPES["SparkApplication"]["spark.apache.org"])
    assert b"hunter2" not in msgspec.json.encode(decoded)


@pytest.mark.parametrize(
    ("conf", "problem"),
    [
        ({}, "spark.executor.memory must be 450m or more"),
        ({"spark.testing.reservedMemory": "1"}, None),
        ({"spark.testing": "true"}, None),
        ({"spark.testing.reservedMemory": str(200 * MIB)}, "spark.executor.memory must be 300m or more"),
        (
            {"spark.testing.reservedMemory": "1m"},
            "spark.testing.reservedMemory must be a whole number of bytes, without a unit",
        ),
    ],
)
def test_the_smallest_heap_follows_the_reserved_memory_under_either_operator(conf, problem):
    conf = conf | {"spark.executor.memory": "256m"}
    assert (
        row_of(apache(sparkConf=conf)).detail
        == row_of(application(state=None, sparkConf=conf)).detail
        == problem
    )

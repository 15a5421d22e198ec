"""Read the Spark CRs and NodePools from a real API server."""

import pytest

from report.census import CensusOptions, kinds_to_read, take_census
from report.cluster.api import list_cluster
from report.cluster.auth.kubeconfig import find_credentials
from report.tables.snapshot.namespaces import namespace_rows
from report.tables.snapshot.spark import spark_rows
from report.workloads.model import WorkloadOptions
from report.workloads.spark.objects import APPLICATIONS, CONNECTS, SCHEDULES, SPARK_OPERATOR_GROUP
from tests.support.builders import node_pool
from tests.support.inventories import case
from tests.workloads.objects import application, connect, driver, executor, schedule

CORE_ONLY = [
    {"apiGroups": [""], "resources": ["namespaces", "nodes", "pods", "resourcequotas"], "verbs": ["list"]}
]


def install(apiserver, kind, version):
    apiserver.install_crd(SPARK_OPERATOR_GROUP, kind.name, kind.plural, [version])


def read(kubeconfig, **options):
    options = CensusOptions(workloads=WorkloadOptions(**options))
    inventory = list_cluster(find_credentials(kubeconfig, None), kinds_to_read(options))
    return take_census(inventory, cluster="test", options=options)


def unlaunched_cores(census):
    return next(row.unlaunched_cpu_cores for row in namespace_rows(census) if row.namespace == "default")


def levels_about_spark(census):
    return {notice.level for notice in census.inventory.notices if SPARK_OPERATOR_GROUP in notice.message}


@pytest.fixture
def operator(apiserver):
    for kind in (APPLICATIONS, SCHEDULES, CONNECTS):
        install(apiserver, kind, kind.versions[0])
    for item in (application(), driver(), executor(1)):
        apiserver.create(item)
    return apiserver


def test_all_three_kinds_are_read(operator):
    recorded_cases = case("spark.json")
    for item in (schedule(), connect(), *(recorded["application"] for recorded in recorded_cases)):
        operator.create(item)
    census = read(operator.kubeconfig)
    rows = {row.name: row for row in spark_rows(census)}
    assert census.complete
    assert (rows["etl"].run_id, rows["etl"].executors_running, rows["etl"].pod_count) == ("sub-etl-1", 1, 2)
    assert (rows["nightly"].next_run_at.hour, rows["sql"].state) == (2, "Ready")
    for recorded in recorded_cases:
        assert (
            rows[recorded["name"]].executor_memory_request_bytes
            == recorded["executor"]["memory_request_bytes"]
        )


def test_forbidden_crs_make_the_snapshot_partial_unless_the_manager_is_off(operator):
    kubeconfig = operator.service_account_kubeconfig(CORE_ONLY)
    census = read(kubeconfig)
    assert (census.complete, levels_about_spark(census), unlaunched_cores(census)) == (
        False,
        {"missing"},
        None,
    )
    assert [(row.run_id, row.pod_count, row.problem) for row in spark_rows(census)] == [
        ("sub-etl-1", 2, None)
    ]
    assert read(kubeconfig, managers=()).complete


def test_an_absent_crd_is_a_note_even_beside_apaches_of_the_same_name(apiserver):
    apiserver.install_crd("spark.apache.org", "SparkApplication", "sparkapplications")
    apiserver.create(application() | {"apiVersion": "spark.apache.org/v1"})
    census = read(apiserver.kubeconfig)
    assert (census.complete, levels_about_spark(census), unlaunched_cores(census)) == (True, {"note"}, 3)
    assert [row.kind for row in spark_rows(census)] == ["SparkApplication.spark.apache.org"]


def test_node_pools_and_apaches_crs_are_read_if_allowed_and_otherwise_only_noted(apiserver):
    apiserver.install_crd("spark.apache.org", "SparkCluster", "sparkclusters")
    apiserver.install_crd("karpenter.sh", "NodePool", "nodepools", scope="Cluster")
    apiserver.create(node_pool(limits={"cpu": 100}, used={"cpu": "96"}))
    assert [pool.remaining for pool in read(apiserver.kubeconfig).node_pools] == [{"cpu": 4000}]

    census = read(apiserver.service_account_kubeconfig(CORE_ONLY))
    refused = " ".join(notice.message for notice in census.notices if notice.code == "forbidden")
    assert census.complete
    assert "nodepools.karpenter.sh" in refused
    assert "sparkclusters.spark.apache.org" in refused


def test_a_server_with_only_v1beta1_is_read_at_that_version(apiserver):
    install(apiserver, APPLICATIONS, "v1beta1")
    old = application(driver={"cores": 0.1}, executor={"cores": 1.5}) | {
        "apiVersion": f"{SPARK_OPERATOR_GROUP}/v1beta1"
    }
    apiserver.create(old)
    census = read(apiserver.kubeconfig)
    (row,) = spark_rows(census)
    assert (census.complete, row.driver_cpu_request_cores, row.executor_cpu_request_cores) == (True, 0.1, 1)

import pytest

from report.census import CensusOptions
from report.workloads.model import WorkloadOptions
from tests.support.builders import container, node
from tests.support.inventories import census_of
from tests.workloads.objects import (
    ADMIRALTY,
    application,
    attributions,
    delegate,
    driver,
    executor,
    labelled,
    notice_codes,
    owner,
    pod_workload,
    proxy,
    virtual_node,
)

WEB = labelled("web-6d4b7-abcde", {"pod-template-hash": "6d4b7"}, owners=[owner("ReplicaSet", "web-6d4b7")])
ALIAS_BOMB = "a: &a [x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 8)}]\n"
    for old, new in zip("abcdefghijk", "bcdefghijkl", strict=True)
)


def census_with_manifest(manifest):
    proxy_pod = proxy(WEB)
    proxy_pod["metadata"]["annotations"] = {ADMIRALTY + "sourcepod-manifest": manifest} if manifest else {}
    return census_of([virtual_node(), proxy_pod])


def test_a_proxy_is_sized_from_its_source_manifest_by_the_schedulers_rule():
    census = census_with_manifest(
        "metadata: {creationTimestamp: null}\n"
        "spec:\n"
        "  containers: [{resources: {limits: {cpu: 2}, requests: null}, env: [{value: hunter2}]}]\n"
        "  initContainers: [{restartPolicy: Always, resources: {requests: {cpu: 0.5}}}]\n"
        "  overhead: {cpu: 100m}\n"
    )
    offload = attributions(census)["web-6d4b7-abcde"].offload
    assert (offload.target, offload.size.cpu_request_millis) == ("east", 2600)
    assert notice_codes(census) == []


BROKEN_MANIFESTS = {
    "missing": None,
    "not YAML": "spec: {hunter2",
    "not a pod": "hunter2",
    "without containers": "spec: {}",
    "a bad quantity": "spec: {containers: [{resources: {requests: {cpu: hunter2}}}]}",
    "nested without end": "[" * 100_000,
    "containing itself": "spec: &a [*a]",
    "an alias bomb": ALIAS_BOMB + "spec: {containers: *l}",
}


@pytest.mark.parametrize("manifest", BROKEN_MANIFESTS.values(), ids=BROKEN_MANIFESTS)
def test_a_broken_manifest_is_a_warning_and_the_proxys_own_size_is_used(manifest):
    census = census_with_manifest(manifest)
    assert attributions(census)["web-6d4b7-abcde"].offload.size.cpu_request_millis == 1000
    assert notice_codes(census) == ["proxy_manifest_unreadable"]
    assert census.complete
    assert "hunter2" not in repr(census.notices)


@pytest.mark.parametrize("managers", [None, ()])
def test_a_cluster_that_targets_itself_counts_the_pod_once(managers):
    options = CensusOptions(workloads=WorkloadOptions(managers=managers))
    census = census_of([node(), virtual_node("self"), proxy(WEB, "self"), delegate(WEB)], options=options)
    assert census.namespaces["default"].held.cpu_request_millis == 1000
    assert {pod_workload(census, name) for name in attributions(census)} == {("Deployment", "web")}


@pytest.mark.parametrize(
    ("others", "pending"),
    [([], 1), ([proxy(WEB, None)], 1), ([proxy(WEB)], 0), ([delegate(WEB, "won")], 0)],
    ids=["alone", "beside the waiting proxy", "once the pod runs elsewhere", "once one is bound"],
)
def test_waiting_candidates_are_the_demand_of_one_pod_at_most(others, pending):
    census = census_of([*others, *(delegate(WEB, suffix, node=None) for suffix in "abc")])
    assert census.namespaces["default"].pending.cpu_request_millis == pending * 1000


@pytest.mark.parametrize(
    ("source", "workload"),
    [
        (WEB, ("Deployment", "web")),
        (labelled("b-29540880-abcde", {"batch.kubernetes.io/job-name": "b-29540880"}), ("CronJob", "b")),
        (labelled("db-0", {"statefulset.kubernetes.io/pod-name": "db-0"}), ("StatefulSet", "db")),
        (labelled("bare", {}), ("Pod", "bare")),
        (executor(1), ("SparkApplication", "etl")),
    ],
)
def test_a_delegate_finds_its_workload_by_its_rewritten_labels(source, workload):
    delegate_pod = delegate(source)
    assert pod_workload(census_of([delegate_pod]), delegate_pod["metadata"]["name"]) == workload


def test_a_delegate_takes_the_workload_of_its_listed_proxy():
    source = labelled("ray-head", {}, owners=[owner("RayCluster", "ray")], spec={"containers": [container()]})
    assert pod_workload(census_of([proxy(source), delegate(source)]), "ray-head-x7k2p") == (
        "RayCluster",
        "ray",
    )


def test_each_delegated_executor_counts_once_for_its_application():
    here, away, waiting = executor(1), executor(2), executor(3)
    copies = [proxy(here, "self"), delegate(here), proxy(away), proxy(waiting, None)]
    copies += [delegate(waiting, suffix, node=None) for suffix in "ab"]
    census = census_of([application(instances=5), driver(), *copies])
    (entry,) = census.attribution.spark_entries
    pods, by_name = entry.pods, attributions(census)
    assert (pods.executors_running, pods.executors_offloaded, pods.executors_pending) == (1, 1, 1)
    assert entry.unlaunched.cpu_request_millis == 2000
    assert (by_name["etl-1-exec-1"].role, by_name["etl-1-exec-1-x7k2p"].role) == ("proxy", "executor")
    assert {attribution.run for attribution in by_name.values()} == {entry.run.key}


def test_a_delegate_is_not_orphaned_and_does_not_join_a_local_application_of_the_same_name():
    assert notice_codes(census_of([delegate(executor(1))])) == []
    census = census_of([application(run="local"), delegate(executor(1))])
    assert [run.key.run_id for run in census.attribution.runs] == ["sub-etl-1", "sub-etl-local"]
    assert census.attribution.runs[0].state == "RUNNING"


ELECT = {"annotations": {ADMIRALTY + "elect": ""}}


@pytest.mark.parametrize(
    "objects",
    [
        [application(executor=ELECT)],
        [application(executor={"template": {"metadata": ELECT}})],
        [application(sparkConf={f"spark.kubernetes.executor.annotation.{ADMIRALTY}elect": ""})],
        [application(), proxy(executor(1))],
    ],
)
def test_executors_that_are_sent_away_have_no_size_to_estimate_them_by(objects):
    (run,) = census_of(objects).attribution.runs
    assert (run.executor_size, run.driver_size.cpu_request_millis) == (None, 1000)


@pytest.mark.parametrize("missing_on", ["the proxy", "the delegate"])
def test_names_tie_a_delegate_to_its_proxy_where_a_uid_is_missing(missing_on):
    proxy_pod, delegate_pod = proxy(executor(1), "self"), delegate(executor(1))
    if missing_on == "the proxy":
        del proxy_pod["metadata"]["uid"]
    else:
        del delegate_pod["metadata"]["labels"][ADMIRALTY + "parent-uid"]
    (entry,) = census_of([application(), driver(), proxy_pod, delegate_pod]).attribution.spark_entries
    assert (entry.pods.executors_running, entry.pods.executors_offloaded) == (1, 0)
    assert entry.unlaunched.cpu_request_millis == 2000

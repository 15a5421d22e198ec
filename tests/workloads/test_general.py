import pytest

from tests.support.builders import node, pod
from tests.support.inventories import census_of
from tests.workloads.objects import MIB, attributions, labelled, notice_codes, owner, pod_workload


def job(name):
    return owner("Job", name, api_version="batch/v1")


OWNERS = {
    "a ReplicaSet loses its hash": (
        [owner("ReplicaSet", "web-6d4b75cb6d")],
        {"pod-template-hash": "6d4b75cb6d"},
        ("Deployment", "web"),
    ),
    "a Rollout's ReplicaSet loses its hash": (
        [owner("ReplicaSet", "web-6d4b7")],
        {"rollouts-pod-template-hash": "6d4b7"},
        ("Rollout", "web"),
    ),
    "a ReplicaSet of no Deployment stays": (
        [owner("ReplicaSet", "web-6d4b7")],
        {},
        ("ReplicaSet", "web-6d4b7"),
    ),
    "a StatefulSet keeps its whole name": (
        [owner("StatefulSet", "db-1a2b3c4d")],
        {},
        ("StatefulSet", "db-1a2b3c4d"),
    ),
    "a DaemonSet": ([owner("DaemonSet", "logs")], {}, ("DaemonSet", "logs")),
    "a Job with a scheduled time is a CronJob's": ([job("backup-29540880")], {}, ("CronJob", "backup")),
    "a Job with a date is not a CronJob's": ([job("backup-20260301")], {}, ("Job", "backup")),
    "a plain Job": ([job("migrate")], {}, ("Job", "migrate")),
    "a generated Job": ([job("migrate-x7k2p")], {}, ("Job", "migrate")),
    "an Argo schedule": (
        [owner("Workflow", "sync-1772452800")],
        {"workflows.argoproj.io/cron-workflow": "sync"},
        ("CronWorkflow", "sync"),
    ),
    "any other controller": ([owner("RayCluster", "ray")], {}, ("RayCluster", "ray")),
    "an owner without the controller field is no controller": (
        [owner("ConfigMap", "c", controller=False)],
        {},
        ("Pod", "p"),
    ),
    "a kind that creates pods is a controller without the field": (
        [owner("ConfigMap", "c", controller=False), owner("StatefulSet", "db", controller=False)],
        {},
        ("StatefulSet", "db"),
    ),
    "the controller need not be first": (
        [owner("ConfigMap", "c", controller=False), owner("DaemonSet", "logs")],
        {},
        ("DaemonSet", "logs"),
    ),
    "an empty reference": ([{}], {}, ("Pod", "p")),
    "a pod that owns itself": ([owner("Pod", "p")], {}, ("Pod", "p")),
    "an Airflow task's pod": ([], {"dag_id": "sales", "task_id": "load"}, ("Pod", "sales/load")),
}


@pytest.mark.parametrize(("owners", "labels", "workload"), OWNERS.values(), ids=OWNERS)
def test_a_pods_workload_is_its_top_owner(owners, labels, workload):
    assert pod_workload(census_of([labelled("p", labels, owners=owners)]), "p") == workload


def test_a_static_pod_loses_its_nodes_name():
    census = census_of(
        [
            labelled("etcd-node-a", {}, owners=[owner("Node", "node-a")]),
            labelled("etcd-node-b", {}, node="node-b", annotations={"kubernetes.io/config.mirror": "1"}),
        ]
    )
    assert pod_workload(census, "etcd-node-a") == pod_workload(census, "etcd-node-b") == ("StaticPod", "etcd")


@pytest.mark.parametrize("owners", [[], [owner("Node", "node-a")]], ids=["bare", "static"])
def test_neighbours_that_differ_only_in_name_keep_their_own_workloads(owners):
    census = census_of([labelled(name, {}, owners=owners) for name in ("dns", "etcd")])
    assert [pod_workload(census, name)[1] for name in ("dns", "etcd")] == ["dns", "etcd"]


def test_a_generated_bare_pod_is_named_by_its_prefix_even_when_finished():
    probe = pod("probeaaaaa", phase="Succeeded", metadata={"generateName": "probe"})
    assert pod_workload(census_of([probe]), "probeaaaaa") == ("Pod", "probe")


def test_a_pod_of_a_pod_belongs_to_that_pods_owner():
    parent = labelled("lab-0", {}, owners=[owner("StatefulSet", "lab")])
    census = census_of([parent, labelled("kernel", {}, owners=[owner("Pod", "lab-0")])])
    assert pod_workload(census, "kernel") == ("StatefulSet", "lab")


def test_a_fargate_pod_also_has_its_provisioned_size():
    def fargate_pod(name, node_name, capacity="0.25vCPU 0.5GB"):
        return labelled(name, {}, node=node_name, annotations={"CapacityProvisioned": capacity})

    census = census_of(
        [
            node("small", labels={"eks.amazonaws.com/compute-type": "fargate"}),
            node("auto", labels={"eks.amazonaws.com/compute-type": "auto"}),
            fargate_pod("listed", "small"),
            fargate_pod("unlisted", "fargate-ip-10-0-0-1"),
            fargate_pod("copied", "auto"),
            fargate_pod("broken", "small", "lots"),
        ]
    )
    sizes = {name: attribution.provisioned for name, attribution in attributions(census).items()}
    assert (sizes["listed"].cpu_request_millis, sizes["listed"].memory_request_bytes) == (250, 512 * MIB)
    assert (sizes["unlisted"], sizes["copied"], sizes["broken"]) == (sizes["listed"], None, None)
    assert notice_codes(census) == ["fargate_size_unknown"]

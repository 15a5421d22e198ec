"""Tools that name every run or revision differently, `workload_labels`, and the queues of Kueue and Volcano."""

import json

import pytest

from report.census import CensusOptions
from report.replay.compact import KEPT_ANNOTATIONS
from report.tables.snapshot.pods import queue_rows
from report.workloads.model import WorkloadOptions
from tests.support.builders import node, pod
from tests.support.inventories import case, census_of
from tests.workloads.objects import labelled, owner

VCLUSTER = "vcluster.loft.sh/"
HOSTED = {VCLUSTER + "managed-by": "dev", VCLUSTER + "namespace": "shop"}


def workloads(objects, **options):
    census = census_of(objects, options=CensusOptions(workloads=WorkloadOptions(**options)))
    found = {}
    for sized, attributed in census.attribution.by_pod.items():
        found.setdefault(sized.namespace, set()).add(f"{attributed.workload.kind} {attributed.workload.name}")
    return found


def test_three_runs_of_each_tool_are_one_workload():
    assert workloads(case("workload_per_run.json")["items"]) == {
        "airflow": {"Pod sales/load"},
        "argo": {"Workflow etl"},
        "argo-nodash": {"Workflow etl"},
        "dagster": {"Job dagster-run"},
        "emr": {"SparkApplication nightly-sales"},
        "flink": {"Deployment clicks"},
        "github-arc": {"AutoscalingRunnerSet linux"},
        "gitlab": {"GitLabJob project-42"},
        "jenkins": {"JenkinsJob app-main"},
        "keda": {"Job consumer"},
        "knative": {"KnativeService hello"},
        "openshift-dc": {"DeploymentConfig legacy"},
        "ray": {"RayJob train"},
        "tekton": {"Pipeline build"},
        "vcluster": {"Deployment dev/shop/web", "Deployment dev/shop/api", "Deployment dev/shop/db"},
    }


VIRTUAL_JOB = {
    VCLUSTER + "name": "backup-29540880-x7k2p",
    VCLUSTER + "owner-references": json.dumps([owner("Job", "backup-29540880", api_version="batch/v1")]),
}
VIRTUAL_TASK = {VCLUSTER + "name": "p", VCLUSTER + "labels": 'dag_id="sales"\ntask_id="load"'}
RAY_ORIGIN = {"ray.io/originated-from-cr-name": "train", "ray.io/originated-from-crd": "RayJob"}
GITLAB = {"project.runner.gitlab.com/name": "shop", "project.runner.gitlab.com/namespace": "retail"}
INLINE = {"tekton.dev/pipeline": "ci-x7k2p", "tekton.dev/pipelineRun": "ci-x7k2p"}


@pytest.mark.parametrize(
    ("name", "labels", "annotations", "controller", "expected"),
    [
        (
            "p",
            {"actions.github.com/scale-set-name": "linux"},
            {},
            "AutoscalingListener l",
            "AutoscalingListener l",
        ),
        ("p", {"runner-pod": "linux-4xq9v-runner-x7k2p"}, {}, "", "AutoscalingRunnerSet linux"),
        ("p", {"runner-deployment-name": "ci"}, {}, "Runner ci-x7k2p-b9q4z", "RunnerDeployment ci"),
        ("p", {"runnerset-name": "ci"}, {}, "StatefulSet ci-x7k2p", "RunnerSet ci"),
        ("p", GITLAB, {}, "", "GitLabJob retail/shop"),
        ("p", {"pod": "web"}, {}, "", "Pod p"),
        ("p", {"jenkins/label": "x"}, {"runUrl": "job/app/job/PR-17/3/"}, "", "JenkinsJob app/PR"),
        ("maven-17-x7k2p", {"jenkins": "slave"}, {}, "", "JenkinsJob maven-17"),
        ("jenkins-0", {"jenkins": "master"}, {}, "StatefulSet jenkins", "StatefulSet jenkins"),
        ("p", INLINE, {}, "TaskRun ci-x7k2p-lint", "Pipeline ci"),
        ("p", {"tekton.dev/pipeline": "build-nodejs18"}, {}, "TaskRun r", "Pipeline build-nodejs18"),
        ("p", INLINE, {}, "StatefulSet affinity-assistant-0a1b2c3d4e", "Pipeline ci"),
        ("p", {"tekton.dev/clusterTask": "lint"}, {}, "TaskRun lint-7", "Task lint"),
        ("p", {"tekton.dev/task": "lint"}, {}, "TaskRun lint-7", "Task lint"),
        ("p", {"ray.io/cluster": "train-20260301-x7k2p"}, {}, "RayCluster c", "RayJob train"),
        ("p", RAY_ORIGIN, {}, "Job train", "RayJob train"),
        ("p", {"ray.io/cluster": "llm-x7k2p", "ray.io/serve": "true"}, {}, "RayCluster c", "RayService llm"),
        (
            "p",
            RAY_ORIGIN | {"ray.io/originated-from-crd": "RayService"},
            {},
            "RayCluster c",
            "RayService train",
        ),
        ("p", {"ray.io/cluster": "shared"}, {}, "RayCluster shared", "RayCluster shared"),
        (
            "p",
            {"workflows.argoproj.io/workflow": "resnet256"},
            {},
            "Workflow resnet256",
            "Workflow resnet256",
        ),
        ("p", {"openshift.io/deployer-pod-for.name": "legacy-12"}, {}, "", "DeploymentConfig legacy"),
        ("p", {"deploymentconfig": "web"}, {}, "ReplicaSet web", "ReplicaSet web"),
        ("db-0-x-shop-x-dev", HOSTED, {}, "Service dev", "StatefulSet dev/shop/db"),
        ("cut-0123456789", HOSTED, VIRTUAL_JOB, "Service dev", "CronJob dev/shop/backup"),
        ("p-x-shop-x-dev", HOSTED, VIRTUAL_TASK, "Service dev", "Pod dev/shop/sales/load"),
        ("p-x-shop-x-dev", HOSTED, {VCLUSTER + "owner-references": "["}, "Service dev", "Pod dev/shop/p"),
        ("cut-0123456789", HOSTED, {}, "Service dev", "Service dev"),
    ],
)
def test_a_pod_is_named_by_what_lasts(name, labels, annotations, controller, expected):
    owners = [owner(*controller.split())] if controller else []
    assert workloads([labelled(name, labels, annotations=annotations, owners=owners)]) == {
        "default": {expected}
    }
    assert annotations.keys() <= KEPT_ANNOTATIONS  # So a pod that only `watch` saw is named alike.


def test_workload_labels_win_over_owners_and_tools_and_reach_spark():
    flow = {"example.com/flow": "sales"}
    pods = [
        labelled("a", flow, owners=[owner("Job", "a1", api_version="batch/v1")]),
        labelled("b", flow | {"tekton.dev/task": "lint"}, owners=[owner("TaskRun", "b")]),
        labelled("c", {"app": "shop", "stage": "test"}),
        labelled("d", {"app": "shop"}),
        labelled("e-driver", flow | {"spark-role": "driver", "spark-app-selector": "spark-1"}),
    ]
    assert workloads(pods, workload_labels=(("example.com/flow",), ("app", "stage"))) == {
        "default": {"Labelled sales", "Labelled shop/test", "Pod d", "SparkApplication sales"}
    }


def test_an_emr_submitter_is_part_of_its_run():
    census = census_of(
        [
            item
            for item in case("workload_per_run.json")["items"]
            if item["metadata"].get("namespace") == "emr"
        ]
    )
    roles = {}
    for attributed in census.attribution.by_pod.values():
        roles.setdefault(attributed.run, []).append(attributed.role)
    assert list(roles.values()) == [["submitter", "executor", "driver"]] * 3


def test_the_queues_of_kueue_and_volcano_are_kept_apart():
    def queued(name, labels=None, annotations=None, **fields):
        metadata = {"labels": labels or {}, "annotations": annotations or {}}
        return pod(name, requests={"cpu": "1"}, metadata=metadata, **fields)

    volcano, gang = {"schedulerName": "volcano"}, {"scheduling.k8s.io/group-name": "gang"}
    pods = [
        queued("a", {"kueue.x-k8s.io/queue-name": "main"}, namespace="ml"),
        queued("b", {"kueue.x-k8s.io/queue-name": "main"}, namespace="ml", node=None),
        queued("c", {"kueue.x-k8s.io/local-queue-name": "main"}, namespace="etl"),
        queued("d", {"volcano.sh/queue-name": "main"}, gang, spec=volcano),
        queued("e", {}, gang, spec=volcano),
        queued("f", spec=volcano),
        queued("g", {"volcano.sh/queue-name": "main"}),
    ]
    assert [
        (row.scheduler, row.namespace, row.queue, row.application_count, row.pod_count, row.pending_pod_count)
        for row in queue_rows(census_of([node(), *pods]))
    ] == [
        ("volcano", None, None, 1, 1, 0),
        ("kueue", "etl", "main", 1, 1, 0),
        ("kueue", "ml", "main", 2, 1, 1),
        ("volcano", None, "main", 1, 2, 0),
    ]

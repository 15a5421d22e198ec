"""The rules for tools that give every run or revision an owner of its own, but label the pods with what lasts.

A comment beside each tool's rules says where its source sets the labels.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from report.cluster.objects import OwnerReference
from report.workloads.delegates import LabelLookup
from report.workloads.model import Workload
from report.workloads.names import GENERATED

JENKINS_RUN_ANNOTATION = "runUrl"

# KubeRay names a RayCluster after the RayJob or RayService that it is for, with a random suffix.
_RAY_CLUSTER = re.compile(rf"(.+?)(?:-raycluster-[a-z0-9]{{5}}|-{GENERATED})")
_GITLAB_PROJECT = re.compile(r"runner-.+-(project-[0-9]+)-concurrent-.+")
_JENKINS_RANDOM = "-[bcdfghjklmnpqrstvwxz0-9]{5}"
_JENKINS_AGENT = re.compile(rf"(.+?)(?:-[0-9]+(?:{_JENKINS_RANDOM}){{2,3}}|(?:{_JENKINS_RANDOM}){{1,3}})")
_JENKINS_FOLDER = re.compile(r"(?:^|/)job/([^/]+)")
_CHANGE_REQUEST = re.compile(r"(?<=[/-])(PR|MR)-[0-9]+$", re.IGNORECASE)
_UNSEPARATED_SUFFIX = re.compile(rf"(.+[a-z0-9]{{2}})(?![0-9]{{5}}){GENERATED}")


class PodClues(NamedTuple):
    """What a rule may look at."""

    name: str
    owner: OwnerReference | None  # The pod's controller.
    label: LabelLookup
    annotation: LabelLookup
    strip: Callable[[str], str]  # Removes a run suffix.


Namer = Callable[[str, PodClues], str | None]  # It gets the label's value, and returns None to pass.


def _as_labelled(value: str, _: PodClues) -> str:
    return value


def _captured(pattern: str | re.Pattern[str]) -> Namer:
    """Name the workload by the first group of a pattern, which must match all of the label's value."""
    expression = re.compile(pattern)
    return lambda value, _: match[1] if (match := expression.fullmatch(value)) else None


def _tekton_pipeline(pipeline: str, pod: PodClues) -> str:
    """A pipeline that is written inside its PipelineRun is labelled with the run's name."""
    return pod.strip(pipeline) if pipeline == pod.label("tekton.dev/pipelineRun") else pipeline


def _ray_service(_: str, pod: PodClues) -> str | None:
    match = _RAY_CLUSTER.fullmatch(pod.label("ray.io/cluster") or "")
    return match[1] if match else None


def _ray_job(cluster: str, pod: PodClues) -> str | None:
    match = _RAY_CLUSTER.fullmatch(cluster)
    return pod.strip(match[1]) if match else None


def _ray_origin(kind: str) -> Namer:
    """Name the workload after the resource that the pod says it comes from, if that is of this kind."""
    return lambda origin, pod: pod.strip(origin) if pod.label("ray.io/originated-from-crd") == kind else None


def _gitlab_project(project: str, pod: PodClues) -> str:
    return "/".join(filter(None, (pod.label("project.runner.gitlab.com/namespace"), project)))


def _jenkins_job(_: str, pod: PodClues) -> str | None:
    """Name an agent by its build's job, or else by its pod template. All pull requests of a job are one workload."""
    if pod.owner is not None:  # The Jenkins controller's own chart uses some of the same labels.
        return None
    agent = _JENKINS_AGENT.fullmatch(pod.name)
    job = "/".join(_JENKINS_FOLDER.findall(pod.annotation(JENKINS_RUN_ANNOTATION) or ""))
    return _CHANGE_REQUEST.sub(r"\1", job or (agent[1] if agent else ""))


def _argo_workflow(workflow: str, pod: PodClues) -> str | None:
    """Remove what a `generateName` without a final dash adds. Other suffixes are left to the general rules."""
    match = _UNSEPARATED_SUFFIX.fullmatch(workflow)
    is_scheduled = pod.label("workflows.argoproj.io/cron-workflow")
    return match[1] if match and not is_scheduled and pod.strip(workflow) == workflow else None


@dataclass(frozen=True)
class ToolRule:
    """Gives the pods that have a label a workload of this kind."""

    kind: str
    label: str
    name: Namer = _as_labelled
    owner: str = ""  # If this is set, the rule applies only to pods whose controller is of this kind.
    by_revision: bool = False  # The controller's name changes with each revision, and not with each run.

    def apply(self, pod: PodClues) -> Workload | None:
        value = pod.label(self.label)
        if not value or (self.owner and (pod.owner is None or pod.owner.kind != self.owner)):
            return None
        name = self.name(value, pod)
        return Workload(self.kind, name) if name else None


# The first rule that gives a name wins. docs/managers/general.md has a row for each tool.
TOOL_RULES = (
    # actions/actions-runner-controller: controllers/actions.github.com/constants.go, and the older
    # controllers/actions.summerwind.net. actions/runner-container-hooks labels a job's own pods with their runner.
    ToolRule("AutoscalingRunnerSet", "actions.github.com/scale-set-name", owner="EphemeralRunner"),
    ToolRule("AutoscalingRunnerSet", "runner-pod", _captured(rf"(.+)-{GENERATED}-runner-{GENERATED}")),
    ToolRule("RunnerDeployment", "runner-deployment-name", owner="Runner"),
    ToolRule("RunnerSet", "runnerset-name", owner="StatefulSet"),
    # gitlab-org/gitlab-runner: executors/kubernetes/kubernetes.go. Older runners label only the pod's name.
    ToolRule("GitLabJob", "project.runner.gitlab.com/name", _gitlab_project),
    ToolRule("GitLabJob", "job.runner.gitlab.com/pod", _captured(_GITLAB_PROJECT)),
    ToolRule("GitLabJob", "pod", _captured(_GITLAB_PROJECT)),
    # jenkinsci/kubernetes-plugin: PodTemplate.java. `jenkins` is the default label, which users can replace.
    ToolRule("JenkinsJob", "jenkins/label", _jenkins_job),
    ToolRule("JenkinsJob", "jenkins", _jenkins_job),
    # tektoncd/pipeline: pkg/apis/pipeline/register.go. Each run's affinity assistant is a StatefulSet.
    ToolRule("Pipeline", "tekton.dev/pipeline", _tekton_pipeline, owner="TaskRun"),
    ToolRule("Pipeline", "tekton.dev/pipeline", _tekton_pipeline, owner="StatefulSet"),
    ToolRule("Task", "tekton.dev/task", owner="TaskRun"),
    ToolRule("Task", "tekton.dev/clusterTask", owner="TaskRun"),
    # ray-project/kuberay: ray-operator/controllers/ray/utils.
    ToolRule("RayService", "ray.io/serve", _ray_service, owner="RayCluster", by_revision=True),
    ToolRule("RayService", "ray.io/originated-from-cr-name", _ray_origin("RayService"), by_revision=True),
    ToolRule("RayJob", "ray.io/originated-from-cr-name", _ray_origin("RayJob")),
    ToolRule("RayJob", "ray.io/cluster", _ray_job, owner="RayCluster"),
    # argoproj/argo-workflows: workflow/common/common.go.
    ToolRule("Workflow", "workflows.argoproj.io/workflow", _argo_workflow, owner="Workflow"),
    # knative/serving: pkg/apis/serving/register.go.
    ToolRule("KnativeService", "serving.knative.dev/service", owner="ReplicaSet", by_revision=True),
    ToolRule("KnativeService", "serving.knative.dev/configuration", owner="ReplicaSet", by_revision=True),
    # openshift/api: apps/v1. The second label is on the pods that roll a revision out.
    ToolRule("DeploymentConfig", "deploymentconfig", owner="ReplicationController", by_revision=True),
    ToolRule("DeploymentConfig", "openshift.io/deployer-pod-for.name", _captured("(.+)-[0-9]+")),
)
TOOL_LABELS = frozenset(rule.label for rule in TOOL_RULES)

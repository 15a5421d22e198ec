"""What a pod's labels say of its part in Spark, and the lasting workload that they point to."""

import re
from collections.abc import Sequence

from msgspec import Struct

from report.accounting.pods import SizedPod
from report.workloads.delegates import Labels, is_delegate, labels_of, origin_name, origin_uid
from report.workloads.model import Workload, WorkloadOptions
from report.workloads.names import strip_run_suffix
from report.workloads.spark import objects as labels
from report.workloads.spark.objects import GROUP

# What launched a pod, as the `kind` column shows it.
KUBEFLOW = "SparkApplication"
CONNECT = "SparkConnect"
SCHEDULE = "ScheduledSparkApplication"
APACHE = "SparkApplication.spark.apache.org"
STACKABLE = "SparkApplication.spark.stackable.tech"
RADANALYTICS = "SparkApplication.radanalytics.io"
SPARK_SUBMIT = "spark-submit"

_ROLES = {"driver": "driver", "executor": "executor", labels.CONNECT_SERVER: "driver"}
_KIND_BY_GROUP = {
    "": KUBEFLOW,
    GROUP: KUBEFLOW,
    "spark.apache.org": APACHE,
    "spark.stackable.tech": STACKABLE,
}
_POD_NAME_TAIL = re.compile(r"(-[0-9a-f]{16}|-[0-9]{13})?-(driver|exec-[0-9]+)$")


class SparkLabels(Struct, frozen=True, kw_only=True, gc=False):
    """What a pod tells of its run. An empty text is unknown."""

    namespace: str
    role: str  # `driver` or `executor`.
    kind: str
    name: str
    submission_id: str
    application_id: str
    driver_name: str  # Its own, or its owner's.
    driver_uid: str
    is_named: bool  # An operator gave the name, so it is that of a CR.
    is_proof: bool  # A role alone is none: anybody can label a pod `driver`.


def identify(pod: SizedPod) -> SparkLabels | None:
    label, pod_name = labels_of(pod.pod), origin_name(pod.pod)
    word = label(labels.ROLE)
    role = _ROLES.get(word) if word else _role_in(pod_name)
    if role is None:
        return None
    submission_id, application_id = label(labels.SUBMISSION_ID), label(labels.APPLICATION_ID)
    launcher, app_name = _operator(pod, label) or _owning_operator(pod), label(labels.SPARK_APP_NAME)
    by_operator = bool(submission_id or label(labels.LAUNCHED_BY_OPERATOR))
    kind, name = launcher or (
        KUBEFLOW if by_operator else SPARK_SUBMIT,
        app_name or _POD_NAME_TAIL.sub("", pod_name),
    )
    if role == "driver":
        driver = (pod_name, origin_uid(pod.pod))
    else:
        owners = pod.pod.metadata.owner_references
        driver = next(((owner.name, owner.uid) for owner in owners if owner.kind == "Pod"), ("", ""))
    return SparkLabels(
        namespace=pod.namespace,
        role=role,
        kind=kind,
        name=name,
        submission_id=(submission_id or "") if kind == KUBEFLOW else "",
        application_id=application_id or "",
        driver_name=driver[0],
        driver_uid=driver[1],
        is_named=launcher is not None,
        is_proof=bool(launcher or by_operator or application_id or app_name),
    )


def is_marked_like(pod: SizedPod, other: SizedPod) -> bool:
    """Whether it is a replica of the other, with no name that could tell of a role."""
    ours, theirs = pod.pod.metadata, other.pod.metadata
    return (
        ours.labels is theirs.labels
        and ours.annotations is theirs.annotations
        and ours.owner_references is theirs.owner_references
        and pod.pod.spec.scheduler_name == other.pod.spec.scheduler_name
        and "-driver" not in pod.name
        and "-exec-" not in pod.name
    )


def companion(pod: SizedPod, options: WorkloadOptions) -> tuple[Workload, str] | None:
    """The workload and role of a pod that serves Spark, but is in no run."""
    label = labels_of(pod.pod)
    role = label(labels.ROLE)
    if role in ("master", "worker") and (cluster := label(labels.APACHE_CLUSTER_NAME)):
        return Workload("SparkCluster", cluster), role
    name = label(labels.RADANALYTICS_APP_NAME)
    if not name and (stackable := _stackable_name(label)):
        name = stackable if any(owner.kind == "Job" for owner in pod.pod.metadata.owner_references) else None
    return (workload_of(KUBEFLOW, name, [label], options), "submitter") if name else None


def workload_of(
    kind: str,
    name: str,
    sources: Sequence[Labels],
    options: WorkloadOptions,
    *,
    random_after: frozenset[str] = frozenset(),
) -> Workload:
    """The first of: the configured labels, its schedule, its name less the run suffix."""
    if kind == CONNECT:
        return Workload(CONNECT, name)
    for keys in options.spark_workload_labels:
        for label in sources:
            values = [value for key in keys if (value := label(key))]
            if values and len(values) == len(keys):
                return Workload(KUBEFLOW, "/".join(values))
    for label in sources:
        if schedule := label(labels.SCHEDULE_NAME):
            return Workload(SCHEDULE, schedule)
    return Workload(KUBEFLOW, strip_run_suffix(name, options.spark_run_suffix, random_after))


def _role_in(pod_name: str) -> str | None:
    if pod_name.endswith("-driver"):
        return "driver"
    return "executor" if "-exec-" in pod_name and _POD_NAME_TAIL.search(pod_name) else None


def _owning_operator(pod: SizedPod) -> tuple[str, str] | None:
    for owner in pod.pod.metadata.owner_references:
        kind = _KIND_BY_GROUP.get(owner.api_version.partition("/")[0])
        if kind and owner.name and owner.kind in (KUBEFLOW, CONNECT):
            return CONNECT if owner.kind == CONNECT else kind, owner.name
    return None


def _operator(pod: SizedPod, label: Labels) -> tuple[str, str] | None:
    if name := label(labels.CONNECT_NAME):
        return CONNECT, name
    if name := label(labels.APP_NAME):
        return KUBEFLOW, name
    # On a delegate this key cannot be told from Spark's own `spark-app-name`.
    if (name := label(labels.APACHE_APP_NAME)) and not is_delegate(pod.pod):
        return APACHE, name
    if name := _stackable_name(label):
        return STACKABLE, name
    if name := label(labels.RADANALYTICS_APP_NAME):
        return RADANALYTICS, name
    return None


def _stackable_name(label: Labels) -> str | None:
    return label(labels.INSTANCE) if label(labels.PRODUCT) == "spark-k8s" else None

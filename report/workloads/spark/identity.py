"""Recognise Spark pods by their labels, and name the workload that they belong to."""

import re
from collections.abc import Sequence
from dataclasses import replace

from msgspec import Struct

from report.accounting.pods import SizedPod
from report.workloads.delegates import LabelLookup, is_delegate, label_lookup, origin_name, origin_uid
from report.workloads.model import FormerName, PodAttribution, Workload, WorkloadOptions
from report.workloads.names import name_from_labels, strip_run_suffix
from report.workloads.spark.apache import APACHE_GROUP, CLUSTER_NAME_LABEL
from report.workloads.spark.objects import (
    APP_NAME_LABEL,
    CONNECT_NAME_LABEL,
    CONNECT_SERVER_ROLE,
    LAUNCHED_BY_OPERATOR_LABEL,
    ROLE_LABEL,
    SCHEDULE_NAME_LABEL,
    SPARK_OPERATOR_GROUP,
)

# What launched a pod, as the `kind` column shows it.
KUBEFLOW = "SparkApplication"
CONNECT = "SparkConnect"
SCHEDULE = "ScheduledSparkApplication"
APACHE = "SparkApplication.spark.apache.org"
APACHE_CLUSTER = "SparkCluster.spark.apache.org"
STACKABLE = "SparkApplication.spark.stackable.tech"
RADANALYTICS = "SparkApplication.radanalytics.io"
SPARK_SUBMIT = "spark-submit"

_RADANALYTICS_NAME_LABEL = "radanalytics.io/SparkApplication"
_ROLES = {"driver": "driver", "executor": "executor", CONNECT_SERVER_ROLE: "driver"}
_KIND_BY_GROUP = {
    "": KUBEFLOW,
    SPARK_OPERATOR_GROUP: KUBEFLOW,
    APACHE_GROUP: APACHE,
    "spark.stackable.tech": STACKABLE,
}
_POD_NAME_SUFFIX = re.compile(r"(-[0-9a-f]{16}|-[0-9]{13})?-(driver|exec-[0-9]+)$")


class SparkLabels(Struct, frozen=True, kw_only=True, gc=False):
    """What a pod's labels, name and owners say about its run. An empty string means unknown."""

    namespace: str
    role: str  # `driver` or `executor`.
    kind: str
    name: str
    submission_id: str
    application_id: str
    driver_name: str  # The pod's own name if it is the driver, and otherwise its owner's.
    driver_uid: str
    names_cr: bool  # An operator set `name`, so it is the name of a CR.
    proves_spark: bool  # A role alone proves nothing, because anybody can label a pod `driver`.


def read_spark_labels(pod: SizedPod) -> SparkLabels | None:
    """Return what identifies the run of a driver or executor, or None for any other pod."""
    label, pod_name = label_lookup(pod.pod), origin_name(pod.pod)
    role_label = label(ROLE_LABEL)
    role = _ROLES.get(role_label) if role_label else _role_from_name(pod_name)
    if role is None:
        return None
    submission_id = label("sparkoperator.k8s.io/submission-id") or ""
    application_id, app_name = label("spark-app-selector") or "", label("spark-app-name")
    by_kubeflow = bool(submission_id or label(LAUNCHED_BY_OPERATOR_LABEL))
    cr = _cr_from_labels(pod, label) or _cr_from_owners(pod)
    if cr:
        kind, name = cr
    else:
        kind, name = KUBEFLOW if by_kubeflow else SPARK_SUBMIT, application_name(pod)
    if role == "driver":
        driver_name, driver_uid = pod_name, origin_uid(pod.pod)
    else:
        owners = (owner for owner in pod.pod.metadata.owner_references if owner.kind == "Pod")
        driver_name, driver_uid = next(((owner.name, owner.uid) for owner in owners), ("", ""))
    return SparkLabels(
        namespace=pod.namespace,
        role=role,
        kind=kind,
        name=name,
        submission_id=submission_id if kind == KUBEFLOW else "",
        application_id=application_id,
        driver_name=driver_name,
        driver_uid=driver_uid,
        names_cr=cr is not None,
        proves_spark=bool(cr or by_kubeflow or application_id or app_name),
    )


def is_plain_replica(pod: SizedPod, other: SizedPod) -> bool:
    """Return whether the pod shares the other's interned metadata, and has no Spark role in its name."""
    ours, theirs = pod.pod.metadata, other.pod.metadata
    return (
        ours.labels is theirs.labels
        and ours.annotations is theirs.annotations
        and ours.owner_references is theirs.owner_references
        and pod.pod.spec.scheduler_name == other.pod.spec.scheduler_name
        and "-driver" not in pod.name
        and "-exec-" not in pod.name
    )


def identify_support_pod(pod: SizedPod, options: WorkloadOptions) -> PodAttribution | None:
    """Return the workload and role of a submitter, master or worker. These serve Spark but are in no run."""
    label = label_lookup(pod.pod)
    role = label(ROLE_LABEL)
    if role in ("master", "worker") and (cluster := label(CLUSTER_NAME_LABEL)):
        return PodAttribution(workload=Workload("SparkCluster", cluster), role=role)
    name = label(_RADANALYTICS_NAME_LABEL)
    if not name and (stackable := _stackable_name(label)):
        name = stackable if any(owner.kind == "Job" for owner in pod.pod.metadata.owner_references) else None
    if not name:
        return None
    workload, former = (
        name_workload(KUBEFLOW, name, [label], options),
        former_name(KUBEFLOW, name, [label], options),
    )
    return PodAttribution(workload=workload, former=former, role="submitter")


def name_workload(
    kind: str,
    name: str,
    lookups: Sequence[LabelLookup],
    options: WorkloadOptions,
    random_stems: frozenset[str] = frozenset(),
) -> Workload:
    """Name a workload by the configured labels, else by its schedule, else by its name without a run suffix."""
    if kind == CONNECT:
        return Workload(CONNECT, name)
    if labelled := name_from_labels((*options.workload_labels, *options.spark_workload_labels), lookups):
        return Workload(KUBEFLOW, labelled)
    for label in lookups:
        if schedule := label(SCHEDULE_NAME_LABEL):
            return Workload(SCHEDULE, schedule)
    return Workload(KUBEFLOW, strip_run_suffix(name, options.spark_run_suffix, random_stems))


def former_name(
    kind: str,
    name: str,
    lookups: Sequence[LabelLookup],
    options: WorkloadOptions,
    random_stems: frozenset[str] = frozenset(),
) -> FormerName | None:
    """Return the name that `name_workload` would give without `workload_labels`, if that setting applies."""
    if not name_from_labels(options.workload_labels, lookups):
        return None
    return FormerName(
        name_workload(kind, name, lookups, replace(options, workload_labels=()), random_stems).name
    )


def application_name(pod: SizedPod) -> str:
    """Return the `spark.app.name` of a driver or executor, in the form that Spark gives it in labels and names."""
    return label_lookup(pod.pod)("spark-app-name") or _POD_NAME_SUFFIX.sub("", origin_name(pod.pod))


def _role_from_name(pod_name: str) -> str | None:
    if pod_name.endswith("-driver"):
        return "driver"
    return "executor" if "-exec-" in pod_name and _POD_NAME_SUFFIX.search(pod_name) else None


def _cr_from_labels(pod: SizedPod, label: LabelLookup) -> tuple[str, str] | None:
    """Return the kind and name of the CR that an operator's labels point to."""
    if name := label(CONNECT_NAME_LABEL):
        return CONNECT, name
    if name := label(APP_NAME_LABEL):
        return KUBEFLOW, name
    # A delegate loses the prefix, which makes this key the same as Spark's own `spark-app-name`.
    if (name := label("spark.operator/spark-app-name")) and not is_delegate(pod.pod):
        return APACHE, name
    if name := _stackable_name(label):
        return STACKABLE, name
    if name := label(_RADANALYTICS_NAME_LABEL):
        return RADANALYTICS, name
    return None


def _cr_from_owners(pod: SizedPod) -> tuple[str, str] | None:
    for owner in pod.pod.metadata.owner_references:
        kind = _KIND_BY_GROUP.get(owner.api_version.partition("/")[0])
        if kind and owner.name and owner.kind in (KUBEFLOW, CONNECT):
            return (CONNECT if owner.kind == CONNECT else kind), owner.name
    return None


def _stackable_name(label: LabelLookup) -> str | None:
    return label("app.kubernetes.io/instance") if label("app.kubernetes.io/name") == "spark-k8s" else None

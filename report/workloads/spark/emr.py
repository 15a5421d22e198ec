"""Recognise EMR on EKS, which starts each job from a submitter pod and names its pods after the job's random id."""

from collections.abc import Sequence

from report.accounting.pods import SizedPod
from report.workloads.model import Workload
from report.workloads.spark.grouping import RunGroup
from report.workloads.spark.identity import KUBEFLOW, SPARK_SUBMIT, application_name

_JOB_ID_LABEL = "emr-containers.amazonaws.com/job.id"
_COMPONENT_LABEL = "emr-containers.amazonaws.com/component"

# Only executors carry the application's own name, so a job has this workload until one of them is seen.
UNNAMED_EMR_JOB = Workload(KUBEFLOW, "emr-job")


def is_submitter(pod: SizedPod) -> bool:
    """Return whether the pod runs spark-submit for an EMR job. Early releases called it the controller."""
    return pod.pod.metadata.labels.get(_COMPONENT_LABEL) in ("job.submitter", "controller") and bool(
        _job_id(pod)
    )


def attach_submitters(groups: Sequence[RunGroup], submitters: Sequence[SizedPod]) -> list[RunGroup]:
    """Add each submitter to the run of its job, and return new groups for the jobs that have no other pod."""
    if not submitters:
        return []
    by_job = {
        (group.namespace, _job_id(pod)): group
        for group in sorted(groups, key=lambda group: group.is_live)  # A live attempt overwrites the others.
        for pod in group.pods[:1]
    }
    added = []
    for pod in submitters:
        key = (pod.namespace, _job_id(pod))
        if key not in by_job:
            spark_id = f"spark-{_job_id(pod)}"  # EMR gives the driver this id and name.
            by_job[key] = RunGroup(
                namespace=pod.namespace,
                kind=SPARK_SUBMIT,
                name=spark_id,
                run_id=spark_id,
                application_id=spark_id,
            )
            added.append(by_job[key])
        by_job[key].submitters.append(pod)
    return added


def lasting_name(group: RunGroup) -> str:
    """Return the name that the run's workload comes from. It is the run's own, unless that has an EMR job's id."""
    job_id = _job_id(group.pods[0]) if group.kind == SPARK_SUBMIT and group.pods else ""
    if not job_id or job_id not in group.name:
        return group.name
    names = map(application_name, group.executors)
    return next((name for name in names if job_id not in name), UNNAMED_EMR_JOB.name)


def _job_id(pod: SizedPod) -> str:
    return pod.pod.metadata.labels.get(_JOB_ID_LABEL, "")

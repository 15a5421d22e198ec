"""Work out a run's state, times and sizes from its pods and its CR."""

from collections.abc import Sequence
from datetime import datetime

from report.accounting.pods import SizedPod, is_proxy
from report.accounting.size import Size
from report.formatting import shorten_key
from report.workloads.model import FormerName, RunKey, SparkRun, Workload
from report.workloads.spark import states
from report.workloads.spark.attempts import attempt_count
from report.workloads.spark.declared import DeclaredPod, SparkDeclaration
from report.workloads.spark.grouping import RunGroup
from report.workloads.spark.identity import KUBEFLOW
from report.workloads.spark.objects import (
    ApplicationStatus,
    SparkApplication,
    SparkConnect,
)

_STATE_BY_PHASE = {"Succeeded": "COMPLETED", "Failed": "FAILED", "Running": "RUNNING", "Unknown": "UNKNOWN"}


def build_run(
    group: RunGroup, workload: Workload, former: FormerName | None, declaration: SparkDeclaration | None
) -> SparkRun | None:
    """Describe the group's run, or return None for a CR without one."""
    if group.run_id is None:
        return None
    state, status = run_state(group), _run_status(group)
    started_at = _start_time(group, status)
    ended_at = status.termination_time if state in states.OVER else None
    if ended_at and started_at and ended_at < started_at:
        ended_at = None  # Some operators keep the time of an earlier attempt.
    counts = declaration.counts if declaration else None
    driver = declaration.driver if declaration else None
    driver_size = _local_size(driver, group.drivers)
    # A driver that Admiralty sent away creates its executors in the cluster where it runs.
    executors_are_remote = driver and driver_size is None and not group.executors
    executor = declaration.executor if declaration and not executors_are_remote else None
    return SparkRun(
        key=RunKey(group.namespace, group.run_id),
        name=group.name,
        workload=workload,
        former=former,
        state=state,
        has_cr=group.cr is not None,
        finished=state in states.OVER or _state_from_pods(group) in states.OVER,
        started_at=started_at,
        ended_at=ended_at or (_driver_end_time(group.driver) if group.driver else None),
        application_id=group.application_id,
        driver_size=driver_size,
        executor_size=_local_size(executor, group.executors),
        node_selectors={
            role: pod.spec.node_selector for role, pod in (("driver", driver), ("executor", executor)) if pod
        },
        initial_executors=counts.initial if counts else None,
        max_executors=counts.maximum if counts else None,
        dynamic=counts.dynamic if counts else False,
        has_proxies=any(is_proxy(pod.pod) for pod in group.pods),
        executor_states=status.executor_state or {},
        pending_executors=_pending_executors(group, status),
        driver_name=_driver_name(group, status),
        cr_uid=_cr_uid(group),
        attempt=_attempt(group, status),
    )


def run_state(group: RunGroup) -> str:
    """Return the CR's state, or the state that the pods show if the CR is missing or lags behind them."""
    cr = group.cr
    if isinstance(cr, SparkConnect):
        return (cr.status.state if cr.status else "") or states.NEW
    if cr is None or (group.run_id and states.application_state(cr) in states.ABOUT_TO_START):
        return _state_from_pods(group)
    return states.application_state(cr)


def _local_size(declared: DeclaredPod | None, pods: Sequence[SizedPod]) -> Size | None:
    """Pods that go through Admiralty count where they run, so they must not be estimated here from the CR."""
    if declared is None or declared.offloaded or any(is_proxy(pod.pod) for pod in pods):
        return None
    return declared.size


def _run_status(group: RunGroup) -> ApplicationStatus:
    """Return the CR's status, or an empty one while that still describes the previous run."""
    cr = group.cr
    if isinstance(cr, SparkApplication) and states.application_state(cr) not in states.ABOUT_TO_START:
        return states.application_status(cr)
    return ApplicationStatus()


def _driver_name(group: RunGroup, status: ApplicationStatus) -> str:
    return group.driver.name if group.driver else status.driver_info.pod_name or f"{group.name}-driver"


def _attempt(group: RunGroup, status: ApplicationStatus) -> int | None:
    if isinstance(group.cr, SparkApplication) and status.execution_attempts:
        return attempt_count(group.cr)
    return None


def _cr_uid(group: RunGroup) -> str | None:
    if group.cr:
        return group.cr.metadata.uid or None
    owners = (owner for pod in group.drivers for owner in pod.pod.metadata.owner_references)
    return next((shorten_key(owner.uid) for owner in owners if owner.kind == KUBEFLOW and owner.uid), None)


def _pending_executors(group: RunGroup, status: ApplicationStatus) -> list[str]:
    recorded = (name for name, state in (status.executor_state or {}).items() if state == "PENDING")
    return [*recorded, *(pod.name for pod in group.executors if pod.state == "pending")]


def _state_from_pods(group: RunGroup) -> str:
    if (driver := group.driver) is not None:
        state = _STATE_BY_PHASE.get(driver.pod.status.phase, "SUBMITTED")
        return states.ENDED if state not in states.OVER and _driver_end_time(driver) else state
    if group.superseded:
        return states.ENDED
    if group.submitters and not group.executors:  # The submitter waits for the driver, and ends as it did.
        state = _STATE_BY_PHASE.get(group.submitters[-1].pod.status.phase, "")
        return state if state in states.OVER else "SUBMITTED"
    # In client mode the run has no driver pod, so live executors are the only evidence.
    return "RUNNING" if any(pod.state != "finished" for pod in group.executors) else "UNKNOWN"


def _start_time(group: RunGroup, status: ApplicationStatus) -> datetime | None:
    if submitted := status.last_submission_attempt_time:
        created = group.cr.metadata.creation_timestamp if group.cr else None
        return max(submitted, created or submitted)  # The operator's clock may be wrong.
    pod_times = (pod.pod.metadata.creation_timestamp or pod.pod.status.start_time for pod in group.pods)
    if first_pod_time := min(filter(None, pod_times), default=None):
        return first_pod_time
    # The operator submits a new CR at once, so its creation dates the first attempt, but no later one.
    return group.cr.metadata.creation_timestamp if group.cr and status.execution_attempts in (0, 1) else None


def _driver_end_time(driver: SizedPod) -> datetime | None:
    """Return when Spark's container ended. A sidecar can keep the pod running long after that."""
    end_times = {
        container.name: container.state.terminated.finished_at
        for container in driver.pod.status.container_statuses
        if container.state and container.state.terminated
    }
    if "spark-kubernetes-driver" in end_times:
        return end_times["spark-kubernetes-driver"]
    return max(filter(None, end_times.values()), default=None) if driver.state == "finished" else None

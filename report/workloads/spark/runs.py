"""A run's state and times, from its CR where that describes it, else from its pods."""

from collections.abc import Sequence
from datetime import datetime

from report.accounting.pods import SizedPod, is_proxy
from report.accounting.size import Size
from report.workloads.model import RunKey, SparkRun, Workload
from report.workloads.spark import states
from report.workloads.spark.declared import Declaration, DeclaredPod
from report.workloads.spark.grouping import Group
from report.workloads.spark.objects import ApplicationStatus, SparkApplication, SparkConnect

_BY_DRIVER_PHASE = {"Succeeded": "COMPLETED", "Failed": "FAILED", "Running": "RUNNING", "Unknown": "UNKNOWN"}


def run_of(group: Group, *, workload: Workload, declaration: Declaration | None) -> SparkRun | None:
    if group.run_id is None:
        return None
    state, status = state_of(group), _own_status(group)
    started_at = status.last_submission_attempt_time or _first_pod_time(group) or _first_attempt(group)
    ended_at = status.termination_time if state in states.OVER else None
    if ended_at and started_at and ended_at < started_at:
        ended_at = None  # Some operators keep an earlier attempt's.
    counts = declaration.counts if declaration else None
    driver = declaration.driver if declaration else None
    # A driver makes its executors in the cluster where it runs.
    went_along = driver and _size_here(driver, group.drivers) is None and not group.executors
    executor = declaration.executor if declaration and not went_along else None
    return SparkRun(
        key=RunKey(group.namespace, group.run_id),
        name=group.name,
        workload=workload,
        state=state,
        has_cr=group.resource is not None,
        finished=state in states.OVER or _state_of_pods(group) in states.OVER,
        started_at=started_at,
        ended_at=ended_at or (_driver_end(group.driver) if group.driver else None),
        application_id=group.application_id,
        driver_size=_size_here(driver, group.drivers),
        executor_size=_size_here(executor, group.executors),
        initial_executors=counts.initial if counts else None,
        max_executors=counts.maximum if counts else None,
        dynamic=counts.dynamic if counts else False,
        has_proxies=any(is_proxy(pod.pod) for pod in group.pods),
        executor_states=status.executor_state or {},
    )


def state_of(group: Group) -> str:
    resource = group.resource
    if isinstance(resource, SparkConnect):
        return (resource.status.state if resource.status else "") or states.NEW
    if resource is None or (group.run_id and states.application_state(resource) in states.ABOUT_TO_START):
        return _state_of_pods(group)
    return states.application_state(resource)


def _size_here(declared: DeclaredPod | None, pods: Sequence[SizedPod]) -> Size | None:
    """Pods that go through Admiralty count where they run, so the CR is no ground to estimate them here."""
    if declared is None or declared.offloaded or any(is_proxy(pod.pod) for pod in pods):
        return None
    return declared.size


def _own_status(group: Group) -> ApplicationStatus:
    resource = group.resource
    if (
        isinstance(resource, SparkApplication)
        and states.application_state(resource) not in states.ABOUT_TO_START
    ):
        return states.status_of(resource)
    return ApplicationStatus()


def _state_of_pods(group: Group) -> str:
    if (driver := group.driver) is not None:
        state = _BY_DRIVER_PHASE.get(driver.pod.status.phase, "SUBMITTED")
        return states.ENDED if state not in states.OVER and _driver_end(driver) else state
    if group.superseded:
        return states.ENDED
    # In client mode the driver is no pod of the run, so only live executors tell anything.
    return "RUNNING" if any(pod.state != "finished" for pod in group.executors) else "UNKNOWN"


def _first_pod_time(group: Group) -> datetime | None:
    times = (pod.pod.metadata.creation_timestamp or pod.pod.status.start_time for pod in group.pods)
    return min(filter(None, times), default=None)


def _first_attempt(group: Group) -> datetime | None:
    """The operator submits a new CR at once. Of a later attempt, its creation says nothing."""
    status = _own_status(group)
    is_first = (status.execution_attempts or 1) == 1
    return group.resource.metadata.creation_timestamp if group.resource and is_first else None


def _driver_end(driver: SizedPod) -> datetime | None:
    """When Spark's container ended. A sidecar can keep the pod running long after."""
    ends = {
        found.name: found.state.terminated.finished_at
        for found in driver.pod.status.container_statuses
        if found.state and found.state.terminated
    }
    if "spark-kubernetes-driver" in ends:
        return ends["spark-kubernetes-driver"]
    return max(filter(None, ends.values()), default=None) if driver.state == "finished" else None

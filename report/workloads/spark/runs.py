"""Spark pods into runs.

A run's id comes from what its pods and its CR both carry, so that it is the same with either one missing.

Each CR to the run that it describes.

A run's state and times, from its CR where that describes it, else from its pods.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from report.accounting.pods import SizedPod, is_proxy
from report.accounting.size import Size
from report.workloads import yunikorn
from report.workloads.delegates import is_delegate
from report.workloads.model import RunKey, SparkRun, Workload
from report.workloads.spark import states
from report.workloads.spark.declared import Declaration, DeclaredPod
from report.workloads.spark.identity import CONNECT, KUBEFLOW, SPARK_SUBMIT, SparkLabels
from report.workloads.spark.objects import GROUP, ApplicationStatus, SparkApplication, SparkConnect

_LONG_AGO = datetime.min.replace(tzinfo=UTC)


@dataclass(kw_only=True, slots=True, eq=False)
class Group:
    """One run, or a CR that has none at present."""

    namespace: str
    kind: str
    name: str
    run_id: str | None = None
    submission_id: str | None = None
    application_id: str | None = None
    driver_uid: str | None = None
    drivers: list[SizedPod] = field(default_factory=list)  # Several if a proxy stands beside its delegate.
    executors: list[SizedPod] = field(default_factory=list)
    placeholders: list[SizedPod] = field(default_factory=list)
    resource: SparkApplication | SparkConnect | None = None
    superseded: bool = False  # Its CR is listed, but has moved on.

    @property
    def pods(self) -> list[SizedPod]:
        return [*self.drivers, *self.executors]

    @property
    def is_local(self) -> bool:
        """False if another cluster sent every pod, so that its CR is there."""
        return not all(is_delegate(pod.pod) for pod in self.pods)

    @property
    def is_live(self) -> bool:
        pods = self.drivers or self.executors
        return any(pod.state != "finished" and not pod.pod.metadata.deletion_timestamp for pod in pods)

    @property
    def driver(self) -> SizedPod | None:
        """The copy that does the work."""
        return max(self.drivers, key=lambda pod: (bool(pod.node), pod.state != "proxy"), default=None)


def created_at(pod: SizedPod) -> datetime:
    return pod.pod.metadata.creation_timestamp or _LONG_AGO


def group_pods(marked: Mapping[SparkLabels, Sequence[SizedPod]]) -> list[Group]:
    """Pods join the first run that shares a mark with them and differs in none."""

    def order(marks: SparkLabels) -> tuple[bool, datetime, bool, bool]:
        # The newest driver comes last and so takes over its name. Pods with both ids tie them together.
        born = created_at(marked[marks][0]) if marks.role == "driver" else _LONG_AGO
        return marks.role != "driver", born, not marks.submission_id, not marks.application_id

    groups: list[Group] = []
    index: dict[tuple[str, ...], Group] = {}
    for marks in sorted(marked, key=order):
        is_driver = marks.role == "driver"
        ids = (marks.submission_id, marks.application_id, marks.driver_uid, marks.driver_name)
        keys = [(marks.namespace, str(place), one) for place, one in enumerate(ids) if one]
        by_name = (marks.namespace, marks.kind, marks.name)
        ways = keys if is_driver or not marks.is_proof else [*keys, by_name]
        group = next((index[key] for key in ways if key in index and _agrees(index[key], marks)), None)
        if group is None:
            if not marks.is_proof:
                continue
            groups.append(group := Group(namespace=marks.namespace, kind=marks.kind, name=marks.name))
        if group.kind == SPARK_SUBMIT and marks.is_named:
            group.kind, group.name = marks.kind, marks.name
        for key in (*keys, by_name):
            if is_driver or key not in index:
                index[key] = group
        group.submission_id = group.submission_id or marks.submission_id or None
        group.application_id = group.application_id or marks.application_id or None
        group.driver_uid = group.driver_uid or marks.driver_uid or None
        group.run_id = group.run_id or marks.driver_name or marks.name
        (group.drivers if is_driver else group.executors).extend(marked[marks])
    for group in groups:
        # A SparkConnect server has no application id, so its run goes by the server's pod.
        by_server = group.kind == CONNECT and (group.drivers or group.driver_uid)
        own_id = None if by_server else group.submission_id or group.application_id
        group.run_id = own_id or group.driver_uid or group.run_id
    return groups


def _agrees(group: Group, marks: SparkLabels) -> bool:
    """The surest id that both have decides."""
    if group.kind == marks.kind == KUBEFLOW and marks.is_named and group.name != marks.name:
        return False
    pairs = [
        (group.submission_id, marks.submission_id),
        (group.application_id, marks.application_id),
        (group.driver_uid, marks.driver_uid),
    ]
    if group.kind == CONNECT:
        pairs.reverse()
    return next((ours == theirs for ours, theirs in pairs if ours and theirs), True)


def add_placeholders(groups: Sequence[Group], placeholders: Sequence[SizedPod]) -> None:
    """By owner, which is the driver or its CR; else by YuniKorn's application id."""
    by_owner: dict[str, Group] = {}
    by_id: dict[tuple[str, str | None], Group] = {}
    for group in sorted(groups, key=lambda group: group.is_live) if placeholders else ():
        by_owner |= {pod.pod.metadata.uid: group for pod in group.drivers}
        if group.resource:
            by_owner[group.resource.metadata.uid] = group
        ids = {group.application_id, *(yunikorn.application_id(pod.pod) for pod in group.pods)}
        by_id |= {(group.namespace, one): group for one in ids if one and not yunikorn.is_shared_id(one)}
    for pod in placeholders:
        owners = [owner for owner in pod.pod.metadata.owner_references if owner.uid and owner.uid in by_owner]
        # A CR outlives its runs, so the id tells more than that owner does.
        candidates = (
            *(by_owner[owner.uid] for owner in owners if not owner.api_version.startswith(GROUP)),
            by_id.get((pod.namespace, yunikorn.application_id(pod.pod))),
            *(by_owner[owner.uid] for owner in owners),
        )
        if found := next(filter(None, candidates), None):
            found.placeholders.append(pod)


def with_resources(
    groups: Sequence[Group], resources: Iterable[SparkApplication | SparkConnect]
) -> list[Group]:
    """Every CR ends up in exactly one group: that of its present run, or a new one without pods."""
    listed = sorted(((_key(resource), resource) for resource in resources), key=lambda pair: pair[0])
    by_name: dict[tuple[str, str, str], list[Group]] = {key: [] for key, _ in listed}
    by_id = defaultdict(list)  # Pods that name no listed CR.
    for group in groups:
        if (key := (group.namespace, group.kind, group.name)) in by_name:
            by_name[key].append(group)
        elif group.kind in (SPARK_SUBMIT, KUBEFLOW):
            for one in filter(None, {group.submission_id, group.application_id}):
                by_id[group.namespace, one].append(group)

    podless, absorbed = [], set()
    for (namespace, kind, name), resource in listed:
        candidates = by_name[namespace, kind, name]
        if isinstance(resource, SparkConnect):
            parts = _newest(found for found in candidates if found.drivers or found.is_live)
        else:
            status = states.status_of(resource)
            ids = (status.submission_id, status.spark_application_id)
            same_id = dict.fromkeys(found for one in ids for found in by_id.pop((namespace, one), ()))
            free = (found for found in same_id if not found.resource and found not in absorbed)
            parts = _present_run(resource, [*candidates, *free])
        if not parts:
            podless.append(Group(namespace=namespace, kind=kind, name=name))
        present, *others = parts or podless[-1:]
        for other in others:
            present.drivers += other.drivers
            present.executors += other.executors
        absorbed.update(others)
        for group in candidates:
            group.superseded = group is not present and group.is_local
        present.kind, present.name, present.resource = kind, name, resource
        if isinstance(resource, SparkApplication) and states.describes_a_run(resource):
            _take_ids(present, resource)
    return _with_unique_ids([*(group for group in groups if group not in absorbed), *podless])


def _key(resource: SparkApplication | SparkConnect) -> tuple[str, str, str]:
    kind = CONNECT if isinstance(resource, SparkConnect) else KUBEFLOW
    return resource.metadata.namespace, kind, resource.metadata.name


def _present_run(application: SparkApplication, candidates: Sequence[Group]) -> list[Group]:
    """Several, if only the CR shows that their ids belong together."""
    status, born = states.status_of(application), application.metadata.creation_timestamp

    def has_its_ids(group: Group) -> bool | None:
        if group.submission_id and status.submission_id:
            return group.submission_id == status.submission_id
        if group.application_id and status.spark_application_id:
            return group.application_id == status.spark_application_id
        return None

    # Pods older than the CR were left by a deleted one of the same name.
    younger = [
        group
        for group in candidates
        if group.is_local
        and not (born and any((pod.pod.metadata.creation_timestamp or born) < born for pod in group.pods))
    ]
    state = states.application_state(application)
    if state in states.ABOUT_TO_START:
        # The operator writes the status only after spark-submit has made the driver.
        return _newest(group for group in younger if not has_its_ids(group) and group.is_live)
    if state in ("INVALIDATING", "SUBMISSION_FAILED"):
        return []
    certain = list(filter(has_its_ids, candidates))
    possible = _newest(group for group in younger if has_its_ids(group) is None)
    return certain + [group for group in possible if all(_complete_each_other(group, one) for one in certain)]


def _complete_each_other(first: Group, second: Group) -> bool:
    """Had both an id of one kind, an equal one would have made them one group already."""
    return not (
        (first.drivers and second.drivers)
        or (first.submission_id and second.submission_id)
        or (first.application_id and second.application_id)
    )


def _take_ids(group: Group, application: SparkApplication) -> None:
    status, found = states.status_of(application), application.metadata
    attempt = status.last_submission_attempt_time
    last_resort = (found.uid or found.name) + (f"-{attempt.timestamp():.0f}" if attempt else "")
    group.run_id = status.submission_id or status.spark_application_id or group.run_id or last_resort
    group.application_id = group.application_id or status.spark_application_id or None


def _with_unique_ids(groups: list[Group]) -> list[Group]:
    """Copied manifests and labels can give two runs one id, and history keys runs by it."""
    taken = set()
    for group in groups:
        while group.run_id and (group.namespace, group.run_id) in taken:
            group.run_id += f"/{group.name}"
        taken.add((group.namespace, group.run_id))
    return groups


def _newest(groups: Iterable[Group]) -> list[Group]:
    """One or none."""
    return sorted(groups, key=lambda group: (min(map(created_at, group.pods)), group.is_live))[-1:]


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

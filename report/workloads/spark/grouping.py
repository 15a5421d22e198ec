"""Group Spark pods into runs, and match each CR to its current run.

A run's id comes from what both its pods and its CR carry, so it stays the same when either is missing.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from report.accounting.pods import SizedPod
from report.workloads import yunikorn
from report.workloads.delegates import is_delegate
from report.workloads.spark import states
from report.workloads.spark.apache import ApacheSpec
from report.workloads.spark.identity import APACHE, CONNECT, KUBEFLOW, SPARK_SUBMIT, SparkLabels
from report.workloads.spark.objects import (
    SPARK_OPERATOR_GROUP,
    ApplicationStatus,
    SparkApplication,
    SparkConnect,
)

_LONG_AGO = datetime.min.replace(tzinfo=UTC)


@dataclass(kw_only=True, slots=True, eq=False)
class RunGroup:
    """The pods and the CR of one run, or a CR without a current run."""

    namespace: str
    kind: str
    name: str
    run_id: str | None = None
    submission_id: str | None = None
    application_id: str | None = None
    driver_uid: str | None = None
    drivers: list[SizedPod] = field(default_factory=list)  # Several if both proxy and delegate are listed.
    executors: list[SizedPod] = field(default_factory=list)
    submitters: list[SizedPod] = field(default_factory=list)  # Only EMR's belong to a run.
    placeholders: list[SizedPod] = field(default_factory=list)
    cr: SparkApplication | SparkConnect | None = None
    superseded: bool = False  # Its CR is listed, but no longer describes this run.

    @property
    def pods(self) -> list[SizedPod]:
        return [*self.drivers, *self.executors, *self.submitters]

    @property
    def is_local(self) -> bool:
        """A run is not local if another cluster sent all its pods. Its CR is then in that cluster."""
        return not all(is_delegate(pod.pod) for pod in self.pods)

    @property
    def is_live(self) -> bool:
        """A run is live while its driver, or failing that an executor, is neither finished nor terminating."""
        pods = self.drivers or self.executors
        return any(pod.state != "finished" and not pod.pod.metadata.deletion_timestamp for pod in pods)

    @property
    def driver(self) -> SizedPod | None:
        """The copy of the driver that does the work, rather than its proxy or a waiting candidate."""
        return max(self.drivers, key=lambda pod: (bool(pod.node), pod.state != "proxy"), default=None)


def group_pods(pods_by_labels: Mapping[SparkLabels, Sequence[SizedPod]]) -> list[RunGroup]:
    """Group pods into runs. A pod joins the first run that shares an id or name with it and has no conflict."""

    def drivers_first(labels: SparkLabels) -> tuple[bool, datetime, bool, bool]:
        # The newest driver comes last and so takes over its name. Pods with both ids link those ids early.
        created = _creation_time(pods_by_labels[labels][0]) if labels.role == "driver" else _LONG_AGO
        return labels.role != "driver", created, not labels.submission_id, not labels.application_id

    groups: list[RunGroup] = []
    index: dict[tuple[str, ...], RunGroup] = {}
    for labels in sorted(pods_by_labels, key=drivers_first):
        is_driver = labels.role == "driver"
        id_keys, name_key = _id_keys(labels), (labels.namespace, labels.kind, labels.name)
        # Reruns have the same name, so a driver never joins a run by name.
        keys = [*id_keys, name_key] if labels.proves_spark and not is_driver else id_keys
        group = next((index[key] for key in keys if key in index and _may_join(index[key], labels)), None)
        if group is None:
            if not labels.proves_spark:
                continue
            group = RunGroup(namespace=labels.namespace, kind=labels.kind, name=labels.name)
            groups.append(group)
        for key in (*id_keys, name_key):
            if is_driver or key not in index:
                index[key] = group
        _add_pods(group, labels, pods_by_labels[labels])
    for group in groups:
        # A SparkConnect server has no application id, so the server's pod identifies its run.
        by_server = group.kind == CONNECT and (group.drivers or group.driver_uid)
        spark_id = None if by_server else group.submission_id or group.application_id
        group.run_id = spark_id or group.driver_uid or group.run_id
    return groups


def attach_crs(groups: Sequence[RunGroup], crs: Iterable[SparkApplication | SparkConnect]) -> list[RunGroup]:
    """Put every CR in exactly one group: that of its current run, or a new group without pods."""
    crs = sorted(crs, key=_cr_key)
    by_name: dict[tuple[str, str, str], list[RunGroup]] = {_cr_key(cr): [] for cr in crs}
    by_id = defaultdict(list)  # The groups whose pods name no listed CR.
    for group in groups:
        if (key := (group.namespace, group.kind, group.name)) in by_name:
            by_name[key].append(group)
        elif group.kind in (SPARK_SUBMIT, KUBEFLOW):
            for spark_id in filter(None, {group.submission_id, group.application_id}):
                by_id[group.namespace, spark_id].append(group)

    podless: list[RunGroup] = []
    merged: set[RunGroup] = set()
    for cr in crs:
        namespace, kind, name = _cr_key(cr)
        same_name = by_name[namespace, kind, name]
        if isinstance(cr, SparkConnect):
            matches = _newest(group for group in same_name if group.drivers or group.is_live)
        else:
            status = states.application_status(cr)
            same_id = by_id.pop((namespace, status.submission_id), [])
            same_id += by_id.pop((namespace, status.spark_application_id), [])
            unmatched = [group for group in dict.fromkeys(same_id) if not group.cr and group not in merged]
            matches = _current_run_groups(cr, same_name + unmatched)
        if not matches:
            matches = [RunGroup(namespace=namespace, kind=kind, name=name)]
            podless += matches
        current, *others = matches
        for other in others:
            current.drivers += other.drivers
            current.executors += other.executors
        merged.update(others)
        for group in same_name:
            group.superseded = group is not current and group.is_local
        _set_cr(current, cr)
    remaining = [group for group in groups if group not in merged] + podless
    _make_run_ids_unique(remaining)
    return remaining


def attach_placeholders(groups: Sequence[RunGroup], placeholders: Sequence[SizedPod]) -> None:
    """Add each placeholder to the run of its owning driver, else its YuniKorn application, else its CR."""
    if not placeholders:
        return
    by_owner: dict[str, RunGroup] = {}
    by_app_id: dict[tuple[str, str | None], RunGroup] = {}
    for group in sorted(groups, key=lambda group: group.is_live):  # A live run overwrites the others.
        by_owner |= {pod.pod.metadata.uid: group for pod in group.drivers}
        if group.cr:
            by_owner[group.cr.metadata.uid] = group
        for app_id in {group.application_id, *(yunikorn.application_id(pod.pod) for pod in group.pods)}:
            if app_id and not yunikorn.is_shared_id(app_id):
                by_app_id[group.namespace, app_id] = group
    for pod in placeholders:
        owners = [owner for owner in pod.pod.metadata.owner_references if owner.uid and owner.uid in by_owner]
        # A CR outlives its runs, so the application id is better evidence than an owning CR.
        drivers = (owner for owner in owners if not owner.api_version.startswith(SPARK_OPERATOR_GROUP))
        candidates = (
            *(by_owner[owner.uid] for owner in drivers),
            by_app_id.get((pod.namespace, yunikorn.application_id(pod.pod))),
            *(by_owner[owner.uid] for owner in owners),
        )
        if match := next(filter(None, candidates), None):
            match.placeholders.append(pod)


def _creation_time(pod: SizedPod) -> datetime:
    return pod.pod.metadata.creation_timestamp or _LONG_AGO


def _id_keys(labels: SparkLabels) -> list[tuple[str, str, str]]:
    """Return an index key for each id that the pod has, the most reliable first."""
    ids = {
        "submission": labels.submission_id,
        "application": labels.application_id,
        "driver uid": labels.driver_uid,
        "driver name": labels.driver_name,
    }
    return [(labels.namespace, id_type, value) for id_type, value in ids.items() if value]


def _may_join(group: RunGroup, labels: SparkLabels) -> bool:
    """Compare the most reliable id that both the run and the pod have."""
    if group.kind == labels.kind == KUBEFLOW and labels.names_cr and group.name != labels.name:
        return False
    pairs = [
        (group.submission_id, labels.submission_id),
        (group.application_id, labels.application_id),
        (group.driver_uid, labels.driver_uid),
    ]
    if group.kind == CONNECT:
        pairs.reverse()
    return next((ours == theirs for ours, theirs in pairs if ours and theirs), True)


def _add_pods(group: RunGroup, labels: SparkLabels, pods: Sequence[SizedPod]) -> None:
    """Add the pods, and fill in from their labels what the run does not know yet."""
    if group.kind == SPARK_SUBMIT and labels.names_cr:
        group.kind, group.name = labels.kind, labels.name
    group.submission_id = group.submission_id or labels.submission_id or None
    group.application_id = group.application_id or labels.application_id or None
    group.driver_uid = group.driver_uid or labels.driver_uid or None
    group.run_id = group.run_id or labels.driver_name or labels.name
    (group.drivers if labels.role == "driver" else group.executors).extend(pods)


def _cr_key(cr: SparkApplication | SparkConnect) -> tuple[str, str, str]:
    kind = (
        CONNECT if isinstance(cr, SparkConnect) else APACHE if isinstance(cr.spec, ApacheSpec) else KUBEFLOW
    )
    return cr.metadata.namespace, kind, cr.metadata.name


def _current_run_groups(application: SparkApplication, candidates: Sequence[RunGroup]) -> list[RunGroup]:
    """Return the groups of the CR's current run. There are several if only the CR links their ids."""
    status, state = states.application_status(application), states.application_state(application)
    if state in ("INVALIDATING", "SUBMISSION_FAILED"):
        return []
    eligible = [group for group in candidates if group.is_local and not _predates(group, application)]
    if state in states.ABOUT_TO_START:
        # The status still has the previous ids: the operator writes it after the driver has been created.
        return _newest(group for group in eligible if not _ids_match(group, status) and group.is_live)
    certain = [group for group in candidates if _ids_match(group, status)]
    possible = _newest(group for group in eligible if _ids_match(group, status) is None)
    return certain + [group for group in possible if all(_may_merge(group, other) for other in certain)]


def _ids_match(group: RunGroup, status: ApplicationStatus) -> bool | None:
    """Return None if the pods and the status have no type of id in common."""
    if group.submission_id and status.submission_id:
        return group.submission_id == status.submission_id
    if group.application_id and status.spark_application_id:
        return group.application_id == status.spark_application_id
    return None


def _predates(group: RunGroup, application: SparkApplication) -> bool:
    """Pods that are older than the CR were left behind by a deleted CR of the same name."""
    created = application.metadata.creation_timestamp
    pod_times = filter(None, (pod.pod.metadata.creation_timestamp for pod in group.pods))
    return created is not None and any(time < created for time in pod_times)


def _may_merge(first: RunGroup, second: RunGroup) -> bool:
    """Two groups that have the same type of id must differ in it, or they would be one group already."""
    return not (
        (first.drivers and second.drivers)
        or (first.submission_id and second.submission_id)
        or (first.application_id and second.application_id)
    )


def _newest(groups: Iterable[RunGroup]) -> list[RunGroup]:
    """Return a list of the newest group alone, or an empty list."""
    return sorted(groups, key=lambda group: (min(map(_creation_time, group.pods)), group.is_live))[-1:]


def _set_cr(group: RunGroup, cr: SparkApplication | SparkConnect) -> None:
    """Give the group its CR's kind and name, and also its ids if the CR describes a run."""
    _, group.kind, group.name = _cr_key(cr)
    group.cr = cr
    if isinstance(cr, SparkApplication) and states.describes_a_run(cr):
        status = states.application_status(cr)
        attempt = status.last_submission_attempt_time
        fallback = (cr.metadata.uid or cr.metadata.name) + (f"-{attempt.timestamp():.0f}" if attempt else "")
        group.run_id = status.submission_id or status.spark_application_id or group.run_id or fallback
        group.application_id = group.application_id or status.spark_application_id or None


def _make_run_ids_unique(groups: Iterable[RunGroup]) -> None:
    """Copied manifests and labels can give two runs the same id, which history uses as its key."""
    taken = set()
    for group in groups:
        while group.run_id and (group.namespace, group.run_id) in taken:
            group.run_id += f"/{group.name}"
        taken.add((group.namespace, group.run_id))

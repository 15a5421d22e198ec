"""Spark pods into runs.

A run's id comes from what its pods and its CR both carry, so that it is the same with either one missing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from report.accounting.pods import SizedPod
from report.workloads import yunikorn
from report.workloads.delegates import is_delegate
from report.workloads.spark.identity import CONNECT, KUBEFLOW, SPARK_SUBMIT, SparkLabels
from report.workloads.spark.objects import GROUP, SparkApplication, SparkConnect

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

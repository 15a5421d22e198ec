"""Each CR to the run that it describes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from report.workloads.spark import states
from report.workloads.spark.grouping import Group, created_at
from report.workloads.spark.identity import CONNECT, KUBEFLOW, SPARK_SUBMIT
from report.workloads.spark.objects import SparkApplication, SparkConnect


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

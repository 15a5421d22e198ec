"""Spark: pods count as pods and are tied to their runs; a CR adds only what it has no pod for yet.

The pods that a run has, against those that it declares.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC
from typing import Any

from report.accounting.pods import SizedPod, is_proxy
from report.accounting.size import Size, total, total_of_counts
from report.cluster.inventory import PODS, Inventory, Kind
from report.workloads import yunikorn
from report.workloads.delegates import Labels, labels_of, origin_ids
from report.workloads.model import (
    Attribution,
    ManagerInput,
    PodAttribution,
    Problem,
    SparkEntry,
    SparkPods,
    replace_cached,
)
from report.workloads.names import random_stems
from report.workloads.spark import identity, problems, states
from report.workloads.spark import objects as labels
from report.workloads.spark.cron import next_firing
from report.workloads.spark.declared import Declaration, declare, declared_labels
from report.workloads.spark.objects import (
    APPLICATIONS,
    CONNECTS,
    SCHEDULES,
    ScheduledSparkApplication,
    ScheduleStatus,
    SparkConnect,
)
from report.workloads.spark.runs import Group, add_placeholders, group_pods, run_of, state_of, with_resources

NAME = "spark"
KINDS: tuple[Kind[Any], ...] = (APPLICATIONS, SCHEDULES, CONNECTS)

_KIND_OF_CR: dict[str, Kind[Any]] = {identity.KUBEFLOW: APPLICATIONS, identity.CONNECT: CONNECTS}


def examine(scene: ManagerInput) -> Attribution:
    inventory = scene.inventory
    groups, claims = _sort_pods(scene)
    unreadable = {(found.kind, found.namespace) for found in inventory.unreadable}
    stems = random_stems((group.namespace, group.name) for group in groups)
    entries = []
    for group in groups:
        kind = _KIND_OF_CR.get(group.kind)
        all_listed = (
            kind is not None and inventory.is_whole(kind) and (kind, group.namespace) not in unreadable
        )
        cr_is_gone = all_listed and not group.resource and not group.superseded
        entry = _entry(group, scene, cr_is_gone=cr_is_gone, random_after=stems[group.namespace])
        entries.append(entry)
        claims.update(_claims(group, entry, scene))
    unlaunched = _unlaunched(entries, inventory)
    entries += [_schedule_entry(schedule, scene) for schedule in inventory.items(SCHEDULES)]
    return Attribution(
        by_pod=claims,
        runs=sorted((entry.run for entry in entries if entry.run), key=lambda run: run.key),
        unlaunched=unlaunched,
        intent_known=inventory.was_read(APPLICATIONS) and inventory.was_read(PODS) and "" not in unlaunched,
        degraded=not inventory.was_read(APPLICATIONS)
        and any(group.kind == identity.KUBEFLOW for group in groups),
        notices=problems.warnings(entries),
        spark=entries,
    )


def _sort_pods(scene: ManagerInput) -> tuple[list[Group], dict[SizedPod, PodAttribution]]:
    """The runs and CRs, and claims for the pods that serve Spark outside any run."""
    marked, placeholders, claims = defaultdict(list), [], {}
    plain = None  # The last pod that had nothing to do with Spark. Its replicas follow it.
    for pod in scene.pods:
        if plain and identity.is_marked_like(pod, plain):
            continue
        if yunikorn.is_placeholder(pod.pod):
            placeholders.append(pod)
        elif marks := identity.identify(pod):
            marked[marks].append(pod)
        elif companion := identity.companion(pod, scene.options):
            claims[pod] = replace_cached(scene.by_pod[pod], workload=companion[0], role=companion[1])
        else:
            plain = pod
    inventory = scene.inventory
    groups = with_resources(group_pods(marked), [*inventory.items(APPLICATIONS), *inventory.items(CONNECTS)])
    add_placeholders(groups, placeholders)
    return groups, claims


def _entry(
    group: Group, scene: ManagerInput, *, cr_is_gone: bool, random_after: frozenset[str]
) -> SparkEntry:
    resource, state = group.resource, state_of(group)
    first_pods = [labels_of(pod.pod) for pod in (*group.drivers[:1], *group.executors[:1])]
    version = next(filter(None, (label(labels.VERSION) for label in first_pods)), "")
    declaration = declare(resource, spark_version=version) if resource else None
    sources = [*first_pods, *_cr_labels(group)]
    workload = identity.workload_of(group.kind, group.name, sources, scene.options, random_after=random_after)
    run = run_of(group, workload=workload, declaration=declaration)
    declared = executors_declared(declaration, state=state)
    pods = tally(group) if scene.inventory.was_read(PODS) else None

    active = is_active(group)
    unlaunched = None
    if declaration and (active is False or (run and run.finished)):
        unlaunched = Size()
    elif declaration and active and pods:
        unlaunched = unlaunched_size(group, declaration, pods=pods, declared=declared)

    found = list(problems.spec_problems(declaration))
    if run and pods:
        now = scene.inventory.taken_at
        found += problems.run_problems(
            group, run, pods=pods, declared=declared, cr_is_gone=cr_is_gone, now=now
        )
    return SparkEntry(
        namespace=group.namespace,
        kind=group.kind,
        name=group.name,
        workload=workload,
        state=state,
        has_cr=resource is not None,
        created_at=resource.metadata.creation_timestamp if resource else None,
        declaration=declaration,
        executors_declared=declared,
        run=run,
        application_id=group.application_id,
        pods=pods,
        unlaunched=unlaunched,
        problems=found,
    )


def _cr_labels(group: Group) -> list[Labels]:
    """Those that its pods get, so that the workload is the same before, with and after them."""
    if (resource := group.resource) is None:
        return []
    owners = resource.metadata.owner_references
    schedule = {labels.SCHEDULE_NAME: next((one.name for one in owners if one.kind == SCHEDULES.name), "")}
    return [declared_labels(resource, "driver").get, declared_labels(resource, "executor").get, schedule.get]


def _claims(
    group: Group, entry: SparkEntry, scene: ManagerInput
) -> Iterator[tuple[SizedPod, PodAttribution]]:
    key = entry.run.key if entry.run else None
    parts = (("driver", group.drivers), ("executor", group.executors), ("placeholder", group.placeholders))
    # Here too, so that committed adds up with the yunikorn manager off.
    repeats = yunikorn.repeated_demand([*group.pods, *group.placeholders] if group.placeholders else ())
    for role, pods in parts:
        for pod in pods:
            word = "proxy" if is_proxy(pod.pod) else role
            claim = scene.by_pod[pod]
            is_demand = claim.is_demand and pod not in repeats
            yield pod, replace_cached(claim, workload=entry.workload, run=key, role=word, is_demand=is_demand)


def _schedule_entry(schedule: ScheduledSparkApplication, scene: ManagerInput) -> SparkEntry:
    found, spec, status = schedule.metadata, schedule.spec, schedule.status or ScheduleStatus()
    declaration = declare(schedule)
    next_run = None
    if not spec.suspend and status.schedule_state != "FailedValidation":
        next_run = status.next_run or next_firing(
            spec.schedule, time_zone=spec.time_zone, now=scene.inventory.taken_at, last_run=status.last_run
        )
    invalid = next_run is None and not spec.suspend
    sources = [declared_labels(schedule, "driver").get, declared_labels(schedule, "executor").get]
    workload = identity.workload_of(identity.SCHEDULE, found.name, sources, scene.options)
    return SparkEntry(
        namespace=found.namespace,
        kind=identity.SCHEDULE,
        name=found.name,
        workload=workload,
        state="Suspended" if spec.suspend else status.schedule_state or states.NEW,
        has_cr=True,
        created_at=found.creation_timestamp,
        declaration=declaration,
        executors_declared=executors_declared(declaration, state=states.NEW),
        schedule=spec.schedule,
        next_run=next_run.astimezone(UTC) if next_run else None,
        problems=[
            *problems.spec_problems(declaration),
            *([Problem("invalid_schedule", "its schedule or time zone is not valid")] if invalid else []),
        ],
    )


def _unlaunched(entries: Sequence[SparkEntry], inventory: Inventory) -> dict[str, Size | None]:
    sizes = defaultdict(list)
    unknown = {found.namespace for found in inventory.unreadable if found.kind in (APPLICATIONS, CONNECTS)}
    unseen_pods = {found.namespace for found in inventory.unreadable if found.kind == PODS}
    for entry in entries:
        if not entry.has_cr:
            if entry.kind == identity.CONNECT and not inventory.was_read(CONNECTS):
                unknown.add(entry.namespace)
        # An unreadable pod may be one of those that seem to be missing.
        elif entry.unlaunched is None or (entry.unlaunched != Size() and entry.namespace in unseen_pods):
            unknown.add(entry.namespace)
        else:
            sizes[entry.namespace].append(entry.unlaunched)
    return {**{namespace: total(found) for namespace, found in sizes.items()}, **dict.fromkeys(unknown)}


def tally(group: Group) -> SparkPods:
    """Copies of one executor (its proxy, candidates and delegate) count once, where it has got furthest."""
    held = [pod.size for pod in (*group.pods, *group.placeholders) if pod.state == "held"]
    origins = origin_ids([pod for pod in group.executors if pod.state != "finished"])
    running = {origin for pod, origin in origins.items() if pod.state == "held"}
    offloaded = {origin for pod, origin in origins.items() if pod.state == "proxy" and pod.node} - running
    return SparkPods(
        held_count=len(held),
        held=total(held),
        executors_running=len(running),
        executors_pending=len(set(origins.values()) - running - offloaded),
        executors_offloaded=len(offloaded),
        placeholder_count=sum(pod.state == "held" for pod in group.placeholders),
    )


def executors_declared(declaration: Declaration | None, *, state: str) -> int | None:
    """Once a dynamic application runs, it promises only its minimum."""
    if declaration is None or declaration.counts is None:
        return None
    runs = state in ("RUNNING", "UNKNOWN", "Ready")
    return declaration.counts.minimum if runs else declaration.counts.initial


def is_active(group: Group) -> bool | None:
    resource = group.resource
    if isinstance(resource, SparkConnect):
        failed = resource.status is not None and resource.status.state == "Failed"
        return not failed and resource.metadata.deletion_timestamp is None
    return resource is not None and states.wants_pods(resource)


def unlaunched_size(
    group: Group, declaration: Declaration, *, pods: SparkPods, declared: int | None
) -> Size | None:
    """What an active application has no pod for yet. None if the size or number of those is unknown."""
    if declared is None:
        return None
    for_driver = _driver_placeholders(group)
    for_executors = sum(pod.state != "finished" for pod in group.placeholders) - for_driver
    if for_executors:  # A waiting executor and the placeholder that it will replace are one pod.
        for_executors -= len(yunikorn.repeated_demand([*group.executors, *group.placeholders]))
    executors = pods.executors_running + pods.executors_pending + pods.executors_offloaded
    missing = (
        (declaration.driver, int(declaration.has_driver_pod and not group.drivers and not for_driver)),
        (declaration.executor, declared - executors - max(for_executors, 0)),
    )
    if any(count > 0 and pod is None for pod, count in missing):
        return None
    return total_of_counts((pod.size, count) for pod, count in missing if pod and count > 0)


def _driver_placeholders(group: Group) -> int:
    names = [
        yunikorn.task_group(pod.pod) or pod.name for pod in group.placeholders if pod.state != "finished"
    ]
    # The name of a task group is free, but a driver that still waits has a place in the one that it names.
    waiting = {yunikorn.task_group(pod.pod) for pod in group.drivers if pod.state == "pending"}
    return int(any(name in waiting or ("driver" in name and "exec" not in name) for name in names))

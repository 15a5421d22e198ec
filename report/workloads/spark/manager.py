"""The Spark manager, which ties pods to their runs and compares them with what the CRs declare.

Every pod counts once, as a pod. A CR adds only intent: what it declares but has no pod for yet.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC
from typing import Any

from report.accounting.pods import SizedPod, is_proxy
from report.accounting.size import Size, sum_counted_sizes, sum_sizes
from report.cluster.inventory import PODS, Inventory, Kind
from report.workloads import yunikorn
from report.workloads.delegates import LabelLookup, label_lookup, origin_ids
from report.workloads.model import (
    Attribution,
    FormerName,
    Manager,
    ManagerInput,
    PodAttribution,
    SparkEntry,
    SparkPodTally,
    SparkProblem,
    Workload,
    WorkloadOptions,
    replace_cached,
)
from report.workloads.names import find_random_stems
from report.workloads.spark import emr, identity, problems, states
from report.workloads.spark.apache import APACHE_APPLICATIONS, APACHE_CLUSTERS
from report.workloads.spark.cron import next_firing
from report.workloads.spark.declared import (
    SparkDeclaration,
    SparkObject,
    declared_labels,
    read_cluster_declaration,
    read_declaration,
)
from report.workloads.spark.grouping import RunGroup, attach_crs, attach_placeholders, group_pods
from report.workloads.spark.objects import (
    APPLICATIONS,
    CONNECTS,
    SCHEDULE_NAME_LABEL,
    SCHEDULES,
    ScheduledSparkApplication,
    ScheduleStatus,
    SparkConnect,
)
from report.workloads.spark.runs import build_run, run_state

# The launchers whose CRs must be read for a snapshot to be complete, and the kind of those CRs.
_CR_KINDS: dict[str, Kind[Any]] = {identity.KUBEFLOW: APPLICATIONS, identity.CONNECT: CONNECTS}


def attribute(inputs: ManagerInput) -> Attribution:
    """Attribute Spark's pods to their runs, and describe every run, CR and schedule."""
    inventory = inputs.inventory
    groups, by_pod = _classify_pods(inputs)
    unreadable = {(item.kind, item.namespace) for item in inventory.unreadable}
    random_stems = find_random_stems((group.namespace, group.name) for group in groups)
    entries = []
    for group in groups:
        kind = _CR_KINDS.get(group.kind)
        is_whole = kind is not None and inventory.is_whole(kind) and (kind, group.namespace) not in unreadable
        cr_is_gone = is_whole and not group.cr and not group.superseded
        entry = _build_entry(group, inputs, random_stems[group.namespace], cr_is_gone=cr_is_gone)
        entries.append(entry)
        by_pod.update(_attribute_run_pods(group, entry, inputs))
    entries += _build_cluster_entries(by_pod, inventory)
    unlaunched = _unlaunched_by_namespace(entries, inventory)
    entries += [_build_schedule_entry(schedule, inputs) for schedule in inventory.items(SCHEDULES)]
    crs_listed = inventory.was_read(APPLICATIONS)
    # An empty key stands for an unreadable CR whose namespace is unknown, so it could be in any of them.
    intent_known = crs_listed and inventory.was_read(PODS) and "" not in unlaunched
    return Attribution(
        by_pod=by_pod,
        unlaunched=unlaunched,
        intent_known=intent_known,
        degraded=not crs_listed and any(group.kind == identity.KUBEFLOW for group in groups),
        notices=problems.build_warnings(entries),
        runs=sorted((entry.run for entry in entries if entry.run), key=lambda run: run.key),
        spark_entries=entries,
        spark_crs_read=intent_known,
    )


SPARK = Manager(
    name="spark",
    attribute=attribute,
    kinds=(APPLICATIONS, SCHEDULES, CONNECTS, APACHE_APPLICATIONS, APACHE_CLUSTERS),
    declares_intent=True,
)


def _classify_pods(inputs: ManagerInput) -> tuple[list[RunGroup], dict[SizedPod, PodAttribution]]:
    """Return the groups of runs and CRs, and the attributions of pods that serve Spark outside any run."""
    pods_by_labels, placeholders, submitters, support_pods = defaultdict(list), [], [], {}
    last_unrelated = None  # Replicas are adjacent, so most pods can be skipped by comparing them with this.
    for pod in inputs.pods:
        if last_unrelated and identity.is_plain_replica(pod, last_unrelated):
            continue
        if yunikorn.is_placeholder(pod.pod):
            placeholders.append(pod)
        elif labels := identity.read_spark_labels(pod):
            pods_by_labels[labels].append(pod)
        elif emr.is_submitter(pod):
            submitters.append(pod)
        elif support := identity.identify_support_pod(pod, inputs.options):
            support_pods[pod] = replace_cached(
                inputs.by_pod[pod], workload=support.workload, former=support.former, role=support.role
            )
        else:
            last_unrelated = pod
    crs = [cr for kind in _CR_KINDS.values() for cr in inputs.inventory.items(kind)]
    crs += [cr.translate() for cr in inputs.inventory.items(APACHE_APPLICATIONS)]
    groups = attach_crs(group_pods(pods_by_labels), crs)
    groups += emr.attach_submitters(groups, submitters)
    attach_placeholders(groups, placeholders)
    return groups, support_pods


def _build_entry(
    group: RunGroup, inputs: ManagerInput, random_stems: frozenset[str], *, cr_is_gone: bool
) -> SparkEntry:
    cr, state = group.cr, run_state(group)
    lookups = [
        label_lookup(pod.pod) for pod in (*group.drivers[:1], *group.executors[:1], *group.submitters[:1])
    ]
    version = next(filter(None, (label("spark-version") for label in lookups)), "")
    declaration = read_declaration(cr, spark_version=version) if cr else None
    lookups += _cr_label_lookups(cr) if cr else []
    workload, former = _name_run(group, lookups, inputs.options, random_stems)
    # Apache's CRs do not record their executors, so the history estimates no unseen pods from them.
    run = build_run(group, workload, former, None if group.kind == identity.APACHE else declaration)
    declared = _executors_declared(declaration, state)
    pods = _tally_pods(group) if inputs.inventory.was_read(PODS) else None

    active = _is_active(group)
    unlaunched = None
    if declaration and (active is False or (run and run.finished)):
        unlaunched = Size()
    elif declaration and active and pods and declared is not None:
        unlaunched = _unlaunched_size(group, declaration, pods, declared)

    detected = list(problems.find_spec_problems(declaration))
    if run and pods:
        now = inputs.inventory.taken_at
        detected += problems.find_run_problems(group, run, pods, declared, cr_is_gone=cr_is_gone, now=now)
    return SparkEntry(
        namespace=group.namespace,
        kind=group.kind,
        name=group.name,
        workload=workload,
        former=former,
        state=state,
        has_cr=cr is not None,
        created_at=cr.metadata.creation_timestamp if cr else None,
        declaration=declaration,
        executors_declared=declared,
        run=run,
        application_id=group.application_id,
        pods=pods,
        unlaunched=unlaunched,
        problems=detected,
    )


def _name_run(
    group: RunGroup, lookups: Sequence[LabelLookup], options: WorkloadOptions, random_stems: frozenset[str]
) -> tuple[Workload, FormerName | None]:
    """Return the run's workload, and its name without `workload_labels` or else without the rule for EMR."""
    name, clues = emr.lasting_name(group), (lookups, options, random_stems)
    former = identity.former_name(group.kind, name, *clues)
    if former is None and name != group.name:
        former = FormerName(identity.name_workload(group.kind, group.name, *clues).name)
    return identity.name_workload(group.kind, name, *clues), former


def _build_schedule_entry(schedule: ScheduledSparkApplication, inputs: ManagerInput) -> SparkEntry:
    metadata, spec, status = schedule.metadata, schedule.spec, schedule.status or ScheduleStatus()
    declaration = read_declaration(schedule)
    next_run = None
    if not spec.suspend and status.schedule_state != "FailedValidation":
        next_run = status.next_run or next_firing(
            spec.schedule, time_zone=spec.time_zone, now=inputs.inventory.taken_at, last_run=status.last_run
        )
    detected = list(problems.find_spec_problems(declaration))
    if next_run is None and not spec.suspend:
        detected.append(SparkProblem("invalid_schedule", "its schedule or time zone is not valid"))
    lookups = [declared_labels(schedule, "driver").get, declared_labels(schedule, "executor").get]
    return SparkEntry(
        namespace=metadata.namespace,
        kind=identity.SCHEDULE,
        name=metadata.name,
        workload=identity.name_workload(identity.SCHEDULE, metadata.name, lookups, inputs.options),
        former=identity.former_name(identity.SCHEDULE, metadata.name, lookups, inputs.options),
        state="Suspended" if spec.suspend else status.schedule_state or states.NEW,
        has_cr=True,
        created_at=metadata.creation_timestamp,
        declaration=declaration,
        executors_declared=_executors_declared(declaration, states.NEW),
        schedule=spec.schedule,
        next_run=next_run.astimezone(UTC) if next_run else None,
        problems=detected,
    )


def _build_cluster_entries(
    by_pod: Mapping[SizedPod, PodAttribution], inventory: Inventory
) -> Iterator[SparkEntry]:
    """Describe each standalone cluster. Its master and workers serve many applications, so they are in no run."""
    members = defaultdict(list)
    for pod, attributed in by_pod.items() if inventory.items(APACHE_CLUSTERS) else ():
        members[pod.namespace, attributed.workload, attributed.role].append(pod)
    for cluster in inventory.items(APACHE_CLUSTERS):
        metadata, declaration = cluster.metadata, read_cluster_declaration(cluster)
        namespace, workload = metadata.namespace, Workload("SparkCluster", metadata.name)
        group = RunGroup(namespace=namespace, kind=identity.APACHE_CLUSTER, name=metadata.name)
        group.drivers, group.executors = (members[namespace, workload, role] for role in ("master", "worker"))
        declared = _executors_declared(declaration, cluster.state)
        pods = _tally_pods(group) if inventory.was_read(PODS) else None
        unlaunched = None
        if cluster.state in states.OVER or metadata.deletion_timestamp:
            unlaunched = Size()
        elif pods and declared is not None:
            unlaunched = _unlaunched_size(group, declaration, pods, declared)
        yield SparkEntry(
            namespace=namespace,
            kind=group.kind,
            name=group.name,
            workload=workload,
            state=cluster.state,
            has_cr=True,
            created_at=metadata.creation_timestamp,
            declaration=declaration,
            executors_declared=declared,
            pods=pods,
            unlaunched=unlaunched,
            problems=list(problems.find_spec_problems(declaration)),
        )


def _cr_label_lookups(cr: SparkObject) -> list[LabelLookup]:
    """Return the labels that the CR's pods get, so that its workload is the same with and without them."""
    schedules = (owner.name for owner in cr.metadata.owner_references if owner.kind == SCHEDULES.name)
    from_owner = {SCHEDULE_NAME_LABEL: next(schedules, "")}
    return [declared_labels(cr, "driver").get, declared_labels(cr, "executor").get, from_owner.get]


def _attribute_run_pods(
    group: RunGroup, entry: SparkEntry, inputs: ManagerInput
) -> Iterator[tuple[SizedPod, PodAttribution]]:
    named = {"workload": entry.workload, "run": entry.run.key if entry.run else None}
    by_role = {
        "driver": group.drivers,
        "executor": group.executors,
        "submitter": group.submitters,
        "placeholder": group.placeholders,
    }
    # The YuniKorn manager does this too, but the committed figures must add up even when it is disabled.
    duplicates = yunikorn.duplicate_demand(group.pods + group.placeholders) if group.placeholders else ()
    for group_role, pods in by_role.items():
        for pod in pods:
            earlier = inputs.by_pod[pod]
            role = "proxy" if is_proxy(pod.pod) else group_role
            is_demand = earlier.is_demand and pod not in duplicates
            # Without the rule for EMR, a submitter would be a workload of its own.
            is_renamed_job = role == "submitter" and earlier.former is None
            former = FormerName(earlier.workload.name) if is_renamed_job else entry.former
            yield pod, replace_cached(earlier, **named, former=former, role=role, is_demand=is_demand)


def _tally_pods(group: RunGroup) -> SparkPodTally:
    """Count an executor's proxy, candidates and delegate as one pod, in the most advanced of their states."""
    held = [pod.size for pod in (*group.pods, *group.placeholders) if pod.state == "held"]
    origins = origin_ids([pod for pod in group.executors if pod.state != "finished"])
    running = {origin for pod, origin in origins.items() if pod.state == "held"}
    offloaded = {origin for pod, origin in origins.items() if pod.state == "proxy" and pod.node} - running
    return SparkPodTally(
        held_count=len(held),
        held=sum_sizes(held),
        executors_running=len(running),
        executors_pending=len(set(origins.values()) - running - offloaded),
        executors_offloaded=len(offloaded),
        placeholder_count=sum(pod.state == "held" for pod in group.placeholders),
    )


def _executors_declared(declaration: SparkDeclaration | None, state: str) -> int | None:
    """Once an application with dynamic allocation is running, it declares only its minimum."""
    if declaration is None or declaration.counts is None:
        return None
    is_running = state in ("RUNNING", "UNKNOWN", "Ready")
    return declaration.counts.minimum if is_running else declaration.counts.initial


def _is_active(group: RunGroup) -> bool | None:
    cr = group.cr
    if isinstance(cr, SparkConnect):
        failed = cr.status is not None and cr.status.state == "Failed"
        return not failed and cr.metadata.deletion_timestamp is None
    return cr is not None and states.wants_pods(cr)


def _unlaunched_size(
    group: RunGroup, declaration: SparkDeclaration, pods: SparkPodTally, declared: int
) -> Size | None:
    """Return the size of the pods that an active application still lacks, or None if that is unknown."""
    placeholders = [pod for pod in group.placeholders if pod.state != "finished"]
    driver_reserved = _has_driver_placeholder(group.drivers, placeholders)
    executors_reserved = len(placeholders) - driver_reserved
    if executors_reserved:  # A pending executor and the placeholder that it will replace count as one pod.
        executors_reserved -= len(yunikorn.duplicate_demand([*group.executors, *placeholders]))
    executors = pods.executors_running + pods.executors_pending + pods.executors_offloaded
    missing = (
        (declaration.driver, int(declaration.has_driver_pod and not group.drivers and not driver_reserved)),
        (declaration.executor, declared - executors - max(executors_reserved, 0)),
    )
    if any(count > 0 and pod is None for pod, count in missing):
        return None
    return sum_counted_sizes((pod.size, count) for pod, count in missing if pod and count > 0)


def _has_driver_placeholder(drivers: Sequence[SizedPod], placeholders: Sequence[SizedPod]) -> bool:
    # A task group can have any name, but a pending driver has a placeholder in the group that it names.
    driver_groups = {yunikorn.task_group(pod.pod) for pod in drivers if pod.state == "pending"}
    names = (yunikorn.task_group(pod.pod) or pod.name for pod in placeholders)
    return any(name in driver_groups or ("driver" in name and "exec" not in name) for name in names)


def _unlaunched_by_namespace(entries: Sequence[SparkEntry], inventory: Inventory) -> dict[str, Size | None]:
    sizes = defaultdict(list)
    unknown = {item.namespace for item in inventory.unreadable if item.kind in _CR_KINDS.values()}
    with_unreadable_pods = {item.namespace for item in inventory.unreadable if item.kind == PODS}
    for entry in entries:
        if not entry.has_cr:
            if entry.kind == identity.CONNECT and not inventory.was_read(CONNECTS):
                unknown.add(entry.namespace)
        # An unreadable pod may be one of those that seem to be missing.
        elif entry.unlaunched is None or (
            entry.unlaunched != Size() and entry.namespace in with_unreadable_pods
        ):
            unknown.add(entry.namespace)
        else:
            sizes[entry.namespace].append(entry.unlaunched)
    return {namespace: sum_sizes(sizes[namespace]) for namespace in sizes} | dict.fromkeys(unknown)

"""Take one snapshot's samples for each container of a workload, and note how that container is declared."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from report.accounting.outcomes import failed_containers
from report.accounting.periods import DAY, as_seconds
from report.accounting.pod_size import pod_size
from report.accounting.pods import SizedPod, binding_time
from report.accounting.real_usage import ContainerUsage
from report.accounting.size import Size
from report.advice.autoscalers import Autoscalers
from report.advice.evidence import SPARK_ROLES, Amounts, Autoscaling, ContainerSpec, WorkloadRole
from report.advice.injectors import find_injector, may_be_injected
from report.advice.requests import LOOKBACK_DAYS
from report.census import Census
from report.cluster.objects import Container, PodSpec, Quantity, Resources
from report.workloads.delegates import is_delegate
from report.workloads.model import RunKey, SparkEntry
from report.workloads.spark.identity import KUBEFLOW, SCHEDULE
from report.workloads.spark.objects import SCHEDULE_NAME_LABEL

# For each kind whose pod template can be patched, the API version and kind of its pods' direct owner.
_POD_OWNERS = {
    "Deployment": ("apps/v1", "ReplicaSet"),
    "StatefulSet": ("apps/v1", "StatefulSet"),
    "DaemonSet": ("apps/v1", "DaemonSet"),
    "CronJob": ("batch/v1", "Job"),
}
_BATCH_KINDS = ("Job", "Run", "Workflow", "Pipeline", "Task", "RunnerSet", "RunnerDeployment")
_ResourceItems = tuple[tuple[str, Quantity], ...]


@dataclass(frozen=True, kw_only=True, slots=True)
class ContainerSamples:
    """One container in those pods of a workload that declare it alike."""

    workload: WorkloadRole
    team: str
    former_name: str = ""
    container: str
    spec: ContainerSpec
    autoscaling: Autoscaling
    pod_count: int
    newest_pod_at: int
    usages: Sequence[ContainerUsage]  # One for each pod that has metrics.
    run_starts: Sequence[int]  # When each measured run began. It is empty for a service.


class _Replicas(NamedTuple):
    """What the pods that share their samples have in common."""

    workload: WorkloadRole
    team: str
    former_name: str
    containers: tuple[tuple[str, ContainerSpec], ...]


def workload_role(census: Census, pod: SizedPod) -> WorkloadRole:
    """Return the workload and Spark role of a pod."""
    attribution = census.attribution.by_pod[pod]
    role = attribution.role if attribution.role in SPARK_ROLES else ""
    return WorkloadRole(pod.namespace, attribution.workload.kind, attribution.workload.name, role or "")


def sample_containers(census: Census) -> Iterator[ContainerSamples]:
    """Yield every container of the held pods. One without metrics still shows what the present size is."""
    autoscalers = Autoscalers(census.inventory)
    entries = {entry.run.key: entry for entry in census.attribution.spark_entries if entry.run}
    for replicas, pods in _group_replicas(census, entries).items():
        usages = defaultdict(list)
        measured = [pod for pod in pods if pod in census.real_usage.pods]
        for pod in measured:
            for usage in census.real_usage.pods[pod].containers:
                usages[usage.name].append(usage)
        if len(replicas.containers) == 1:  # Metrics that were written by hand may not name it.
            usages[replicas.containers[0][0]] += usages.pop("", [])
        run_starts = _run_starts(census, replicas.workload, measured, entries)
        newest, killed = max(pods, key=_creation_time), _killed_containers(census, pods)
        # A label may join several objects into one workload, and each can have its own autoscaler.
        siblings = {_owner_name(pod): pod.pod for pod in (*pods, newest)}.values()
        for name, spec in replicas.containers:
            yield ContainerSamples(
                workload=replicas.workload,
                team=replicas.team,
                former_name=replicas.former_name,
                container=name,
                spec=replace(spec, shows_oom_kill=True) if name in killed else spec,
                autoscaling=autoscalers.acting_on(replicas.workload, name, siblings),
                pod_count=len(pods),
                newest_pod_at=_creation_time(newest),
                usages=usages[name],
                run_starts=run_starts if usages[name] else (),
            )


def _killed_containers(census: Census, pods: Sequence[SizedPod]) -> set[str]:
    """Return the names of the containers whose status shows a recent OOM kill."""
    now = as_seconds(census.taken_at)
    return {
        container.name
        for container in failed_containers(pods)
        if any(end.oom_killed and (end.at or now) > now - LOOKBACK_DAYS * DAY for end in container.exits)
    }


def _group_replicas(census: Census, entries: Mapping[RunKey, SparkEntry]) -> dict[_Replicas, list[SizedPod]]:
    groups: dict[_Replicas, list[SizedPod]] = defaultdict(list)
    previous, group = None, []
    for pod in census.pods:
        attribution, spec = census.attribution.by_pod[pod], pod.pod.spec
        if pod.state != "held" or attribution.placeholder or attribution.role == "placeholder":
            continue
        # Replicas are adjacent and share these objects, so most pods need only this comparison.
        team = census.teams.labelled_pod(pod)
        likeness = (pod.namespace, attribution, team, pod.size, spec.containers, spec.init_containers)
        if likeness != previous:
            workload = workload_role(census, pod)
            entry = entries.get(attribution.run) if attribution.run else None
            containers = tuple(_container_specs(pod, workload, entry))
            previous, group = likeness, groups[_Replicas(workload, team, census.former_name(pod), containers)]
        group.append(pod)
    return groups


def _container_specs(
    pod: SizedPod, workload: WorkloadRole, entry: SparkEntry | None
) -> Iterator[tuple[str, ContainerSpec]]:
    spec = pod.pod.spec
    sidecars = [container for container in spec.init_containers if container.is_sidecar]
    init_steps = [_size(container) for container in spec.init_containers if not container.is_sidecar]
    init_requests = Amounts(
        max((size.cpu_request_millis for size in init_steps), default=0),
        max((size.memory_request_bytes for size in init_steps), default=0),
    )
    declaration = entry.declaration if entry else None
    declared = getattr(declaration, workload.role, None)
    executors = declaration.counts if declaration and workload.role == "executor" else None
    has_pod_level = bool(spec.resources and (spec.resources.requests or spec.resources.limits))
    spark_name, is_patchable = _spark_container_name(spec, workload.role), _is_patchable(pod, workload, entry)
    for container in (*spec.containers, *sidecars):
        size, is_spark = _size(container), container.name == spark_name
        # A CR that was edited during a run no longer describes that run's pods.
        memory = declared.memory if is_spark and declared else None
        is_declared = memory is not None and memory.total_mib << 20 == size.memory_request_bytes
        yield (
            container.name,
            ContainerSpec(
                requests=_requests(size),
                limits=Amounts(size.cpu_limit_millis, size.memory_limit_bytes),
                pod_requests=_requests(pod.size),
                init_requests=init_requests,
                has_pod_level_resources=has_pod_level,
                is_native_sidecar=container.is_sidecar,
                injector=find_injector(container.name, pod.pod.metadata.annotations),
                is_patchable=is_patchable and (is_spark or not may_be_injected(container.name, pod.pod)),
                is_spark=is_spark,
                spark_memory=memory if is_declared else None,
                executors=executors if is_spark else None,
            ),
        )


def _spark_container_name(spec: PodSpec, role: str) -> str | None:
    """Spark's container keeps the name that a pod template gave it, and then comes last but for injected ones."""
    names = [container.name for container in spec.containers]
    if not role or not names:
        return None
    return next((name for name in (f"spark-kubernetes-{role}", role, "spark") if name in names), names[-1])


def _is_patchable(pod: SizedPod, workload: WorkloadRole, entry: SparkEntry | None) -> bool:
    """Return whether the workload is named after the object that makes its pods, and not by a label or a stem."""
    metadata = pod.pod.metadata
    if is_delegate(pod.pod):  # Its owner is in another cluster.
        return False
    if workload.kind == SCHEDULE:
        return metadata.labels.get(SCHEDULE_NAME_LABEL) == workload.name
    if entry:
        return entry.has_cr and entry.kind == workload.kind == KUBEFLOW and entry.name == workload.name
    return any(
        (owner.api_version, owner.kind) == _POD_OWNERS.get(workload.kind)
        and workload.name in (owner.name, owner.name.rpartition("-")[0])
        for owner in metadata.owner_references
    )


def _run_starts(
    census: Census, workload: WorkloadRole, pods: Sequence[SizedPod], entries: Mapping[RunKey, SparkEntry]
) -> list[int]:
    """Return when each Spark run, or each Job or the like, that these pods belong to began."""
    if not workload.role and not workload.kind.endswith(_BATCH_KINDS) and workload.kind != "Pod":
        return []
    starts: dict[object, int] = {}
    for pod in pods:
        key = census.attribution.by_pod[pod].run
        run = entries[key].run if key and key in entries else None
        start = as_seconds(run.started_at) if run and run.started_at else _creation_time(pod)
        identity = key or _owner_name(pod)
        starts[identity] = min(start, starts.get(identity, start))
    return list(starts.values())


def _owner_name(pod: SizedPod) -> str:
    owners = pod.pod.metadata.owner_references
    return owners[0].name if owners else pod.name


def _creation_time(pod: SizedPod) -> int:
    created = pod.pod.metadata.creation_timestamp
    return as_seconds(created) if created else binding_time(pod.pod) or 1


def _requests(size: Size) -> Amounts:
    return Amounts(size.cpu_request_millis, size.memory_request_bytes)


def _size(container: Container) -> Size:
    resources = container.resources
    return _cached_size(tuple(resources.requests.items()), tuple(resources.limits.items()))


@lru_cache(maxsize=4096)
def _cached_size(requests: _ResourceItems, limits: _ResourceItems) -> Size:
    return pod_size(
        PodSpec(containers=(Container(resources=Resources(requests=dict(requests), limits=dict(limits))),))
    )

"""`pods.csv`, which lists the unfinished pods, and their sums: `workloads.csv`, `teams.csv` and `queues.csv`."""

from collections import Counter, defaultdict

from report.accounting.pods import SizedPod
from report.accounting.size import sum_sizes
from report.census import Census
from report.cluster.inventory import NODES
from report.tables.columns import Row, SizeColumns, cores, size_columns, unused_cells, usage_cells
from report.workloads.model import Workload
from report.workloads.queues import KUEUE


class PodRow(Row, frozen=True, kw_only=True):
    cluster: str
    namespace: str
    pod: str
    pod_uid: str | None
    node: str | None
    node_listed: bool | None
    state: str
    workload_kind: str
    workload: str
    run_id: str | None
    role: str | None
    queue: str | None
    placeholder: bool
    size: SizeColumns
    provisioned_cpu_cores: float | None
    provisioned_memory_bytes: int | None
    team: str = "unowned"


class WorkloadRow(Row, frozen=True, kw_only=True):
    cluster: str
    namespace: str
    workload_kind: str
    workload: str
    pod_count: int
    size: SizeColumns
    pending_pod_count: int
    pending_cpu_cores: float | None
    pending_memory_bytes: int
    pending_gpu: int
    placeholder_count: int  # These are included in `pod_count`.
    offloaded_pod_count: int
    team: str = "unowned"  # If its pods have several teams, this is the one that requests the most CPU.
    cpu_usage_cores: float | None = None
    memory_usage_bytes: int | None = None
    cpu_efficiency: float | None = None
    memory_efficiency: float | None = None
    measured_pod_count: int | None = None
    cpu_unused_cores: float | None = None
    memory_unused_bytes: int | None = None
    no_request_pod_count: int = 0  # This counts the held pods that request no CPU or no memory.


class TeamRow(Row, frozen=True, kw_only=True):
    cluster: str
    team: str
    namespace_count: int
    pod_count: int
    size: SizeColumns
    pending_pod_count: int
    pending_cpu_cores: float | None
    pending_memory_bytes: int
    cpu_usage_cores: float | None = None
    memory_usage_bytes: int | None = None
    cpu_efficiency: float | None = None
    memory_efficiency: float | None = None


class QueueRow(Row, frozen=True, kw_only=True):
    cluster: str
    queue: str | None  # This is None for pods that name no queue, which their scheduler's own rules place.
    application_count: int
    users: str  # The names are separated by spaces.
    pod_count: int
    size: SizeColumns
    # Placeholders are part of the figures above, but do no work.
    placeholder_count: int
    placeholder_cpu_cores: float | None
    placeholder_memory_bytes: int
    placeholder_gpu: int
    pending_pod_count: int
    pending_cpu_cores: float | None
    pending_memory_bytes: int
    pending_gpu: int
    scheduler: str = "yunikorn"  # It can also be `kueue` or `volcano`.
    namespace: str | None = None  # Only Kueue's queues belong to one.


def pod_rows(census: Census) -> list[PodRow]:
    """Build a row for each pod that has not finished."""
    listed = {node.name for node in census.nodes} if census.inventory.was_read(NODES) else None
    return [_pod_row(census, pod, listed) for pod in census.pods if pod.state != "finished"]


def workload_rows(census: Census) -> list[WorkloadRow]:
    """Build a row for each workload that has an unfinished pod."""
    attributions = census.attribution.by_pod
    members = defaultdict(list)
    for pod in census.pods:
        if pod.state != "finished":
            members[pod.namespace, attributions[pod].workload].append(pod)
    return [_workload_row(census, *key, pods) for key, pods in sorted(members.items())]


def team_rows(census: Census) -> list[TeamRow]:
    """Build a row for each team that holds or waits for anything."""
    members = defaultdict(list)
    for pod in census.pods:
        if pod.state == "held" or (pod.state == "pending" and census.attribution.by_pod[pod].is_demand):
            members[census.pod_team(pod)].append(pod)
    return [_team_row(census, team, pods) for team, pods in sorted(members.items())]


def queue_rows(census: Census) -> list[QueueRow]:
    """Build a row for each queue that has an unfinished pod."""
    members = defaultdict(list)
    for pod in census.pods:
        attribution = census.attribution.by_pod[pod]
        if attribution.queue_application and pod.state != "finished":
            scheduler = attribution.queue_scheduler or ""
            members[
                attribution.queue or "", scheduler, pod.namespace if scheduler == KUEUE.name else ""
            ].append(pod)
    return [_queue_row(census, *key, members[key]) for key in sorted(members)]


def _pod_row(census: Census, pod: SizedPod, listed_nodes: set[str] | None) -> PodRow:
    attribution = census.attribution.by_pod[pod]
    provisioned = attribution.provisioned
    return PodRow(
        cluster=census.cluster,
        namespace=pod.namespace,
        pod=pod.name,
        pod_uid=pod.pod.metadata.uid or None,
        node=pod.node or None,
        node_listed=pod.node in listed_nodes if pod.node and listed_nodes is not None else None,
        state=pod.state,
        workload_kind=attribution.workload.kind,
        workload=attribution.workload.name,
        run_id=attribution.run.run_id if attribution.run else None,
        role=attribution.role,
        queue=attribution.queue,
        placeholder=attribution.placeholder,
        size=size_columns(pod.size),
        provisioned_cpu_cores=cores(provisioned.cpu_request_millis) if provisioned else None,
        provisioned_memory_bytes=provisioned.memory_request_bytes if provisioned else None,
        team=census.pod_team(pod),
    )


def _workload_row(census: Census, namespace: str, workload: Workload, pods: list[SizedPod]) -> WorkloadRow:
    attributions = census.attribution.by_pod
    held = [pod for pod in pods if pod.state == "held"]
    held_sizes = [pod.size for pod in held]
    pending_sizes = [pod.size for pod in pods if pod.state == "pending" and attributions[pod].is_demand]
    pending, measured = sum_sizes(pending_sizes), census.measure_workload(held)
    cpu_by_team: Counter[str] = Counter()
    for pod in pods:
        cpu_by_team[census.pod_team(pod)] += pod.size.cpu_request_millis
    return WorkloadRow(
        cluster=census.cluster,
        namespace=namespace,
        workload_kind=workload.kind,
        workload=workload.name,
        pod_count=len(held),
        size=size_columns(sum_sizes(held_sizes)),
        pending_pod_count=len(pending_sizes),
        pending_cpu_cores=cores(pending.cpu_request_millis),
        pending_memory_bytes=pending.memory_request_bytes,
        pending_gpu=pending.gpu_request,
        placeholder_count=sum(attributions[pod].placeholder for pod in held),
        offloaded_pod_count=sum(pod.state == "proxy" for pod in pods),
        no_request_pod_count=sum(
            not (size.cpu_request_millis and size.memory_request_bytes) for size in held_sizes
        ),
        team=cpu_by_team.most_common(1)[0][0],
        **usage_cells(measured),
        **unused_cells(measured),
    )


def _team_row(census: Census, team: str, pods: list[SizedPod]) -> TeamRow:
    held = [pod for pod in pods if pod.state == "held"]
    pending = sum_sizes(pod.size for pod in pods if pod.state == "pending")
    return TeamRow(
        cluster=census.cluster,
        team=team,
        namespace_count=len({pod.namespace for pod in pods}),
        pod_count=len(held),
        size=size_columns(sum_sizes(pod.size for pod in held)),
        pending_pod_count=len(pods) - len(held),
        pending_cpu_cores=cores(pending.cpu_request_millis),
        pending_memory_bytes=pending.memory_request_bytes,
        **usage_cells(census.real_usage.measure(held)),
    )


def _queue_row(census: Census, queue: str, scheduler: str, namespace: str, pods: list[SizedPod]) -> QueueRow:
    attributions = census.attribution.by_pod
    held = [pod.size for pod in pods if pod.state == "held"]
    placeholders = [pod.size for pod in pods if pod.state == "held" and attributions[pod].placeholder]
    pending = [pod.size for pod in pods if pod.state == "pending" and attributions[pod].is_demand]
    reserved, demand = sum_sizes(placeholders), sum_sizes(pending)
    # A placeholder is created by the scheduler, so it does not name the real user.
    users = {attributions[pod].queue_user for pod in pods if not attributions[pod].placeholder}
    return QueueRow(
        cluster=census.cluster,
        queue=queue or None,
        application_count=len({attributions[pod].queue_application for pod in pods}),
        users=" ".join(sorted(filter(None, users))),
        pod_count=len(held),
        size=size_columns(sum_sizes(held)),
        placeholder_count=len(placeholders),
        placeholder_cpu_cores=cores(reserved.cpu_request_millis),
        placeholder_memory_bytes=reserved.memory_request_bytes,
        placeholder_gpu=reserved.gpu_request,
        pending_pod_count=len(pending),
        pending_cpu_cores=cores(demand.cpu_request_millis),
        pending_memory_bytes=demand.memory_request_bytes,
        pending_gpu=demand.gpu_request,
        scheduler=scheduler,
        namespace=namespace or None,
    )

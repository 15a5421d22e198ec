"""`pods.csv`: every pod that has not finished.

`workloads.csv`: the lasting things that have an unfinished pod.

`teams.csv`: what each team holds now.
"""

from collections import Counter, defaultdict

from report.accounting.pods import SizedPod
from report.accounting.size import total
from report.census import Census
from report.cluster.inventory import NODES
from report.tables.columns import Row, SizeColumns, cores, size_columns, unused_cells, usage_cells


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


def pod_rows(census: Census) -> list[PodRow]:
    listed = {node.name for node in census.nodes} if census.inventory.was_read(NODES) else None
    return [_pod_row(census, pod, listed) for pod in census.pods if pod.state != "finished"]


def _pod_row(census: Census, pod: SizedPod, listed_nodes: set[str] | None) -> PodRow:
    claim = census.attribution.by_pod[pod]
    return PodRow(
        cluster=census.cluster,
        namespace=pod.namespace,
        pod=pod.name,
        pod_uid=pod.pod.metadata.uid or None,
        node=pod.node or None,
        node_listed=pod.node in listed_nodes if pod.node and listed_nodes is not None else None,
        state=pod.state,
        workload_kind=claim.workload.kind,
        workload=claim.workload.name,
        run_id=claim.run.run_id if claim.run else None,
        role=claim.role,
        queue=claim.queue,
        placeholder=claim.placeholder,
        size=size_columns(pod.size),
        provisioned_cpu_cores=cores(claim.provisioned.cpu_request_millis) if claim.provisioned else None,
        provisioned_memory_bytes=claim.provisioned.memory_request_bytes if claim.provisioned else None,
        team=census.team_of(pod),
    )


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
    placeholder_count: int  # Part of `pod_count`.
    offloaded_pod_count: int
    team: str = "unowned"  # The one that requests the most CPU, if its pods differ.
    cpu_usage_cores: float | None = None
    memory_usage_bytes: int | None = None
    cpu_efficiency: float | None = None
    memory_efficiency: float | None = None
    measured_pod_count: int | None = None
    cpu_unused_cores: float | None = None
    memory_unused_bytes: int | None = None
    no_request_pod_count: int = 0  # Held pods that request no CPU, or no memory.


def workload_rows(census: Census) -> list[WorkloadRow]:
    claims = census.attribution.by_pod
    members = defaultdict(list)
    for pod in census.pods:
        if pod.state != "finished":
            members[pod.namespace, claims[pod].workload].append(pod)

    rows = []
    for (namespace, workload), pods in sorted(members.items()):
        held = [pod for pod in pods if pod.state == "held"]
        pending = [pod.size for pod in pods if pod.state == "pending" and claims[pod].is_demand]
        wanted = total(pending)
        measured = census.real_usage.of(held)
        teams: Counter[str] = Counter()
        for pod in pods:
            teams[census.team_of(pod)] += pod.size.cpu_request_millis
        rows.append(
            WorkloadRow(
                cluster=census.cluster,
                namespace=namespace,
                workload_kind=workload.kind,
                workload=workload.name,
                pod_count=len(held),
                size=size_columns(total(pod.size for pod in held)),
                pending_pod_count=len(pending),
                pending_cpu_cores=cores(wanted.cpu_request_millis),
                pending_memory_bytes=wanted.memory_request_bytes,
                pending_gpu=wanted.gpu_request,
                placeholder_count=sum(claims[pod].placeholder for pod in held),
                offloaded_pod_count=sum(pod.state == "proxy" for pod in pods),
                no_request_pod_count=sum(
                    not (pod.size.cpu_request_millis and pod.size.memory_request_bytes) for pod in held
                ),
                team=teams.most_common(1)[0][0],
                **usage_cells(measured),
                **unused_cells(measured),
            )
        )
    return rows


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


def team_rows(census: Census) -> list[TeamRow]:
    members = defaultdict(list)
    for pod in census.pods:
        if pod.state == "held" or (pod.state == "pending" and census.attribution.by_pod[pod].is_demand):
            members[census.team_of(pod)].append(pod)

    rows = []
    for team, pods in sorted(members.items()):
        held = [pod for pod in pods if pod.state == "held"]
        wanted = total(pod.size for pod in pods if pod.state == "pending")
        rows.append(
            TeamRow(
                cluster=census.cluster,
                team=team,
                namespace_count=len({pod.namespace for pod in pods}),
                pod_count=len(held),
                size=size_columns(total(pod.size for pod in held)),
                pending_pod_count=len(pods) - len(held),
                pending_cpu_cores=cores(wanted.cpu_request_millis),
                pending_memory_bytes=wanted.memory_request_bytes,
                **usage_cells(census.real_usage.of(held)),
            )
        )
    return rows

"""`workloads.csv`: the lasting things that have an unfinished pod."""

from collections import Counter, defaultdict

from report.accounting.size import total
from report.census import Census
from report.tables.columns import Row, SizeColumns, cores, size_columns
from report.tables.measured import unused_cells, usage_cells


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

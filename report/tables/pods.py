"""`pods.csv`: every pod that has not finished."""

from report.accounting.pods import SizedPod
from report.census import Census
from report.cluster.reading import NODES
from report.tables.columns import Row, SizeColumns, cores, size_columns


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

"""`queues.csv`: what the pods of each YuniKorn queue hold and wait for."""

from collections import defaultdict
from collections.abc import Sequence

from report.accounting.pods import SizedPod
from report.accounting.size import total
from report.census import Census
from report.tables.columns import Row, SizeColumns, cores, size_columns


class QueueRow(Row, frozen=True, kw_only=True):
    cluster: str
    queue: str | None  # None for pods that ask for no queue: YuniKorn's own rules place those.
    application_count: int
    users: str  # Split by spaces.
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


def queue_rows(census: Census) -> list[QueueRow]:
    members = defaultdict(list)
    for pod in census.pods:
        claim = census.attribution.by_pod[pod]
        if claim.queue_application and pod.state != "finished":
            members[claim.queue or ""].append(pod)
    return [_queue_row(census, queue, members[queue]) for queue in sorted(members)]


def _queue_row(census: Census, queue: str, pods: Sequence[SizedPod]) -> QueueRow:
    claims = census.attribution.by_pod
    held = [pod.size for pod in pods if pod.state == "held"]
    placeholders = [pod.size for pod in pods if pod.state == "held" and claims[pod].placeholder]
    pending = [pod.size for pod in pods if pod.state == "pending" and claims[pod].is_demand]
    reserved, wanted = total(placeholders), total(pending)
    # A placeholder is made by the scheduler, and says nothing of who asked for it.
    users = {claims[pod].queue_user for pod in pods if not claims[pod].placeholder}
    return QueueRow(
        cluster=census.cluster,
        queue=queue or None,
        application_count=len({claims[pod].queue_application for pod in pods}),
        users=" ".join(sorted(filter(None, users))),
        pod_count=len(held),
        size=size_columns(total(held)),
        placeholder_count=len(placeholders),
        placeholder_cpu_cores=cores(reserved.cpu_request_millis),
        placeholder_memory_bytes=reserved.memory_request_bytes,
        placeholder_gpu=reserved.gpu_request,
        pending_pod_count=len(pending),
        pending_cpu_cores=cores(wanted.cpu_request_millis),
        pending_memory_bytes=wanted.memory_request_bytes,
        pending_gpu=wanted.gpu_request,
    )

"""`queues.csv`: what the pods of each YuniKorn queue hold and wait for."""

from collections import defaultdict
from collections.abc import Sequence

from report.accounting.pods import SizedPod
from report.accounting.size import sum_sizes
from report.census import Census
from report.tables.columns import Row, SizeColumns, cores, size_columns


class QueueRow(Row, frozen=True, kw_only=True):
    cluster: str
    queue: str | None  # This is None for pods that name no queue, which YuniKorn's own rules place.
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


def queue_rows(census: Census) -> list[QueueRow]:
    """Build a row for each queue that has an unfinished pod."""
    members = defaultdict(list)
    for pod in census.pods:
        attribution = census.attribution.by_pod[pod]
        if attribution.queue_application and pod.state != "finished":
            members[attribution.queue or ""].append(pod)
    return [_queue_row(census, queue, members[queue]) for queue in sorted(members)]


def _queue_row(census: Census, queue: str, pods: Sequence[SizedPod]) -> QueueRow:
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
    )

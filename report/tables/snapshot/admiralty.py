"""Work that Admiralty moved: `offloaded.csv`, and what a fleet needs in order to count that work once."""

from collections import Counter, defaultdict

from msgspec import Struct, field

from report.accounting.pods import SizedPod, is_proxy
from report.accounting.size import Size, sum_sizes
from report.census import Census
from report.tables.columns import Row, SizeColumns, size_columns
from report.workloads.delegates import PARENT_UID_LABEL, is_delegate
from report.workloads.model import RunKey


class OffloadedRow(Row, frozen=True, kw_only=True):
    cluster: str
    target: str | None  # This is None until a target is chosen.
    namespace: str
    state: str  # This is `scheduled` or `waiting`.
    pod_count: int
    size: SizeColumns


class RequestedAmounts(Struct, frozen=True, gc=False):
    """The CPU, memory and GPUs that some pods request."""

    cpu_millis: int = 0
    memory_bytes: int = 0
    gpus: int = 0

    @classmethod
    def from_size(cls, size: Size) -> "RequestedAmounts":
        return cls(size.cpu_request_millis, size.memory_request_bytes, size.gpu_request)

    def times(self, count: int) -> "RequestedAmounts":
        return RequestedAmounts(self.cpu_millis * count, self.memory_bytes * count, self.gpus * count)

    def __add__(self, other: "RequestedAmounts") -> "RequestedAmounts":
        return RequestedAmounts(
            self.cpu_millis + other.cpu_millis, self.memory_bytes + other.memory_bytes, self.gpus + other.gpus
        )


class CandidatePod(Struct, frozen=True, kw_only=True, gc=False):
    """A pod that counts as pending here. Other target clusters may have one for the same proxy."""

    origin: str  # This is the UID of the proxy pod.
    namespace: str
    pod: str
    team: str
    workload_kind: str
    workload: str
    amount: RequestedAmounts


class OffloadedRun(Struct, frozen=True, kw_only=True, gc=False):
    """A Spark run whose driver was sent to another cluster, where it creates its executors."""

    namespace: str
    run_id: str
    application_id: str | None
    executor: RequestedAmounts
    unlaunched: RequestedAmounts


class HostedRun(Struct, frozen=True, kw_only=True, gc=False):
    """A Spark run whose driver was sent here without its CR, and the executors that it has created."""

    namespace: str
    run_id: str
    executor_count: int


class AdmiraltyTransfers(Struct, frozen=True, kw_only=True):
    """What one cluster knows of the pods that were sent from it or to it."""

    candidates: list[CandidatePod] = []
    placed: list[str] = []  # These are the UIDs of the proxies whose pod has been scheduled.
    offloaded_runs: list[OffloadedRun] = field(default_factory=list, name="away_runs")
    hosted_runs: list[HostedRun] = field(default_factory=list, name="guest_runs")


def offloaded_rows(census: Census) -> list[OffloadedRow]:
    """Sum what was sent to each target, or waits to be, by namespace. None of it is usage here."""
    sizes = defaultdict(list)
    for pod in census.pods:
        if pod.state == "proxy" and (offload := census.attribution.by_pod[pod].offload):
            sizes[offload.target or "", pod.namespace].append(offload.size)
    return [
        OffloadedRow(
            cluster=census.cluster,
            target=target or None,
            namespace=namespace,
            state="scheduled" if target else "waiting",
            pod_count=len(sent),
            size=size_columns(sum_sizes(sent)),
        )
        for (target, namespace), sent in sorted(sizes.items())
    ]


def build_admiralty_transfers(census: Census) -> AdmiraltyTransfers:
    """Collect the pending and unlaunched work that another cluster of a fleet may count as well."""
    attributions = census.attribution.by_pod
    proxies = [pod for pod in census.pods if is_proxy(pod.pod)]
    sent_here = [pod for pod in census.pods if pod.pod.metadata.labels.get(PARENT_UID_LABEL)]
    if not (proxies or sent_here):
        return AdmiraltyTransfers()
    placed = {
        *(pod.pod.metadata.uid for pod in proxies if pod.pod.status.phase not in ("", "Pending")),
        *(pod.pod.metadata.labels[PARENT_UID_LABEL] for pod in sent_here if pod.node),
    }
    waiting = (pod for pod in sent_here if pod.state == "pending" and attributions[pod].is_demand)
    hosted_drivers = (pod for pod in sent_here if attributions[pod].role == "driver")
    return AdmiraltyTransfers(
        candidates=[_build_candidate(census, pod) for pod in waiting],
        placed=sorted(placed),
        offloaded_runs=_find_offloaded_runs(census, {attributions[pod].run for pod in proxies}),
        hosted_runs=_find_hosted_runs(census, {attributions[pod].run for pod in hosted_drivers}),
    )


def _build_candidate(census: Census, pod: SizedPod) -> CandidatePod:
    workload = census.attribution.by_pod[pod].workload
    return CandidatePod(
        origin=pod.pod.metadata.labels[PARENT_UID_LABEL],
        namespace=pod.namespace,
        pod=pod.name,
        team=census.pod_team(pod),
        workload_kind=workload.kind,
        workload=workload.name,
        amount=RequestedAmounts.from_size(pod.size),
    )


def _find_offloaded_runs(census: Census, runs_with_proxies: set[RunKey | None]) -> list[OffloadedRun]:
    return [
        OffloadedRun(
            namespace=entry.namespace,
            run_id=entry.run.key.run_id,
            application_id=entry.application_id,
            executor=RequestedAmounts.from_size(entry.declaration.executor.size),
            unlaunched=RequestedAmounts.from_size(entry.unlaunched),
        )
        for entry in census.attribution.spark_entries
        if entry.run and entry.run.key in runs_with_proxies
        if entry.unlaunched is not None and entry.declaration and entry.declaration.executor
    ]


def _find_hosted_runs(census: Census, runs_with_drivers: set[RunKey | None]) -> list[HostedRun]:
    """Count each run's executors, except delegates: their proxies count as launched in the source cluster."""
    attributions = census.attribution.by_pod
    hosted = runs_with_drivers - {run.key for run in census.attribution.runs if run.has_cr}
    counts: Counter[RunKey] = Counter()
    for pod in census.pods:
        run, is_executor = attributions[pod].run, attributions[pod].role in ("executor", "proxy")
        if run and run in hosted and is_executor and pod.state != "finished" and not is_delegate(pod.pod):
            counts[run] += 1
    return [
        HostedRun(namespace=run.namespace, run_id=run.run_id, executor_count=count)
        for run, count in sorted(counts.items())
    ]

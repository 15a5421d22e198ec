"""`spark.csv`: every run, every CR that has none at present, and every schedule."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

from report.accounting.quotas import QuotaLine
from report.accounting.real_usage import Measured
from report.accounting.size import Size, fraction, total_of_counts
from report.census import Census
from report.cluster.inventory import QUOTAS
from report.scheduling.pod_shape import PodShape
from report.scheduling.quota import quota_room
from report.tables.columns import Row, SizeColumns, size_columns, usage_cells
from report.workloads.model import SparkEntry
from report.workloads.spark.conf import MIB
from report.workloads.spark.declared import Declaration, DeclaredPod

_NOT_DECLARED = Declaration(
    driver=None, executor=None, counts=None, has_driver_pod=True, refusal=None, flaw=None
)


class SparkRow(Row, frozen=True, kw_only=True):
    cluster: str
    namespace: str
    kind: str
    name: str
    run_id: str | None
    application_id: str | None
    workload_kind: str
    workload: str
    state: str
    has_cr: bool
    started_at: datetime | None
    ended_at: datetime | None
    age_seconds: int | None
    executors_declared: int | None
    executors_running: int | None
    executors_pending: int | None
    executors_offloaded: int | None
    dynamic: bool | None
    executors_initial: int | None
    executors_min: int | None
    executors_max: int | None
    # Declared, for one pod.
    driver_cpu_request_cores: float | None
    driver_cpu_limit_cores: float | None
    driver_memory_request_bytes: int | None
    driver_memory_limit_bytes: int | None
    driver_memory_overhead_bytes: int | None
    driver_gpu_request: int | None
    executor_cpu_request_cores: float | None
    executor_cpu_limit_cores: float | None
    executor_memory_request_bytes: int | None
    executor_memory_limit_bytes: int | None
    executor_memory_overhead_bytes: int | None
    executor_gpu_request: int | None
    memory_overhead_fraction: float | None
    # Held, by all its pods.
    pod_count: int | None
    placeholder_count: int | None
    size: SizeColumns
    unlaunched_cpu_cores: float | None
    unlaunched_memory_bytes: int | None
    schedule: str | None
    next_run_at: datetime | None
    next_run_cpu_cores: float | None
    next_run_memory_bytes: int | None
    next_run_fits_quota: bool | None
    problem: str | None  # Stable codes, split by spaces.
    detail: str | None
    team: str = "unowned"
    cpu_usage_cores: float | None = None
    memory_usage_bytes: int | None = None
    cpu_efficiency: float | None = None
    memory_efficiency: float | None = None


def spark_rows(census: Census) -> list[SparkRow]:
    quotas = defaultdict(list)
    for line in census.quotas:
        quotas[line.namespace].append(line)
    unreadable = {found.namespace for found in census.unreadable if found.kind == QUOTAS}
    measured = census.real_usage.by(lambda pod: census.attribution.by_pod[pod].run)

    rows = []
    for entry in census.attribution.spark:
        fits, why = None, None
        if entry.next_run and census.inventory.was_read(QUOTAS):
            fits, why = _quota_fit(entry, quotas[entry.namespace])
            if fits and entry.namespace in unreadable:
                fits, why = None, "a quota of the namespace is unreadable"
        used = measured.get(entry.run.key) if entry.run else None
        rows.append(_spark_row(census, entry, used, fits_quota=fits, quota_detail=why))
    return sorted(rows, key=lambda row: (row.namespace, row.kind, row.name, row.run_id or ""))


def _spark_row(
    census: Census,
    entry: SparkEntry,
    used: Measured | None,
    *,
    fits_quota: bool | None,
    quota_detail: str | None,
) -> SparkRow:
    declaration, run, pods = entry.declaration or _NOT_DECLARED, entry.run, entry.pods
    counts = declaration.counts
    driver, executor = (
        size_columns(pod.size if pod else None) for pod in (declaration.driver, declaration.executor)
    )
    unlaunched = size_columns(entry.unlaunched)
    next_run = size_columns(_total(_declared_pods(entry)) if entry.next_run else None)
    since = (run.started_at if run else None) or entry.created_at
    details = filter(None, (*(problem.detail for problem in entry.problems), quota_detail))
    return SparkRow(
        cluster=census.cluster,
        namespace=entry.namespace,
        kind=entry.kind,
        name=entry.name,
        run_id=run.key.run_id if run else None,
        application_id=entry.application_id,
        workload_kind=entry.workload.kind,
        workload=entry.workload.name,
        state=entry.state,
        has_cr=entry.has_cr,
        started_at=_utc(run.started_at if run else None),
        ended_at=_utc(run.ended_at if run else None),
        age_seconds=max(int((census.taken_at - since).total_seconds()), 0) if since else None,
        executors_declared=entry.executors_declared,
        executors_running=pods.executors_running if pods else None,
        executors_pending=pods.executors_pending if pods else None,
        executors_offloaded=pods.executors_offloaded if pods else None,
        dynamic=counts.dynamic if counts else None,
        executors_initial=counts.initial if counts else None,
        executors_min=counts.minimum if counts else None,
        executors_max=counts.maximum if counts else None,
        driver_cpu_request_cores=driver.cpu_request_cores,
        driver_cpu_limit_cores=driver.cpu_limit_cores or None,
        driver_memory_request_bytes=driver.memory_request_bytes,
        driver_memory_limit_bytes=driver.memory_limit_bytes or None,
        driver_memory_overhead_bytes=_overhead(declaration.driver),
        driver_gpu_request=driver.gpu_request,
        executor_cpu_request_cores=executor.cpu_request_cores,
        executor_cpu_limit_cores=executor.cpu_limit_cores or None,
        executor_memory_request_bytes=executor.memory_request_bytes,
        executor_memory_limit_bytes=executor.memory_limit_bytes or None,
        executor_memory_overhead_bytes=_overhead(declaration.executor),
        executor_gpu_request=executor.gpu_request,
        memory_overhead_fraction=_overhead_fraction(_declared_pods(entry)),
        pod_count=pods.held_count if pods else None,
        placeholder_count=pods.placeholder_count if pods else None,
        size=size_columns(pods.held if pods else None),
        unlaunched_cpu_cores=unlaunched.cpu_request_cores,
        unlaunched_memory_bytes=unlaunched.memory_request_bytes,
        schedule=entry.schedule,
        next_run_at=entry.next_run,
        next_run_cpu_cores=next_run.cpu_request_cores,
        next_run_memory_bytes=next_run.memory_request_bytes,
        next_run_fits_quota=fits_quota,
        problem=" ".join(problem.code for problem in entry.problems) or None,
        detail="; ".join(details) or None,
        team=census.teams.of_entry(entry),
        **usage_cells(used),
    )


def _declared_pods(entry: SparkEntry) -> list[tuple[DeclaredPod, int]] | None:
    """The driver and the declared executors, each with its number; None if any of it is unknown."""
    declaration = entry.declaration
    if declaration is None or declaration.refusal or entry.executors_declared is None:
        return None
    counted = ((declaration.driver, 1), (declaration.executor, entry.executors_declared))
    return [(pod, count) for pod, count in counted if pod]


def _total(pods: Sequence[tuple[DeclaredPod, int]] | None) -> Size | None:
    return None if pods is None else total_of_counts((pod.size, count) for pod, count in pods)


def _overhead(pod: DeclaredPod | None) -> int | None:
    return pod.memory.overhead_mib * MIB if pod and pod.memory else None


def _overhead_fraction(pods: Sequence[tuple[DeclaredPod, int]] | None) -> float | None:
    overhead = sum((_overhead(pod) or 0) * count for pod, count in pods or ())
    return fraction(overhead, sum(pod.size.memory_request_bytes * count for pod, count in pods or ()))


def _quota_fit(entry: SparkEntry, lines: Sequence[QuotaLine]) -> tuple[bool | None, str | None]:
    if (pods := _declared_pods(entry)) is None:
        return None, None
    shapes = [
        (PodShape(namespace=entry.namespace, labels=pod.labels, spec=pod.spec, size=pod.size), count)
        for pod, count in pods
    ]
    room = quota_room(lines, shapes)
    if room.copies == 0:
        return False, room.explanation
    return (None, room.doubts[0]) if room.doubts else (True, None)


def _utc(moment: datetime | None) -> datetime | None:
    return moment.astimezone(UTC) if moment else None

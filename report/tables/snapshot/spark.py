"""`spark.csv`: every Spark run, every CR that has no run at present, and every schedule."""

from collections import defaultdict
from datetime import UTC, datetime

from report.accounting.quantity import MIB
from report.accounting.quotas import QuotaLine
from report.accounting.real_usage import MeasuredUsage
from report.accounting.size import fraction_or_none, sum_counted_sizes
from report.census import Census
from report.cluster.inventory import QUOTAS
from report.scheduling.pod_shape import PodShape
from report.scheduling.quota import fit_in_quotas, group_quotas_by_namespace
from report.tables.columns import Row, SizeColumns, size_columns, usage_cells
from report.workloads.model import SparkEntry
from report.workloads.spark.declared import DeclaredPod, SparkDeclaration

_DeclaredPods = list[tuple[DeclaredPod, int]]  # Each pod comes with its count.
_NOT_DECLARED = SparkDeclaration(
    driver=None, executor=None, counts=None, has_driver_pod=True, spec_error=None, fatal_setting=None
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
    # These are declared for one pod.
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
    # These are held by all of its pods together.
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
    problem: str | None  # This has stable codes, separated by spaces.
    detail: str | None
    team: str = "unowned"
    cpu_usage_cores: float | None = None
    memory_usage_bytes: int | None = None
    cpu_efficiency: float | None = None
    memory_efficiency: float | None = None


def spark_rows(census: Census) -> list[SparkRow]:
    """Build a row for each Spark run, CR and schedule, sorted by namespace, kind and name."""
    scheduled = {entry.namespace for entry in census.attribution.spark_entries if entry.next_run}
    lines = [line for line in census.quotas if line.namespace in scheduled]
    quotas = defaultdict(list, group_quotas_by_namespace(lines, census.pods))
    by_run = defaultdict(list)
    for pod in census.real_usage.pods:
        if run := census.attribution.by_pod[pod].run:
            by_run[run].append(pod)
    measured = {run: census.measure_workload(pods) for run, pods in by_run.items()}
    rows = [
        _spark_row(census, entry, measured.get(entry.run.key) if entry.run else None, quotas[entry.namespace])
        for entry in census.attribution.spark_entries
    ]
    return sorted(rows, key=lambda row: (row.namespace, row.kind, row.name, row.run_id or ""))


def _spark_row(
    census: Census, entry: SparkEntry, measured: MeasuredUsage | None, quotas: list[QuotaLine]
) -> SparkRow:
    declaration, run, pods = entry.declaration or _NOT_DECLARED, entry.run, entry.pods
    counts = declaration.counts
    driver = size_columns(declaration.driver.size if declaration.driver else None)
    executor = size_columns(declaration.executor.size if declaration.executor else None)
    unlaunched = size_columns(entry.unlaunched)
    declared_pods = _declared_pods(entry)
    next_run, fits_quota, quota_detail = SizeColumns(), None, None
    if entry.next_run and declared_pods is not None:
        next_run = size_columns(sum_counted_sizes((pod.size, count) for pod, count in declared_pods))
        fits_quota, quota_detail = _check_quotas(census, entry.namespace, declared_pods, quotas)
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
        started_at=_to_utc(run.started_at if run else None),
        ended_at=_to_utc(run.ended_at if run else None),
        age_seconds=census.age_seconds((run and run.started_at) or entry.created_at),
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
        driver_memory_overhead_bytes=_overhead_bytes(declaration.driver),
        driver_gpu_request=driver.gpu_request,
        executor_cpu_request_cores=executor.cpu_request_cores,
        executor_cpu_limit_cores=executor.cpu_limit_cores or None,
        executor_memory_request_bytes=executor.memory_request_bytes,
        executor_memory_limit_bytes=executor.memory_limit_bytes or None,
        executor_memory_overhead_bytes=_overhead_bytes(declaration.executor),
        executor_gpu_request=executor.gpu_request,
        memory_overhead_fraction=_overhead_fraction(declared_pods or []),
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
        team=census.teams.spark_entry_team(entry),
        **usage_cells(measured),
    )


def _declared_pods(entry: SparkEntry) -> _DeclaredPods | None:
    """Return the driver and the declared executors, or None if any part of them is unknown."""
    declaration = entry.declaration
    if declaration is None or declaration.spec_error or entry.executors_declared is None:
        return None
    counted = ((declaration.driver, 1), (declaration.executor, entry.executors_declared))
    return [(pod, count) for pod, count in counted if pod]


def _overhead_bytes(pod: DeclaredPod | None) -> int | None:
    return pod.memory.overhead_mib * MIB if pod and pod.memory else None


def _overhead_fraction(pods: _DeclaredPods) -> float | None:
    overhead = sum((_overhead_bytes(pod) or 0) * count for pod, count in pods)
    return fraction_or_none(overhead, sum(pod.size.memory_request_bytes * count for pod, count in pods))


def _check_quotas(
    census: Census, namespace: str, pods: _DeclaredPods, quotas: list[QuotaLine]
) -> tuple[bool | None, str | None]:
    """Return whether the quotas admit these pods, and the reason if they do not or if that is unknown."""
    if not census.inventory.was_read(QUOTAS):
        return None, None
    group = [
        (PodShape(namespace=namespace, labels=pod.labels, spec=pod.spec, size=pod.size), count)
        for pod, count in pods
    ]
    fit = fit_in_quotas(quotas, group)
    if fit.copies == 0:
        return False, fit.explanation
    if fit.caveats:
        return None, fit.caveats[0]
    if any(item.kind == QUOTAS and item.namespace == namespace for item in census.unreadable):
        return None, "a quota of the namespace is unreadable"
    return True, None


def _to_utc(time: datetime | None) -> datetime | None:
    return time.astimezone(UTC) if time else None

"""`namespaces.csv` and `quotas.csv`: what each namespace holds, waits for and is allowed."""

from collections import Counter

from report.accounting.quotas import QuotaLine
from report.accounting.real_usage import MeasuredUsage
from report.accounting.size import fraction_or_none, sum_sizes
from report.census import Census
from report.cluster.inventory import PODS
from report.tables.columns import Row, SizeColumns, cores, size_columns, unused_cells, usage_cells


class NamespaceRow(Row, frozen=True, kw_only=True):
    cluster: str
    namespace: str
    pod_count: int | None
    unreadable_pod_count: int
    size: SizeColumns
    pending_pod_count: int | None
    pending_cpu_cores: float | None
    pending_memory_bytes: int | None
    pending_gpu: int | None
    unlaunched_cpu_cores: float | None
    unlaunched_memory_bytes: int | None
    unlaunched_gpu: int | None
    committed_cpu_cores: float | None
    committed_memory_bytes: int | None
    committed_gpu: int | None
    team: str = "unowned"
    cpu_usage_cores: float | None = None
    memory_usage_bytes: int | None = None
    cpu_efficiency: float | None = None
    memory_efficiency: float | None = None
    measured_pod_count: int | None = None
    cpu_unused_cores: float | None = None
    memory_unused_bytes: int | None = None


class QuotaRow(Row, frozen=True, kw_only=True):
    cluster: str
    namespace: str
    quota: str
    scope: str | None
    resource: str
    unit: str
    hard: int | float
    used: int | float | None
    used_fraction: float | None
    held: int | float | None
    pending: int | float | None


def namespace_rows(census: Census) -> list[NamespaceRow]:
    """Build a row for each namespace. Committed is the sum of held, pending and unlaunched."""
    unreadable = Counter(item.namespace for item in census.unreadable if item.kind == PODS)
    measured = census.measured_namespaces()
    return [_namespace_row(census, name, unreadable[name], measured.get(name)) for name in census.namespaces]


def quota_rows(census: Census) -> list[QuotaRow]:
    """Build a row for each resource that a quota limits."""
    return [_quota_row(census, line) for line in census.quotas]


def _namespace_row(
    census: Census, name: str, unreadable_pod_count: int, measured: MeasuredUsage | None
) -> NamespaceRow:
    allocation, unlaunched_size = census.namespaces[name], census.unlaunched(name)
    pods_read = census.inventory.was_read(PODS)
    pending = size_columns(allocation.pending if pods_read else None)
    unlaunched = size_columns(unlaunched_size)
    committed = SizeColumns()
    if unlaunched_size is not None:
        committed = size_columns(sum_sizes((allocation.held, allocation.pending, unlaunched_size)))
    return NamespaceRow(
        cluster=census.cluster,
        namespace=name,
        pod_count=allocation.held_count if pods_read else None,
        unreadable_pod_count=unreadable_pod_count,
        size=size_columns(allocation.held if pods_read else None),
        pending_pod_count=allocation.pending_count if pods_read else None,
        pending_cpu_cores=pending.cpu_request_cores,
        pending_memory_bytes=pending.memory_request_bytes,
        pending_gpu=pending.gpu_request,
        unlaunched_cpu_cores=unlaunched.cpu_request_cores,
        unlaunched_memory_bytes=unlaunched.memory_request_bytes,
        unlaunched_gpu=unlaunched.gpu_request,
        committed_cpu_cores=committed.cpu_request_cores,
        committed_memory_bytes=committed.memory_request_bytes,
        committed_gpu=committed.gpu_request,
        team=census.teams.apply_rules(census.teams.labelled_namespace(name), name),
        **usage_cells(measured),
        **unused_cells(measured),
    )


def _quota_row(census: Census, line: QuotaLine) -> QuotaRow:
    def in_unit(amount: int | None) -> float | None:
        return cores(amount) if line.unit == "cores" else amount

    allocation = census.namespaces[line.namespace]
    # A scoped quota covers only some pods, so the namespace's own totals would mislead beside it.
    comparable = census.inventory.was_read(PODS) and not line.scopes
    held = line.charge(allocation.held, pod_count=allocation.held_count)
    pending = line.charge(allocation.pending, pod_count=allocation.pending_count)
    return QuotaRow(
        cluster=census.cluster,
        namespace=line.namespace,
        quota=line.quota,
        scope=line.scope,
        resource=line.key,
        unit=line.unit,
        hard=line.hard / 1000 if line.unit == "cores" else line.hard,
        used=in_unit(line.used),
        used_fraction=fraction_or_none(line.used, line.hard),
        held=in_unit(held) if comparable else None,
        pending=in_unit(pending) if comparable else None,
    )

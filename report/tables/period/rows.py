"""The rows of a period's report: usage and cost by team, namespace, workload, Spark run and node class.

Money is rounded to cents in such a way that every table adds up to the statement. `cost` is direct cost, with no
share of idle or shared cost. It is None where nothing has a price. Where only a part has one, it is the cost of
that part, and `fully_priced` is false.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from math import fsum
from operator import attrgetter
from typing import Any

from msgspec import structs

from report.accounting.statement import CostBasis
from report.iterables import in_batches
from report.tables.columns import Row
from report.tables.runs import NO_OUTCOME, Comparison, RunAccount, RunOutcome
from report.tables.snapshot.node_pools import PoolPeak

# These keys match the rows of different tables to each other.
workload_key = attrgetter("cluster", "namespace", "workload_kind", "workload")
run_key = attrgetter("cluster", "namespace", "run_id")


class Hours(Row, frozen=True):
    """Resource-hours, with a field for each per-day figure. An `_estimated` figure is included in the plain one."""

    cpu_core_hours: float = 0
    memory_gib_hours: float = 0
    gpu_hours: float = 0
    cpu_core_hours_estimated: float = 0
    memory_gib_hours_estimated: float = 0
    gpu_hours_estimated: float = 0


class Change(Row, frozen=True):
    """The change from the previous period, where 0.1 is a tenth more. It is None if that period had no hours."""

    previous_cpu_core_hours: float | None = None
    previous_memory_gib_hours: float | None = None
    previous_gpu_hours: float | None = None
    cpu_change_fraction: float | None = None
    memory_change_fraction: float | None = None
    gpu_change_fraction: float | None = None


class PeriodRow(Row, frozen=True, kw_only=True):
    """The columns with which every table of a period begins."""

    period_start: datetime
    period_end: datetime
    final: bool
    cluster: str


class NamespaceUsageRow(PeriodRow, frozen=True, kw_only=True):
    namespace: str
    hours: Hours
    change: Change
    currency: str | None = None
    cost: float | None = None
    fully_priced: bool | None = None
    # The means are over all snapshots that had metrics.
    mean_cpu_usage_cores: float | None = None
    mean_memory_usage_bytes: int | None = None
    cpu_efficiency: float | None = None
    memory_efficiency: float | None = None
    cost_basis: CostBasis | None = None


class WorkloadUsageRow(PeriodRow, frozen=True, kw_only=True):
    namespace: str
    workload_kind: str
    workload: str
    hours: Hours
    team: str = "unowned"  # A workload that had several teams has a row for each.
    currency: str | None = None
    cost: float | None = None
    fully_priced: bool | None = None
    # The means are over the snapshots that measured the workload, so over the time in which it ran.
    mean_cpu_usage_cores: float | None = None
    mean_memory_usage_bytes: int | None = None
    peak_cpu_usage_cores: float | None = None
    peak_memory_usage_bytes: int | None = None
    cpu_efficiency: float | None = None
    memory_efficiency: float | None = None
    cost_basis: CostBasis | None = None


class RunUsageRow(PeriodRow, frozen=True, kw_only=True):
    """A Spark run. Its hours and cost are those within the period, but its real usage covers the entire run."""

    namespace: str
    workload: str
    name: str
    run_id: str
    state: str
    started_at: datetime
    ended_at: datetime | None
    hours: Hours
    team: str = "unowned"
    currency: str | None = None
    cost: float | None = None
    fully_priced: bool | None = None
    mean_cpu_usage_cores: float | None = None
    mean_memory_usage_bytes: int | None = None
    peak_cpu_usage_cores: float | None = None
    peak_memory_usage_bytes: int | None = None
    cpu_efficiency: float | None = None
    memory_efficiency: float | None = None
    attempt: int | None = None
    retried: bool = False
    outcome: RunOutcome = NO_OUTCOME
    # All of a failed run was wasted, and none of one that succeeded. For any other run, it is not known.
    wasted_core_hours: float | None = None
    wasted_gib_hours: float | None = None
    wasted_gpu_hours: float | None = None
    wasted_cost: float | None = None
    cost_basis: CostBasis | None = None


class SparkApplicationRow(PeriodRow, frozen=True, kw_only=True):
    """The runs of one Spark workload, in which each attempt is a run. Only the page and the findings use it."""

    namespace: str
    workload: str
    team: str | None  # It is None if its runs have no hours in the period.
    hours: Hours
    run_count: int
    failed_count: int = 0
    last_run_failed: bool = False
    longest_wait_seconds: int | None = None
    executors_lost: int | None = None
    wasted_core_hours: float = 0
    wasted_cost: float | None = None
    currency: str | None = None
    cost: float | None = None
    fully_priced: bool | None = None
    cpu_efficiency: float | None = None
    memory_efficiency: float | None = None
    unusual: Sequence[Comparison] = ()  # The runs that were far above the usual.
    accounts: Sequence[RunAccount] = ()  # Those of the worst runs.
    cost_basis: CostBasis | None = None


class ContainerFailureRow(PeriodRow, frozen=True, kw_only=True):
    """How often one container of a workload restarted or ran out of memory, on the days that the period touches."""

    namespace: str
    team: str
    workload_kind: str
    workload: str
    container: str
    role: str | None = None
    restart_count: int = 0
    oom_kill_count: int = 0
    heap_exhaustion_count: int = 0
    memory_limit_bytes: int | None = None  # The highest limit at which it ran out of memory.
    crash_loop_restart_count: int = 0


class NodeUsageRow(PeriodRow, frozen=True, kw_only=True):
    pool: str | None
    instance_type: str | None
    capacity_type: str | None
    node_hours: float
    node_hours_estimated: float
    cpu_allocatable_core_hours: float | None
    memory_allocatable_gib_hours: float | None
    gpu_allocatable_hours: float | None
    currency: str | None = None
    cost: float | None = None
    fully_priced: bool | None = None
    cost_basis: CostBasis | None = None


class VolumeUsageRow(PeriodRow, frozen=True, kw_only=True):
    """A workload's volumes of one storage class. Their cost is a part of the workload's."""

    namespace: str
    team: str
    workload_kind: str
    workload: str
    storage_class: str | None
    gib_hours: float
    currency: str | None = None
    cost: float | None = None
    fully_priced: bool | None = None
    cost_basis: CostBasis | None = None


class NodePoolPeakRow(PeriodRow, frozen=True, kw_only=True):
    """A NodePool's peak on the days that the period touches."""

    peak: PoolPeak


class ChargebackRow(PeriodRow, frozen=True, kw_only=True):
    """A team's line of the statement. Cost that is not spread has its own line, as `(shared)` or `(idle)`."""

    team: str
    hours: Hours
    currency: str | None = None
    direct_cost: float | None = None
    shared_cost: float | None = None  # Shared namespaces and the fixed cost.
    idle_cost: float | None = None
    total_cost: float | None = None
    fully_priced: bool | None = None
    previous_total_cost: float | None = None
    cost_change_fraction: float | None = None
    cpu_efficiency: float | None = None
    memory_efficiency: float | None = None
    cost_basis: CostBasis | None = None


class ChargeRow(PeriodRow, frozen=True, kw_only=True):
    """An item behind a team's line. A `workload` item is the part of a workload that is in no `run` item."""

    team: str
    item: str  # `workload`, `run`, `item`, `shared` or `idle`. The team `(shared)` also has `fixed` and `spread`.
    namespace: str | None = None
    workload_kind: str | None = None
    workload: str | None = None
    name: str | None = None
    run_id: str | None = None
    hours: Hours
    currency: str | None = None
    cost: float | None = None
    fully_priced: bool | None = None
    cost_basis: CostBasis | None = None


class UnpricedRow(Row, frozen=True, kw_only=True):
    """Nodes or pods that no price covers, and that are therefore left out of every cost."""

    cluster: str
    # `node`; `devices` that could not be sized; a `volume`; or pods on `fargate`, on `autopilot`, on another
    # `virtual` node, on `no_node` with no rate, or with `claims` that no snapshot saw.
    kind: str
    instance_type: str | None
    capacity_type: str | None
    node_hours: float | None
    cpu_core_hours: float  # What pods requested there.


class ReconciliationRow(PeriodRow, frozen=True, kw_only=True):
    """A kind of cost in the bill and in the statement, or a node that the bill lacks."""

    item: str  # `nodes`, `volumes`, `shared`, `unallocated`, `missing_node` or `unidentified_nodes`.
    name: str | None = None
    instance_id: str | None = None
    node_hours: float | None = None
    currency: str | None = None
    billed_cost: float | None = None
    allocated_cost: float | None = None
    gap: float | None = None


def total_hours(parts: Iterable[Hours]) -> Hours:
    """Add hours up, figure by figure. A figure that is unknown in any part is unknown in the total."""
    totals: list[Any] = []
    for batch in in_batches(parts):
        figures = zip(*filter(None, [totals]), *map(structs.astuple, batch), strict=True)
        totals = [None if None in amounts else fsum(amounts) for amounts in figures]
    return Hours(*totals)


def wasted_cells(hours: Hours, cost: float | None) -> dict[str, Any]:
    """Return the cells of a `RunUsageRow` that wasted so much."""
    return {
        "wasted_core_hours": hours.cpu_core_hours,
        "wasted_gib_hours": hours.memory_gib_hours,
        "wasted_gpu_hours": hours.gpu_hours,
        "wasted_cost": cost,
    }

"""A period's tables: resource-hours and cost by team, namespace, workload and Spark run, and by node class.

Money is in whole cents, so that every table adds up to the statement. `cost` is direct cost, with no
share of idle or shared cost. It is unknown where nothing was priced; where only a part was, it is that
part's, and `fully_priced` is false.
"""

from collections.abc import Iterable
from datetime import date, datetime
from math import fsum

from msgspec import Struct, structs

from report.notices import Finding, Notice
from report.tables.columns import Row
from report.tables.trends import Trend


class Hours(Row, frozen=True):
    """An `_estimated` figure is a part of the one that it is named after."""

    cpu_core_hours: float = 0
    memory_gib_hours: float = 0
    gpu_hours: float = 0
    cpu_core_hours_estimated: float = 0
    memory_gib_hours_estimated: float = 0
    gpu_hours_estimated: float = 0


def total_hours(parts: Iterable[Hours]) -> Hours:
    return Hours(*map(fsum, zip(*map(structs.astuple, parts), strict=True)))


class Change(Row, frozen=True):
    """Against the period before: 0.1 is a tenth more. Unknown where that period had none, or no history."""

    previous_cpu_core_hours: float | None = None
    previous_memory_gib_hours: float | None = None
    previous_gpu_hours: float | None = None
    cpu_change_fraction: float | None = None
    memory_change_fraction: float | None = None
    gpu_change_fraction: float | None = None


def change_of(now: Hours, before: Hours | None) -> Change:
    if before is None:
        return Change()
    current, previous = structs.astuple(now)[:3], structs.astuple(before)[:3]
    return Change(
        *previous, *(new / old - 1 if old else None for new, old in zip(current, previous, strict=True))
    )


class PeriodRow(Row, frozen=True, kw_only=True):
    period_start: datetime
    period_end: datetime
    final: bool
    cluster: str


class UsageRow(PeriodRow, frozen=True, kw_only=True):
    namespace: str
    hours: Hours
    change: Change
    currency: str | None = None
    cost: float | None = None
    fully_priced: bool | None = None
    # Means over all snapshots with metrics.
    mean_cpu_usage_cores: float | None = None
    mean_memory_usage_bytes: int | None = None
    cpu_efficiency: float | None = None
    memory_efficiency: float | None = None


class WorkloadUsageRow(PeriodRow, frozen=True, kw_only=True):
    namespace: str
    workload_kind: str
    workload: str
    hours: Hours
    team: str = "unowned"  # The one with the most core-hours, if it had several.
    currency: str | None = None
    cost: float | None = None
    fully_priced: bool | None = None
    # Means over the snapshots that measured it, so over the time in which it ran.
    mean_cpu_usage_cores: float | None = None
    mean_memory_usage_bytes: int | None = None
    peak_cpu_usage_cores: float | None = None
    peak_memory_usage_bytes: int | None = None
    cpu_efficiency: float | None = None
    memory_efficiency: float | None = None


class RunUsageRow(PeriodRow, frozen=True, kw_only=True):
    """`hours` are those within the period."""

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
    # Over the whole run.
    mean_cpu_usage_cores: float | None = None
    mean_memory_usage_bytes: int | None = None
    peak_cpu_usage_cores: float | None = None
    peak_memory_usage_bytes: int | None = None
    cpu_efficiency: float | None = None
    memory_efficiency: float | None = None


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


class ChargebackRow(PeriodRow, frozen=True, kw_only=True):
    """What is not spread over teams has a row of its own, as the team `(shared)` or `(idle)`."""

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


class ChargeRow(PeriodRow, frozen=True, kw_only=True):
    """A team's rows add up to its line. A `workload` item is what is left of it beside its `run` items."""

    team: str
    item: str  # `workload`, `run`, `shared` or `idle`; in `(shared)`, `fixed` and what was `spread`.
    namespace: str | None = None
    workload_kind: str | None = None
    workload: str | None = None
    name: str | None = None
    run_id: str | None = None
    hours: Hours
    currency: str | None = None
    cost: float | None = None
    fully_priced: bool | None = None


class UnpricedRow(Row, frozen=True, kw_only=True):
    """What no price covers, and so is in no cost."""

    cluster: str
    kind: str  # `node`; or pods on `fargate`, on another `virtual` node, or on `no_node` with no rate.
    instance_type: str | None
    capacity_type: str | None
    node_hours: float | None
    cpu_core_hours: float  # Requested there.


class Statement(Row, frozen=True, kw_only=True):
    """direct + shared + idle = total = node + fargate + fixed, to the cent."""

    currency: str
    total_cost: float
    direct_cost: float
    shared_cost: float  # Shared namespaces and the fixed cost, whether spread or not.
    idle_cost: float
    node_cost: float
    fargate_cost: float
    fixed_cost: float
    fully_priced: bool
    previous_total_cost: float | None
    cost_change_fraction: float | None


class ClusterCoverage(Row, frozen=True, kw_only=True):
    cluster: str
    observed_hours: float
    previous_observed_hours: float
    final: bool


class Coverage(Struct, frozen=True, kw_only=True):
    """`observed_hours` is that of the least observed cluster."""

    period_hours: float
    observed_hours: float
    fraction: float
    clusters: list[ClusterCoverage]


class SnapshotRow(Row, frozen=True, kw_only=True):
    cluster: str
    taken_at: datetime
    complete: bool


class PeriodReport(Struct, frozen=True, kw_only=True):
    """All that a period's report shows. `totals` is unknown when no history reaches into the period."""

    kind: str
    first_day: date
    start: datetime
    end: datetime
    time_zone: str
    final: bool
    history_id: str
    coverage: Coverage
    snapshots: list[SnapshotRow]  # Each cluster's newest in the period.
    totals: Hours | None
    change: Change
    namespaces: list[UsageRow]
    workloads: list[WorkloadUsageRow]
    runs: list[RunUsageRow]
    nodes: list[NodeUsageRow]
    notices: list[Notice]
    findings: list[Finding] = []
    trends: list[Trend] = []
    teams: list[ChargebackRow] = []
    charges: list[ChargeRow] = []
    cost: Statement | None = None  # None without prices.
    cost_rules: list[str] = []  # In sentences: the weights, what is spread, the rate of pods with no node.
    unpriced: list[UnpricedRow] = []

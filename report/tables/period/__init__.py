"""The rows of a period's report: usage and cost by team, namespace, workload, Spark run and node class.

Money is rounded to cents in such a way that every table adds up to the statement. `cost` is direct cost, with no
share of idle or shared cost. It is None where nothing has a price. Where only a part has one, it is the cost of
that part, and `fully_priced` is false.
"""

from collections.abc import Iterable, Sequence
from datetime import date, datetime
from math import fsum
from typing import Any, cast
from zoneinfo import ZoneInfo

from msgspec import Struct, structs

from report.accounting.periods import Period, PeriodKind, as_seconds
from report.accounting.statement import CostBasis
from report.accounting.team_rules import DatedTeamRule
from report.notices import Finding, Notice
from report.tables.advice import PoolAdviceRow, RecommendationRow, RequestChangeRow, RequestCosts
from report.tables.columns import Row
from report.tables.packed import in_batches
from report.tables.runs import NO_OUTCOME, Comparison, RunAccount, RunOutcome
from report.tables.snapshot.node_pools import PoolPeak
from report.tables.trends import TeamDays, Trend

WELL_OBSERVED = 0.95  # From this coverage on, a period's figures need no caveat.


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


class Statement(Row, frozen=True, kw_only=True):
    """The totals of all clusters: direct + shared + idle = total = node + fargate + fixed + volume + item."""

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
    volume_cost: float = 0
    item_cost: float = 0  # The named items of invoices and bills.
    cost_basis: CostBasis | None = None


class ClusterCoverage(Row, frozen=True, kw_only=True):
    cluster: str
    observed_hours: float
    previous_observed_hours: float
    final: bool
    watched_hours: float = 0  # The time in which no change of a pod or node was missed.


class Coverage(Struct, frozen=True, kw_only=True):
    """How much of the period was observed. `observed_hours` is that of the least observed cluster."""

    period_hours: float
    observed_hours: float
    fraction: float
    clusters: list[ClusterCoverage]

    @property
    def cluster_names(self) -> set[str]:
        return {row.cluster for row in self.clusters}

    def is_comparable(self, previous_hours: float) -> bool:
        """Return whether this period and the one before, of so many hours, were both observed nearly throughout."""
        shares = (row.previous_observed_hours / previous_hours for row in self.clusters)
        return min(self.fraction, *shares, 1) >= WELL_OBSERVED


class SnapshotRow(Row, frozen=True, kw_only=True):
    cluster: str
    taken_at: datetime
    complete: bool


class Difference(Struct, frozen=True, kw_only=True):
    """One thing that a revision changed. `team` is None for a total, and `column` for what is no single figure."""

    message: str
    cluster: str | None = None
    team: str | None = None
    column: str | None = None
    before: float | None = None
    after: float | None = None
    file: str | None = None  # The file of details that changed, if no line of the statement did.


class Revision(Struct, frozen=True, kw_only=True):
    """A change of a statement that was final. The first one has the number 1."""

    number: int
    revised_at: datetime
    reasons: list[str]
    changes: list[Difference]
    replaced: str  # The folder that keeps the statement as it was before, relative to the period's.


class ChangeRow(Struct, frozen=True, kw_only=True):
    """How a workload or a pool differs from the period before: `cost` = `from_hours` + `from_price`."""

    cluster: str
    name: str
    namespace: str | None = None
    team: str | None = None
    previous_core_hours: float
    core_hours: float
    cost: float | None = None
    from_hours: float | None = None
    from_price: float | None = None


class Changes(Struct, frozen=True, kw_only=True):
    """The largest differences from the period before. `cost` is that of the total, if the two can be compared."""

    cost: float | None
    workloads: list[ChangeRow]
    pools: list[ChangeRow]


class Basis(Struct, frozen=True, kw_only=True):
    """The state of the history from which a report was read, as far as a revision needs it."""

    change_id: int = 0  # The newest change that the figures reflect.
    reasons: dict[int, str] = {}  # The changes that overlap the period, by id.
    team_rules: dict[str, list[DatedTeamRule]] = {}  # By cluster.
    pods_kept_from: dict[str, int] = {}  # By cluster, the time before which lifetimes have been pruned.


class PageData(Struct, frozen=True, kw_only=True):
    """What a period's page shows and no CSV file has. It is published so that a late revision can still show it."""

    trends: list[Trend] = []
    applications: list[SparkApplicationRow] = []


class PeriodReport(Struct, frozen=True, kw_only=True):
    """Everything that a period's report shows. `totals` is None when no history covers any of the period."""

    kind: str
    first_day: date
    start: datetime
    end: datetime
    time_zone: str
    final: bool
    history_id: str
    coverage: Coverage
    snapshots: list[SnapshotRow]  # Each cluster's last snapshot in the period.
    totals: Hours | None
    change: Change
    namespaces: list[NamespaceUsageRow]
    workloads: Sequence[WorkloadUsageRow]  # This and `charges` can be very long, and are then packed.
    runs: list[RunUsageRow]
    nodes: list[NodeUsageRow]
    notices: list[Notice]
    findings: list[Finding] = []
    trends: list[Trend] = []
    teams: list[ChargebackRow] = []
    charges: Sequence[ChargeRow] = []
    cost: Statement | None = None  # None without prices.
    cost_rules: list[str] = []  # Sentences on how cost was split.
    unpriced: list[UnpricedRow] = []
    volumes: list[VolumeUsageRow] = []
    reconciliation: list[ReconciliationRow] = []
    applications: list[SparkApplicationRow] = []
    failures: list[ContainerFailureRow] = []
    recommendations: list[RecommendationRow] = []  # Ranked by saving.
    pool_advice: list[PoolAdviceRow] = []
    request_changes: list[RequestChangeRow] = []
    request_costs: Sequence[RequestCosts] = []
    node_pools: list[NodePoolPeakRow] = []
    basis: Basis = Basis()
    revisions: list[Revision] = []  # Oldest first.
    changes: Changes | None = None
    team_days: TeamDays | None = None

    @property
    def period(self) -> Period:
        kind = cast(PeriodKind, self.kind)
        return Period(kind, as_seconds(self.start), as_seconds(self.end), ZoneInfo(self.time_zone))

    @property
    def revision(self) -> int:
        """Return the number of the newest revision, or 0 for a statement that was never revised."""
        return self.revisions[-1].number if self.revisions else 0


def total_hours(parts: Iterable[Hours]) -> Hours:
    """Add hours up, figure by figure. A figure that is unknown in any part is unknown in the total."""
    totals: list[Any] = []
    for batch in in_batches(parts):
        figures = zip(*filter(None, [totals]), *map(structs.astuple, batch), strict=True)
        totals = [None if None in amounts else fsum(amounts) for amounts in figures]
    return Hours(*totals)

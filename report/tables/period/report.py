"""A period's report: its tables, and beside them its totals, coverage, revisions and changes."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import cast
from zoneinfo import ZoneInfo

from msgspec import Struct

from report.accounting.periods import Period, PeriodKind, as_seconds
from report.accounting.statement import CostBasis
from report.accounting.team_rules import DatedTeamRule
from report.notices import Finding, Notice
from report.tables.advice import PoolAdviceRow, RecommendationRow, RequestChangeRow, RequestCosts
from report.tables.columns import Row
from report.tables.period.rows import (
    Change,
    ChargebackRow,
    ChargeRow,
    ContainerFailureRow,
    Hours,
    NamespaceUsageRow,
    NodePoolPeakRow,
    NodeUsageRow,
    ReconciliationRow,
    RunUsageRow,
    SparkApplicationRow,
    UnpricedRow,
    VolumeUsageRow,
    WorkloadUsageRow,
)
from report.tables.trends import TeamsByDay, Trend

WELL_OBSERVED = 0.95  # From this coverage on, a period's figures need no caveat.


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
    """What a period's page shows and no CSV file has. It is published for late revisions and the teams' statements."""

    trends: list[Trend] = []
    applications: list[SparkApplicationRow] = []
    request_costs: list[RequestCosts] = []  # Only those of oversized workloads.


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
    team_days: TeamsByDay | None = None

    @property
    def period(self) -> Period:
        kind = cast(PeriodKind, self.kind)
        return Period(kind, as_seconds(self.start), as_seconds(self.end), ZoneInfo(self.time_zone))

    @property
    def revision(self) -> int:
        """Return the number of the newest revision, or 0 for a statement that was never revised."""
        return self.revisions[-1].number if self.revisions else 0

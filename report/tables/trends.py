"""The data behind the charts. Trends come from samples, so they show shapes and peaks but never resource-hours."""

from datetime import date, datetime

from msgspec import Struct

from report.tables.columns import Row
from report.tables.cost_rate import CostRateRow

MAX_RECENT_RUNS = 20_000


class TrendRow(Row, frozen=True, kw_only=True):
    """Means over the whole snapshots of one step, which is an hour except in very long periods."""

    cluster: str
    at: datetime  # The mean of those snapshots' times.
    cpu_request_cores: float | None = None
    memory_request_bytes: int | None = None
    gpu_request: float | None = None
    cpu_allocatable_cores: float | None = None
    memory_allocatable_bytes: int | None = None
    gpu_allocatable: float | None = None
    cpu_used_cores: float | None = None  # Real usage is that of entire nodes, with the system's own.
    memory_used_bytes: int | None = None


class RunSpan(Row, frozen=True, kw_only=True):
    namespace: str
    workload: str
    name: str
    state: str
    started_at: datetime
    ended_at: datetime | None


class QuotaPeak(Row, frozen=True, kw_only=True):
    resource: str
    fraction: float


class Trend(Struct, frozen=True, kw_only=True):
    """The charts of one cluster from `start` to `end`."""

    cluster: str
    start: datetime
    end: datetime
    time_zone: str
    has_virtual_nodes: bool = False
    rows: list[TrendRow] = []
    gaps: list[tuple[datetime, datetime]] = []  # The times that were not observed.
    namespace_cores: dict[str, list[float | None]] = {}  # The largest namespaces, in equal steps.
    quota_peaks: dict[str, QuotaPeak] = {}  # Each namespace's fullest quota.


class PeriodTotal(Row, frozen=True, kw_only=True):
    """The headline figures of a published period report."""

    kind: str
    first_day: date
    folder: str
    final: bool
    cluster_count: int
    period_hours: float
    observed_hours: float
    cpu_core_hours: float
    currency: str | None
    cost: float | None
    fully_priced: bool | None


class RecentHistory(Struct, frozen=True, kw_only=True):
    """The recent history that the latest snapshot's page shows."""

    trend: Trend
    runs: list[RunSpan] = []
    periods: list[PeriodTotal] = []
    cost_rates: list[CostRateRow] = []
    # The namespaces and names of workloads that lately ran out of it.
    out_of_memory: set[tuple[str, str]] = set()


class TeamsByDay(Struct, frozen=True, kw_only=True):
    """Each team's line on each whole day of a period, in `unit`, which is a currency or core-hours."""

    unit: str
    amounts: dict[date, dict[str, float]]  # A day that the history lacks has no teams.
    partial: set[date]  # The days on which something has no price.

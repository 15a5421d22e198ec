"""The report of a fleet: each cluster's status, and what the clusters with a current snapshot add up to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from math import fsum
from operator import attrgetter
from typing import Any, Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from report.formatting import duration_text, join_names, time_text
from report.notices import Finding, Notice
from report.tables.columns import Row, SizeColumns
from report.tables.cost_rate import CostRate, CostRateRow, total_rate
from report.tables.snapshot import SnapshotReport
from report.tables.snapshot.admiralty import CandidatePod, OffloadedRun, RequestedAmounts
from report.tables.snapshot.totals import SnapshotTotals

OUTAGE_CODE = "cluster_missing"  # The code of the notice about a cluster without a current snapshot.
_FRACTION_WEIGHTS = {
    "cpu_request_fraction": "cpu_allocatable_cores",
    "memory_request_fraction": "memory_allocatable_bytes",
    "gpu_request_fraction": "gpu_allocatable",
}
_NOT_SUMMED = ("size", "cpu_efficiency", "memory_efficiency", *_FRACTION_WEIGHTS)

Status = Literal["complete", "partial", "failed", "stale"]
RowT = TypeVar("RowT", bound=Row)
# A pod or a run, and how much of it is counted twice.
_Duplicate = tuple[CandidatePod | OffloadedRun, RequestedAmounts]


class ClusterStatus(Row, frozen=True, kw_only=True):
    """A cluster is `failed` if this run could not collect it, and `stale` if its latest snapshot is not recent."""

    cluster: str
    status: Status
    taken_at: datetime | None  # When its latest snapshot was taken.
    age_seconds: int | None  # None if that snapshot is dated in the future.
    folder: str | None  # The folder of its own report, relative to the fleet's.
    cause: str | None = None

    @property
    def is_current(self) -> bool:
        return self.status in ("complete", "partial")

    @property
    def outage(self) -> Notice:
        """The notice that explains why a cluster is not current."""
        if self.taken_at is None:
            latest = "It has never had a snapshot"
        elif self.age_seconds is None:
            latest = f"Its last snapshot is dated in the future ({time_text(self.taken_at)})"
        else:
            age = f"{duration_text(self.age_seconds)} old ({time_text(self.taken_at)})"
            latest = f"Its last good snapshot is {age}, and no hours or cost since then are counted"
        problem = "failed" if self.status == "failed" else "has no current snapshot"
        return Notice("missing", OUTAGE_CODE, f"The cluster {self.cluster} {problem}. {latest}. {self.cause}")


class FleetReport(Struct, frozen=True, kw_only=True):
    """Everything that the report of a fleet's latest snapshots shows."""

    as_of: datetime
    time_zone: str
    statuses: list[ClusterStatus]
    snapshots: list[SnapshotReport]  # The current ones, without their pods and nodes.
    totals: SnapshotTotals
    findings: list[Finding]
    notices: list[Notice]
    cost_rates: list[CostRateRow] = []

    @property
    def cost_rate(self) -> CostRate | None:
        return total_rate(self.cost_rates, len(self.snapshots))

    @property
    def complete(self) -> bool:
        return all(row.status == "complete" for row in self.statuses)


def mark_missing_kinds(
    statuses: Sequence[ClusterStatus], snapshots: Sequence[SnapshotReport]
) -> tuple[list[ClusterStatus], list[Notice]]:
    """Mark as partial the clusters that lack pods or nodes while others have them, and return notices about it.

    A dump without pods is complete on its own, with unknown totals. In a fleet's sum, those would look like zero.
    """
    partial, notices = set(), []
    for kind, column in (("pods", "pod_count"), ("nodes", "node_count")):
        lacking = [snapshot.cluster for snapshot in snapshots if getattr(snapshot.totals, column) is None]
        if 0 < len(lacking) < len(snapshots):
            partial.update(lacking)
            message = f"The totals lack the {kind} of {join_names(lacking)}. Fractions cover only the other clusters."
            notices.append(Notice("missing", f"totals_lack_{kind}", message))
    return [replace(row, status="partial") if row.cluster in partial else row for row in statuses], notices


def sum_totals(totals: Sequence[SnapshotTotals]) -> SnapshotTotals:
    """Add up each figure over the clusters that know it. Efficiencies cannot be added, and stay unknown."""
    sizes = [row.size for row in totals]
    size_sums = {
        name: _sum(sizes, name) for name in SizeColumns.__struct_fields__ if name != "extended_requests"
    }
    return SnapshotTotals(
        size=SizeColumns(**size_sums, extended_requests=_sum_extended_requests(sizes)),
        **{name: _sum(totals, name) for name in SnapshotTotals.__struct_fields__ if name not in _NOT_SUMMED},
        **{name: _weighted_mean(totals, name, weight) for name, weight in _FRACTION_WEIGHTS.items()},
    )


def deduplicate_admiralty(snapshots: Sequence[SnapshotReport]) -> list[SnapshotReport]:
    """Take out of each cluster's rows the work that Admiralty makes another cluster of the fleet count too.

    Held pods are never counted twice, because a proxy pod holds nothing, but pending pods and executors can be.
    A pod that is pending in several target clusters is kept only in the first, or in none once it is placed.
    Executors that an offloaded Spark run has launched elsewhere no longer count as unlaunched in its source cluster.
    """
    counted_proxies = {uid for snapshot in snapshots for uid in snapshot.admiralty_transfers.placed}
    hosted_executors: Counter[tuple[str, str | None]] = Counter()
    for snapshot in snapshots:
        runs = snapshot.admiralty_transfers.hosted_runs
        hosted_executors.update({(run.namespace, run.run_id): run.executor_count for run in runs})

    deduplicated = []
    for snapshot in snapshots:
        candidates = snapshot.admiralty_transfers.candidates
        repeated = [candidate for candidate in candidates if candidate.origin in counted_proxies]
        counted_proxies.update(candidate.origin for candidate in candidates)
        deduplicated.append(_subtract_launched(_subtract_pending(snapshot, repeated), hosted_executors))
    return deduplicated


def _sum(rows: Iterable[Row], column: str) -> Any:
    known = [cell for row in rows if (cell := getattr(row, column)) is not None]
    if not known:
        return None
    return round(fsum(known), 9) if column.endswith("_cores") else sum(known)


def _weighted_mean(rows: Iterable[Row], column: str, weight_column: str) -> Any:
    pairs = [
        (cell, getattr(row, weight_column)) for row in rows if (cell := getattr(row, column)) is not None
    ]
    total_weight = fsum(weight for _, weight in pairs)
    return fsum(cell * weight for cell, weight in pairs) / total_weight if total_weight else None


def _sum_extended_requests(sizes: Iterable[SizeColumns]) -> str | None:
    amounts: Counter[str] = Counter()
    for size in sizes:
        for pair in (size.extended_requests or "").split():
            name, _, amount = pair.rpartition("=")
            if amount.isdecimal():
                amounts[name] += int(amount)
    return " ".join(f"{name}={amount}" for name, amount in sorted(amounts.items())) or None


def _subtract_pending(snapshot: SnapshotReport, repeated: Sequence[CandidatePod]) -> SnapshotReport:
    if not repeated:
        return snapshot
    duplicates = [(candidate, candidate.amount) for candidate in repeated]
    pods = {(candidate.namespace, candidate.pod) for candidate in repeated}
    pending = [
        replace(row, is_demand=False) if (row.namespace, row.pod) in pods else row
        for row in snapshot.scheduling.pending
    ]
    workload_key = ("namespace", "workload_kind", "workload")
    return replace(
        snapshot,
        totals=_subtract_from_row(snapshot.totals, [candidate.amount for candidate in repeated], "pending"),
        namespaces=_subtract(snapshot.namespaces, duplicates, "pending", key=["namespace"]),
        teams=_subtract(snapshot.teams, duplicates, "pending", key=["team"]),
        workloads=_subtract(snapshot.workloads, duplicates, "pending", key=workload_key),
        scheduling=replace(snapshot.scheduling, pending=pending),
    )


def _subtract_launched(
    snapshot: SnapshotReport, hosted_executors: Counter[tuple[str, str | None]]
) -> SnapshotReport:
    duplicates = []
    for run in snapshot.admiralty_transfers.offloaded_runs:
        run_ids = {run.run_id, run.application_id}
        if count := sum(hosted_executors[run.namespace, run_id] for run_id in run_ids):
            # With dynamic allocation, a run may launch more executors than it declares.
            launched = run.executor.times(count)
            amount = RequestedAmounts(
                min(launched.cpu_millis, run.unlaunched.cpu_millis),
                min(launched.memory_bytes, run.unlaunched.memory_bytes),
                min(launched.gpus, run.unlaunched.gpus),
            )
            duplicates.append((run, amount))
    return replace(
        snapshot,
        namespaces=_subtract(snapshot.namespaces, duplicates, "unlaunched", key=["namespace"]),
        spark=_subtract(snapshot.spark, duplicates, "unlaunched", key=["namespace", "run_id"]),
    )


def _subtract(
    rows: Sequence[RowT], duplicates: Sequence[_Duplicate], prefix: str, *, key: Sequence[str]
) -> list[RowT]:
    """Subtract each duplicate from the row that has the same values in the `key` fields."""
    get_key = attrgetter(*key)
    amounts = defaultdict(list)
    for source, amount in duplicates:
        amounts[get_key(source)].append(amount)
    return [
        _subtract_from_row(row, amounts[get_key(row)], prefix) if get_key(row) in amounts else row
        for row in rows
    ]


def _subtract_from_row(row: RowT, amounts: Sequence[RequestedAmounts], prefix: str) -> RowT:
    """Lower a row's known columns that start with `prefix`, and the committed columns, which include them."""
    total = sum(amounts, RequestedAmounts())
    decrements = {f"{prefix}_pod_count": len(amounts)}
    for start in (prefix, "committed"):
        decrements[f"{start}_cpu_cores"] = total.cpu_millis
        decrements[f"{start}_memory_bytes"] = total.memory_bytes
        decrements[f"{start}_gpu"] = total.gpus
    cells = {}
    for column, decrement in decrements.items():
        if (cell := getattr(row, column, None)) is not None:
            is_cores = column.endswith("_cores")  # These are subtracted in millicores, which is exact.
            cells[column] = (round(cell * 1000) - decrement) / 1000 if is_cores else cell - decrement
    return replace(row, **cells)

"""Many clusters at one moment: how each one stands, and what those with a current snapshot add up to.

Take out of each cluster's rows what another cluster of the fleet counts already.

Held pods need nothing: a proxy is never usage. Only pending and unlaunched work shows in two places.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import datetime
from math import fsum
from typing import Any, Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from report.formatting import duration_text, join_names, time_text
from report.notices import Finding, Notice
from report.tables.columns import Row, SizeColumns
from report.tables.snapshot import SnapshotReport
from report.tables.snapshot.admiralty import Amount, Candidate, OffloadedRun
from report.tables.snapshot.totals import Totals

Status = Literal["complete", "partial", "failed", "stale"]
OUTAGE = "cluster_missing"
_FRACTIONS = {
    "cpu_request_fraction": "cpu_allocatable_cores",
    "memory_request_fraction": "memory_allocatable_bytes",
    "gpu_request_fraction": "gpu_allocatable",
}
_NOT_SUMMED = ("size", "cpu_efficiency", "memory_efficiency", *_FRACTIONS)


class ClusterStatus(Row, frozen=True, kw_only=True):
    """`failed` is a cluster that this run tried; `stale` one of which the history has nothing recent."""

    cluster: str
    status: Status
    taken_at: datetime | None  # Of its last good snapshot.
    age_seconds: int | None  # Unknown for one from the future.
    folder: str | None  # Of its own report, within the fleet's.
    cause: str | None = None

    @property
    def is_current(self) -> bool:
        return self.status in ("complete", "partial")

    @property
    def outage(self) -> Notice:
        last = "It has never had a snapshot"
        if self.taken_at and self.age_seconds is None:
            last = f"Its last snapshot is dated in the future ({time_text(self.taken_at)})"
        elif self.taken_at:
            age = f"{duration_text(self.age_seconds)} old ({time_text(self.taken_at)})"
            last = f"Its last good snapshot is {age}, and no hours or cost since then are counted"
        verb = "failed" if self.status == "failed" else "has no current snapshot"
        return Notice("missing", OUTAGE, f"The cluster {self.cluster} {verb}. {last}. {self.cause}")


class FleetReport(Struct, frozen=True, kw_only=True):
    as_of: datetime
    time_zone: str
    statuses: list[ClusterStatus]
    snapshots: list[SnapshotReport]  # The current ones, without their pods and nodes.
    totals: Totals
    findings: list[Finding]
    notices: list[Notice]

    @property
    def complete(self) -> bool:
        return all(standing.status == "complete" for standing in self.statuses)


def mark_missing_kinds(
    statuses: Sequence[ClusterStatus], snapshots: Sequence[SnapshotReport]
) -> tuple[list[ClusterStatus], list[Notice]]:
    """A dump may lack a kind and be complete, since its total is then unknown. In a sum it would pass for zero."""
    partial, notices = set(), []
    for kind, count in (("pods", "pod_count"), ("nodes", "node_count")):
        lacking = [present.cluster for present in snapshots if getattr(present.totals, count) is None]
        if 0 < len(lacking) < len(snapshots):
            partial.update(lacking)
            message = f"The totals lack the {kind} of {join_names(lacking)}. Fractions are of the rest."
            notices.append(Notice("missing", f"totals_lack_{kind}", message))
    return [replace(one, status="partial") if one.cluster in partial else one for one in statuses], notices


def fleet_totals(parts: Sequence[Totals]) -> Totals:
    """Each figure is of the clusters that know it. Efficiencies have no sum, and stay unknown."""
    sizes = [part.size for part in parts]
    amounts = (name for name in SizeColumns.__struct_fields__ if name != "extended_requests")
    return Totals(
        size=SizeColumns(**{name: _sum(sizes, name) for name in amounts}, extended_requests=_extended(sizes)),
        **{name: _sum(parts, name) for name in Totals.__struct_fields__ if name not in _NOT_SUMMED},
        **{name: _mean(parts, name, weight) for name, weight in _FRACTIONS.items()},
    )


def _sum(rows: Iterable[Row], column: str) -> Any:
    known = [cell for row in rows if (cell := getattr(row, column)) is not None]
    if not known:
        return None
    return round(fsum(known), 9) if column.endswith("_cores") else sum(known)


def _mean(rows: Iterable[Row], column: str, weight: str) -> Any:
    pairs = [(cell, getattr(row, weight)) for row in rows if (cell := getattr(row, column)) is not None]
    whole = fsum(share for _, share in pairs)
    return fsum(cell * share for cell, share in pairs) / whole if whole else None


def _extended(sizes: Iterable[SizeColumns]) -> str | None:
    amounts: dict[str, int] = {}
    for size in sizes:
        for name, _, amount in (pair.rpartition("=") for pair in (size.extended_requests or "").split()):
            if amount.isdecimal():
                amounts[name] = amounts.get(name, 0) + int(amount)
    return " ".join(f"{name}={amount}" for name, amount in sorted(amounts.items())) or None


R = TypeVar("R", bound=Row)
_Cut = tuple[Hashable, Amount]  # The key of a row, and what to take from it.


def deduplicate_admiralty(snapshots: Sequence[SnapshotReport]) -> list[SnapshotReport]:
    """A pod that waits in several clusters counts in the first of them."""
    counted = {origin for present in snapshots for origin in present.crossings.placed}
    guests: Counter[tuple[str, str | None]] = Counter()
    for present in snapshots:
        guests.update(
            {(run.namespace, run.run_id): run.executor_count for run in present.crossings.guest_runs}
        )

    found = []
    for present in snapshots:
        repeats = [one for one in present.crossings.candidates if one.origin in counted]
        counted.update(one.origin for one in present.crossings.candidates)
        launched = [
            (run, _launched(run, count))
            for run in present.crossings.away_runs
            if (count := sum(guests[run.namespace, one] for one in {run.run_id, run.application_id}))
        ]
        found.append(_without_launched(_without_repeats(present, repeats), launched))
    return found


def _launched(run: OffloadedRun, count: int) -> Amount:
    """A dynamic application may run more executors than it still promises."""
    made, missing = run.executor.times(count), run.unlaunched
    return Amount(
        min(made.cpu_millis, missing.cpu_millis),
        min(made.memory_bytes, missing.memory_bytes),
        min(made.gpus, missing.gpus),
    )


def _without_repeats(present: SnapshotReport, repeats: Sequence[Candidate]) -> SnapshotReport:
    if not repeats:
        return present

    def less(rows: Sequence[R], *key: str) -> list[R]:
        def key_of(found: object) -> Hashable:
            return tuple(getattr(found, name) for name in key)

        return _less(rows, key_of, [(key_of(one), one.amount) for one in repeats], "pending")

    pods = {(one.namespace, one.pod) for one in repeats}
    pending = [
        replace(row, is_demand=False) if (row.namespace, row.pod) in pods else row
        for row in present.scheduling.pending
    ]
    return replace(
        present,
        totals=less([present.totals])[0],
        namespaces=less(present.namespaces, "namespace"),
        teams=less(present.teams, "team"),
        workloads=less(present.workloads, "namespace", "workload_kind", "workload"),
        scheduling=replace(present.scheduling, pending=pending),
    )


def _without_launched(
    present: SnapshotReport, launched: Sequence[tuple[OffloadedRun, Amount]]
) -> SnapshotReport:
    if not launched:
        return present
    by_namespace = [(run.namespace, amount) for run, amount in launched]
    by_run = [((run.namespace, run.run_id), amount) for run, amount in launched]
    return replace(
        present,
        namespaces=_less(present.namespaces, lambda row: row.namespace, by_namespace, "unlaunched"),
        spark=_less(present.spark, lambda row: (row.namespace, row.run_id), by_run, "unlaunched"),
    )


def _less(rows: Sequence[R], key_of: Callable[[R], Hashable], cuts: Iterable[_Cut], part: str) -> list[R]:
    """`part` starts the names of the columns to lower. Committed includes it, and so falls with it."""
    amounts = defaultdict(list)
    for key, amount in cuts:
        amounts[key].append(amount)
    return [_lowered(row, amounts[key_of(row)], part) if key_of(row) in amounts else row for row in rows]


def _lowered(row: R, amounts: Sequence[Amount], part: str) -> R:
    cut = sum(amounts, Amount())
    units = {"cpu_cores": cut.cpu_millis, "memory_bytes": cut.memory_bytes, "gpu": cut.gpus}
    by = {f"{start}_{unit}": amount for start in (part, "committed") for unit, amount in units.items()}
    cells = {
        column: (round(cell * 1000) - amount) / 1000 if column.endswith("_cores") else cell - amount
        for column, amount in (by | {f"{part}_pod_count": len(amounts)}).items()
        if (cell := getattr(row, column, None)) is not None
    }
    return replace(row, **cells)

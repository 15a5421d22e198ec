"""Many clusters at one moment: how each one stands, and what those with a current snapshot add up to."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from math import fsum
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from report.notices import Finding, Notice
from report.tables.columns import Row, SizeColumns
from report.tables.present import SnapshotReport
from report.tables.totals import Totals
from report.units import duration_text, join_names, time_text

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

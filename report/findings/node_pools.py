"""The finding about Karpenter's NodePools that come near their limits."""

from collections.abc import Iterable

from report.formatting import bytes_text, join_first, number_text, percent_text
from report.notices import Finding, list_subjects
from report.tables.period import PeriodReport
from report.tables.snapshot import SnapshotReport
from report.tables.snapshot.node_pools import PoolPeak

_NEAR_LIMIT = 0.9


def pool_near_limit(snapshot: SnapshotReport) -> Finding | None:
    """Report NodePools that came near a limit in the last days. It is urgent if pods are waiting because of one."""
    is_blocking = any(group.cause == "pool_limit" for group in snapshot.scheduling.pending_groups)
    return _near_limit((row.peak for row in snapshot.node_pools), is_blocking=is_blocking)


def pool_near_limit_in_period(report: PeriodReport, cluster: str) -> Finding | None:
    """Report NodePools that came near a limit in the period."""
    return _near_limit((row.peak for row in report.node_pools if row.cluster == cluster), is_blocking=False)


def _near_limit(peaks: Iterable[PoolPeak], *, is_blocking: bool) -> Finding | None:
    fullest: dict[str, PoolPeak] = {}
    for peak in sorted(peaks, key=lambda peak: -(peak.peak_fraction or 0)):
        if (peak.peak_fraction or 0) >= _NEAR_LIMIT:
            fullest.setdefault(peak.node_pool, peak)
    if not fullest:
        return None
    worst = next(iter(fullest.values()))
    return Finding(
        "pool_near_limit",
        f"NodePool {worst.node_pool} reached {percent_text(worst.peak_fraction)} of its limit"
        if len(fullest) == 1
        else f"{len(fullest):,} NodePools came near their limits",
        f"At its peak, {join_first([_format_peak(peak) for peak in fullest.values()], 2)}.",
        "Raise the NodePool's limits, or spread its work over time. Pods stay pending while it is at a limit.",
        "high" if is_blocking else "medium",
        subjects=list_subjects((name,) for name in fullest),
    )


def _format_peak(peak: PoolPeak) -> str:
    amount = bytes_text if peak.resource in ("memory", "ephemeral-storage") else number_text
    return f"{peak.node_pool} had {amount(peak.peak)} of {amount(peak.hard)} {peak.resource}"

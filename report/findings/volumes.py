"""Findings about volumes."""

from report.accounting.periods import HOUR
from report.formatting import bytes_text, count_text, join_first, singular_or_plural
from report.notices import Finding, list_subjects
from report.tables.snapshot import SnapshotReport
from report.tables.snapshot.volumes import VolumeRow

# These leave their volumes unmounted between runs.
_SCHEDULED_KINDS = ("CronJob", "ScheduledSparkApplication")


def unused_volumes(snapshot: SnapshotReport) -> Finding | None:
    """Report volumes that no pod mounts, and those that have outlived their claim."""
    unused = sorted(filter(_is_unused, snapshot.volumes), key=lambda row: -row.size_bytes)
    if not unused:
        return None
    total = bytes_text(sum(row.size_bytes for row in unused))
    named = [
        f"{row.namespace}/{row.claim} ({bytes_text(row.size_bytes)}{', released' * (row.state == 'released')})"
        for row in unused
    ]
    return Finding(
        "unused_volumes",
        f"{count_text(len(unused), 'volume')} of {total} {singular_or_plural(len(unused), 'is', 'are')} unused",
        f"No pod mounts {join_first(named)}.",
        "Delete the claims and released volumes whose data nobody needs. They are paid for until then.",
        "low",
        subjects=list_subjects((row.namespace, row.claim) for row in unused),
    )


def _is_unused(row: VolumeRow) -> bool:
    is_new = row.age_seconds is not None and row.age_seconds < HOUR  # Its pod may be about to start.
    return row.state in ("unused", "released") and not is_new and row.workload_kind not in _SCHEDULED_KINDS

"""Write a period's files in such a way that a final statement changes only by a numbered revision."""

import csv
import hashlib
import io
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from report.accounting.periods import Period
from report.delivery.storage import Storage
from report.formatting import join_names
from report.logs import log
from report.pipeline.kept_detail import keep_detail
from report.pipeline.published import PublishedReport, read_published, read_withdrawn
from report.pipeline.site import set_links
from report.render.files import (
    CHARGEBACK_CSV,
    CHARGEBACK_DETAIL_CSV,
    MANIFEST_FILE,
    PAGE_FILE,
    PERIOD_TABLES,
    render_period_files,
)
from report.tables.period import (
    Difference,
    NodeUsageRow,
    PeriodReport,
    Revision,
    WorkloadUsageRow,
)
from report.tables.period.differences import rows_differ, statement_differences, total_differences
from report.tables.site import PageLinks

# A provisional statement that differs only in these columns charges everyone the same.
_COLUMNS_WITHOUT_CHARGES = ("final", "previous_total_cost", "cost_change_fraction")
_MAX_REASONS = 10
_UNRECORDED_REASON = (
    "No change of prices or team rules is recorded, so the cause is a correction of the recorded hours, "
    "or of how kube-census calculates."
)
_WITHDRAWN_REASON = "The earlier statement was withdrawn when the history was rewound."


class Publication(NamedTuple):
    """What a period's folder holds after publishing."""

    page: str  # The address of its page.
    final: bool
    revision: int


def publish_period(
    storage: Storage, period: Period, report: PeriodReport, *, by_schedule: bool
) -> Publication:
    """Write a period's files. A final statement is left as it is, unless its figures differ or a file is damaged."""
    published = read_published(storage, period)
    if published and published.is_binding:
        by_schedule |= published.manifest.by_schedule and published.manifest.history_id == report.history_id
        revision = _republish(published, report, by_schedule=by_schedule)
    elif withdrawn := read_withdrawn(storage, period):
        revision = _reissue(withdrawn, report, by_schedule=by_schedule)
    else:
        report, revision = keep_detail(report, published) if published else report, 0
        _keep_provisional_statement(storage, period.folder, report)
        _write(storage, period, report, by_schedule=by_schedule)
    return Publication(storage.address(f"{period.folder}/{PAGE_FILE}"), report.final, revision)


def find_differences(published: PublishedReport, report: PeriodReport) -> list[Difference]:
    """Return how the report's figures differ from the published ones."""
    old = published.summary()
    if published.read(CHARGEBACK_CSV) is None:
        differences = list(total_differences(old, report))
        checksum = published.manifest.files.get(CHARGEBACK_CSV)
        if not (checksum and checksum.sha256 == hashlib.sha256(_render_statement(report)).hexdigest()):
            message = (
                f"The earlier {CHARGEBACK_CSV} is missing or was edited, so its lines cannot be compared."
            )
            differences.append(Difference(message=message))
        return differences
    return statement_differences(old, report) or list(_detail_differences(published, report))


def _republish(published: PublishedReport, report: PeriodReport, *, by_schedule: bool) -> int:
    """Revise or repair a final statement if it needs that, and return the number of its revision."""
    storage, period, manifest = published.storage, published.period, published.manifest
    differences = find_differences(published, report)
    if not differences and report.final == manifest.final and published.is_intact():
        if (manifest.history_id, manifest.by_schedule) != (report.history_id, by_schedule):
            published.update_manifest(
                history_id=report.history_id, by_schedule=by_schedule, change_id=report.basis.change_id
            )
        log.info("The final statement of %s is unchanged, and stays as it was published.", period.folder)
        return manifest.revision

    report = replace(keep_detail(report, published), revisions=manifest.revisions)
    if differences:
        reasons = _recorded_reasons(published, report) or [_UNRECORDED_REASON]
        report = _revise(report, reasons, differences, manifest.kept_in or _keep_revision(published))
    _write(storage, period, report, by_schedule=by_schedule)
    if differences:
        _log_revision(period, report.revisions[-1])
    return report.revision


def _reissue(withdrawn: PublishedReport, report: PeriodReport, *, by_schedule: bool) -> int:
    """Publish a period whose final statement was withdrawn. People have that one, so its numbers go on."""
    storage, period, revisions = withdrawn.storage, withdrawn.period, withdrawn.manifest.revisions
    for revision in revisions:
        if earlier := read_published(storage, period, f"{withdrawn.copy_in}/{revision.replaced}"):
            _copy(earlier, revision.replaced)
    report = replace(report, revisions=revisions)
    if differences := find_differences(withdrawn, report):
        reasons = [_WITHDRAWN_REASON, *_recorded_reasons(withdrawn, report)]
        report = _revise(report, reasons, differences, _copy(withdrawn))
    _write(storage, period, report, by_schedule=by_schedule)
    if differences:
        _log_revision(period, report.revisions[-1])
    return report.revision


def _revise(
    report: PeriodReport, reasons: list[str], changes: list[Difference], replaced: str
) -> PeriodReport:
    revision = Revision(
        number=report.revision + 1,
        revised_at=datetime.now(UTC).replace(microsecond=0),
        reasons=reasons,
        changes=changes,
        replaced=replaced,
    )
    return replace(report, revisions=[*report.revisions, revision])


def _log_revision(period: Period, revision: Revision) -> None:
    log.warning(
        "The statement of %s is now revision %d. %s %s The one that it replaces is kept in %s.",
        period.folder,
        revision.number,
        revision.changes[0].message,
        " ".join(revision.reasons),
        f"{period.folder}/{revision.replaced}",
        extra={"code": "statement_revised"},
    )


def _write(storage: Storage, period: Period, report: PeriodReport, *, by_schedule: bool) -> None:
    storage.publish(period.folder, render_period_files(report, by_schedule=by_schedule))
    log.info("Published %s, which is %s.", period.folder, "final" if report.final else "provisional")


def _detail_differences(published: PublishedReport, report: PeriodReport) -> Iterator[Difference]:
    workloads = published.rows(WorkloadUsageRow)
    if workloads and rows_differ(
        workloads, report.workloads, ("namespace", "workload_kind", "workload", "team")
    ):
        yield Difference(
            message="Every team's line is the same, but its split over workloads changed.",
            file="workload_usage.csv",
        )
    nodes = published.rows(NodeUsageRow)
    node_hours = ("node_hours", "node_hours_estimated")
    if nodes and rows_differ(nodes, report.nodes, ("pool", "instance_type", "capacity_type"), node_hours):
        yield Difference(
            message="Every team's line is the same, but the hours or costs of the nodes changed.",
            file="node_usage.csv",
        )


def _recorded_reasons(published: PublishedReport, report: PeriodReport) -> list[str]:
    """Return what happened to the history since the statement was published, oldest first."""
    manifest = published.manifest
    if manifest.history_id != report.history_id:
        return ["The statement now comes from another database."]
    reasons = [reason for key, reason in report.basis.reasons.items() if key > manifest.change_id]
    was, now = manifest.coverage.cluster_names, report.coverage.cluster_names
    if was != now:
        reasons.append(f"It now covers {join_names(now, 10) or 'no cluster'}, and not {join_names(was, 10)}.")
    newest = list(dict.fromkeys(reversed(reasons)))[:_MAX_REASONS]
    return newest[::-1]


def _keep_revision(published: PublishedReport) -> str:
    """Copy all of a final report that is about to be revised, and return where it is, relative to its folder."""
    # The page's links would lead nowhere from the copy.
    set_links(published.storage, published.period.folder, PageLinks())
    published = read_published(published.storage, published.period) or published
    kept_in = _copy(published)
    published.update_manifest(kept_in=kept_in)
    return kept_in


def _copy(published: PublishedReport, name: str | None = None) -> str:
    """Copy a report into its period's folder, and return the name that it has there."""
    name = name or archive_name(published.read(CHARGEBACK_CSV) or published.manifest_json)
    files = chain(published.files(), [(MANIFEST_FILE, published.manifest_json)])
    published.storage.publish(f"{published.period.folder}/{name}", files)
    return name


def _keep_provisional_statement(storage: Storage, folder: str, report: PeriodReport) -> None:
    """Keep a copy of a statement that is about to change, since finance may have booked it."""
    old = storage.read(f"{folder}/{CHARGEBACK_CSV}")
    if old is None or _charges_match(old, _render_statement(report)):
        return
    archive = f"{folder}/{archive_name(old)}"
    detail = storage.read(f"{folder}/{CHARGEBACK_DETAIL_CSV}")
    storage.publish(archive, [*([(CHARGEBACK_DETAIL_CSV, detail)] if detail else []), (CHARGEBACK_CSV, old)])
    log.info("The statement of %s has changed. The one that it replaces is kept in %s.", folder, archive)


def archive_name(statement: bytes) -> str:
    """Return the folder for a copy of a statement that is replaced now, relative to its own."""
    return f"replaced/{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{hashlib.sha256(statement).hexdigest()[:8]}"


def _render_statement(report: PeriodReport) -> bytes:
    [(_, content)] = (table.render(report) for table in PERIOD_TABLES if table.name == CHARGEBACK_CSV)
    return content


def _charges_match(old: bytes, new: bytes) -> bool:
    """Compare two statements in the columns of the old one, since a later release may have added others."""
    try:
        old_rows, new_rows = (
            list(csv.DictReader(io.StringIO(content.decode(errors="replace"), newline="")))
            for content in (old, new)
        )
    except csv.Error:
        return False
    return len(old_rows) == len(new_rows) and all(
        cell == new_row.get(name)
        for old_row, new_row in zip(old_rows, new_rows, strict=True)
        for name, cell in old_row.items()
        if name not in _COLUMNS_WITHOUT_CHARGES
    )

"""The fourth stage: publish the reports of the days, weeks and months that are due."""

import csv
import hashlib
import io
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from report.accounting.periods import Period, as_datetime, period_containing
from report.delivery.storage import Storage
from report.errors import DeliveryError
from report.findings import is_near_period, period_findings, rank_findings
from report.history.clusters import all_clusters, clusters_in_period, get_cluster
from report.history.db.database import Database
from report.history.latest_cache import load_latest_without_pods
from report.history.metadata import read_metadata
from report.history.outbox import ReportVersion, due_reports
from report.history.read import read_period_report
from report.history.read.trends import read_trend
from report.logs import log
from report.notices import Finding, Notice
from report.pipeline.plan import ReportOptions
from report.render.files import CHARGEBACK_CSV, CHARGEBACK_DETAIL_CSV, PAGE_FILE, render_period_files
from report.tables.period import PeriodReport
from report.tables.trends import PeriodTotal

T = TypeVar("T")

# A statement that differs only in these columns charges everyone the same.
_COLUMNS_WITHOUT_CHARGES = ("final", "previous_total_cost", "cost_change_fraction")


# The parts of a published `report.json` that are read back.
class _JsonVersion(msgspec.Struct):
    history_id: str
    final: bool
    by_schedule: bool


class _JsonTotals(msgspec.Struct):
    cpu_core_hours: float


class _JsonCost(msgspec.Struct):
    currency: str
    total_cost: float
    fully_priced: bool


class _JsonCoverage(msgspec.Struct):
    period_hours: float
    observed_hours: float
    clusters: list[msgspec.Raw]


class _JsonSummary(msgspec.Struct):
    history_id: str
    final: bool
    totals: _JsonTotals
    coverage: _JsonCoverage
    cost: _JsonCost | None = None


def find_published(history: Database, options: ReportOptions) -> list[ReportVersion]:
    """Return the reports that an earlier run published and that the history still counts as due.

    The output itself is the proof, since `report.json` is written last. A run therefore needs no second write
    to the history after publishing, and no report is lost if it is killed.
    """
    with history.read_transaction() as connection:
        history_id = read_metadata(connection).history_id
        due = due_reports(connection, options.periods)
    try:
        return [
            version
            for version in due
            if _read_report_json(options.storage, version.period, _JsonVersion)
            == _JsonVersion(history_id, version.final, by_schedule=True)
        ]
    except DeliveryError:
        return []  # The snapshot is stored all the same, and publishing then reports the error.


def publish_due(
    history: Database,
    options: ReportOptions,
    already_published: Sequence[ReportVersion] = (),
    outages: Sequence[Notice] = (),
    *,
    deadline: float | None = None,
) -> list[str]:
    """Return the address of each page. Reports that miss the deadline stay due for the next run."""
    with history.read_transaction() as connection:
        versions = due_reports(connection, options.periods, grace_seconds=options.grace_seconds)
    periods = [version.period for version in versions if version not in already_published]
    pages: list[str] = []
    with history.one_connection():
        for period in periods:
            if deadline is not None and time.monotonic() > deadline:
                left = len(periods) - len(pages)
                log.warning("Time has run out. The next run publishes the remaining %d period reports.", left)
                break
            report = load_period_report(history, period, outages=outages)
            pages.append(publish_period(options.storage, period, report, by_schedule=True))
            del report  # Otherwise two periods' rows would be in memory at once.
    return pages


def load_period_report(
    history: Database, period: Period, *, cluster: str | None = None, outages: Sequence[Notice] = ()
) -> PeriodReport:
    """Read a period from the history, with its trends and findings. `outages` name a fleet's missing clusters."""
    with history.read_transaction() as connection:
        clusters = [get_cluster(connection, cluster)] if cluster else all_clusters(connection)
        members = clusters_in_period(clusters, period)
        report = read_period_report(connection, clusters, period)
        report = replace(report, trends=[read_trend(connection, member, period) for member in members])
        findings: list[Finding] = []
        for member in members:
            snapshot_is_near = is_near_period(as_datetime(member.last_at), report)
            snapshot = load_latest_without_pods(connection, member.id) if snapshot_is_near else None
            findings += period_findings(report, member.name, snapshot)
    return replace(report, findings=rank_findings(findings), notices=[*outages, *report.notices])


def publish_period(storage: Storage, period: Period, report: PeriodReport, *, by_schedule: bool) -> str:
    """Write a period's files, and return the address of its page."""
    files = render_period_files(report, by_schedule=by_schedule)
    _archive_old_chargeback(storage, period.folder, dict(files)[CHARGEBACK_CSV])
    storage.publish(period.folder, files)
    log.info("Published %s, which is %s.", period.folder, "final" if report.final else "provisional")
    return storage.address(f"{period.folder}/{PAGE_FILE}")


def last_period_totals(history: Database, options: ReportOptions, now: int) -> list[PeriodTotal]:
    """Return the totals of the last day, week and month, for the page of the latest snapshot.

    They are read from the published reports, which costs no query and always agrees with the linked pages.
    """
    with history.read_transaction() as connection:
        metadata = read_metadata(connection)
    totals = []
    for kind in dict.fromkeys(options.periods):
        period = period_containing(kind, now, metadata.zone).previous
        try:
            summary = _read_report_json(options.storage, period, _JsonSummary)
        except DeliveryError:
            continue  # Publishing reports the error.
        if summary and summary.history_id == metadata.history_id:
            totals.append(
                PeriodTotal(
                    kind=kind,
                    first_day=period.first_day,
                    folder=period.folder,
                    final=summary.final,
                    cluster_count=len(summary.coverage.clusters),
                    period_hours=summary.coverage.period_hours,
                    observed_hours=summary.coverage.observed_hours,
                    cpu_core_hours=summary.totals.cpu_core_hours,
                    currency=summary.cost.currency if summary.cost else None,
                    cost=summary.cost.total_cost if summary.cost else None,
                    fully_priced=summary.cost.fully_priced if summary.cost else None,
                )
            )
    return totals


def _read_report_json(storage: Storage, period: Period, part: type[T]) -> T | None:
    """Return None if the period is not published, or if its `report.json` lacks that part."""
    try:
        return msgspec.json.decode(storage.read(f"{period.folder}/report.json") or b"", type=part)
    except msgspec.DecodeError:
        return None


def _archive_old_chargeback(storage: Storage, folder: str, new: bytes) -> None:
    """Keep a copy of a statement that is about to change, since finance may have booked it."""
    old = storage.read(f"{folder}/{CHARGEBACK_CSV}")
    if old is None or _charges(old) == _charges(new):
        return
    archive = f"{folder}/replaced/{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{hashlib.sha256(old).hexdigest()[:8]}"
    detail = storage.read(f"{folder}/{CHARGEBACK_DETAIL_CSV}")
    storage.publish(archive, [*([(CHARGEBACK_DETAIL_CSV, detail)] if detail else []), (CHARGEBACK_CSV, old)])
    log.info("The statement of %s has changed. The one that it replaces is kept in %s.", folder, archive)


def _charges(statement: bytes) -> object:
    try:
        rows = csv.DictReader(io.StringIO(statement.decode(errors="replace"), newline=""))
        return [
            {name: cell for name, cell in row.items() if name not in _COLUMNS_WITHOUT_CHARGES} for row in rows
        ]
    except csv.Error:
        return statement

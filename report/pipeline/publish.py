"""Publish the reports of the days, weeks and months that are due."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection

from report.accounting.periods import Period, as_datetime, period_containing
from report.delivery.storage import Storage
from report.errors import DeliveryError
from report.findings import is_near_period, period_findings, rank_findings
from report.history.clusters import all_clusters, chosen_clusters, clusters_in_period
from report.history.db.database import Database
from report.history.latest_cache import load_latest_without_pods
from report.history.metadata import read_metadata
from report.history.outbox import ReportVersion, due_reports, may_be_premature
from report.history.read import read_period_report
from report.history.read.trends import read_trend
from report.logs import log
from report.notices import Finding, Notice
from report.pipeline.failures import Failures, is_past
from report.pipeline.plan import ReportOptions
from report.pipeline.published import read_json
from report.pipeline.revisions import Publication, publish_period
from report.render.files import MANIFEST_FILE
from report.tables.period import PeriodReport
from report.tables.trends import PeriodTotal


# The parts of a published `report.json` that are read back.
class _JsonVersion(msgspec.Struct):
    history_id: str
    final: bool
    by_schedule: bool
    revision: int = 0
    change_id: int = 0
    kept_in: str | None = None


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
        clusters = all_clusters(connection)
        due = [
            version
            for version in due_reports(connection, options.periods)
            if not may_be_premature(clusters, version.period)
        ]
    published = []
    for version in due:
        try:
            found = read_json(options.storage, f"{version.period.folder}/{MANIFEST_FILE}", _JsonVersion)
        except DeliveryError:
            continue  # The snapshot is stored all the same, and publishing then reports the error.
        is_ours = found and found.history_id == history_id and found.by_schedule and not found.kept_in
        if found and is_ours and found.final == version.final:
            published.append(ReportVersion(version.period, version.final, found.revision, found.change_id))
    return published


def publish_due(
    history: Database,
    options: ReportOptions,
    already_published: Sequence[ReportVersion] = (),
    outages: Sequence[Notice] = (),
    *,
    deadline: float | None = None,
) -> list[str]:
    """Return the address of each page. Reports that fail or miss the deadline stay due for the next run."""
    with history.read_transaction() as connection:
        versions = due_reports(connection, options.periods, grace_seconds=options.grace_seconds)
    periods = [version.period for version in versions if version not in already_published]
    pages: list[str] = []
    with history.one_connection(), Failures() as failures:
        for done, period in enumerate(periods):
            if is_past(deadline):
                left = len(periods) - done
                log.warning("Time has run out. The next run publishes the remaining %d period reports.", left)
                break
            with failures.deferred():
                pages.append(publish_current(history, options.storage, period, outages).page)
    return pages


def publish_current(
    history: Database, storage: Storage, period: Period, outages: Sequence[Notice] = ()
) -> Publication:
    """Publish a period with today's figures. Its rows are freed before the next period is read."""
    return publish_period(
        storage, period, load_period_report(history, period, outages=outages), by_schedule=True
    )


def load_period_report(
    history: Database, period: Period, *, cluster: str | None = None, outages: Sequence[Notice] = ()
) -> PeriodReport:
    """Read a period from the history, with its trends and findings. `outages` name a fleet's missing clusters."""
    with history.read_transaction() as connection:
        return read_full_report(connection, period, cluster=cluster, outages=outages)


def read_full_report(
    connection: Connection, period: Period, *, cluster: str | None = None, outages: Sequence[Notice] = ()
) -> PeriodReport:
    """Do what `load_period_report` does, in a transaction that is already open."""
    clusters = chosen_clusters(connection, cluster)
    members = clusters_in_period(clusters, period)
    report = read_period_report(connection, clusters, period)
    report = replace(report, trends=[read_trend(connection, member, period) for member in members])
    findings: list[Finding] = []
    for member in members:
        snapshot_is_near = is_near_period(as_datetime(member.last_at), report)
        snapshot = load_latest_without_pods(connection, member.id) if snapshot_is_near else None
        findings += period_findings(report, member.name, snapshot)
    return replace(report, findings=rank_findings(findings), notices=[*outages, *report.notices])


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
            summary = read_json(options.storage, f"{period.folder}/{MANIFEST_FILE}", _JsonSummary)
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

"""Render reports from the history and put them in the output."""

import time
from collections.abc import Iterator, Sequence

import msgspec

from report.accounting.periods import DAY, HOUR, Period, as_datetime
from report.delivery.storage import Storage
from report.errors import DeliveryError
from report.findings.ranking import is_near, period_findings, rank_findings
from report.history import quality
from report.history.clusters import Cluster, all_clusters, get_cluster
from report.history.database import Database
from report.history.facts import read_metadata
from report.history.latest import load_latest_without_pods
from report.history.period_usage import clusters_in_period, read_period_report
from report.history.publications import ReportVersion, due_reports
from report.history.trends import read_trend, recent_runs
from report.logs import log, log_notices
from report.notices import Finding, Notice
from report.render.files import latest_files, period_files
from report.settings import Settings
from report.steps.last_periods import last_periods
from report.steps.statements import keep_replaced
from report.steps.storing import Stored
from report.tables.trends import PeriodTotal, Recent
from report.tables.usage import PeriodReport

RECENT = 7 * DAY


class _Manifest(msgspec.Struct):
    history_id: str
    final: bool
    by_schedule: bool


def publish_latest(history: Database, storage: Storage, stored: Stored, settings: Settings) -> str | None:
    """Gives the page's address."""
    if stored.present is None:
        return None
    with history.read_transaction() as connection:
        facts = read_metadata(connection)
    periods = list(last_periods(storage, facts, settings.periods, stored.cluster.last_at))
    notices, recent = recent_history(history, stored.cluster, settings, periods)
    storage.publish("latest", latest_files(stored.present, history_notices=notices, recent=recent))
    return storage.address("latest/index.html")


def recent_history(
    history: Database, cluster: Cluster, settings: Settings, periods: list[PeriodTotal]
) -> tuple[list[Notice], Recent]:
    with history.read_transaction() as connection:
        notices = [
            *quality.vanishing_runs(connection, cluster, cluster.last_at - DAY, cluster.last_at + 1),
            *quality.sparse_snapshots(connection, cluster, settings.interval_seconds),
        ]
        start = max(cluster.last_at - RECENT, min(cluster.first_at, cluster.last_at - HOUR))
        facts = read_metadata(connection)
        trend = read_trend(connection, cluster, Period("range", start, cluster.last_at, facts.zone))
        runs = recent_runs(connection, cluster, cluster.last_at - DAY)
    log_notices(notices)
    return notices, Recent(trend=trend, runs=runs, periods=periods)


def editions_in_place(history: Database, storage: Storage, settings: Settings) -> list[ReportVersion]:
    """Those that an earlier run published and the history still counts as owed.

    The output itself is the proof, since `report.json` is written last. So a run needs no second
    write to the history after publishing, and a kill at any moment loses no report.
    """
    with history.read_transaction() as connection:
        history_id = read_metadata(connection).history_id
        owed = due_reports(connection, settings.periods)
    try:
        return [
            edition
            for edition in owed
            if _manifest(storage, edition.period) == _Manifest(history_id, edition.final, by_schedule=True)
        ]
    except DeliveryError:
        return []  # The snapshot is stored all the same, and publishing then reports the fault.


def publish_owed(
    history: Database,
    storage: Storage,
    settings: Settings,
    *,
    in_place: Sequence[ReportVersion],
    deadline: float | None = None,
    outages: Sequence[Notice] = (),
) -> Iterator[str]:
    """Gives each page's address. What the deadline leaves over stays owed to the next run."""
    with history.read_transaction() as connection:
        editions = due_reports(
            connection, settings.periods, grace_seconds=settings.late_cluster_grace_seconds
        )
    owed = [edition for edition in editions if edition not in in_place]
    with history.one_connection():
        for done, edition in enumerate(owed):
            if deadline is not None and time.monotonic() > deadline:
                log.warning(
                    "Out of time; the next run publishes the %d period reports left.", len(owed) - done
                )
                return
            # Not kept in a variable, which would hold one period's rows while the next is read.
            yield publish_period(
                storage,
                edition.period,
                read_usage(history, edition.period, outages=outages),
                by_schedule=True,
            )


def read_usage(
    history: Database, period: Period, *, cluster: str | None = None, outages: Sequence[Notice] = ()
) -> PeriodReport:
    """`outages` are the clusters of a fleet that are missing just now."""
    with history.read_transaction() as connection:
        clusters = [get_cluster(connection, cluster)] if cluster else all_clusters(connection)
        usage = read_period_report(connection, clusters, period)
        members = clusters_in_period(clusters, period)
        usage = msgspec.structs.replace(
            usage, trends=[read_trend(connection, found, period) for found in members]
        )
        findings: list[Finding] = []
        for member in members:
            near = is_near(as_datetime(member.last_at), usage)
            findings += period_findings(
                usage, member.name, load_latest_without_pods(connection, member.id) if near else None
            )
    return msgspec.structs.replace(
        usage, findings=rank_findings(findings), notices=[*outages, *usage.notices]
    )


def publish_period(storage: Storage, period: Period, usage: PeriodReport, *, by_schedule: bool) -> str:
    files = period_files(usage, by_schedule=by_schedule)
    keep_replaced(storage, period.folder, files)
    storage.publish(period.folder, files)
    log.info("Published %s, %s.", period.folder, "final" if usage.final else "provisional")
    return storage.address(f"{period.folder}/index.html")


def _manifest(storage: Storage, period: Period) -> _Manifest | None:
    try:
        return msgspec.json.decode(storage.read(f"{period.folder}/report.json") or b"", type=_Manifest)
    except msgspec.DecodeError:
        return None

"""Render reports from the history and put them in the output.

The totals of the last day, week and month, for the page of the present.

They are read from the published reports, which costs no query and always agrees with the page that it links.

Finance may have booked a statement, so one that is replaced is kept.

Which period `render` is asked for.
"""

import csv
import hashlib
import io
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import msgspec

from report.accounting.periods import DAY, HOUR, Period, PeriodKind, as_datetime, as_seconds, period_at
from report.delivery.storage import Storage
from report.errors import ConfigError, DeliveryError
from report.findings import is_near, period_findings, rank_findings
from report.history.clusters import Cluster, all_clusters, clusters_in_period, get_cluster
from report.history.db.database import Database
from report.history.latest_cache import load_latest_without_pods
from report.history.metadata import DatabaseMetadata, read_metadata
from report.history.outbox import ReportVersion, due_reports
from report.history.read import quality, read_period_report
from report.history.read.trends import read_trend, recent_runs
from report.logs import log, log_notices
from report.notices import Finding, Notice
from report.render.files import CHARGEBACK, DETAIL, latest_files, period_files
from report.settings import Settings
from report.settings.types import parse_time
from report.tables.period import PeriodReport
from report.tables.trends import PeriodTotal, Recent

RECENT = 7 * DAY


class _Manifest(msgspec.Struct):
    history_id: str
    final: bool
    by_schedule: bool


def publish_latest(history: Database, storage: Storage, stored: Any, settings: Settings) -> str | None:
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


class _Totals(msgspec.Struct):
    cpu_core_hours: float


class _Cost(msgspec.Struct):
    currency: str
    total_cost: float
    fully_priced: bool


class _Coverage(msgspec.Struct):
    period_hours: float
    observed_hours: float
    clusters: list[msgspec.Raw]


class _Summary(msgspec.Struct):
    history_id: str
    final: bool
    totals: _Totals
    coverage: _Coverage
    cost: _Cost | None = None


def last_periods(
    storage: Storage, facts: DatabaseMetadata, kinds: Sequence[PeriodKind], now: int
) -> Iterator[PeriodTotal]:
    for kind in dict.fromkeys(kinds):
        period = period_at(kind, now, facts.zone).previous
        try:
            found = msgspec.json.decode(storage.read(f"{period.folder}/report.json") or b"", type=_Summary)
        except (msgspec.DecodeError, DeliveryError):
            continue  # Not published yet, or without hours. A fault of the output is reported by publishing.
        if found.history_id == facts.history_id:
            yield PeriodTotal(
                kind=kind,
                first_day=period.first_day,
                folder=period.folder,
                final=found.final,
                cluster_count=len(found.coverage.clusters),
                period_hours=found.coverage.period_hours,
                observed_hours=found.coverage.observed_hours,
                cpu_core_hours=found.totals.cpu_core_hours,
                currency=found.cost.currency if found.cost else None,
                cost=found.cost.total_cost if found.cost else None,
                fully_priced=found.cost.fully_priced if found.cost else None,
            )


def keep_replaced(storage: Storage, folder: str, files: Sequence[tuple[str, bytes]]) -> None:
    """Call it just before `storage.publish(folder, files)`.

    If the statement there says something else, it is copied to `<folder>/replaced/<time>-<checksum>/`.
    """
    old = storage.read(f"{folder}/{CHARGEBACK}")
    if old is None or _figures(old) == _figures(dict(files)[CHARGEBACK]):
        return
    kept = f"{folder}/replaced/{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{hashlib.sha256(old).hexdigest()[:8]}"
    detail = storage.read(f"{folder}/{DETAIL}")
    storage.publish(kept, [*([(DETAIL, detail)] if detail else []), (CHARGEBACK, old)])
    log.info("The statement of %s has changed. The one that it replaces is kept in %s.", folder, kept)


def _figures(statement: bytes) -> object:
    """Becoming final, or being compared with another period before, changes no charge."""
    ignored = ("final", "previous_total_cost", "cost_change_fraction")
    try:
        rows = csv.DictReader(io.StringIO(statement.decode(errors="replace"), newline=""))
        return [{name: cell for name, cell in row.items() if name not in ignored} for row in rows]
    except csv.Error:
        return statement


def last_whole_period(
    kind: PeriodKind, clusters: Sequence[Cluster], zone: ZoneInfo, at: datetime | None
) -> Period:
    """The last one that is over at `at`, or now. A history that does not reach into it gives its own last."""
    period = period_at(kind, as_seconds(at or datetime.now(UTC)), zone).previous
    newest = max((cluster.last_at for cluster in clusters), default=period.start)
    first = min((cluster.first_at for cluster in clusters), default=period.start)
    if at is not None or (period.start <= newest and first < period.end):
        return period
    unfinished = period_at(kind, newest, zone)
    return unfinished if first >= unfinished.start else unfinished.previous


def range_between(since: str, until: str, zone: ZoneInfo) -> Period:
    """A date, or a time without an offset, is read in the database's zone."""
    start, end = _seconds("--since", since, zone), _seconds("--until", until, zone)
    if start >= end:
        raise ConfigError("--until must be after --since; the range leaves out --until itself.")
    return Period("range", start, end, zone)


def _seconds(option: str, text: str, zone: ZoneInfo) -> int:
    try:
        moment = parse_time(text)
    except ValueError as error:
        raise ConfigError(f"Wrong {option}: {error}.") from None
    return as_seconds(moment if moment.tzinfo else moment.replace(tzinfo=zone))

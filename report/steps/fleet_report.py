"""Publish the present of every cluster in the history, from their stored snapshots."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from report.accounting.periods import as_datetime
from report.delivery.storage import Storage
from report.findings.ranking import rank_findings, snapshot_findings
from report.history.clusters import Cluster, all_clusters
from report.history.database import Database
from report.history.facts import read_metadata
from report.history.latest import load_latest
from report.logs import log_notices
from report.notices import Finding, Notice
from report.render.files import latest_files
from report.render.fleet import FleetFiles
from report.settings import Settings
from report.steps.fleet_snapshots import Round
from report.steps.fleet_standings import fleet_time, members_of, standing_of
from report.steps.last_periods import last_periods
from report.steps.publishing import recent_history
from report.tables.counted_once import deduplicate_admiralty
from report.tables.fleet import ClusterStatus, FleetReport, fleet_totals, mark_missing_kinds
from report.tables.present import SnapshotReport


def publish_fleet(history: Database, storage: Storage, done: Round, settings: Settings) -> FleetReport:
    """One cluster is in memory at a time. The fleet's own files come last, so their links lead somewhere."""
    with history.read_transaction() as connection:
        facts = read_metadata(connection, time_zone=settings.time_zone)
        clusters = all_clusters(connection)
    now = fleet_time(clusters, done, settings)
    periods = list(last_periods(storage, facts, settings.periods, now))
    files = FleetFiles()
    statuses: list[ClusterStatus] = []
    snapshots: list[SnapshotReport] = []
    notices: list[Notice] = []
    findings: list[Finding] = []

    def publish_own(name: str, cluster: Cluster | None) -> None:
        with history.read_transaction() as connection:
            present = load_latest(connection, cluster.id) if cluster else None
        statuses.append(standing := standing_of(name, cluster, present, done, settings, now))
        if cluster is None or present is None:
            return
        warnings, recent = recent_history(history, cluster, settings, periods if standing.is_current else [])
        outage = [] if standing.is_current else [standing.outage]
        own = latest_files(present, history_notices=[*outage, *warnings], recent=recent, in_fleet=True)
        storage.publish(f"latest/{standing.folder}", own)
        if standing.is_current:
            notices.extend(_named(name, [*present.notices, *warnings]))
            findings.extend(replace(one, title=f"{name}: {one.title}") for one in snapshot_findings(present))
            files.add(present, own)
            snapshots.append(present)

    for name, cluster in members_of(clusters, settings):
        publish_own(name, cluster)
    outages = [standing.outage for standing in statuses if not standing.is_current]
    log_notices(outages)
    snapshots = deduplicate_admiralty(snapshots)
    statuses, lacks = mark_missing_kinds(statuses, snapshots)
    fleet = FleetReport(
        as_of=as_datetime(now),
        time_zone=facts.zone.key,
        statuses=statuses,
        snapshots=snapshots,
        totals=fleet_totals([present.totals for present in snapshots]),
        findings=rank_findings(findings),
        notices=[*outages, *lacks, *notices],
    )
    storage.publish("latest", files.finish(fleet, periods))
    return fleet


def _named(name: str, notices: Sequence[Notice]) -> Iterator[Notice]:
    for notice in notices:
        yield replace(notice, message=f"{name}: {notice.message.removeprefix(f'{name}: ')}")

"""Take a snapshot of each cluster of a fleet. One that fails costs the others nothing.

Which clusters a fleet's report covers, as of when, and whether each one's snapshot is current.

Publish the present of every cluster in the history, from their stored snapshots.
"""

import random
import shlex
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from report.accounting.periods import HOUR, as_datetime, as_seconds
from report.census import Census
from report.delivery.storage import Storage
from report.errors import CensusError, ClusterError, DatabaseError
from report.findings import rank_findings, snapshot_findings
from report.history.clusters import Cluster, all_clusters, find_cluster_by_nodes
from report.history.db.database import Database
from report.history.latest_cache import load_latest
from report.history.metadata import read_metadata
from report.history.write import cluster_identity
from report.logs import log, log_notices
from report.notices import Finding, Notice
from report.pipeline.collect import Progress, Turn, read_each
from report.pipeline.publish import last_periods, recent_history
from report.pipeline.store import store
from report.render.files import latest_files
from report.render.fleet import FleetFiles, cluster_folder
from report.settings import Settings
from report.tables.fleet import (
    ClusterStatus,
    FleetReport,
    Status,
    deduplicate_admiralty,
    fleet_totals,
    mark_missing_kinds,
)
from report.tables.snapshot import SnapshotReport

_SHARE_KEPT_FROM_MISSING = 1 / 4


@dataclass
class Round:
    """What one pass over the clusters came to, by their names."""

    taken_at: dict[str, int] = field(default_factory=dict)
    live: set[str] = field(default_factory=set)
    stored: set[str] = field(default_factory=set)
    partial: set[str] = field(default_factory=set)
    failures: dict[str, str] = field(default_factory=dict)

    def raise_if_all_failed(self) -> None:
        if self.failures and not self.taken_at:
            name = min(self.failures)
            raise ClusterError(f"No cluster could be read. {name}: {self.failures[name]}")


def take_snapshots(
    history: Database,
    settings: Settings,
    *,
    slot: datetime | None = None,
    progress: Progress | None = None,
    deadline: float | None = None,
) -> Round:
    done = Round()

    def take(member: Settings, outcome: Census | CensusError) -> None:
        name = str(member.cluster)
        try:
            if isinstance(outcome, CensusError):
                raise outcome
            _refuse_twin(history, outcome, settings)
            is_new = _store_as_named(history, outcome, member, slot)
        except DatabaseError:
            raise
        except CensusError as error:
            done.failures[name] = str(error)
            log.warning("The cluster %s failed. %s", name, error, extra={"code": "cluster_failed"})
            return
        done.taken_at[name] = as_seconds(outcome.taken_at)
        for names, applies in (
            (done.live, not member.from_file),
            (done.stored, is_new),
            (done.partial, is_new and not outcome.complete),
        ):
            if applies:
                names.add(name)

    read_each(_turns(history, settings, deadline), take, at_once=settings.clusters_at_once, progress=progress)
    return done


def _turns(history: Database, settings: Settings, deadline: float | None) -> list[Turn]:
    """Silent servers must not use up the time of the other clusters, nor that of the reports and the mail."""
    with history.read_transaction() as connection:
        last_at = {cluster.name: cluster.last_at for cluster in all_clusters(connection)}
    recent = max(last_at.values(), default=0) - settings.stale_after_seconds
    sooner = deadline and deadline - (deadline - time.monotonic()) * _SHARE_KEPT_FROM_MISSING
    usual: list[Turn] = []
    missing: list[Turn] = []
    for member in settings.require_members():
        if last_at.get(str(member.cluster), 0) >= recent:
            usual.append((member, deadline))
        else:
            missing.append((member, sooner))
    random.shuffle(missing)  # Or one that is back could wait behind the same silent ones on every run.
    return usual + missing


def _store_as_named(history: Database, census: Census, member: Settings, slot: datetime | None) -> bool:
    """Tells whether the snapshot is new."""
    try:
        stored = store(history, census, member, slot=slot)
    except CensusError:
        raise
    except Exception as error:  # Its text may quote an object, so only its type is told.
        raise ClusterError(
            f"Storing it ended in an unexpected {type(error).__name__}. "
            "Run `kube-census snapshot` on it without `clusters` to see where."
        ) from None
    if stored.cluster.name != member.cluster:
        raise ClusterError(
            f"The history knows it as {stored.cluster.name}, and takes a new name only with a newer snapshot."
        )
    return stored.is_new


def _refuse_twin(history: Database, census: Census, settings: Settings) -> None:
    """Two entries that lead to one cluster would count it twice, or rename it back and forth."""
    identity = cluster_identity(census, name_is_chosen=True)
    with history.read_transaction() as connection:
        by_uid = (found for found in all_clusters(connection) if found.uid and found.uid == identity.uid)
        twin = next(by_uid, None) or find_cluster_by_nodes(connection, identity.node_uids)
    if twin and twin.uid and identity.uid not in (None, twin.uid):
        return
    others = {member.name for member in settings.clusters or ()} - {census.cluster}
    if twin and not twin.retired and twin.name in others:
        shared = "one kube-system UID" if twin.uid and identity.uid else "the same nodes"
        raise ClusterError(
            f"It is the same cluster as {twin.name}: both have {shared}. Correct the entries in `clusters` or, "
            f"if that name is to pass to another cluster, run: kube-census retire --cluster {shlex.quote(twin.name)}"
        )


_MOST_SKEW = HOUR  # Between two clocks that are both taken for right.


def members_of(clusters: Sequence[Cluster], settings: Settings) -> list[tuple[str, Cluster | None]]:
    """Those that the settings expect, and those of the history that are not retired; by name."""
    stored = {cluster.name: cluster for cluster in clusters}
    expected = (member.name for member in settings.clusters or ())
    names = {*expected, *(cluster.name for cluster in clusters if not cluster.retired)}
    return [(name, stored.get(name)) for name in sorted(names)]


def fleet_time(clusters: Sequence[Cluster], done: Round, settings: Settings) -> int:
    """A dump's date tells the time only in a fleet of dumps: it must not make an old snapshot look new."""
    clock = int(time.time())
    if settings.at:
        return as_seconds(settings.at)
    if done.live:
        return min((done.taken_at[name] for name in done.live), key=lambda at: abs(clock - at))
    if done.taken_at and all(member.from_file for member in settings.clusters or ()):
        times = (cluster.last_at for cluster in clusters if not cluster.retired)
        return max((at for at in times if at <= clock + _MOST_SKEW), default=clock)
    return clock


def standing_of(
    name: str,
    cluster: Cluster | None,
    present: SnapshotReport | None,
    done: Round,
    settings: Settings,
    now: int,
) -> ClusterStatus:
    taken_at = present.taken_at if present else as_datetime(cluster.last_at) if cluster else None
    age = None
    # A cluster that has just answered is judged by its own clock.
    own_now = done.taken_at[name] if name in done.live else now
    if taken_at and (settings.at or as_seconds(taken_at) <= own_now + _MOST_SKEW):
        age = max(now - as_seconds(taken_at), 0)
    status: Status = "stale"
    cause = None
    if name in done.failures:
        status, cause = "failed", done.failures[name]
    elif cluster is None:
        cause = "Start the job that takes its snapshots, or take it out of `clusters`."
    elif cluster.retired:
        cause = "It is retired; take it out of `clusters`."
    elif present is None:
        cause = "Another release stored it, in a form that this one cannot show. Upgrade them together."
    elif age is None:
        cause = (
            "No earlier one can follow it. Correct its clock or dump, and restore the history from a backup."
        )
    elif name not in done.live and age > settings.stale_after_seconds:
        cause = (
            f"Mend its job or dump or, if it is gone, run: kube-census retire --cluster {shlex.quote(name)}"
        )
    else:
        status = "complete" if present.complete else "partial"
    folder = cluster_folder(name) if present else None
    return ClusterStatus(
        cluster=name, status=status, taken_at=taken_at, age_seconds=age, folder=folder, cause=cause
    )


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
            snapshots.append(files.add(present))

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

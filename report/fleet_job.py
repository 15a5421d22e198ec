"""The job for many clusters, and its two halves for those who run them apart: snapshot, and report."""

from contextlib import AbstractContextManager
from datetime import datetime
from typing import TypedDict

from sqlalchemy import Connection

from report.delivery.storage import open_storage
from report.errors import ClusterError
from report.history.db import open_database
from report.history.db.database import Database
from report.history.outbox import OutboxEntry, ReportVersion, mark_published
from report.pipeline.collect import Progress, collect
from report.pipeline.fleet import Round, publish_fleet, take_snapshots
from report.pipeline.mail import claim_owed, send_owed
from report.pipeline.publish import editions_in_place, publish_owed
from report.pipeline.store import keep_up, store
from report.pipeline.validate import require_lasting_database, require_runnable
from report.settings import Settings


class SnapshotSummary(TypedDict):
    clusters: list[str]
    failed: list[str]
    stored: bool
    partial: bool


class FleetSummary(SnapshotSummary):
    node_count: int | None
    pod_count: int | None
    reports: list[str]
    mailed: list[str]
    refused: list[str]


def run_fleet(
    settings: Settings,
    *,
    read: bool = True,
    slot: datetime | None = None,
    progress: Progress | None = None,
    deadline: float | None = None,
) -> FleetSummary:
    """Without `read` it is the reporter, which goes by the snapshots that others have stored."""
    require_runnable(settings)
    storage = open_storage(settings.output)
    reads = read and bool(settings.clusters)
    if reads:
        settings.require_members()
    settings = settings.model_copy(update={"clusters": settings.clusters or ()})

    with _opened(settings, create=reads) as history:
        in_place = editions_in_place(history, storage, settings)

        def write() -> tuple[Round, set[OutboxEntry]]:
            done = Round()
            if reads:
                done = take_snapshots(history, settings, slot=slot, progress=progress, deadline=deadline)
            keep_up(history, settings)
            return done, history.write_transaction(lambda connection: _note(connection, in_place, settings))

        done, claimed = history.batch(write)
        fleet = publish_fleet(history, storage, done, settings)
        outages = [standing.outage for standing in fleet.statuses if not standing.is_current]
        owed = publish_owed(history, storage, settings, in_place=in_place, deadline=deadline, outages=outages)
        reports = [storage.address("latest/index.html"), *owed]
        mailed = send_owed(history, storage, settings, claimed=claimed, deadline=deadline, outages=outages)

    if not fleet.snapshots:
        first = outages[0].message if outages else "Every cluster of the history is retired."
        raise ClusterError(f"No cluster has a current snapshot, and the report says so. {first}")
    return FleetSummary(
        clusters=[present.cluster for present in fleet.snapshots],
        failed=[standing.cluster for standing in fleet.statuses if not standing.is_current],
        stored=bool(done.stored),
        partial=not fleet.complete,
        node_count=fleet.totals.node_count,
        pod_count=fleet.totals.pod_count,
        reports=reports,
        mailed=mailed.folders,
        refused=mailed.refused,
    )


def run_snapshots(
    settings: Settings,
    *,
    slot: datetime | None = None,
    progress: Progress | None = None,
    deadline: float | None = None,
) -> SnapshotSummary:
    """Of the one cluster, or of each in `clusters`. Nothing is published or pruned."""
    require_lasting_database(settings)
    if settings.clusters is None:
        census = collect(settings, progress=progress, deadline=deadline)
        with _opened(settings, create=True) as history:
            stored = store(history, census, settings, slot=slot)
        is_partial = stored.is_new and not census.complete
        return SnapshotSummary(
            clusters=[stored.cluster.name], failed=[], stored=stored.is_new, partial=is_partial
        )

    settings.require_members()
    with _opened(settings, create=True) as history:
        done = history.batch(
            lambda: take_snapshots(history, settings, slot=slot, progress=progress, deadline=deadline)
        )
    done.raise_if_all_failed()
    return SnapshotSummary(
        clusters=sorted(done.taken_at),
        failed=sorted(done.failures),
        stored=bool(done.stored),
        partial=bool(done.failures or done.partial),
    )


def _opened(settings: Settings, *, create: bool) -> AbstractContextManager[Database]:
    return open_database(
        settings.database, create=create, query_timeout_seconds=settings.query_timeout_seconds
    )


def _note(connection: Connection, in_place: list[ReportVersion], settings: Settings) -> set[OutboxEntry]:
    mark_published(connection, in_place)
    return claim_owed(connection, settings)

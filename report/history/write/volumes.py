"""Bring the stored lifetimes of volumes up to date with a snapshot.

A volume has one lifetime for each owner that shares it, with an equal part of its size.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace
from sqlalchemy import Connection

from report.accounting.lifetimes import Lifetime, Observation, SnapshotContext, reconcile
from report.accounting.periods import as_seconds
from report.census import Census
from report.formatting import shorten_key
from report.history import schema
from report.history.write.dimensions import DimensionTables, Owner
from report.history.write.lifetimes import LifetimeTable
from report.history.write.spark_runs import RunTable
from report.workloads.volumes import ClaimedVolume


class _VolumeShape(NamedTuple):
    owner_id: int
    storage_class: str
    size_bytes: int
    handle: str | None


def store_volume_lifetimes(
    connection: Connection, cluster_id: int, census: Census, snapshot: SnapshotContext, runs: RunTable
) -> None:
    """Open and close the lifetimes of the cluster's volumes. It takes a whole list of pods to know their owners.

    Volumes that could not be listed end as if they had vanished, so that nobody pays for them for ever once a
    permission is gone. A snapshot that lists them again takes that back.
    """
    table = _table(connection, cluster_id)
    known = table.read_open()
    owners = [
        sorted(Owner(volume.namespace, *owner) for owner in census.volume_owners(volume, runs.workload))
        for volume in census.volumes
    ]
    owner_ids = DimensionTables(connection, cluster_id).owner_ids(owner for own in owners for owner in own)
    # A further share that returns was not there in between, so only a volume's first can be taken back.
    known |= table.read_closed({_uid(volume, 0) for volume in census.volumes} - known.keys())
    observations = {
        uid: observation
        for volume, own in zip(census.volumes, owners, strict=True)
        for uid, observation in _observe(volume, [owner_ids[owner] for owner in own], known, snapshot)
    }
    if census.attribution.degraded:  # A fallback attribution must not replace the one from a working manager.
        for uid in observations.keys() & known.keys():
            shape = observations[uid].shape._replace(owner_id=known[uid].shape.owner_id)
            observations[uid] = replace(observations[uid], shape=shape)
    table.write(list(reconcile(known, observations, snapshot, ())))


def close_volume_lifetimes(connection: Connection, cluster_id: int, seen_at: int) -> None:
    """End every open lifetime of a retired cluster's volumes at the time when it was last seen."""
    _table(connection, cluster_id).close_all(seen_at)


def _table(connection: Connection, cluster_id: int) -> LifetimeTable:
    return LifetimeTable(connection, cluster_id, schema.volume_lifetimes, _VolumeShape)


def _observe(
    volume: ClaimedVolume, owner_ids: Sequence[int], known: Mapping[str, Lifetime], snapshot: SnapshotContext
) -> Iterator[tuple[str, Observation]]:
    first = known.get(_uid(volume, 0))
    # PersistentVolumes may be unread this time.
    handle = volume.handle or (first.shape.handle if first else None)
    if first:  # A further owner's share starts where that of the first one shrinks.
        started_at: int | None = (snapshot.last_seen(first) + snapshot.now) // 2
    else:
        started_at = as_seconds(volume.created_at) if volume.created_at else None
    share, rest = divmod(volume.size_bytes, len(owner_ids))
    for part, owner_id in enumerate(owner_ids):
        shape = _VolumeShape(owner_id, shorten_key(volume.storage_class), share + (part < rest), handle)
        yield _uid(volume, part), Observation(shape=shape, started_at=started_at)


def _uid(volume: ClaimedVolume, part: int) -> str:
    return shorten_key(f"{volume.name}/{part}")

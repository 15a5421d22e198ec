"""Read and write the values that apply to an entire database, such as its time zone."""

import uuid
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, select

from report.errors import ConfigError
from report.history.schema import database_metadata
from report.history.sql import lock, upsert
from report.notices import Notice

METADATA_LOCK = "facts"  # Runs of every release must use the same name.
SIMULATED_NOTICE = Notice(
    "note",
    "simulated",
    "This cluster is simulated. None of its figures is real. Its snapshots are sparse, so that the demo is quick; "
    "a real history has far fewer estimated hours.",
)


@dataclass(frozen=True, kw_only=True)
class DatabaseMetadata:
    """The values that a database gets with its first snapshot, and then keeps."""

    zone: ZoneInfo
    history_id: str  # It distinguishes this history's published reports from those of an earlier database.
    simulated: bool


def read_metadata(connection: Connection, *, time_zone: str | None = None) -> DatabaseMetadata:
    """Return the metadata. Reject a `time_zone` from the settings that differs from the stored one."""
    stored: dict[str, str] = dict(connection.execute(select(database_metadata)).all())
    zone = stored.get("time_zone") or time_zone or "UTC"
    if time_zone not in (None, zone):
        raise ConfigError(
            f"This database cuts its days in {zone}, which cannot change to {time_zone}. "
            f"Set time_zone to {zone}, or start another database."
        )
    return DatabaseMetadata(
        zone=ZoneInfo(zone), history_id=stored.get("history_id", ""), simulated="simulated" in stored
    )


def mark_simulated(connection: Connection) -> None:
    """Mark the history as simulated, so that every report of it says so, whoever renders it."""
    _write(connection, simulated="true")


def init_metadata(connection: Connection, *, time_zone: str | None) -> DatabaseMetadata:
    """Return the metadata, and store it first if the database has none yet."""
    if not read_metadata(connection).history_id:
        lock(connection, METADATA_LOCK)
        if not read_metadata(connection).history_id:
            _write(connection, time_zone=time_zone or "UTC", history_id=str(uuid.uuid4()))
    return read_metadata(connection, time_zone=time_zone)


def _write(connection: Connection, **values: str) -> None:
    upsert(connection, database_metadata, [{"name": name, "value": value} for name, value in values.items()])

"""What is fixed for a whole database when its first snapshot is stored."""

import uuid
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, select

from report.errors import ConfigError
from report.history import schema
from report.history.sql import lock, upsert
from report.notices import Notice

SIMULATED_NOTICE = Notice(
    "note",
    "simulated",
    "This cluster is simulated. None of its figures is real. Its snapshots are sparse, so that the demo is quick; "
    "a real history has far fewer estimated hours.",
)


@dataclass(frozen=True, kw_only=True)
class DatabaseMetadata:
    zone: ZoneInfo
    history_id: str  # Tells this history's published reports from those of an earlier database.
    simulated: bool


def read_metadata(connection: Connection, *, time_zone: str | None = None) -> DatabaseMetadata:
    """`time_zone` is the one that the settings ask for, if they do."""
    stored: dict[str, str] = dict(connection.execute(select(schema.facts)).all())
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
    """Every report of this history then says so, whoever renders it."""
    upsert(connection, schema.facts, [{"name": "simulated", "value": "true"}])


def init_metadata(connection: Connection, *, time_zone: str | None) -> DatabaseMetadata:
    if not read_metadata(connection).history_id:
        lock(connection, "facts")
        if not read_metadata(connection).history_id:
            facts = {"time_zone": time_zone or "UTC", "history_id": str(uuid.uuid4())}
            connection.execute(schema.facts.insert(), [{"name": k, "value": v} for k, v in facts.items()])
    return read_metadata(connection, time_zone=time_zone)

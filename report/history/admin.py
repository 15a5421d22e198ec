"""Operations on an entire database: copy a history, and probe a database for `check`."""

import io
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Table, false, func, select, text

from report.aws import s3_client, s3_errors
from report.errors import HistoryError
from report.formatting import count_text
from report.history import migrations, schema
from report.history.clusters import all_clusters, describe_future_snapshot
from report.history.db import Location, connect
from report.history.db.database import Database
from report.history.metadata import METADATA_LOCK, read_metadata
from report.history.sql import BATCH_SIZE, insert_all, lock

_PROBE_TIMEOUT_SECONDS = 30


def copy_history(source: Database, target: Database) -> int:
    """Copy every row into an empty database, in one transaction on each side, and return the row count."""

    def copy(writer: Connection) -> int:
        lock(writer, METADATA_LOCK)  # A first snapshot takes this lock too, so none can be stored meanwhile.
        if writer.scalar(select(func.count()).select_from(schema.clusters)):
            raise HistoryError(f"{target.label} holds a history already. Give --to an empty database.")
        count = 0
        with closing(_read_batches(source)) as batches:
            for table, rows in batches:
                insert_all(writer, table, rows)
                count += len(rows)
        for table in schema.metadata.sorted_tables:
            if "id" in table.c and writer.dialect.name == "postgresql":
                sequence = f"pg_get_serial_sequence('{table.name}', 'id')"
                writer.execute(text(f"SELECT setval({sequence}, MAX(id)) FROM {table.name}"))
        return count

    return target.write_transaction(copy)


def probe_history(location: Location, *, time_zone: str | None) -> str:
    """Use the database as a run would, but change nothing. Return a sentence on what it holds, or raise."""
    if isinstance(location, Path) and not location.exists():
        return f"The first run creates {location}."
    with closing(connect(location, create=False, query_timeout_seconds=_PROBE_TIMEOUT_SECONDS)) as database:
        if database.is_in_s3:  # This works on a local copy, which is never uploaded.
            database.prepare(create=True)
        with database.read_transaction() as connection:
            revision = migrations.stored_revision(connection)
            if revision != migrations.REVISIONS[-1]:
                _require_create_privilege(connection, database.label)
                action = "upgrades the" if revision else "starts a"
                return f"The next run {action} history in {database.label}."
            read_metadata(connection, time_zone=time_zone)
            clusters = all_clusters(connection)
        if ahead := next((cluster for cluster in clusters if cluster.is_ahead), None):
            raise HistoryError(describe_future_snapshot(ahead))
        if not database.is_in_s3:
            database.write_transaction(_require_write_privileges)
    return f"{database.label} holds {count_text(len(clusters), 'cluster')}, and can be written."


def probe_s3_writes(bucket: str, key: str) -> None:
    """Check that the store takes a write if its condition is met, and only then. This uses a separate object."""
    from report.history.db.s3_object import ConditionalObject  # botocore is slow to import.

    content = io.BytesIO(b"kube-census check\n")
    with s3_errors(HistoryError, f"write beside the database, at s3://{bucket}/{key}.check"):
        probe = ConditionalObject(s3_client(), bucket, f"{key}.check")
        if earlier := probe.open():
            earlier.close()
        if not (probe.put(content) and probe.put(content)):  # The first of them may only create the object.
            raise probe.refusal_error()
        for wrong_etag in (None, f'"{"0" * 32}"'):
            probe.etag = wrong_etag
            if probe.put(content):
                raise HistoryError(
                    f"The store behind s3://{bucket} ignores conditional writes, so two runs could overwrite each "
                    "other's history. Keep the history on a volume or in PostgreSQL."
                )


def _read_batches(source: Database) -> Generator[tuple[Table, list[dict[str, Any]]], None, None]:
    # In a generator, the source's transaction never sees the target's errors, and is not blamed for them.
    with source.read_transaction() as reader:
        for table in schema.metadata.sorted_tables:
            with reader.execute(select(table).execution_options(yield_per=BATCH_SIZE)) as result:
                for rows in result.mappings().partitions():
                    yield table, [dict(row) for row in rows]


def _require_create_privilege(connection: Connection, label: str) -> None:
    may_create = select(func.has_schema_privilege(func.current_schema(), "CREATE"))
    if connection.dialect.name == "postgresql" and not connection.scalar(may_create):
        raise HistoryError(f"The user of {label} may not create tables. Grant it CREATE on its schema.")


def _require_write_privileges(connection: Connection) -> None:
    # The database checks a table's privileges even for a statement that touches no row.
    for table in schema.metadata.sorted_tables:
        column = table.c[0]
        connection.execute(table.update().where(false()).values({column: column}))
        connection.execute(table.insert().from_select([column], select(column).where(false())))
        connection.execute(table.delete().where(false()))

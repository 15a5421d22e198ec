"""Copy a whole history into an empty database.

Try a database as the job would use it, without starting or changing a history.
"""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Table, false, func, select, text

from report.aws import error_code, s3_client, s3_errors
from report.errors import HistoryError
from report.formatting import count_text
from report.history import migrations as migrate
from report.history import schema
from report.history.clusters import all_clusters
from report.history.db import connect
from report.history.db.database import Database
from report.history.metadata import read_metadata
from report.history.schema import clusters, metadata
from report.history.sql import insert_all, lock


def copy_history(source: Database, target: Database) -> int:
    """In one transaction on each side. Gives the number of rows."""

    def copy(writer: Connection) -> int:
        lock(writer, "facts")  # A first snapshot takes this too, so none can slip in.
        if writer.scalar(select(func.count()).select_from(clusters)):
            raise HistoryError(f"{target.label} holds a history already. Give --to an empty database.")
        count = 0
        with closing(_batches_of(source)) as found:
            for table, rows in found:
                insert_all(writer, table, rows)
                count += len(rows)
        for table in metadata.sorted_tables:
            if "id" in table.c and writer.dialect.name == "postgresql":
                sequence = f"pg_get_serial_sequence('{table.name}', 'id')"
                writer.execute(text(f"SELECT setval({sequence}, MAX(id)) FROM {table.name}"))
        return count

    return target.write_transaction(copy)


def _batches_of(source: Database) -> Generator[tuple[Table, list[dict[str, Any]]], None, None]:
    """Apart from the writing, so that the target's errors are not blamed on the source."""
    with source.read_transaction() as reader:
        for table in metadata.sorted_tables:
            with reader.execute(select(table).execution_options(yield_per=5000)) as result:
                for rows in result.mappings().partitions():
                    yield table, [dict(row) for row in rows]


_ANSWER_SECONDS = 30


def probe_history(location: Path | URL | tuple[str, str], *, time_zone: str | None) -> str:
    """Says what it holds, or raises what stands in the way."""
    if isinstance(location, Path) and not location.exists():
        return f"The first run makes {location}."
    is_in_s3 = not isinstance(location, Path | URL)
    with closing(connect(location, create=False, query_timeout_seconds=_ANSWER_SECONDS)) as history:
        if is_in_s3:  # This works on a copy that is never put back.
            history.prepare(create=True)
        with history.read_transaction() as connection:
            revision = migrate.stored_revision(connection)
            if revision != migrate.REVISIONS[-1]:
                _require_create(connection, history.label)
                return (
                    f"The next run {'upgrades the' if revision else 'starts a'} history in {history.label}."
                )
            read_metadata(connection, time_zone=time_zone)
            clusters = all_clusters(connection)
        if not is_in_s3:
            history.write_transaction(_write_nothing)
    return f"{history.label} holds {count_text(len(clusters), 'cluster')}, and can be written."


def probe_s3_writes(bucket: str, key: str) -> None:
    """On an object beside the database, since a store that ignores conditions would overwrite the real one."""
    from botocore.exceptions import ClientError

    target = {"Bucket": bucket, "Key": f"{key}.check", "Body": b"kube-census check\n"}
    with s3_errors(HistoryError, f"write beside the database, at s3://{bucket}/{target['Key']}"):
        client = s3_client()
        client.put_object(**target)
        for condition in ({"IfNoneMatch": "*"}, {"IfMatch": f'"{"0" * 32}"'}):
            try:
                client.put_object(**target, **condition)
            except ClientError as error:
                if error_code(error) == "PreconditionFailed":
                    continue
                raise
            raise HistoryError(
                f"The store behind s3://{bucket} ignores conditional writes, so two runs could overwrite each "
                "other's history. Keep it on a volume or in PostgreSQL."
            )


def _require_create(connection: Connection, label: str) -> None:
    if connection.dialect.name != "postgresql":
        return
    if not connection.scalar(select(func.has_schema_privilege(func.current_schema(), "CREATE"))):
        raise HistoryError(f"The user of {label} may not make tables. Grant it CREATE on its schema.")


def _write_nothing(connection: Connection) -> None:
    """The database checks the rights to a table even when no row is touched."""
    for table in schema.metadata.sorted_tables:
        column = next(iter(table.c))
        connection.execute(table.update().where(false()).values({column: column}))
        connection.execute(table.insert().from_select([column], select(column).where(false())))
        connection.execute(table.delete().where(false()))

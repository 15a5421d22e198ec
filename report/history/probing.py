"""Try a database as the job would use it, without starting or changing a history."""

from contextlib import closing
from pathlib import Path

from sqlalchemy import URL, Connection, false, func, select

from report.errors import HistoryError
from report.history import migrate, schema
from report.history.clusters import all_clusters
from report.history.facts import read_metadata
from report.history.location import connect
from report.s3 import error_code, s3_client, s3_errors
from report.units import count_text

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

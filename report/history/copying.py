"""Copy a whole history into an empty database."""

from collections.abc import Generator
from contextlib import closing
from typing import Any

from sqlalchemy import Connection, Table, func, select, text

from report.errors import HistoryError
from report.history.database import Database, lock
from report.history.schema import clusters, metadata
from report.history.sql import insert_all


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

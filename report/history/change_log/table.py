"""Keep batches of changes in a table of the history, on SQLite or PostgreSQL."""

from collections.abc import Sequence

from sqlalchemy import Connection, select

from report.history.db.database import Database
from report.history.schema import change_batches
from report.history.sql import batches, lock


class TableBatchStore:
    """A `BatchStore` in `census_change_batches`."""

    def __init__(self, history: Database) -> None:
        self._history = history

    def numbers(self, cluster: str) -> list[int]:
        query = select(change_batches.c.number).filter_by(cluster=cluster).order_by(change_batches.c.number)
        with self._history.read_transaction() as connection:
            return list(connection.scalars(query))

    def read(self, cluster: str, number: int) -> bytes | None:
        query = select(change_batches.c.payload).filter_by(cluster=cluster, number=number)
        with self._history.read_transaction() as connection:
            payload: bytes | None = connection.scalar(query)
        return payload

    def create(self, cluster: str, number: int, payload: bytes) -> bool:
        def insert(connection: Connection) -> bool:
            lock(connection, f"changes {cluster}")
            taken = select(change_batches.c.number).filter_by(cluster=cluster, number=number)
            if connection.scalar(taken) is not None:
                return False
            connection.execute(
                change_batches.insert().values(cluster=cluster, number=number, payload=payload)
            )
            return True

        return self._history.write_transaction(insert)

    def delete(self, cluster: str, numbers: Sequence[int]) -> None:
        def delete(connection: Connection) -> None:
            in_cluster = change_batches.delete().filter_by(cluster=cluster)
            for some in batches(numbers):
                connection.execute(in_cluster.where(change_batches.c.number.in_(some)))

        self._history.write_transaction(delete)

"""Keep the months of the bill, and how far each of its deliveries has been read."""

import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, select

from report.accounting.bill import BilledMonth, BillLine
from report.history.schema import bill_deliveries, bill_months
from report.history.sql import upsert


class DeliveryState(NamedTuple):
    """What became of the last version of a delivery. It has been read if it has neither progress nor an error."""

    version: str
    # A checksum of the resources that we knew of between two times. If we learn of more, the bill is read again.
    resources: str = ""
    resources_from: int = 0
    resources_until: int = 0
    progress: bytes | None = None
    error: str | None = None


def read_delivery_states(connection: Connection) -> dict[str, DeliveryState]:
    query = select(bill_deliveries.c.name, *bill_deliveries.c[DeliveryState._fields])
    return {name: DeliveryState(*state) for name, *state in connection.execute(query)}


def store_delivery_states(connection: Connection, states: Mapping[str, DeliveryState]) -> None:
    """Store these states, and forget the deliveries that are no longer among them."""
    connection.execute(bill_deliveries.delete().where(bill_deliveries.c.name.not_in(list(states))))
    upsert(connection, bill_deliveries, [{"name": name, **state._asdict()} for name, state in states.items()])


def read_reaches(connection: Connection, currency: str) -> dict[int, int]:
    """Return how far each stored month reaches, by its start."""
    return dict(
        connection.execute(select(*bill_months.c["starts_at", "reach"]).filter_by(currency=currency)).all()
    )


def read_months(connection: Connection, *, since: int) -> list[BilledMonth]:
    """Return the stored months, with the lines that end after `since`."""
    months = []
    for row in connection.execute(select(bill_months)):
        lines = msgspec.msgpack.decode(zlib.decompress(row.lines), type=list[BillLine])
        months.append(BilledMonth(row.starts_at, row.reach, [line for line in lines if line.end > since]))
    return months


def store_months(
    connection: Connection, months: Sequence[BilledMonth], *, currency: str, keep_from: int
) -> None:
    """Replace these months, which are then to be matched anew, and drop those that can no longer be restated."""
    rows = [
        {
            "starts_at": month.start,
            "reach": month.reach,
            # A month can correct earlier ones, and it shows that the last day of the month before is complete.
            "matched_until": min([month.start - 1, *(line.start for line in month.lines)]),
            "currency": currency,
            "lines": zlib.compress(msgspec.msgpack.encode(month.lines), level=1),
        }
        for month in months
    ]
    if rows:
        upsert(connection, bill_months, rows)
        is_outdated = (bill_months.c.reach < keep_from) | (bill_months.c.currency != currency)
        connection.execute(bill_months.delete().where(is_outdated))

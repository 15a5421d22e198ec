"""Keep every version of the stored settings, and say in words how one differs from the last.

Versions are read from the tables themselves, so a new column or a new kind of price or rule needs no code here.
A new table needs only an entry in `VERSIONED`.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, Table, select

from report.accounting.lifetimes import OPEN
from report.formatting import join_first
from report.history import schema
from report.history.changes import Change, Source, record_change
from report.history.clusters import Cluster
from report.history.metadata import read_metadata
from report.history.sql import insert_all, update_all
from report.notices import Notice

PRICES, INVOICES, TEAM_RULES, RETENTION = "prices", "invoices", "team rules", "retention"
VERSIONED: Mapping[str, Sequence[Table]] = {
    PRICES: (schema.prices, schema.pricing_configs),
    INVOICES: (schema.invoices, schema.invoice_items),
    TEAM_RULES: (schema.team_rules,),
    RETENTION: (schema.retention,),
}
_BOOKKEEPING_COLUMNS = ("id", "cluster_id", "starts_at", "ends_at", "checksum")
_MAX_DESCRIBED = 10


class Entry(NamedTuple):
    """One value of a setting, such as the `hourly` of one instance type, with the time for which it is valid."""

    subject: str
    field: str
    starts_at: int
    ends_at: int
    value: str
    amount: float | None  # The value again, if it is a number.


@contextmanager
def keeping_versions(connection: Connection, cluster: Cluster, source: Source) -> Iterator[list[Notice]]:
    """Record how the block changes the cluster's stored settings. Afterwards, the list has a notice for each."""
    before = {setting: _read_entries(connection, cluster, setting) for setting in VERSIONED}
    notices: list[Notice] = []
    yield notices
    for setting, old in before.items():
        new = _read_entries(connection, cluster, setting)
        if new == old:
            continue
        phrases = _describe(old, new, read_metadata(connection).zone, by_month=setting == INVOICES)
        described = join_first(phrases, _MAX_DESCRIBED)
        reason = f"The stored {setting} of {cluster.name} changed: {described}."
        start, end = (0, 0) if setting == RETENTION else _affected_range(old, new)
        change = Change(
            cluster.id, start, end, reason, revises=setting == INVOICES, setting=setting, source=source
        )
        _store_version(connection, change, old, new)
        if old:
            message = f"{reason} The view settings_history has the earlier values."
            notices.append(Notice("warning", "settings_changed", message))
        else:
            message = f"Stored the {setting} of {cluster.name}: {described}."
            notices.append(Notice("note", "settings_changed", message))


def _read_entries(connection: Connection, cluster: Cluster, setting: str) -> set[Entry]:
    entries = set()
    for table in VERSIONED[setting]:
        columns = [column for column in table.c if column.name not in _BOOKKEEPING_COLUMNS]
        keys = [column.name for column in columns if column.primary_key]
        fields = [column.name for column in columns if not column.primary_key]
        for row in connection.execute(select(table).filter_by(cluster_id=cluster.id)).mappings():
            subject = " ".join(f"{key}={row[key]}" for key in keys if row[key] not in ("", None))
            validity = row.get("starts_at", 0), row.get("ends_at", OPEN)
            entries |= {
                Entry(subject, field, *validity, *_text_and_amount(row[field]))
                for field in fields
                if row[field] is not None
            }
    return entries


def _text_and_amount(value: object) -> tuple[str, float | None]:
    if isinstance(value, bool):
        return str(value).lower(), None
    if isinstance(value, int | float):
        return repr(value).removesuffix(".0"), value
    return str(value), None


def _store_version(connection: Connection, change: Change, old: set[Entry], new: set[Entry]) -> None:
    """Store only the entries that differ, since a price list can have thousands."""
    table, owner = schema.setting_entries, {"cluster_id": change.cluster_id, "setting": change.setting}
    change_id = record_change(connection, change)
    current = select(table.c.id, *table.c[Entry._fields]).filter_by(**owner, removed_by=None)
    ids = {Entry(*entry): key for key, *entry in connection.execute(current)}
    update_all(connection, table, ((ids[entry], {"removed_by": change_id}) for entry in ids.keys() - new))
    rows = (
        owner
        | entry._asdict()
        # An old entry that has no row yet was stored by a release that kept no versions.
        | {"added_by": None if entry in old else change_id, "removed_by": None if entry in new else change_id}
        for entry in sorted((old | new) - ids.keys())
    )
    insert_all(connection, table, rows)


def _pairs(old: set[Entry], new: set[Entry]) -> list[tuple[Entry | None, Entry | None]]:
    """Return each entry that differs, as it was and as it is."""
    was, now = (
        {(entry.subject, entry.field, entry.starts_at): entry for entry in entries}
        for entries in (old - new, new - old)
    )
    # Changed values come before added and removed ones, and prices before the currency and the weights.
    keys = sorted(was | now, key=lambda key: (key not in was or key not in now, not key[0], key))
    return [(was.get(key), now.get(key)) for key in keys]


def _affected_range(old: set[Entry], new: set[Entry]) -> tuple[int, int]:
    bounds = []
    for was, now in _pairs(old, new):
        if was and now and was.value == now.value:  # Only its end has moved.
            bounds += [was.ends_at, now.ends_at]
        else:
            bounds += [bound for entry in (was, now) if entry for bound in (entry.starts_at, entry.ends_at)]
    return min(bounds), max(bounds)


def _describe(old: set[Entry], new: set[Entry], zone: ZoneInfo, *, by_month: bool) -> list[str]:
    def day(seconds: int) -> date:
        return datetime.fromtimestamp(seconds, zone).date()

    def value(entry: Entry | None) -> str:
        if entry is None:
            return "not set"
        if by_month or entry.ends_at == OPEN:
            return entry.value
        return f"{entry.value} until {day(entry.ends_at)}"

    phrases = []
    for was, now in _pairs(old, new):
        [entry, *_] = filter(None, (was, now))
        name = f"{entry.field} of {entry.subject}" if entry.subject else entry.field
        if entry.starts_at:
            name += f" in {day(entry.starts_at):%B %Y}" if by_month else f" from {day(entry.starts_at)}"
        phrases.append(f"{name} is {value(now)}" + (f" (was {value(was)})" if old else ""))
    return phrases

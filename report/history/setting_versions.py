"""Keep every version of the stored settings, and say in words how one differs from the last.

Versions are read from the tables themselves, so a new column or a new kind of price or rule needs only its name
in `setting_words`. A new table also needs an entry in `VERSIONED`.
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
from report.history.setting_words import NOT_SET, name_and_value, stored_text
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

    @property
    def key(self) -> tuple[str, str, int]:
        return self.subject, self.field, self.starts_at


class _Version(NamedTuple):
    """A setting as it is stored at one time."""

    entries: set[Entry]
    # The name and value of each cell by `Entry.key`. An empty cell has no entry, but can have a meaning.
    words: dict[tuple[str, str, int], tuple[str, str]]


@contextmanager
def keeping_versions(connection: Connection, cluster: Cluster, source: Source) -> Iterator[list[Notice]]:
    """Record how the block changes the cluster's stored settings. Afterwards, the list has a notice for each."""
    before = {setting: _read_version(connection, cluster, setting) for setting in VERSIONED}
    notices: list[Notice] = []
    yield notices
    for setting, was in before.items():
        now = _read_version(connection, cluster, setting)
        old, new = was.entries, now.entries
        if new == old:
            continue
        phrases = _describe(was, now, read_metadata(connection).zone, by_month=setting == INVOICES)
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


def _read_version(connection: Connection, cluster: Cluster, setting: str) -> _Version:
    version = _Version(set(), {})
    for table in VERSIONED[setting]:
        columns = [column for column in table.c if column.name not in _BOOKKEEPING_COLUMNS]
        keys = [column.name for column in columns if column.primary_key]
        fields = [column.name for column in columns if not column.primary_key]
        for row in connection.execute(select(table).filter_by(cluster_id=cluster.id)).mappings():
            subject = " ".join(f"{key}={row[key]}" for key in keys if row[key] not in ("", None))
            validity = row.get("starts_at", 0), row.get("ends_at", OPEN)
            for field in fields:
                value = row[field]
                amount = value if type(value) in (int, float) else None
                entry = Entry(subject, field, *validity, stored_text(value), amount)
                version.words[entry.key] = name_and_value(table, row, field)
                if value is not None:
                    version.entries.add(entry)
    return version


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
    was, now = ({entry.key: entry for entry in entries} for entries in (old - new, new - old))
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


def _describe(old: _Version, new: _Version, zone: ZoneInfo, *, by_month: bool) -> list[str]:
    def day(seconds: int) -> date:
        return datetime.fromtimestamp(seconds, zone).date()

    def value(text: str, entry: Entry | None) -> str:
        if entry is None or by_month or entry.ends_at == OPEN:
            return text
        return f"{text} until {day(entry.ends_at)}"

    phrases = []
    for was, now in _pairs(old.entries, new.entries):
        [entry, *_] = filter(None, (was, now))
        name, _ = (old if was else new).words[entry.key]
        before, after = (version.words.get(entry.key, (name, NOT_SET))[1] for version in (old, new))
        if entry.starts_at:
            name += f" in {day(entry.starts_at):%B %Y}" if by_month else f" from {day(entry.starts_at)}"
        phrases.append(
            f"{name} is {value(after, now)}" + (f" (was {value(before, was)})" if old.entries else "")
        )
    return phrases

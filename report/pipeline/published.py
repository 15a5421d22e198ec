"""Read back a period's report as it was published, by this release or an earlier one.

The output, and not the history, is the record of a final statement: the history derives cost from today's prices.
"""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import msgspec

from report.accounting.periods import Period, as_datetime
from report.delivery.storage import Storage
from report.history.db.database import Database
from report.history.metadata import SIMULATED_NOTICE, read_metadata
from report.notices import Finding, Notice
from report.render.files import MANIFEST_FILE, PAGE_DATA_FILE, PERIOD_TABLES, ReportFile
from report.render.formats import json_text
from report.render.parse import parse_rows
from report.tables.columns import Row
from report.tables.period import (
    Change,
    ChargebackRow,
    Coverage,
    Hours,
    NamespaceUsageRow,
    PageData,
    PeriodReport,
    Revision,
    SnapshotRow,
    Statement,
)

R = TypeVar("R", bound=Row)
WITHDRAWN_FOLDER = "withdrawn"
_WITHDRAWN_INDEX = "index.json"
T = TypeVar("T")


class _Checksum(msgspec.Struct):
    sha256: str


class Manifest(msgspec.Struct, kw_only=True):
    """The parts of a period's `report.json` that are read back. Those that the first release lacked have defaults."""

    history_id: str
    final: bool
    by_schedule: bool
    snapshots: list[SnapshotRow]
    totals: dict[str, Any]
    cost: Statement | None
    coverage: Coverage
    findings: list[Finding]
    warnings: list[Notice]
    notes: list[Notice]
    files: dict[str, _Checksum]
    revision: int = 0
    revisions: list[Revision] = []
    change_id: int = 0
    # This is set just before a revision overwrites the files, so that a run that dies halfway loses nothing.
    kept_in: Annotated[str, msgspec.Meta(pattern=r"^replaced/[\w-]+$")] | None = None

    @property
    def is_simulated(self) -> bool:
        return any(note.code == SIMULATED_NOTICE.code for note in self.notes)


@dataclass(frozen=True)
class PublishedReport:
    """A period's folder in the output."""

    storage: Storage
    period: Period
    manifest: Manifest
    manifest_json: bytes
    copy_in: str | None = None  # The folder that has it, if that is not the period's own.

    @property
    def is_binding(self) -> bool:
        """Whether it may change only by a revision. That holds from the time that it is first final."""
        return (self.manifest.final or self.manifest.revision > 0) and not self.manifest.is_simulated

    def is_intact(self) -> bool:
        """Return whether the folder has every file just as `report.json` describes it."""
        return not self.manifest.kept_in and all(self.read(name) is not None for name in self.manifest.files)

    def read(self, name: str) -> bytes | None:
        """Return a file's content, or None if it is missing or has been altered."""
        if name not in self.manifest.files:
            return None
        folder = self.copy_in or self.period.folder
        content = self.storage.read("/".join(filter(None, (folder, self.manifest.kept_in, name))))
        is_unaltered = content and hashlib.sha256(content).hexdigest() == self.manifest.files[name].sha256
        return content if is_unaltered else None

    def files(self) -> Iterator[ReportFile]:
        """Yield the files that are unaltered, one at a time."""
        for name in self.manifest.files:
            if "/" not in name and (content := self.read(name)):
                yield name, content

    def rows(self, row_type: type[R]) -> Iterator[R] | None:
        """Return the rows of the file that has this type of row, or None if it cannot be read."""
        content = self.read(file_of(row_type))
        return None if content is None else parse_rows(row_type, content)

    def page_data(self) -> PageData:
        """Return the data behind the page, which is empty if this release cannot read it."""
        try:
            return msgspec.json.decode(self.read(PAGE_DATA_FILE) or b"", type=PageData)
        except msgspec.DecodeError:
            return PageData()

    def summary(self) -> PeriodReport:
        """Return the report with its totals, teams and namespaces, which is what its email shows."""
        manifest, period = self.manifest, self.period
        has_history = manifest.totals["cpu_core_hours"] is not None
        return PeriodReport(
            kind=period.kind,
            first_day=period.first_day,
            start=as_datetime(period.start),
            end=as_datetime(period.end),
            time_zone=period.zone.key,
            final=manifest.final,
            history_id=manifest.history_id,
            coverage=manifest.coverage,
            snapshots=manifest.snapshots,
            totals=msgspec.convert(manifest.totals, Hours) if has_history else None,
            change=msgspec.convert(manifest.totals, Change),
            cost=manifest.cost,
            teams=list(self.rows(ChargebackRow) or ()),
            namespaces=list(self.rows(NamespaceUsageRow) or ()),
            workloads=[],
            runs=[],
            nodes=[],
            notices=[*manifest.warnings, *manifest.notes],
            findings=manifest.findings,
            revisions=manifest.revisions,
        )

    def update_manifest(self, **values: object) -> None:
        """Change some keys of `report.json`, and nothing else."""
        content = json_text(msgspec.json.decode(self.manifest_json) | values).encode()
        self.storage.publish(self.period.folder, [(MANIFEST_FILE, content)])


def file_of(row_type: type[Row]) -> str:
    """Return the name of the period's file that has this type of row."""
    [name] = (table.name for table in PERIOD_TABLES if table.row_type is row_type)
    return name


def read_json(storage: Storage, path: str, as_type: type[T]) -> T | None:
    """Return a JSON file of the output, or None if it is missing or does not fit the type."""
    try:
        return msgspec.json.decode(storage.read(path) or b"", type=as_type)
    except msgspec.DecodeError:
        return None


def read_published(storage: Storage, period: Period, copy_in: str | None = None) -> PublishedReport | None:
    """Return None if the period, or that copy of its folder, has no readable `report.json`."""
    content = storage.read(f"{copy_in or period.folder}/{MANIFEST_FILE}") or b""
    try:
        return PublishedReport(storage, period, msgspec.json.decode(content, type=Manifest), content, copy_in)
    except msgspec.DecodeError:
        return None


def read_withdrawals(storage: Storage) -> dict[str, str]:
    """Return where `rewind` has put each period's last final statement, by the period's folder."""
    content = storage.read(f"{WITHDRAWN_FOLDER}/{_WITHDRAWN_INDEX}") or b""
    try:
        return msgspec.json.decode(content, type=dict[str, str])
    except msgspec.DecodeError:
        return {}


def record_withdrawals(storage: Storage, places: Mapping[str, str]) -> None:
    """Add to what `read_withdrawals` returns. It spares every later report a search of all that was withdrawn."""
    content = json_text({**read_withdrawals(storage), **places}).encode()
    storage.publish(WITHDRAWN_FOLDER, [(_WITHDRAWN_INDEX, content)])


def read_withdrawn(storage: Storage, period: Period) -> PublishedReport | None:
    """Return the period's final statement that was withdrawn last, if there is one."""
    place = read_withdrawals(storage).get(period.folder)
    return read_published(storage, period, place) if place else None


def read_binding(history: Database, storage: Storage, period: Period) -> PublishedReport | None:
    """Return the final statement that this history has published for the period, if there is one."""
    with history.read_transaction() as connection:
        history_id = read_metadata(connection).history_id
    published = read_published(storage, period)
    if published and published.is_binding and published.manifest.history_id == history_id:
        return published
    return None

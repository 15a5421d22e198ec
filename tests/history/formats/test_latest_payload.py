"""A latest snapshot that an earlier release stored must still decode.

If it does not, nothing raises: the snapshot counts as absent, and a fleet reports its cluster as stale.
"""

import gzip
import json

import msgspec
import pytest
from msgspec import inspect

from report.history.db import open_database
from report.history.latest_cache import load_latest, load_latest_without_pods
from report.history.migrations import REVISIONS
from report.tables.snapshot import SnapshotReport
from tests.history.formats.make import FOLDER

# The stored field names of the first release, by the path of their struct in the JSON. Never edit this file.
RELEASED = json.loads((FOLDER / "latest_fields.json").read_text())
ADD_A_DEFAULT = "Stored snapshots lack a new field, so give it a default, such as `= None`."
KEEP_THE_NAME = 'Stored snapshots use the released name, so keep it, as with `msgspec.field(name="old")`.'


def stored_structs(type_info, path="report"):
    """Yield the path and the fields of every struct that the type can contain."""
    if hasattr(type_info, "fields"):
        by_position = isinstance(type_info, inspect.NamedTupleType) or getattr(type_info, "array_like", False)
        assert not by_position, f"{path} is stored by position, which these tests cannot check."
        yield path, type_info.fields
        for field in type_info.fields:
            yield from stored_structs(field.type, f"{path}.{field.encode_name}")
        return
    for attribute in msgspec.structs.astuple(type_info):  # A container's item types, or a union's members.
        for member in attribute if isinstance(attribute, tuple) else [attribute]:
            if isinstance(member, inspect.Type):
                yield from stored_structs(member, path)


def incompatibilities(report_type, released):
    current = dict(stored_structs(inspect.type_info(report_type)))
    problems = []
    for path, names in released.items():
        fields = {field.encode_name: field for field in current.get(path, ())}
        problems += [f"{path}.{name} is gone. {KEEP_THE_NAME}" for name in names if name not in fields]
        problems += [
            f"{path}.{name} is new. {ADD_A_DEFAULT}"
            for name, field in fields.items()
            if field.required and name not in names
        ]
    return problems


@pytest.mark.parametrize("revision", REVISIONS)
def test_the_latest_snapshot_in_a_released_database_decodes(revision, tmp_path):
    path = tmp_path / "released.db"
    path.write_bytes(gzip.decompress((FOLDER / f"{revision}.db.gz").read_bytes()))
    with open_database(str(path), create=False) as database, database.read_transaction() as connection:
        report, outline = load_latest(connection, 1), load_latest_without_pods(connection, 1)

    assert report is not None, f"It does not decode. {ADD_A_DEFAULT} {KEEP_THE_NAME} Keep its type too."
    assert sorted(row.pod for row in report.pods) == ["job", "web"]
    assert outline == msgspec.structs.replace(report, pods=[])


def test_released_fields_keep_their_names_and_new_ones_have_defaults():
    """The released database has no rows in many of the report's tables, so this checks every struct."""
    problems = incompatibilities(SnapshotReport, RELEASED)

    assert not problems, "\n".join(problems)


def test_the_check_names_a_renamed_field_and_a_new_one_without_a_default():
    class Row(msgspec.Struct):
        added: int
        renamed_safely: int = msgspec.field(name="kept")
        renamed: int = 0
        added_safely: int = 0

    class Report(msgspec.Struct):
        rows: dict[str, list[Row | None]]

    assert incompatibilities(Report, {"report": ["rows"], "report.rows": ["kept", "old"]}) == [
        f"report.rows.old is gone. {KEEP_THE_NAME}",
        f"report.rows.added is new. {ADD_A_DEFAULT}",
    ]

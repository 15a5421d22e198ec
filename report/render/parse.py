"""Read a published CSV file back into its rows. This is the inverse of `formats.CsvFile`."""

import csv
import io
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar, get_args

import msgspec

from report.iterables import in_batches
from report.render.formats import is_formula
from report.tables.columns import Row

R = TypeVar("R", bound=Row)
FileParts = Sequence[bytes]  # Each is a compressed CSV file with some of the rows.


def parse_rows(row_type: type[R], content: bytes) -> Iterator[R]:
    """Yield the rows. A column that an earlier release did not write takes its field's default."""
    nest = _nesting(row_type)
    for cells in csv.DictReader(_lines(content)):
        yield msgspec.convert(nest(cells), row_type, strict=False)


def read_columns(content: bytes, names: Sequence[str]) -> Iterator[list[str]]:
    """Yield the text that each row has in these columns."""
    rows = csv.reader(_lines(content))
    positions = list(map(next(rows).index, names))
    return ([_unescape(row[position]) for position in positions] for row in rows)


def split_rows(
    content: bytes, names: Sequence[str], groups_of: Callable[[Sequence[str]], Iterable[str]]
) -> Mapping[str, FileParts]:
    """Split a file into groups of rows. `groups_of` gets the text that a row has in the columns `names`."""
    rows = csv.reader(_lines(content))
    heading = next(rows)
    positions = list(map(heading.index, names))
    parts = defaultdict(list)
    for batch in in_batches(rows):
        groups: dict[str, list[list[str]]] = defaultdict(lambda: [heading])
        for row in batch:
            for group in groups_of([_unescape(row[position]) for position in positions]):
                groups[group].append(row)
        for group, lines in groups.items():
            text = io.StringIO()
            csv.writer(text).writerows(lines)
            parts[group].append(zlib.compress(text.getvalue().encode(), 1))
    return dict(parts)


def parse_parts(row_type: type[R], parts: FileParts) -> Iterator[R]:
    """Yield the rows of one of the groups from `split_rows`."""
    for part in parts:
        yield from parse_rows(row_type, zlib.decompress(part))


def _lines(content: bytes) -> Iterable[str]:
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="")


@cache
def _nesting(row_type: type[Row]) -> Callable[[Mapping[str, str]], dict[str, Any]]:
    """Return a function that arranges a flat row's cells as the fields of `row_type`."""
    groups, columns = {}, {}
    for field in msgspec.structs.fields(row_type):
        if isinstance(field.type, type) and issubclass(field.type, Row):
            groups[field.name] = _nesting(field.type)
        else:
            columns[field.name] = None if type(None) in get_args(field.type) else ""

    def nest(cells: Mapping[str, str]) -> dict[str, Any]:
        values = {name: _unescape(cells[name]) or empty for name, empty in columns.items() if name in cells}
        return values | {name: nest_group(cells) for name, nest_group in groups.items()}

    return nest


def _unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and is_formula(cell[1:]) else cell

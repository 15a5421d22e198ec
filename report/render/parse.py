"""Read a published CSV file back into its rows. This is the inverse of `formats.CsvFile`."""

import csv
import io
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, TypeVar, get_args

import msgspec

from report.render.formats import is_formula
from report.tables.columns import Row

R = TypeVar("R", bound=Row)


def parse_rows(row_type: type[R], content: bytes) -> Iterator[R]:
    """Yield the rows. A column that an earlier release did not write takes its field's default."""
    text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="")
    nest = _nesting(row_type)
    for cells in csv.DictReader(text):
        yield msgspec.convert(nest(cells), row_type, strict=False)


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

"""Write tables as CSV and JSON."""

import csv
import io
import math
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from decimal import Decimal
from operator import itemgetter
from types import NoneType
from typing import Any

import msgspec

from report.formatting import time_text
from report.iterables import in_batches
from report.tables.columns import Cell, Table

_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # The last four are their full-width forms.
_ROWS_PER_BATCH = 500


class CsvFile:
    """An RFC 4180 file in UTF-8, built in memory. An unknown value is an empty cell."""

    def __init__(self, table: Table) -> None:
        self._content = io.BytesIO()
        self.add_rows([table.columns])
        self.add_rows(table.rows)

    def add_rows(self, rows: Iterable[Sequence[Cell]]) -> None:
        """Append rows. They are formatted column by column, which is much faster than cell by cell."""
        for batch in in_batches(rows, _ROWS_PER_BATCH):
            columns = [_format_column(column) for column in zip(*batch, strict=True)]
            text = io.StringIO()
            csv.writer(text).writerows(zip(*columns, strict=True))
            self._content.write(text.getvalue().encode())

    def to_bytes(self) -> bytes:
        return self._content.getvalue()


def csv_text(table: Table) -> str:
    """Return a table as CSV."""
    return CsvFile(table).to_bytes().decode()


def json_text(value: object) -> str:
    """Return a value as indented JSON. A table becomes a list with one object for each row."""
    if isinstance(value, Table):
        value = [dict(zip(value.columns, row, strict=True)) for row in value.rows]
    return msgspec.json.format(msgspec.json.encode(value), indent=2).decode() + "\n"


def format_cell(cell: Cell) -> str:
    """Format a cell for a program to read: a number has no exponent, thousands separator or trailing `.0`."""
    if isinstance(cell, float) and math.isfinite(cell):
        text = repr(cell + 0.0)  # Adding zero turns -0 into 0.
        return format(Decimal(text), "f") if "e" in text else text.removesuffix(".0")
    if cell is None:
        return ""
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, datetime):
        return time_text(cell)
    return cell.isoformat() if isinstance(cell, date) else str(cell)


def is_formula(text: str) -> bool:
    """Return whether a spreadsheet would run this text as a formula."""
    return text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(_FORMULA_STARTS)


def _format_column(cells: Sequence[Any]) -> Iterable[str | None]:
    """Apply `_format_csv_cell` to a column, with as few calls as possible."""
    types = set(map(type, cells)) - {NoneType}
    if types == {str}:
        initials = "".join(map(itemgetter(0), filter(None, cells)))
        if initials.isalnum():  # Text that starts with a letter or a digit is no formula.
            return cells
    if len(types) > 1:  # True and 1 would be the same key in `texts`.
        return map(_format_csv_cell, cells)
    texts = {cell: _format_csv_cell(cell) for cell in set(cells)}
    return map(texts.__getitem__, cells)


def _format_csv_cell(cell: Cell) -> str:
    """Format a cell, with an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(cell, str):
        return format_cell(cell)
    return f"'{cell}" if is_formula(cell) else cell

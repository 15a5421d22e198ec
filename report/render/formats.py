"""Tables as CSV and JSON."""

import io
import math
import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from decimal import Decimal
from itertools import islice
from types import NoneType
from typing import Any

import msgspec

from report.formatting import time_text
from report.tables.columns import Cell, Table

_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")  # Full-width ones too.
_ROWS_AT_ONCE = 2000
_are_harmless = re.compile(r"(?:[a-zA-Z0-9][-./a-zA-Z0-9]*+ ?)*+").fullmatch
_has_exponent_or_sign = re.compile("[e-]").search
_needs_quotes = re.compile('[,"\r\n]').search


def csv_text(table: Table) -> str:
    return csv_bytes(table).decode()


def csv_bytes(table: Table) -> bytes:
    """RFC 4180 in UTF-8. Unknown is an empty cell.

    Millions of cells pass here. Column by column, each value is worded once, which `csv.writer` cannot do.
    """
    content, rows = io.BytesIO(), iter(table.rows)
    batch: Sequence[Sequence[Cell]] = [table.columns]
    while batch:
        lines = map(",".join, zip(*map(_fields, zip(*batch, strict=True)), strict=True))
        # Readers skip an empty line, so a lone empty cell is quoted.
        content.write("".join([(line or '""') + "\r\n" for line in lines]).encode())
        batch = list(islice(rows, _ROWS_AT_ONCE))
    return content.getvalue()


def _fields(column: tuple[Cell, ...]) -> Iterable[str]:
    types = set(map(type, column)) - {NoneType}
    if len(types) > 1:  # As keys, True and 1 would be the same.
        return map(_field, column)
    distinct = list(set(column) - {None})
    texts = dict(zip(distinct, _worded(distinct, *types), strict=True)) if types else {}
    texts[None] = ""
    return map(texts.__getitem__, column)


def _worded(cells: Sequence[Any], cell_type: type) -> Iterable[str]:
    """As `_field` for each. One search of them all shows that most columns need nothing done."""
    if cell_type is int:
        return map(str, cells)
    if cell_type is str and _are_harmless(joined := " ".join(cells)) and joined.count(" ") == len(cells) - 1:
        return cells
    if cell_type is float and not _has_exponent_or_sign(joined := " ".join(map(repr, cells)) + " "):
        return joined.replace(".0 ", " ").split()
    return map(_field, cells)


def _field(cell: Cell) -> str:
    if not isinstance(cell, str):
        return plain(cell)
    text = _inert(cell)
    return '"' + text.replace('"', '""') + '"' if _needs_quotes(text) else text


def json_text(value: object) -> str:
    if isinstance(value, Table):
        value = [dict(zip(value.columns, row, strict=True)) for row in value.rows]
    return msgspec.json.format(msgspec.json.encode(value), indent=2).decode() + "\n"


def plain(cell: Cell) -> str:
    """With no exponent, thousands separator or needless `.0`."""
    if isinstance(cell, float) and math.isfinite(cell):
        text = repr(cell + 0.0)  # Turns -0 into 0.
        return format(Decimal(text), "f") if "e" in text else text.removesuffix(".0")
    if cell is None:
        return ""
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, datetime):
        return time_text(cell)
    return cell.isoformat() if isinstance(cell, date) else str(cell)


def _inert(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running the text as a formula."""
    runs = text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if runs else text

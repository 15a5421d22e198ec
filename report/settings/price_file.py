"""Read node prices from a CSV file, however a spreadsheet saved it."""

import csv
import difflib
import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from report.accounting.node_labels import standard_capacity_type
from report.accounting.prices import Price
from report.errors import ConfigError, without_passwords
from report.settings.money_and_dates import (
    check_currency,
    find_currencies,
    find_decimal_marks,
    is_day_first,
    normalize_text,
    parse_day,
    parse_money,
)

MAX_BYTES = 8 * 2**20
_MAX_TITLE_ROWS = 50
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx or .ods, and .xls.
# The headings that each column may have, as `_normalize_heading` writes them.
_HEADINGS = {
    "instance_type": "instancetype instance type machinetype vmsize nodetype",
    "capacity_type": "capacitytype capacity purchaseoption lifecycle",
    "hourly": "hourly price hourlyprice priceperhour pricehour priceh hourlycost costperhour hourlyrate perhour",
    "valid_from": "validfrom from since validsince effectivefrom effectivedate start startdate",
    "currency": "currency",
}
_COLUMN_BY_HEADING = {heading: column for column, names in _HEADINGS.items() for heading in names.split()}
# Ignoring a column with such a heading would apply a price where its author meant another.
_SIGNIFICANT_HEADING = re.compile("spot|demand|reserved|valid|until|expir|effective|^enddate$|^date$|^unit$")
_NOT_HOURLY = re.compile(r"month|year|annual|week|day|daily|minute|second|cent|1,?000|/ ?(mo|yr|d|min|s)\b")
_TITLE_NOT_HOURLY = re.compile(r"(per |/ ?)(month|year|week|day)\b")
_LABEL_VALUE = re.compile(r"[a-z0-9]([a-z0-9._-]{0,61}[a-z0-9])?")


class _CsvRow(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, index: int | None) -> str:
        return self.cells[index] if index is not None and index < len(self.cells) else ""


class _RowParser:
    """Turns rows into prices. A column is written in one style, so its clear values settle ambiguous ones."""

    def __init__(
        self, header: _CsvRow, rows: Sequence[_CsvRow], columns: dict[str, int], delimiter: str, currency: str
    ) -> None:
        self._header, self._columns, self._delimiter, self._currency = header, columns, delimiter, currency
        amounts = [row.cell(columns["hourly"]) for row in rows]
        marks = find_decimal_marks(amounts)
        if not marks and delimiter == "," and not any("," in amount for amount in amounts):
            marks = {"."}  # This is plain CSV.
        self._decimal_mark = marks.pop() if len(marks) == 1 else None
        self._day_first = is_day_first(row.cell(columns.get("valid_from")) for row in rows)

    def parse(self, row: _CsvRow) -> Price:
        cells = {column: row.cell(self._columns.get(column)) for column in _HEADINGS}
        amount, next_cell = cells["hourly"], row.cell(self._columns["hourly"] + 1)
        if self._delimiter == "," and amount.isdigit() and next_cell.isdigit():
            cause = f"'{amount},{next_cell}' could be one price or two cells"
            raise ValueError(f"{cause}; write {amount}.{next_cell} or {amount}.0,{next_cell}")
        if len(row.cells) > len(self._header.cells):
            cause = f"{row.cells[-1]!r} is beyond the last column"
            raise ValueError(f"{cause}; quote cells that hold {self._delimiter!r}")
        if cells["currency"]:
            check_currency(cells["currency"], self._currency, cells["currency"])
        return Price(
            "node",
            parse_instance_type(cells["instance_type"]),
            parse_capacity_type(cells["capacity_type"]),
            parse_day(cells["valid_from"], day_first=self._day_first) if cells["valid_from"] else None,
            hourly=parse_money(amount, decimal_mark=self._decimal_mark, currency=self._currency),
        )


def read_price_file(path: Path, *, currency: str) -> list[Price]:
    """Return the file's prices, or raise a ConfigError."""
    try:
        with path.expanduser().open("rb") as file:
            return parse_prices(file.read(MAX_BYTES + 1), currency=currency)
    except OSError as error:
        cause = without_passwords(f"{path}: {error.strerror}")
        raise ConfigError(f"Cannot read the price file {cause}. Check `price_file`.") from None
    except ValueError as error:
        raise ConfigError(f"Invalid price file {path}, {error}.") from None


def parse_prices(content: bytes, *, currency: str) -> list[Price]:
    """Return the prices in a CSV file, or raise a ValueError with the line, the value and the fix."""
    text = _decode(content)
    delimiter, header_index = _find_header(text)
    all_rows = list(_read_rows(text, delimiter))
    titles, (header, *rows) = all_rows[:header_index], all_rows[header_index:]
    rows = [row for row in rows if row.cells != header.cells and not _is_remark(row)]
    with _errors_on_line(header.line):
        columns = _find_columns(header.cells, currency)
        if not rows:
            raise ValueError("no prices follow this header; add some, or leave out `price_file`")
        _check_ignored_columns(header, rows, columns)
    for title in titles:
        with _errors_on_line(title.line):
            _check_title(" ".join(title.cells), header.cells[columns["hourly"]], currency)

    parser = _RowParser(header, rows, columns, delimiter, currency)
    prices: dict[object, tuple[int, Price]] = {}
    for row in rows:
        with _errors_on_line(row.line):
            price = parser.parse(row)
            first_line, first_price = prices.setdefault(price_key(price), (row.line, price))
            if price != first_price:
                cause = f"{price.instance_type} has another price in line {first_line}"
                raise ValueError(f"{cause}; remove one, or tell them apart by capacity_type or valid_from")
    return [price for _, price in prices.values()]


def price_key(price: Price) -> tuple[object, ...]:
    """Return what a price is for and from when. No two prices may share this key."""
    return price.kind, price.instance_type, price.capacity_type, price.valid_from


def parse_instance_type(text: str) -> str:
    """Return an instance type in lower case, which is how prices are matched to nodes."""
    if not _LABEL_VALUE.fullmatch(name := normalize_text(text).lower()):
        raise ValueError(f"{text!r} is not an instance type; write it as in the node's label, like m6i.large")
    return name


def parse_capacity_type(text: str) -> str:
    """Return a capacity type's standard name, or the empty text for a price that holds for any."""
    name = normalize_text(text).lower()
    capacity_type = "" if name in ("", "any", "all", "*") else standard_capacity_type(name)
    if capacity_type is None:
        hint = "write on-demand, spot or reserved, or nothing for any"
        raise ValueError(f"{text!r} is not a capacity type; {hint}")
    return capacity_type


@contextmanager
def _errors_on_line(line: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"line {line}: {error}") from None


def _decode(content: bytes) -> str:
    if len(content) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES // 2**20} MiB; keep only the instance types in use")
    if content.startswith(_WORKBOOK_SIGNATURES):
        raise ValueError("it is a workbook; save it as CSV")
    # This tells UTF-8 from UTF-16, with or without a BOM. A library that also guesses Windows-1252, such as
    # charset-normalizer, takes some short UTF-8 files for it and garbles their currency signs.
    encoding = json.detect_encoding(content)
    try:
        return content.decode(encoding)
    except UnicodeDecodeError:  # Excel's plain "CSV" is Windows-1252.
        return content.decode("cp1252" if encoding.startswith("utf-8") else encoding, errors="replace")


def _find_header(text: str) -> tuple[str, int]:
    """Return the delimiter with which some row names the required columns, and that row's index."""
    for delimiter in ",;\t|":
        with suppress(ValueError):
            for index, row in enumerate(islice(_read_rows(text, delimiter), _MAX_TITLE_ROWS)):
                columns = {_COLUMN_BY_HEADING.get(_normalize_heading(cell)) for cell in row.cells}
                if {"instance_type", "hourly"} <= columns:
                    return delimiter, index
    example = "instance_type,capacity_type,hourly,valid_from"
    raise ValueError(f"no line names the columns; add a header like {example}")


def _read_rows(text: str, delimiter: str) -> Iterator[_CsvRow]:
    """Yield the rows that are not empty, without their trailing empty cells."""
    file = io.StringIO(text.rstrip("\x1a"), newline="")  # DOS ends a file with Ctrl-Z.
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [normalize_text(cell) for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield _CsvRow(reader.line_num, cells)
    except csv.Error:
        raise ValueError(f"line {reader.line_num}: this is not CSV; check the quotes") from None


def _find_columns(headings: Sequence[str], currency: str) -> dict[str, int]:
    """Return the index of each known column, and check the unit and currency in the price's heading."""
    columns: dict[str, int] = {}
    for index, heading in enumerate(headings):
        name = _normalize_heading(heading)
        if column := _COLUMN_BY_HEADING.get(name):
            if column in columns:
                earlier = headings[columns[column]]
                raise ValueError(f"{earlier!r} and {heading!r} both give {column}; remove one")
            columns[column] = index
        elif _is_significant(name):
            known = ", ".join(_HEADINGS)
            raise ValueError(f"the column {heading!r} is not understood; remove it, or use {known}")
    price_heading = headings[columns["hourly"]]
    if _NOT_HOURLY.search(price_heading.lower()):
        raise ValueError(f"{price_heading!r} is not the price of one hour; give that, in {currency}")
    for sign in find_currencies(price_heading):
        check_currency(sign, currency, price_heading)
    return columns


def _is_significant(heading: str) -> bool:
    is_misspelled = difflib.get_close_matches(heading, ("capacitytype", "validfrom"), cutoff=0.8)
    return bool(is_misspelled or _SIGNIFICANT_HEADING.search(heading))


def _check_title(title: str, price_heading: str, currency: str) -> None:
    """Check the unit and the currency that a title gives, unless the price's heading gives them itself."""
    if _TITLE_NOT_HOURLY.search(title.lower()) and not re.search(r"hour|/ ?h", price_heading.lower()):
        raise ValueError(f"{title!r} is not about the price of one hour; give that, headed `hourly`")
    signs = set(find_currencies(title))
    if len(signs) == 1 and not find_currencies(price_heading):
        check_currency(signs.pop(), currency, title)


def _check_ignored_columns(header: _CsvRow, rows: Sequence[_CsvRow], columns: dict[str, int]) -> None:
    """Reject capacity types under an unknown heading, since a spot price would then apply to every node."""
    if "capacity_type" in columns:
        return
    for index, heading in enumerate(header.cells):
        values = {row.cell(index) for row in rows} - {""}
        if values and index not in columns.values() and all(map(standard_capacity_type, values)):
            raise ValueError(f"the column {heading!r} holds capacity types; head it capacity_type")


def _normalize_heading(heading: str) -> str:
    """Return a heading's letters without its unit, so that `Price (EUR/h)` and `price_usd` are `price`."""
    words = re.findall("[a-z]+", re.sub(r"[(\[].*", "", heading.lower()))
    return "".join(word for word in words if word != "in" and not find_currencies(word))


def _is_remark(row: _CsvRow) -> bool:
    """Return whether the row is a comment, a total or a footnote. A lone `m5.large` is no footnote."""
    first, *others = [cell for cell in row.cells if cell]
    is_footnote = not others and not re.match(r"\S*\d", first)
    return is_footnote or first.startswith("#") or _normalize_heading(first) in ("total", "sum")

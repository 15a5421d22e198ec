"""Read node prices from a CSV file, however a spreadsheet saved it."""

import csv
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
    unit_hours,
)
from report.settings.price_columns import (
    COLUMNS,
    Layout,
    describe_incomplete_header,
    find_layout,
    known_columns,
    missing_columns,
    money_columns,
    normalize_heading,
)

MAX_BYTES = 8 * 2**20
_MAX_TITLE_ROWS = 50
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx or .ods, and .xls.
_TITLE_NOT_HOURLY = re.compile(r"(per |/ ?)(month|year|week|day)\b")
_HOURLY_HEADING = re.compile(r"hour|/ ?h", re.IGNORECASE)
_ANY = ("", "any", "all", "*")
_NOT_OFFERED = ("", "unavailable", "n/a", "na", "-")
_LINUX = re.compile("linux|unix|ubuntu|debian|rhel|red hat|suse|sles|bottlerocket|^cos$")
_LABEL_VALUE = re.compile(r"[a-z0-9]([a-z0-9._-]{0,61}[a-z0-9])?")


class _CsvRow(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, index: int | None) -> str:
        return self.cells[index] if index is not None and index < len(self.cells) else ""


class _RowParser:
    """Turns rows into prices. A column is written in one style, so its clear values settle ambiguous ones."""

    def __init__(
        self, header: _CsvRow, rows: Sequence[_CsvRow], layout: Layout, delimiter: str, currency: str
    ) -> None:
        self._header, self._layout, self._delimiter, self._currency = header, layout, delimiter, currency
        self._rows = rows
        amounts = [row.cell(index) for index in money_columns(layout) for row in rows]
        marks = find_decimal_marks(amounts)
        if not marks and delimiter == "," and not any("," in amount for amount in amounts):
            marks = {"."}  # This is plain CSV.
        self._decimal_mark = marks.pop() if len(marks) == 1 else None
        self._day_first = is_day_first(row.cell(layout.columns.get("valid_from")) for row in rows)

    def parse_all(self) -> list[Price]:
        """Return each price once, and reject two for the same thing."""
        prices: dict[object, tuple[int, Price]] = {}
        for row in self._rows:
            with _errors_on_line(row.line):
                for price in self._parse(row):
                    first_line, first_price = prices.setdefault(price_key(price), (row.line, price))
                    if price != first_price:
                        cause = f"{price.instance_type or price.pool} has another price in line {first_line}"
                        keys = "capacity_type, pool, zone, os or valid_from"
                        raise ValueError(f"{cause}; remove one, or tell them apart by {keys}")
        if not prices:
            fix = "add some, or leave out `price_file`"
            raise ValueError(f"line {self._header.line}: no prices follow this header; {fix}")
        return [price for _, price in prices.values()]

    def _parse(self, row: _CsvRow) -> Iterator[Price]:
        """Yield the row's price, or one for each way to buy that it offers."""
        columns = self._layout.columns
        cells = {column: row.cell(columns.get(column)) for column in COLUMNS}
        self._check_cells_line_up(row)
        if cells["currency"]:
            check_currency(cells["currency"], self._currency, cells["currency"])
        for column in self._layout.prices:
            if "hourly" not in columns and row.cell(column.index_in_row).lower() in _NOT_OFFERED:
                continue
            pool = parse_label_value(cells["pool"])
            is_for_pool = pool and cells["instance_type"].lower() in _ANY
            yield Price(
                "node",
                "" if is_for_pool else parse_instance_type(cells["instance_type"]),
                column.capacity_type or parse_capacity_type(cells["capacity_type"]),
                parse_day(cells["valid_from"], day_first=self._day_first) if cells["valid_from"] else None,
                hourly=self._hourly(row, column.index_in_row),
                gpu_hour=self._hourly(row, columns["gpu_hour"]) if cells["gpu_hour"] else None,
                pool=pool,
                zone=parse_label_value(cells["zone"]),
                os=column.os or parse_os(cells["os"]),
            )

    def _check_cells_line_up(self, row: _CsvRow) -> None:
        for index in money_columns(self._layout):
            amount, next_cell = row.cell(index), row.cell(index + 1)
            if self._delimiter == "," and amount.isdigit() and next_cell.isdigit():
                cause = f"'{amount},{next_cell}' could be one price or two cells"
                raise ValueError(f"{cause}; write {amount}.{next_cell} or {amount}.0,{next_cell}")
        if len(row.cells) > len(self._header.cells):
            cause = f"{row.cells[-1]!r} is beyond the last column"
            raise ValueError(f"{cause}; quote cells that hold {self._delimiter!r}")

    def _hourly(self, row: _CsvRow, index: int) -> float:
        """Return the amount in a cell as the price of one hour, by the row's unit."""
        text, heading = row.cell(index), self._header.cells[index]
        amount = parse_money(text, decimal_mark=self._decimal_mark, currency=self._currency)
        unit, is_hourly = (
            row.cell(self._layout.columns.get("unit")),
            _HOURLY_HEADING.search(f"{heading} {text}"),
        )
        if "unit" not in self._layout.columns or (is_hourly and not unit):
            return amount
        if (hours := unit_hours(unit)) is None:
            raise ValueError(
                f"the unit {unit!r} is not a length of time; write it like hour, 100 hours or month"
            )
        for sign in find_currencies(unit):
            check_currency(sign, self._currency, unit)
        if is_hourly and hours != 1:
            raise ValueError(
                f"{text!r} under {heading!r} is for an hour, but its unit is {unit!r}; correct one"
            )
        return amount if hours == 1 else round(amount / hours, 12)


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
        layout = find_layout(header.cells, currency)
        if not any(row.cell(layout.columns.get("unit")) for row in rows):
            layout.columns.pop("unit", None)  # An empty column says nothing.
        _check_ignored_columns(header, rows, layout)
    for title in titles:
        with _errors_on_line(title.line):
            _check_title(" ".join(title.cells), header, layout, currency)

    # Earlier releases ignored a pool, a zone and a system, so a file that is clear without them is still read so.
    if _may_ignore_keys(layout, rows):
        columns = {
            name: index for name, index in layout.columns.items() if name not in ("pool", "zone", "os")
        }
        with suppress(ValueError):
            return _RowParser(header, rows, layout._replace(columns=columns), delimiter, currency).parse_all()
    return _RowParser(header, rows, layout, delimiter, currency).parse_all()


def price_key(price: Price) -> tuple[object, ...]:
    """Return what a price is for and from when. No two prices may share this key."""
    return *price.subject, price.valid_from


def parse_instance_type(text: str) -> str:
    """Return an instance type in lower case, which is how prices are matched to nodes."""
    if not _LABEL_VALUE.fullmatch(name := normalize_text(text).lower()):
        raise ValueError(f"{text!r} is not an instance type; write it as in the node's label, like m6i.large")
    return name


def parse_capacity_type(text: str) -> str:
    """Return a capacity type's standard name, or the empty text for a price that holds for any."""
    name = normalize_text(text).lower()
    capacity_type = "" if name in _ANY else standard_capacity_type(name)
    if capacity_type is None:
        hint = "write on-demand, spot or reserved, or nothing for any"
        raise ValueError(f"{text!r} is not a capacity type; {hint}")
    return capacity_type


def parse_label_value(text: str) -> str:
    """Return a pool or a zone, or the empty text for a price that holds for any."""
    name = normalize_text(text)
    if name.lower() in ("", "*"):  # A pool may be called `all`.
        return ""
    if not _LABEL_VALUE.fullmatch(name.lower()):
        raise ValueError(
            f"{text!r} is not a pool or a zone; write it as in the node's label, or nothing for any"
        )
    return name


def parse_os(text: str) -> str:
    """Return an operating system as a node's label names it, or the empty text for a price that holds for any."""
    name = normalize_text(text).lower()
    if name in _ANY:
        return ""
    if not name.startswith("win") and not _LINUX.search(name):
        raise ValueError(f"{text!r} is not an operating system; write linux or windows, or nothing for any")
    return "windows" if name.startswith("win") else "linux"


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
    candidates = []
    for delimiter in ",;\t|":
        with suppress(ValueError):
            for index, row in enumerate(islice(_read_rows(text, delimiter), _MAX_TITLE_ROWS)):
                if not missing_columns(row.cells):
                    return delimiter, index
                candidates.append(row)
    example = "a header like instance_type,capacity_type,hourly,valid_from"
    likeliest = max(candidates, key=lambda row: (len(known_columns(row.cells)), len(row.cells)), default=None)
    if likeliest is None:
        raise ValueError(f"no line names the columns; add {example}")
    found = describe_incomplete_header(likeliest.cells)
    raise ValueError(
        f"no line names the columns: line {likeliest.line} is closest, but {found}; write {example}"
    )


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


def _check_title(title: str, header: _CsvRow, layout: Layout, currency: str) -> None:
    """Check the unit and the currency that a title gives, unless the columns give them themselves."""
    price_heading = header.cells[layout.prices[0].index_in_row]
    if _TITLE_NOT_HOURLY.search(title.lower()) and not _states_unit(header, layout):
        raise ValueError(f"{title!r} is not about the price of one hour; give that, headed `hourly`")
    signs = set(find_currencies(title))
    if len(signs) == 1 and not find_currencies(price_heading):
        check_currency(signs.pop(), currency, title)


def _check_ignored_columns(header: _CsvRow, rows: Sequence[_CsvRow], layout: Layout) -> None:
    """Reject capacity types or units under an unknown heading, since prices would then be misapplied."""
    has_unit = _states_unit(header, layout)
    for index, heading in enumerate(header.cells):
        values = {row.cell(index) for row in rows} - {""}
        if not values or index in layout.columns.values():
            continue
        if "capacity_type" not in layout.columns and all(map(standard_capacity_type, values)):
            raise ValueError(f"the column {heading!r} holds capacity types; head it capacity_type")
        if not has_unit and all(map(unit_hours, values)) and set(map(unit_hours, values)) != {1}:
            raise ValueError(f"the column {heading!r} holds lengths of time; head it unit, or remove it")


def _may_ignore_keys(layout: Layout, rows: Sequence[_CsvRow]) -> bool:
    """Return whether the file has only what earlier releases read: one price in each row, for an instance type."""
    types = {row.cell(layout.columns.get("instance_type")).lower() for row in rows}
    return "hourly" in layout.columns and "gpu_hour" not in layout.columns and types.isdisjoint(_ANY)


def _states_unit(header: _CsvRow, layout: Layout) -> bool:
    return "unit" in layout.columns or bool(
        _HOURLY_HEADING.search(header.cells[layout.prices[0].index_in_row])
    )


def _is_remark(row: _CsvRow) -> bool:
    """Return whether the row is a comment, a total or a footnote. A lone `m5.large` is no footnote."""
    first, *others = [cell for cell in row.cells if cell]
    is_footnote = not others and not re.match(r"\S*\d", first)
    return is_footnote or first.startswith("#") or normalize_heading(first) in ("total", "sum")

"""Node prices in a CSV, as a spreadsheet saves it."""

import codecs
import csv
import difflib
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from report.accounting.node_labels import capacity_type_named
from report.accounting.prices import Price
from report.errors import ConfigError
from report.settings import spelling

MAX_SIZE = 8 * 2**20
_MAX_TITLE_ROWS = 50
_HEADINGS = {
    "instance_type": "instancetype instance type machinetype vmsize nodetype",
    "capacity_type": "capacitytype capacity purchaseoption lifecycle",
    "hourly": "hourly price hourlyprice priceperhour pricehour priceh hourlycost costperhour hourlyrate perhour",
    "valid_from": "validfrom from since validsince effectivefrom effectivedate start startdate",
    "currency": "currency",
}
_COLUMNS = {heading: column for column, headings in _HEADINGS.items() for heading in headings.split()}
# To ignore such a column would apply a price where its author meant another.
_TELLING = re.compile("spot|demand|reserved|valid|until|expir|effective|^enddate$|^date$|^unit$")
_NOT_HOURLY = re.compile(r"month|year|annual|week|day|daily|minute|second|cent|1,?000|/ ?(mo|yr|d|min|s)\b")
_TITLE_NOT_HOURLY = re.compile(r"(per |/ ?)(month|year|week|day)\b")
_INSTANCE_TYPE = re.compile(r"[a-z0-9]([a-z0-9._-]{0,61}[a-z0-9])?")  # A label's value.

_Line = tuple[int, list[str]]


class _LineError(ValueError):
    def __init__(self, line: int, cause: object) -> None:
        super().__init__(f"line {line}: {cause}")


def read_price_file(path: Path, *, currency: str) -> list[Price]:
    try:
        with path.expanduser().open("rb") as file:
            return parse_prices(file.read(MAX_SIZE + 1), currency=currency)
    except OSError as error:
        raise ConfigError(
            f"Cannot read the price file {path}: {error.strerror}. Check `price_file`."
        ) from None
    except ValueError as error:
        raise ConfigError(f"Wrong price file {path}, {error}.") from None


def parse_prices(content: bytes, *, currency: str) -> list[Price]:
    """A ValueError gives the line, the value and the mend."""
    delimiter, titles, (line, headings), lines = _table(_decoded(content))
    try:
        columns = _columns(headings, currency)
    except ValueError as error:
        raise _LineError(line, error) from None
    rows = [(line, cells) for line, cells in lines if cells != headings and not _is_remark(cells)]
    if not rows:
        raise _LineError(line, "no prices follow this header; add some, or leave out `price_file`")
    _check_titles(titles, headings[columns["hourly"]], currency)
    _check_ignored(rows, (line, headings), columns)
    sheet = _Sheet.of(rows, columns, width=len(headings), delimiter=delimiter, currency=currency)
    found: dict[object, tuple[int, Price]] = {}
    for line, cells in rows:
        try:
            price = sheet.price(cells)
        except ValueError as error:
            raise _LineError(line, error) from None
        first, same = found.setdefault(
            (price.instance_type, price.capacity_type, price.valid_from), (line, price)
        )
        if same != price:
            cause = f"{price.instance_type} has another price in line {first}"
            raise _LineError(line, f"{cause}; remove one, or tell them apart by capacity_type or valid_from")
    return [price for _, price in found.values()]


def instance_type_named(text: str) -> str:
    if not _INSTANCE_TYPE.fullmatch(name := spelling.tidy(text).lower()):
        raise ValueError(
            f"{text!r} is not an instance type; write it as the node's label does, like m6i.xlarge"
        )
    return name


def capacity_type_or_any(text: str) -> str:
    name = spelling.tidy(text).lower()
    found = "" if name in ("", "any", "all", "*") else capacity_type_named(name)
    if found is None:
        raise ValueError(
            f"{text!r} is not a capacity type; write on-demand, spot or reserved, or nothing for any"
        )
    return found


@dataclass(frozen=True, kw_only=True)
class _Sheet:
    columns: dict[str, int]
    width: int
    delimiter: str
    currency: str
    mark: str | None
    day_first: bool | None

    @classmethod
    def of(
        cls, rows: Sequence[_Line], columns: dict[str, int], *, width: int, delimiter: str, currency: str
    ) -> "_Sheet":
        """A column is written in one way, so its clear values settle the others."""
        amounts = [_cell(cells, columns["hourly"]) for _, cells in rows]
        marks = spelling.decimal_marks(amounts)
        if not marks and delimiter == "," and not any("," in amount for amount in amounts):
            marks = {"."}  # Plain CSV.
        mark = marks.pop() if len(marks) == 1 else None
        day_first = spelling.day_comes_first(_cell(cells, columns.get("valid_from")) for _, cells in rows)
        return cls(
            columns=columns,
            width=width,
            delimiter=delimiter,
            currency=currency,
            mark=mark,
            day_first=day_first,
        )

    def price(self, cells: list[str]) -> Price:
        kind, capacity, amount, day, currency = (_cell(cells, self.columns.get(name)) for name in _HEADINGS)
        following = _cell(cells, self.columns["hourly"] + 1)
        if self.delimiter == "," and amount.isdigit() and following.isdigit():
            cause = f"'{amount},{following}' could be one price or two cells"
            raise ValueError(f"{cause}; write {amount}.{following} or {amount}.0,{following}")
        if len(cells) > self.width:
            raise ValueError(
                f"{cells[-1]!r} is beyond the last column; quote cells that hold {self.delimiter!r}"
            )
        if currency:
            spelling.check_currency(currency, self.currency, currency)
        return Price(
            "node",
            instance_type_named(kind),
            capacity_type_or_any(capacity),
            spelling.parse_day(day, day_first=self.day_first) if day else None,
            hourly=spelling.parse_money(amount, mark=self.mark, currency=self.currency),
        )


def _decoded(content: bytes) -> str:
    if len(content) > MAX_SIZE:
        raise ValueError(
            f"it is larger than {MAX_SIZE // 2**20} MiB; keep only the instance types that you run"
        )
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError("it is a workbook; save it as CSV")
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", errors="replace")
    if b"\0" in content[:2]:
        return content.decode("utf-16-le" if content[0] else "utf-16-be", errors="replace")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")


def _table(text: str) -> tuple[str, list[_Line], _Line, list[_Line]]:
    """The delimiter, title rows, header and the rest. The delimiter is the one that makes a header of some line."""
    for delimiter in ",;\t|":
        lines, titles = _lines(text, delimiter), []
        try:
            for _, line in zip(range(_MAX_TITLE_ROWS), lines, strict=False):
                if {"instance_type", "hourly"} <= {_COLUMNS.get(_key(cell)) for cell in line[1]}:
                    break
                titles.append(line)
            else:
                continue
        except _LineError:
            continue
        return delimiter, titles, line, list(lines)
    raise ValueError(
        "no line names the columns; add a header like instance_type,capacity_type,hourly,valid_from"
    )


def _lines(text: str, delimiter: str) -> Iterator[_Line]:
    reader = csv.reader(
        io.StringIO(text.rstrip("\x1a"), newline=""), delimiter=delimiter, skipinitialspace=True
    )
    try:
        for row in reader:
            cells = [spelling.tidy(cell) for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield reader.line_num, cells
    except csv.Error:
        raise _LineError(reader.line_num, "this is not CSV; check the quotes") from None


def _columns(headings: Sequence[str], currency: str) -> dict[str, int]:
    columns: dict[str, int] = {}
    for at, heading in enumerate(headings):
        key = _key(heading)
        if (column := _COLUMNS.get(key)) is None:
            if _TELLING.search(key) or difflib.get_close_matches(
                key, ("capacitytype", "validfrom"), cutoff=0.8
            ):
                raise ValueError(
                    f"the column {heading!r} is not understood; remove it, or use {', '.join(_HEADINGS)}"
                )
        elif columns.setdefault(column, at) != at:
            raise ValueError(f"{headings[columns[column]]!r} and {heading!r} both give {column}; remove one")
    heading = headings[columns["hourly"]]
    if _NOT_HOURLY.search(heading.lower()):
        raise ValueError(f"{heading!r} is not the price of one hour; give that, in {currency}")
    for sign in spelling.currencies_in(heading):
        spelling.check_currency(sign, currency, heading)
    return columns


def _check_titles(titles: Sequence[_Line], heading: str, currency: str) -> None:
    """A title gives the currency or the unit that the price's own heading leaves out."""
    for line, cells in titles:
        title = " ".join(cells)
        if _TITLE_NOT_HOURLY.search(title.lower()) and not re.search(r"hour|/ ?h", heading.lower()):
            raise _LineError(
                line, f"{title!r} is not about the price of one hour; give that, headed `hourly`"
            )
        signs = set(spelling.currencies_in(title))
        if len(signs) == 1 and not spelling.currencies_in(heading):
            try:
                spelling.check_currency(signs.pop(), currency, title)
            except ValueError as error:
                raise _LineError(line, error) from None


def _check_ignored(rows: Sequence[_Line], header: _Line, columns: dict[str, int]) -> None:
    """Under any heading, a column of capacity types must not be lost: a spot price would hold for all."""
    line, headings = header
    for at, heading in enumerate(() if "capacity_type" in columns else headings):
        values = {_cell(cells, at) for _, cells in rows} - {""}
        if values and at not in columns.values() and all(map(capacity_type_named, values)):
            raise _LineError(line, f"the column {heading!r} holds capacity types; head it capacity_type")


def _key(heading: str) -> str:
    """Without a unit, as in `Price (EUR/h)` or `hourly_usd`."""
    words = re.findall("[a-z]+", re.sub(r"[(\[].*", "", heading.lower()))
    return "".join(word for word in words if word != "in" and not spelling.currencies_in(word))


def _cell(cells: Sequence[str], at: int | None) -> str:
    return cells[at] if at is not None and at < len(cells) else ""


def _is_remark(cells: Sequence[str]) -> bool:
    """A comment, a total, or a footnote in words. A lone line that starts like a price is no remark."""
    first, *others = [cell for cell in cells if cell]
    return (
        first.startswith("#") or _key(first) in ("total", "sum") or not (others or re.match(r"\S*\d", first))
    )

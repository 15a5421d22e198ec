"""Node prices in a CSV, as a spreadsheet saves it.

Amounts of money and dates, as people and spreadsheets write them. What could mean two things is refused.

Each function raises a ValueError with the value and the mend.
"""

import codecs
import csv
import difflib
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from report.accounting.nodes import capacity_type_named
from report.accounting.prices import Price
from report.errors import ConfigError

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
    if not _INSTANCE_TYPE.fullmatch(name := tidy(text).lower()):
        raise ValueError(
            f"{text!r} is not an instance type; write it as the node's label does, like m6i.xlarge"
        )
    return name


def capacity_type_or_any(text: str) -> str:
    name = tidy(text).lower()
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
        marks = decimal_marks(amounts)
        if not marks and delimiter == "," and not any("," in amount for amount in amounts):
            marks = {"."}  # Plain CSV.
        mark = marks.pop() if len(marks) == 1 else None
        day_first = day_comes_first(_cell(cells, columns.get("valid_from")) for _, cells in rows)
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
            check_currency(currency, self.currency, currency)
        return Price(
            "node",
            instance_type_named(kind),
            capacity_type_or_any(capacity),
            parse_day(day, day_first=self.day_first) if day else None,
            hourly=parse_money(amount, mark=self.mark, currency=self.currency),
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
            cells = [tidy(cell) for cell in row]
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
    for sign in currencies_in(heading):
        check_currency(sign, currency, heading)
    return columns


def _check_titles(titles: Sequence[_Line], heading: str, currency: str) -> None:
    """A title gives the currency or the unit that the price's own heading leaves out."""
    for line, cells in titles:
        title = " ".join(cells)
        if _TITLE_NOT_HOURLY.search(title.lower()) and not re.search(r"hour|/ ?h", heading.lower()):
            raise _LineError(
                line, f"{title!r} is not about the price of one hour; give that, headed `hourly`"
            )
        signs = set(currencies_in(title))
        if len(signs) == 1 and not currencies_in(heading):
            try:
                check_currency(signs.pop(), currency, title)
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
    return "".join(word for word in words if word != "in" and not currencies_in(word))


def _cell(cells: Sequence[str], at: int | None) -> str:
    return cells[at] if at is not None and at < len(cells) else ""


def _is_remark(cells: Sequence[str]) -> bool:
    """A comment, a total, or a footnote in words. A lone line that starts like a price is no remark."""
    first, *others = [cell for cell in cells if cell]
    return (
        first.startswith("#") or _key(first) in ("total", "sum") or not (others or re.match(r"\S*\d", first))
    )


MAX_AMOUNT = 10**9
_SIGNS = {"€": {"EUR"}, "£": {"GBP", "EGP"}, "¥": {"JPY", "CNY"}, "₹": {"INR"}, "₩": {"KRW"}, "US$": {"USD"}}
_SIGNS |= {"R$": {"BRL"}, "A$": {"AUD"}, "C$": {"CAD"}, "KR": {"SEK", "NOK", "DKK", "ISK"}, "ZŁ": {"PLN"}}
_SIGNS |= {"$": {"USD", "CAD", "AUD", "NZD", "SGD", "HKD", "TWD", "MXN", "BRL", "ARS", "CLP", "COP"}}
_SIGN = "|".join([*map(re.escape, sorted(_SIGNS, key=len, reverse=True)), "[A-Z]{3}"])
_AMOUNT = re.compile(
    rf"'?(?P<before>{_SIGN})? ?\+?(?P<number>[0-9.,][0-9.,' ]*?)(?P<power>E[+-]?[0-9]{{1,2}})?"
    rf" ?(?P<after>{_SIGN})?(?: ?(?:/|PER) ?H(?:R|OUR)?)?"
)
_EITHER = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_WITH_MARK = {
    mark: re.compile(rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:[{other}' ][0-9]{{3}})+)(?:[{mark}][0-9]*)?")
    for mark, other in (".,", ",.")
}
_MONTHS = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
_MIDNIGHT = re.compile(r"[T ](?:0?0:00(?::00(?:\.0+)?)?Z?|12:00(?::00)? ?AM)$")


def tidy(text: str) -> str:
    """Without invisible characters, and with plain spaces and digits."""
    plain = unicodedata.normalize("NFKC", text).replace("\u2019", "'")
    return " ".join("".join(c for c in plain if unicodedata.category(c) != "Cf").split())


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """Those that the amounts show beyond doubt."""
    marks = set()
    for parts in filter(None, (_AMOUNT.fullmatch(tidy(text).upper()) for text in texts)):
        if len(fitting := _marks_fitting(parts["number"])) == 1 and fitting[0] in parts["number"]:
            marks.add(fitting[0])
    return marks


def parse_money(text: str, *, mark: str | None, currency: str | None) -> float:
    """`mark` is the decimal mark, if it is known. A currency in the text must be `currency`."""
    parts = _AMOUNT.fullmatch(tidy(text).upper())
    number = parts["number"] if parts else ""
    fitting = _marks_fitting(number)
    if parts is None or not fitting or not any(map(str.isdigit, number)):
        raise ValueError(f"{text!r} is not a price; write a number of 0 or more, like 0.192")
    for sign in filter(None, (parts["before"], parts["after"])):
        check_currency(sign, currency, text)
    if _EITHER.fullmatch(number):
        if mark is None:
            small, large = re.sub("[.,]", ".", number), re.sub("[.,]", "", number)
            raise ValueError(f"{text!r} could be {small} or {large}; write {number}0 or {large}")
        fitting = [mark]
    amount = float(re.sub(f"[^0-9{fitting[0]}]", "", number).replace(",", ".") + (parts["power"] or ""))
    if amount > MAX_AMOUNT:
        raise ValueError(f"{text!r} is above {MAX_AMOUNT:,}; give the price of one hour")
    return amount


def check_currency(sign: str, currency: str | None, text: str) -> None:
    if currency not in _SIGNS.get(sign.upper(), {sign.upper()}):
        raise ValueError(f"{text!r} is not in {currency}; correct it, or the setting `currency`")


def currencies_in(heading: str) -> list[str]:
    """Signs, and the common codes: any three letters might be a word."""
    codes = {code for codes in _SIGNS.values() for code in codes} | {"CHF"}
    words = re.findall(r"[A-Z]*\$|[€£¥₹₩]|[A-Z]+", heading.upper())
    return [word for word in words if word in _SIGNS or word in codes]


def day_comes_first(texts: Iterable[str]) -> bool | None:
    """None unless dates such as 25/03/2026 show one order, and none shows the other."""
    pairs = (re.match(r"([0-9]{1,2})[/-]([0-9]{1,2})[/-]", tidy(text)) for text in texts)
    orders = {int(pair[1]) > 12 for pair in pairs if pair and max(int(pair[1]), int(pair[2])) > 12}
    return orders.pop() if len(orders) == 1 else None


def parse_day(text: str, *, day_first: bool | None = None) -> date:
    plain = _MIDNIGHT.sub("", tidy(text).upper()).lower()
    found = set()
    for year, month, day in _readings(plain, day_first):
        with suppress(ValueError):
            found.add(date(int(year), int(month), int(day)))
    if len(found) > 1:
        raise ValueError(f"{text!r} could be {min(found)} or {max(found)}; write it like one of these")
    if not found or not 1970 < min(found).year < 3000:
        raise ValueError(f"{text!r} is not a day from 1971 to 2999; write it like 2026-03-01")
    return found.pop()


def _marks_fitting(number: str) -> list[str]:
    return [mark for mark, pattern in _WITH_MARK.items() if pattern.fullmatch(number)]


def _readings(text: str, day_first: bool | None) -> list[tuple[str | int, str | int, str | int]]:
    if parts := re.fullmatch(r"([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})", text):
        return [(parts[1], parts[2], parts[3])]
    if parts := re.fullmatch(r"([0-9]{1,2})([-/.])([0-9]{1,2})\2([0-9]{4})", text):
        orders = [True] if parts[2] == "." else [True, False] if day_first is None else [day_first]
        return [
            (parts[4], parts[3], parts[1]) if first else (parts[4], parts[1], parts[3]) for first in orders
        ]
    parts = re.fullmatch(r"(?P<day>[0-9]{1,2})\.?[ -](?P<month>[a-z]{3,9})\.?[ -](?P<year>[0-9]{4})", text)
    parts = parts or re.fullmatch(r"(?P<month>[a-z]{3,9})\.? (?P<day>[0-9]{1,2}),? (?P<year>[0-9]{4})", text)
    months = enumerate(_MONTHS, start=1)
    return [
        (parts["year"], at, parts["day"]) for at, name in months if parts and name.startswith(parts["month"])
    ]

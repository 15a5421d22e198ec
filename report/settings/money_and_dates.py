"""Parse amounts of money and dates as people and spreadsheets write them.

Text that could mean two things is rejected. Each ValueError quotes the text and says what to write instead.
"""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import date

from report.accounting.periods import HOURS_PER_MONTH

MAX_AMOUNT = 10**9
_CURRENCIES_BY_SIGN = {
    "$": {"USD", "CAD", "AUD", "NZD", "SGD", "HKD", "TWD", "MXN", "BRL", "ARS", "CLP", "COP"},
    **{"US$": {"USD"}, "R$": {"BRL"}, "A$": {"AUD"}, "C$": {"CAD"}},
    **{"€": {"EUR"}, "£": {"GBP", "EGP"}, "¥": {"JPY", "CNY"}, "₹": {"INR"}, "₩": {"KRW"}},
    **{"KR": {"SEK", "NOK", "DKK", "ISK"}, "ZŁ": {"PLN"}},
}
_COMMON_CURRENCIES = {"CHF"}.union(*_CURRENCIES_BY_SIGN.values())
_SIGN = "|".join([*map(re.escape, sorted(_CURRENCIES_BY_SIGN, key=len, reverse=True)), "[A-Z]{3}"])
# An amount in upper case, such as `$0.38`, `1.234,50 EUR` or `9.6E-2/H`.
_AMOUNT = re.compile(
    rf"'?(?P<before>{_SIGN})? ?\+?(?P<number>[0-9.,][0-9.,' ]*?)(?P<exponent>E[+-]?[0-9]{{1,2}})?"
    rf" ?(?P<after>{_SIGN})?(?: ?(?:/|PER) ?H(?:R|OUR)?| HOURLY)?"
)
_AMBIGUOUS_NUMBER = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")  # 1,212 is about one, or over a thousand.
_NUMBER_BY_DECIMAL_MARK = {
    mark: re.compile(rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:[{separator}' ][0-9]{{3}})+)(?:[{mark}][0-9]*)?")
    for mark, separator in ((".", ","), (",", "."))
}
_HOURS_BY_UNIT = {
    **dict.fromkeys(("s", "sec", "second"), 1 / 3600),
    **dict.fromkeys(("min", "minute"), 1 / 60),
    **dict.fromkeys(("h", "hr", "hour", "hourly"), 1),
    **dict.fromkeys(("d", "day", "daily"), 24),
    **dict.fromkeys(("week", "weekly"), 7 * 24),
    **dict.fromkeys(("mo", "month", "monthly"), HOURS_PER_MONTH),
    **dict.fromkeys(("yr", "year", "yearly", "annual", "annually"), 12 * HOURS_PER_MONTH),
}
# A unit without its currency, such as `Hrs`, `100 Hours`, `1/Month` or `per node-hour`.
_UNIT = re.compile(
    r"(?:1? ?/|per)? ?(?P<count>[1-9][0-9]{0,5})? ?(?:(?:node|instance|vm)[ -])?(?P<name>[a-z]+?)s?"
)
# These are spelled out because the names in `calendar` follow the locale.
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MIDNIGHT = re.compile(r"[T ](?:0?0:00(?::00(?:\.0+)?)?Z?|12:00(?::00)? ?AM)$")


def normalize_text(text: str) -> str:
    """Remove invisible characters, and make spaces, digits and apostrophes plain."""
    plain = unicodedata.normalize("NFKC", text).replace("\u2019", "'")
    return " ".join("".join(char for char in plain if unicodedata.category(char) != "Cf").split())


def parse_money(text: str, *, decimal_mark: str | None, currency: str | None) -> float:
    """Parse an amount. Pass `decimal_mark` if it is known. A currency in the text must be `currency`."""
    match = _AMOUNT.fullmatch(normalize_text(text).upper())
    number = match["number"] if match else ""
    possible_marks = _possible_decimal_marks(number)
    if match is None or not possible_marks or not any(map(str.isdigit, number)):
        raise ValueError(f"{text!r} is not a price; write a number of 0 or more, like 0.192")
    for sign in filter(None, (match["before"], match["after"])):
        check_currency(sign, currency, text)
    if not _AMBIGUOUS_NUMBER.fullmatch(number):
        decimal_mark = possible_marks[0]
    elif decimal_mark is None:
        small, large = number.replace(",", "."), re.sub("[.,]", "", number)
        raise ValueError(f"{text!r} could be {small} or {large}; write {number}0 or {large}")
    digits = re.sub(f"[^0-9{decimal_mark}]", "", number).replace(",", ".")
    amount = float(digits + (match["exponent"] or ""))
    if amount > MAX_AMOUNT:
        raise ValueError(f"{text!r} is above {MAX_AMOUNT:,}; give the price of one hour")
    return amount


def unit_hours(text: str) -> float | None:
    """Return the hours in a price's unit, such as 100 for `USD/100 Hours`, or None if it is no length of time."""
    plain = normalize_text(text).upper()
    for sign in find_currencies(plain):
        plain = plain.replace(sign, "")
    match = _UNIT.fullmatch(plain.strip().lower())
    hours = _HOURS_BY_UNIT.get(match["name"]) if match else None
    return hours * int(match["count"] or 1) if match and hours else None


def find_decimal_marks(amounts: Iterable[str]) -> set[str]:
    """Return the decimal marks that the amounts show beyond doubt."""
    marks = set()
    for amount in amounts:
        if match := _AMOUNT.fullmatch(normalize_text(amount).upper()):
            possible_marks = _possible_decimal_marks(match["number"])
            if len(possible_marks) == 1 and possible_marks[0] in match["number"]:
                marks.add(possible_marks[0])
    return marks


def find_currencies(text: str) -> list[str]:
    """Return the currency signs and codes in `text`. Only common codes count, since others may be words."""
    words = re.findall(r"[A-Z]*\$|[€£¥₹₩]|[A-Z]+", text.upper())
    return [word for word in words if word in _CURRENCIES_BY_SIGN or word in _COMMON_CURRENCIES]


def check_currency(sign: str, currency: str | None, text: str) -> None:
    """Raise a ValueError if a sign or code, which was found in `text`, cannot stand for `currency`."""
    if currency not in _CURRENCIES_BY_SIGN.get(sign.upper(), {sign.upper()}):
        raise ValueError(f"{text!r} is not in {currency}; correct it, or the setting `currency`")


def parse_day(text: str, *, day_first: bool | None = None) -> date:
    """Parse a date. Pass `day_first` if it is known which way round 01/02/2026 is meant."""
    plain = _MIDNIGHT.sub("", normalize_text(text).upper()).lower()
    days = set()
    for year, month, day in _possible_dates(plain, day_first):
        with suppress(ValueError):
            days.add(date(int(year), int(month), int(day)))
    if len(days) > 1:
        raise ValueError(f"{text!r} could be {min(days)} or {max(days)}; write it like one of these")
    if not days or not 1970 < min(days).year < 3000:
        raise ValueError(f"{text!r} is not a day from 1971 to 2999; write it like 2026-03-01")
    return days.pop()


def parse_month(text: str) -> date:
    """Parse a month, such as `2026-11`, `11/2026` or `Nov 2026`, and return its first day."""
    plain = normalize_text(text)
    if match := re.fullmatch(r"([0-9]{4})[-/. ]([0-9]{1,2})|([0-9]{1,2})[-/. ]([0-9]{4})", plain):
        plain = f"{match[1] or match[4]}-{match[2] or match[3]}-1"
    elif re.fullmatch(r"[A-Za-z]+\.?[ -][0-9]{4}", plain):
        plain = f"1 {plain}"
    with suppress(ValueError):
        if (day := parse_day(plain)).day == 1:
            return day
    raise ValueError(f"{text!r} is not a month; write it like 2026-11")


def is_day_first(dates: Iterable[str]) -> bool | None:
    """Return whether dates such as 25/03/2026 put the day first, or None if they show neither or both."""
    orders = set()
    for text in dates:
        match = re.match(r"([0-9]{1,2})[/-]([0-9]{1,2})[/-]", normalize_text(text))
        if match and max(int(match[1]), int(match[2])) > 12:
            orders.add(int(match[1]) > 12)
    return orders.pop() if len(orders) == 1 else None


def _possible_decimal_marks(number: str) -> list[str]:
    return [mark for mark, pattern in _NUMBER_BY_DECIMAL_MARK.items() if pattern.fullmatch(number)]


def _possible_dates(text: str, day_first: bool | None) -> list[tuple[str, str | int, str]]:
    """Return each year, month and day that the text could mean, whether or not such a date exists."""
    if match := re.fullmatch(r"([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})", text):
        return [(match[1], match[2], match[3])]
    if match := re.fullmatch(r"([0-9]{1,2})([-/.])([0-9]{1,2})\2([0-9]{4})", text):
        first, separator, second, year = match.groups()
        european, american = (year, second, first), (year, first, second)
        if separator == "." or day_first:
            return [european]
        return [european, american] if day_first is None else [american]
    match = re.fullmatch(r"(?P<day>[0-9]{1,2})\.?[ -](?P<month>[a-z]{3,9})\.?[ -](?P<year>[0-9]{4})", text)
    match = match or re.fullmatch(r"(?P<month>[a-z]{3,9})\.? (?P<day>[0-9]{1,2}),? (?P<year>[0-9]{4})", text)
    for month, name in enumerate(_MONTHS, start=1):
        if match and name.startswith(match["month"]):
            return [(match["year"], month, match["day"])]
    return []

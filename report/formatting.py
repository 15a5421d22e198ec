"""Amounts, times and lists as text, the same in pages, emails, messages and the terminal."""

import hashlib
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

UNKNOWN = "unknown"
MAX_KEY_LENGTH = 512  # At 4 bytes a character, this is within the 2,704 that PostgreSQL can index.
_BYTE_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")


def number_text(number: float | None, decimals: int = 3) -> str:
    """Drop trailing zeros. Three decimals show every millicore, so that cores add up as displayed."""
    if number is None:
        return UNKNOWN
    text = f"{number:z,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def fixed_text(amount: float | None, decimals: int = 2) -> str:
    """Keep all decimals, so that a column lines up."""
    return UNKNOWN if amount is None else f"{amount:z,.{decimals}f}"


def money_text(amount: float | None, currency: str | None) -> str:
    return "unpriced" if amount is None else f"{fixed_text(amount)} {currency}"


def hours_text(hours: float | None) -> str:
    """Keep two decimals, except from 1,000 on, where they would only be noise."""
    return fixed_text(hours, 0 if hours and abs(round(hours, 2)) >= 1000 else 2)


def short_hours_text(hours: float | None) -> str:
    """Do the same for a sentence, where trailing zeros line nothing up."""
    return number_text(hours, 0 if hours and abs(hours) >= 1000 else 2)


def signed_text(amount: float | None) -> str:
    return UNKNOWN if amount is None else f"{amount:+z,.2f}" if round(amount, 2) else "0.00"


def bytes_text(amount: float | None) -> str:
    if amount is None:
        return UNKNOWN
    step = min(max(int(abs(amount)).bit_length() - 1, 0) // 10, len(_BYTE_UNITS) - 1)
    return f"{number_text(amount / 1024**step, 2)} {_BYTE_UNITS[step]}"


def percent_text(fraction: float | None) -> str:
    return UNKNOWN if fraction is None else f"{number_text(fraction * 100, 1)}%"


def duration_text(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    minutes, hours, days = int(seconds // 60), int(seconds // 3600), int(seconds // 86400)
    if days:
        return f"{days} d {hours % 24} h"
    if hours:
        return f"{hours} h {minutes % 60} min"
    return f"{minutes} min" if minutes else f"{int(seconds)} s"


@lru_cache(maxsize=256)  # Every row of a period repeats its start and end.
def time_text(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat()[:19] + "Z"  # This is twice as fast as `strftime`.


def count_text(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def singular_or_plural(count: int, singular: str, plural: str) -> str:
    return singular if count == 1 else plural


def join_first(items: Sequence[str], limit: int = 3, total: int = 0) -> str:
    """Join the first items in their given order, and count the rest. `total` also counts those that are not given."""
    rest = max(total, len(items)) - limit
    return ", ".join(items[:limit]) + (f" and {rest:,} more" if rest > 0 else "")


def join_names(names: Iterable[str], limit: int = 3) -> str:
    """Join the first names in alphabetical order, and count the rest."""
    return join_first(sorted(names), limit)


def escape_unprintable(text: str) -> str:
    """Escape control characters, so that a name cannot drive the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def hours_observed_text(observed: float, hours: float) -> str:
    """Round down, so that a period with a gap never reads as fully observed."""
    shown = hours if observed >= hours else int(observed * 10) / 10
    if observed and not shown:
        return f"under 0.1 of {number_text(hours, 2)} hours observed"
    return f"{number_text(shown, 2)} of {number_text(hours, 2)} hours observed"


def change_text(fraction: float | None) -> str:
    return UNKNOWN if fraction is None else f"{round(fraction * 100, 1) + 0:+,.1f}%"


def local_time_text(moment: datetime, zone: str) -> str:
    return moment.astimezone(ZoneInfo(zone)).strftime("%a %Y-%m-%d %H:%M")


def shorten_key(text: str) -> str:
    """Make a name short enough to index, and keep it distinct. An owner's name may be of any length."""
    if len(text) <= MAX_KEY_LENGTH:
        return text
    return f"{text[:200]}...{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:16]}"


def cores_text(cores: float) -> str:
    text = number_text(cores, 1 if cores >= 10 else 3)
    return f"{text} core" + "s" * (text != "1")


def size_text(cores: float | None, memory_bytes: float | None) -> str:
    """Return text like `2 cores and 4 GiB`, without a part that is zero or unknown."""
    parts = [cores_text(cores) if cores else "", bytes_text(memory_bytes) if memory_bytes else ""]
    return " and ".join(filter(None, parts))

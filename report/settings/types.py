"""The kinds of value that settings take, in the ways that people write them."""

import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field


def parse_time(value: object) -> datetime:
    """ISO 8601, to the second. The result is naive if the text names no offset."""
    try:
        moment = datetime.fromisoformat(str(value).strip()).replace(microsecond=0)
    except ValueError:
        raise ValueError(f"{value!r} is not a time; write it like 2026-03-01T12:00:00Z") from None
    if not 1970 <= moment.year < 3000:
        raise ValueError(f"the year {moment.year} is out of range; use one from 1970 to 2999")
    return moment


def _instant(value: object) -> datetime:
    moment = parse_time(value)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    parts = re.fullmatch(r"(\d{1,6}) ?(s|m|min|h)", str(value).strip().lower())
    if parts is None or not int(parts[1]):
        raise ValueError(f"{value!r} is not a duration; write it like 30s, 5m or 1h")
    return timedelta(seconds=int(parts[1]) * {"s": 1, "m": 60, "h": 3600}[parts[2][0]])


def _items(value: object) -> object:
    """A list may be written as one comma-separated text, or in JSON, as a variable needs."""
    if isinstance(value, Path):
        return [str(value)]
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith("["):
        return json.loads(value)
    items = [item.strip() for item in value.split(",") if item.strip()]
    return [] if items == ["none"] else items


def _text(value: object) -> object:
    return str(value) if isinstance(value, Path) else value


def _time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone; use a name such as UTC or Europe/Berlin") from None
    return name


CommaSeparated = BeforeValidator(_items)
Text = Annotated[str, BeforeValidator(_text), Field(min_length=1)]
Duration = Annotated[timedelta, BeforeValidator(_duration)]
Days = Annotated[int, Field(ge=1, le=36500)]
Instant = Annotated[datetime, BeforeValidator(_instant)]
TimeZone = Annotated[str, AfterValidator(_time_zone)]

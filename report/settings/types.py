"""The base model of all settings, and the types of value that several settings share.

A validator raises a ValueError with the cause and the fix. `load.py` adds where the value came from.
"""

import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

_MAX_DURATION = timedelta(hours=999_999)


class SettingsModel(BaseModel):
    """A group of settings, or an entry of one. Its validator is built on first use, for a quick start."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)


def parse_time(value: object) -> datetime:
    """Parse an ISO 8601 time, to the second. The result is naive if the text has no offset."""
    try:
        time = datetime.fromisoformat(str(value).strip()).replace(microsecond=0)
    except ValueError:
        raise ValueError(f"{str(value)!r} is not a time; write it like 2026-03-01T12:00:00Z") from None
    if not 1970 <= time.year < 3000:
        raise ValueError(f"the year {time.year} is out of range; use one from 1970 to 2999")
    return time


def matching(pattern: str, *, example: str) -> AfterValidator:
    """Return a validator that requires the text to match `pattern`."""

    def validate(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"write it like {example}")
        return text

    return AfterValidator(validate)


def parse_utc_time(value: object) -> datetime:
    """Parse an ISO 8601 time, which is in UTC unless it has an offset."""
    time = parse_time(value)
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def parse_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        if not timedelta(seconds=1) <= value <= _MAX_DURATION:
            raise ValueError(
                f"a duration must be at least one second, and at most {_MAX_DURATION.days:,} days"
            )
        return value
    match = re.fullmatch(r"(\d{1,6}) ?(s|m|min|h)", str(value).strip().lower())
    if match is None or not int(match[1]):
        raise ValueError(f"{str(value)!r} is not a duration; write it like 30s, 5m or 1h")
    return timedelta(seconds=int(match[1]) * {"s": 1, "m": 60, "min": 60, "h": 3600}[match[2]])


def _reject_boolean(value: object) -> object:
    if isinstance(value, bool):  # It would count as 1, and `keep_daily_days: yes` would keep one day.
        raise ValueError("it must be a whole number")
    return value


def _split_list(value: object) -> object:
    """Accept a list as comma-separated text or as JSON, since a variable can hold only text."""
    if isinstance(value, Path):
        return [str(value)]
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith("["):
        try:
            return json.loads(value)
        except ValueError:
            raise ValueError('it starts with [ but is not valid JSON; write ["a", "b"] or a,b') from None
    items = [item.strip() for item in value.split(",") if item.strip()]
    return [] if items == ["none"] else items


def _path_to_text(value: object) -> object:
    return str(value) if isinstance(value, Path) else value


def _validate_time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone; use a name such as UTC or Europe/Berlin") from None
    return name


CommaSeparated = BeforeValidator(_split_list)
Text = Annotated[str, BeforeValidator(_path_to_text), Field(min_length=1)]
Duration = Annotated[timedelta, BeforeValidator(parse_duration)]
WholeNumber = Annotated[int, BeforeValidator(_reject_boolean)]
DayCount = Annotated[WholeNumber, Field(ge=1, le=36500)]
UtcTime = Annotated[datetime, BeforeValidator(parse_utc_time)]
TimeZoneName = Annotated[str, AfterValidator(_validate_time_zone)]
AwsRegion = Annotated[str, matching(r"[a-z]+(-[a-z]+)+-\d+", example="eu-west-1")]

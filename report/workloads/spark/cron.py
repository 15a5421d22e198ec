"""Work out when a schedule fires next, in the cron dialect of the Spark operator (robfig/cron v3)."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

_DESCRIPTORS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_SECONDS_PER_UNIT = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = re.compile(r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h)")
_MAX_CLOCK_CHANGE = timedelta(hours=2)


def next_firing(
    schedule: str, *, time_zone: str | None, now: datetime, last_run: datetime | None
) -> datetime | None:
    """Return the next firing, or None if the schedule is invalid or never fires. The default zone is UTC."""
    if zoned := re.fullmatch(r"(?:CRON_)?TZ=(\S*) +(.*)", schedule):
        time_zone, schedule = zoned.groups()
    schedule = schedule.strip()
    try:
        zone = ZoneInfo(time_zone if time_zone and time_zone != "Local" else "UTC")
        if schedule.startswith("@every "):
            interval = _parse_go_duration(schedule.removeprefix("@every "))
            return (max(last_run + interval, now) if last_run else now + interval).astimezone(UTC)
        return _next_match(_to_cronsim_dialect(_DESCRIPTORS.get(schedule, schedule)), zone, now)
    except (CronSimError, ValueError, KeyError, OverflowError, OSError):
        return None


def _parse_go_duration(duration: str) -> timedelta:
    if not duration or _DURATION_PART.sub("", duration):
        raise ValueError("not a Go duration")
    seconds = sum(float(count) * _SECONDS_PER_UNIT[unit] for count, unit in _DURATION_PART.findall(duration))
    return timedelta(seconds=max(int(seconds), 1))


def _to_cronsim_dialect(expression: str) -> str:
    minute, hour, day, month, weekday = expression.upper().replace("?", "*").split()
    if re.search(r"[LW#]", day) or re.search(r"[L#]|(?<!/)7", weekday):
        raise ValueError("not in the operator's dialect")
    # For the operator, `*/n` counts as a restriction, so either day field may match. Its week ends at 6.
    day = re.sub(r"\*/(?!1\b)", "1-31/", day)
    weekday = re.sub(r"(^|,)(\w+)/", r"\1\2-6/", re.sub(r"\*/(?!1\b)", "0-6/", weekday))
    return f"{minute} {hour} {day} {month} {weekday}"


def _next_match(expression: str, zone: ZoneInfo, now: datetime) -> datetime | None:
    """A time that a clock change skips does not fire, and a time that it repeats fires twice."""
    earliest: datetime | None = None
    for wall in CronSim(expression, _wall_time(now, zone) - _MAX_CLOCK_CHANGE):
        if earliest and wall > _wall_time(earliest, zone) + _MAX_CLOCK_CHANGE:
            break
        for fold in (0, 1):
            instant = wall.replace(tzinfo=zone, fold=fold).astimezone(UTC)
            if instant > now and _wall_time(instant, zone) == wall:
                earliest = min(earliest or instant, instant)
    return earliest


def _wall_time(instant: datetime, zone: ZoneInfo) -> datetime:
    return instant.astimezone(zone).replace(tzinfo=None)

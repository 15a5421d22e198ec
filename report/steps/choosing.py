"""Which period `render` is asked for."""

from collections.abc import Sequence
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from report.accounting.periods import Period, PeriodKind, as_seconds, period_at
from report.errors import ConfigError
from report.history.clusters import Cluster
from report.settings.values import parse_time


def last_whole_period(
    kind: PeriodKind, clusters: Sequence[Cluster], zone: ZoneInfo, at: datetime | None
) -> Period:
    """The last one that is over at `at`, or now. A history that does not reach into it gives its own last."""
    period = period_at(kind, as_seconds(at or datetime.now(UTC)), zone).previous
    newest = max((cluster.last_at for cluster in clusters), default=period.start)
    first = min((cluster.first_at for cluster in clusters), default=period.start)
    if at is not None or (period.start <= newest and first < period.end):
        return period
    unfinished = period_at(kind, newest, zone)
    return unfinished if first >= unfinished.start else unfinished.previous


def range_between(since: str, until: str, zone: ZoneInfo) -> Period:
    """A date, or a time without an offset, is read in the database's zone."""
    start, end = _seconds("--since", since, zone), _seconds("--until", until, zone)
    if start >= end:
        raise ConfigError("--until must be after --since; the range leaves out --until itself.")
    return Period("range", start, end, zone)


def _seconds(option: str, text: str, zone: ZoneInfo) -> int:
    try:
        moment = parse_time(text)
    except ValueError as error:
        raise ConfigError(f"Wrong {option}: {error}.") from None
    return as_seconds(moment if moment.tzinfo else moment.replace(tzinfo=zone))

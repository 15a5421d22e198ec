"""What an event asks for."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, get_args

from report.accounting.periods import PERIOD_KINDS, PeriodKind
from report.errors import ConfigError
from report.logs import log
from report.settings.values import parse_time

Step = Literal["run", "snapshot", "report", "check", "mail"]


@dataclass(frozen=True, kw_only=True)
class Request:
    step: Step = "run"
    slot: datetime | None = None  # When the schedule meant it for: the same on a retry, unlike any id.
    cluster: str | None = None
    to: tuple[str, ...] = ()
    period: PeriodKind | None = None


def parse_event(event: object) -> Request:
    """A rule's and Scheduler's events both have `time`. An empty or foreign one asks for a run."""
    if not isinstance(event, Mapping):
        return Request()
    step, period, to = event.get("step", "run"), event.get("period"), event.get("to", [])
    if step not in get_args(Step):
        raise ConfigError(f"The event asks for the step {step!r}. Choose from {', '.join(get_args(Step))}.")
    cluster = event.get("cluster")
    if cluster is not None and (step not in ("snapshot", "check") or not isinstance(cluster, str)):
        raise ConfigError('An event names a cluster like {"step": "snapshot", "cluster": "prod"}.')
    if step != "mail":
        return Request(step=step, slot=_slot(event.get("time")), cluster=cluster)
    to = [to] if isinstance(to, str) else to
    if not (isinstance(to, list) and to and period in (None, *PERIOD_KINDS)):
        raise ConfigError('Write the event like {"step": "mail", "to": "you@example.com", "period": "week"}.')
    return Request(step=step, to=tuple(map(str, to)), period=period)


def _slot(time: object) -> datetime | None:
    if time is None:
        return None
    try:
        moment = parse_time(time)
    except ValueError:
        log.warning("The event's time cannot be read, so a repeat of this event would not be recognised.")
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)

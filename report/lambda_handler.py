"""Do what an event asks for.

What an event asks for.

Stop before Lambda does. Its own kill logs no cause, and leaves a copy of the database on the disk.

CloudWatch metrics as one log line (the embedded metric format), which takes no call and no permission.

The job as a Lambda function: its events, its time limit and its metrics.
"""

import json
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, Literal, get_args

from report.accounting.periods import PERIOD_KINDS, PeriodKind
from report.aws import lambda_function_name, read_secret
from report.errors import CensusError, ConfigError, HistoryError
from report.fleet_job import run_fleet, run_snapshots
from report.logs import log
from report.scheduled import run_scheduled
from report.settings import Settings
from report.settings.load import load_settings
from report.settings.types import parse_time
from report.tables.columns import row_to_dict

Step = Literal["run", "snapshot", "report", "check", "mail"]


@dataclass(frozen=True, kw_only=True)
class Request:
    step: Step = "run"
    slot: datetime | None = None  # When the schedule meant it for: the same on a retry, unlike any id.
    cluster: str | None = None
    to: tuple[str, ...] = ()
    period: PeriodKind | None = None


_JOBS: dict[str, Callable[..., Mapping[str, object]]] = {
    "run": run_scheduled,
    "snapshot": run_snapshots,
    "report": partial(run_fleet, read=False),
}


def invoke(event: object, context: object) -> Mapping[str, object]:
    """Raises on failure, so that Lambda tries again and counts an error."""
    try:
        request = parse_event(event)
        if request.step in _JOBS:
            return _run(request, context)
        with time_limit(context):
            return _check(request) if request.step == "check" else _mail(request)
    except CensusError as error:
        log.error("%s", error)
        raise


def _run(request: Request, context: object) -> Mapping[str, object]:
    started = time.monotonic()
    summary: Mapping[str, object] | None = None
    try:
        with time_limit(context) as deadline:
            summary = _JOBS[request.step](_settings(request.cluster), slot=request.slot, deadline=deadline)
        return summary
    finally:
        log_metrics(summary, seconds=time.monotonic() - started)


def _check(request: Request) -> Mapping[str, object]:
    from report.pipeline.check import check_everything

    checks = list(check_everything(_settings(request.cluster)))
    return {"ok": all(check.status != "failed" for check in checks), "checks": list(map(row_to_dict, checks))}


def _mail(request: Request) -> Mapping[str, object]:
    from report.pipeline.mail import send_trial

    return {"refused": send_trial(_settings(), request.period, request.to)}


def _settings(cluster: str | None = None) -> Settings:
    settings = load_settings({"database": _database_in_secret(), "cluster": cluster})
    if cluster and settings.clusters is None:  # It would rename the one cluster that the function reads.
        raise ConfigError(f"The event names the cluster {cluster!r}. List it in the setting `clusters`.")
    return settings


def _database_in_secret() -> str | None:
    """A function's variables are shown to whoever may describe it, so a database's password is not among them."""
    if not (secret := os.environ.get("DATABASE_SECRET")):
        return None
    url = read_secret(secret, HistoryError)
    if not url.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
        raise HistoryError(
            f"The secret {secret} must hold just a URL, like postgresql://user:password@host/name."
        )
    return url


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


_SHARE_FOR_STARTING_WORK = 2 / 3  # The rest is for storing and publishing what has been read by then.
_SECONDS_TO_STOP = 2


class _TimeIsUp(BaseException):
    """Not an Exception, which a library's retry loop would swallow."""


@contextmanager
def time_limit(context: object) -> Iterator[float | None]:
    """Gives the monotonic time after which no more work should start, and interrupts what runs to the end."""
    remaining = getattr(context, "get_remaining_time_in_millis", None)
    if remaining is None:
        yield None
        return
    seconds = remaining() / 1000 - _SECONDS_TO_STOP
    try:
        if seconds <= 0:
            raise _TimeIsUp
        with _alarm(seconds):
            yield time.monotonic() + seconds * _SHARE_FOR_STARTING_WORK
    except _TimeIsUp:
        raise CensusError(
            "The function's time ran out. The history is whole, and the next run does what is left. "
            "If this recurs, raise its timeout or its memory."
        ) from None


@contextmanager
def _alarm(seconds: float) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread() or not hasattr(signal, "SIGALRM"):
        yield
        return

    def interrupt(*_: object) -> None:
        raise _TimeIsUp

    earlier = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


NAMESPACE = "KubeCensus"


def log_metrics(summary: Mapping[str, Any] | None, *, seconds: float) -> None:
    """`summary` is None for a run that failed. What is unknown is left out."""
    values: dict[str, float | None] = {"Duration": round(seconds, 3), "Failed": int(summary is None)}
    if summary is not None:
        values |= {
            "Pods": summary.get("pod_count"),
            "Partial": int(summary["partial"]),
            "Stored": int(summary["stored"]),
            "RefusedRecipients": len(summary["refused"]) if "refused" in summary else None,
            "MissingClusters": len(summary["failed"]) if "failed" in summary else None,
        }
    known = {name: value for name, value in values.items() if value is not None}
    metrics = [{"Name": name, "Unit": "Seconds" if name == "Duration" else "Count"} for name in known]
    directive = {"Namespace": NAMESPACE, "Dimensions": [["FunctionName"]], "Metrics": metrics}
    header = {"Timestamp": int(time.time() * 1000), "CloudWatchMetrics": [directive]}
    print(
        json.dumps({"_aws": header, "FunctionName": lambda_function_name() or "local", **known}), flush=True
    )

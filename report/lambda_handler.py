"""The job as a Lambda function: its events, its time limit and its metrics."""

import json
import os
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, get_args

from report.accounting.periods import PERIOD_KINDS, PeriodKind
from report.aws import lambda_function_name, read_secret
from report.errors import CensusError, ConfigError, HistoryError
from report.job import Summary, run_job, watch_job
from report.logs import log
from report.pipeline.plan import Step
from report.settings import Settings
from report.settings.load import load_settings
from report.settings.types import parse_time
from report.tables.columns import row_to_dict

EventStep = Literal[Step, "check", "mail", "watch"]
METRICS_NAMESPACE = "KubeCensus"
_TIME_SHARE_FOR_NEW_WORK = 2 / 3  # The rest is for storing and publishing what has been read by then.
_SECONDS_TO_STOP = 2


@dataclass(frozen=True, kw_only=True)
class Event:
    """What an invocation asks for."""

    step: EventStep = "run"
    slot: datetime | None = None  # The scheduled time. Unlike the event's id, it is the same on a retry.
    cluster: str | None = None
    to: tuple[str, ...] = ()
    period: PeriodKind | None = None


class _TimeIsUp(BaseException):
    """It does not derive from Exception, because a library's retry loop would swallow that."""


def invoke(payload: object, context: object) -> Mapping[str, object]:
    """Do what the event asks for. A failure is raised, so that Lambda retries it and counts an error."""
    try:
        event = parse_event(payload)
        if event.step == "check":
            return _check(event, context)
        if event.step == "mail":
            return _mail(event, context)
        if event.step == "watch":
            return _watch(event, context)
        return _run(event.step, event, context)
    except CensusError as error:
        log.error("%s", error)
        raise


def parse_event(payload: object) -> Event:
    """Read an event of EventBridge or of a user. An empty or unknown one asks for a run."""
    if not isinstance(payload, Mapping):
        return Event()
    step, period, to = payload.get("step", "run"), payload.get("period"), payload.get("to", [])
    if step not in get_args(EventStep):
        raise ConfigError(
            f"The event asks for the step {step!r}. Choose from {', '.join(get_args(EventStep))}."
        )
    cluster = payload.get("cluster")
    if cluster is not None and (step not in ("snapshot", "check", "watch") or not isinstance(cluster, str)):
        raise ConfigError('An event names a cluster like {"step": "snapshot", "cluster": "prod"}.')
    if step != "mail":
        return Event(step=step, slot=_parse_slot(payload.get("time")), cluster=cluster)
    to = [to] if isinstance(to, str) else to
    if not (isinstance(to, list) and to and period in (None, *PERIOD_KINDS)):
        raise ConfigError('Write the event like {"step": "mail", "to": "you@example.com", "period": "week"}.')
    return Event(step=step, to=tuple(map(str, to)), period=period)


def _parse_slot(value: object) -> datetime | None:
    if value is None:
        return None
    try:
        moment = parse_time(value)
    except ValueError:
        log.warning("The event's time cannot be read, so a repeat of this event would not be recognised.")
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _run(step: Step, event: Event, context: object) -> Summary:
    started = time.monotonic()
    summary = None
    try:
        with time_limit(context) as deadline:
            summary = run_job(_load_settings(event), step, slot=event.slot, deadline=deadline)
        return summary
    finally:
        _log_metrics(summary, seconds=time.monotonic() - started)


def _watch(event: Event, context: object) -> Mapping[str, object]:
    with time_limit(context) as deadline:
        return watch_job(_load_settings(event), deadline=deadline)


def _check(event: Event, context: object) -> Mapping[str, object]:
    from report.pipeline.check import run_checks  # SQLAlchemy loads only once it is needed.

    with time_limit(context):
        checks = list(run_checks(_load_settings(event)))
    return {"ok": all(check.status != "failed" for check in checks), "checks": list(map(row_to_dict, checks))}


def _mail(event: Event, context: object) -> Mapping[str, object]:
    from report.pipeline.on_demand import send_test_email

    with time_limit(context):
        return {"refused": send_test_email(_load_settings(event), event.period, event.to)}


def _load_settings(event: Event) -> Settings:
    settings = load_settings({"database": _read_database_secret(), "cluster": event.cluster})
    if event.cluster and settings.clusters is None:  # It would rename the function's only cluster.
        raise ConfigError(
            f"The event names the cluster {event.cluster!r}. List it in the setting `clusters`."
        )
    return settings


def _read_database_secret() -> str | None:
    """Return the database's URL from its secret. A variable would show the password to too many people."""
    if not (secret := os.environ.get("DATABASE_SECRET")):
        return None
    url = read_secret(secret, HistoryError)
    if not url.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
        raise HistoryError(
            f"The secret {secret} must hold just a URL, like postgresql://user:password@host/name."
        )
    return url


@contextmanager
def time_limit(context: object) -> Iterator[float | None]:
    """Yield the `time.monotonic()` after which no new work should start, and interrupt work that runs too long.

    Lambda's own timeout would log no cause, and would leave a copy of the database on the disk.
    """
    remaining_millis = getattr(context, "get_remaining_time_in_millis", None)
    if remaining_millis is None:
        yield None
        return
    seconds = remaining_millis() / 1000 - _SECONDS_TO_STOP
    try:
        if seconds <= 0:
            raise _TimeIsUp
        with _alarm(seconds):
            yield time.monotonic() + seconds * _TIME_SHARE_FOR_NEW_WORK
    except _TimeIsUp:
        raise CensusError(
            "The function's time ran out. The history is intact, and the next run does what is left. "
            "If this recurs, raise its timeout or its memory."
        ) from None


@contextmanager
def _alarm(seconds: float) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread() or not hasattr(signal, "SIGALRM"):
        yield
        return

    def interrupt(*_: object) -> None:
        raise _TimeIsUp

    previous_handler = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous_handler)


def _log_metrics(summary: Summary | None, *, seconds: float) -> None:
    """Print one line in CloudWatch's embedded metric format, which needs no API call and no permission.

    `summary` is None for a run that failed. A figure that is unknown is left out.
    """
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
    directive = {"Namespace": METRICS_NAMESPACE, "Dimensions": [["FunctionName"]], "Metrics": metrics}
    header = {"Timestamp": int(time.time() * 1000), "CloudWatchMetrics": [directive]}
    line = {"_aws": header, "FunctionName": lambda_function_name() or "local", **known}
    print(json.dumps(line), flush=True)

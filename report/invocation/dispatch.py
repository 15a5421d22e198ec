"""Do what an event asks for."""

import os
import time
from collections.abc import Callable, Mapping
from functools import partial

from report.aws import read_secret
from report.configuration import load_settings
from report.errors import CensusError, ConfigError, HistoryError
from report.fleet_job import run_fleet, run_snapshots
from report.invocation.event import Request, parse_event
from report.invocation.metrics import log_metrics
from report.invocation.time_limit import time_limit
from report.logs import log
from report.scheduled import run_scheduled
from report.settings import Settings
from report.tables.columns import row_to_dict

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
    from report.steps.checks.everything import check_everything

    checks = list(check_everything(_settings(request.cluster)))
    return {"ok": all(check.status != "failed" for check in checks), "checks": list(map(row_to_dict, checks))}


def _mail(request: Request) -> Mapping[str, object]:
    from report.steps.trial_mail import send_trial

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

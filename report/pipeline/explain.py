"""The work behind `explain`: tell what the history recorded of one workload, without reading any cluster."""

import difflib
from collections.abc import Sequence
from zoneinfo import ZoneInfo

from sqlalchemy import Connection

from report.accounting.periods import DAY, as_datetime, period_containing
from report.errors import ConfigError
from report.formatting import join_first, join_names, local_time_text
from report.history.clusters import Cluster, chosen_clusters
from report.history.db import open_database
from report.history.metadata import read_metadata
from report.history.read.outcomes import read_failures, read_pod_ends, read_workload_names
from report.history.read.runs import read_run_account, read_workload_runs
from report.settings import Settings
from report.tables.pod_account import describe_pods
from report.tables.runs import RecordedRun, RunAccount

_RECENT_DAYS = 7  # A workload without Spark runs is described over this many days.


def explain_workload(settings: Settings, name: str, run_id: str | None) -> RunAccount:
    """Return the account of a run of `name`, which is NAMESPACE/WORKLOAD. Without an id, it is the last run."""
    namespace, _, workload = name.strip().partition("/")  # An Airflow task's workload has a slash of its own.
    if not namespace or not workload:
        raise ConfigError(
            f"Give the workload as NAMESPACE/WORKLOAD, such as etl/orders, and not as {name!r}."
        )
    with open_database(settings.database, create=False) as history, history.read_transaction() as connection:
        zone = read_metadata(connection).zone
        cluster = _find_cluster(connection, settings.cluster, namespace, workload)
        recorded = read_workload_runs(connection, cluster, namespace, workload)
        if not recorded and run_id is None:
            return _describe_without_runs(connection, cluster, namespace, workload, zone)
        run = recorded[-1] if run_id is None else _find_run(recorded, run_id, name)
        account = read_run_account(connection, cluster, recorded, run, zone)
    return account._replace(title=f"{namespace}/{workload}: {account.title} {zone.key}")


def _find_cluster(connection: Connection, chosen: str | None, namespace: str, workload: str) -> Cluster:
    clusters = chosen_clusters(connection, chosen)
    name = f"{namespace}/{workload}"
    names = {cluster.name: read_workload_names(connection, cluster) for cluster in clusters}
    matches = [cluster for cluster in clusters if name in names[cluster.name]]
    if len(matches) > 1:
        raise ConfigError(
            f"{name} is in several clusters ({join_names(cluster.name for cluster in matches)}). "
            "Pick one with --cluster."
        )
    if not matches:
        similar = difflib.get_close_matches(name.lower(), set().union(*names.values()))
        hint = f"Did you mean {' or '.join(similar)}?" if similar else "workload_usage.csv lists the names."
        raise ConfigError(f"The history has no workload {name!r}. {hint}")
    return matches[0]


def _find_run(recorded: Sequence[RecordedRun], wanted: str, name: str) -> RecordedRun:
    """Find a run by its id, by its name, or by the start of its id. Of runs with one name, take the last."""
    for matches in (
        [run for run in recorded if run.run_id == wanted],
        [run for run in recorded if run.name == wanted],
    ):
        if matches:
            return matches[-1]
    matches = [run for run in recorded if wanted and run.run_id.startswith(wanted)]
    if len(matches) == 1:
        return matches[0]
    if not recorded:
        raise ConfigError(f"The history has no Spark runs of {name}. Leave out --run.")
    ids = join_first([run.run_id for run in reversed(matches or recorded)])
    if matches:
        raise ConfigError(
            f"Several runs of {name} have an id that starts with {wanted!r}: {ids}. Give all of it."
        )
    raise ConfigError(f"The history has no run {wanted!r} of {name}. Its latest runs are {ids}.")


def _describe_without_runs(
    connection: Connection, cluster: Cluster, namespace: str, workload: str, zone: ZoneInfo
) -> RunAccount:
    first_day = period_containing("day", cluster.last_at - (_RECENT_DAYS - 1) * DAY, zone)
    since = max(first_day.start, cluster.first_at, cluster.lifetimes_kept_from)
    start, end = as_datetime(since), as_datetime(cluster.last_at + 1)
    failures = [
        row
        for row in read_failures(connection, cluster, since, cluster.last_at + 1)
        if (row.namespace, row.workload) == (namespace, workload)
    ]
    span = f"{local_time_text(start, zone.key)} to {local_time_text(end, zone.key)} {zone.key}"
    return RunAccount(
        f"{namespace}/{workload} has no Spark runs in the history, so this covers its pods from {span}",
        describe_pods(read_pod_ends(connection, cluster, namespace, workload, since), failures),
    )

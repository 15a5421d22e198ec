"""Read the waits and lost executors of Spark runs, and the failures of containers. The SQL is in outcomes.sql."""

from collections.abc import Collection
from functools import partial

from sqlalchemy import Connection, func, select, text

from report.accounting.lifetimes import OPEN
from report.accounting.periods import as_datetime
from report.history.clusters import Cluster
from report.history.schema import owners, pod_lifetimes
from report.history.views import load_macros
from report.tables.period import ContainerFailureRow
from report.tables.pod_account import PodEnds
from report.tables.runs import RunOutcome


def read_run_outcomes(connection: Connection, row_ids: Collection[int]) -> dict[int, RunOutcome]:
    """Return the outcome of each of these runs of which any is recorded."""
    if not row_ids:
        return {}
    # Ids follow time, so their range is read much faster than a list of them.
    in_range = f"BETWEEN {min(row_ids):d} AND {max(row_ids):d}"
    outcomes = load_macros(connection.dialect.name, "outcomes.sql").run_outcomes(in_range)
    query = text(f"SELECT run_id, {', '.join(RunOutcome.__struct_fields__)} FROM ({outcomes}) AS outcome")
    return {key: RunOutcome(*cells) for key, *cells in connection.execute(query) if key in row_ids}


def read_failures(
    connection: Connection, cluster: Cluster, start: int, end: int, *, final: bool = False
) -> list[ContainerFailureRow]:
    """Read a row for each container of a workload that failed on the days from `start` to `end`."""
    query = text(load_macros(connection.dialect.name, "outcomes.sql").failures_by_container())
    found = connection.execute(query, {"cluster_id": cluster.id, "start": start, "end": end}).mappings()
    build_row = partial(
        ContainerFailureRow,
        period_start=as_datetime(start),
        period_end=as_datetime(end),
        final=final,
        cluster=cluster.name,
    )
    rows = (build_row(**row) for row in found)
    return sorted(
        rows,
        key=lambda row: (
            row.namespace,
            row.workload,
            row.workload_kind,
            row.container,
            row.role or "",
            row.team,
        ),
    )


def read_workload_names(connection: Connection, cluster: Cluster) -> set[str]:
    """Return every workload that the cluster has had, as NAMESPACE/WORKLOAD."""
    query = select(owners.c.namespace, owners.c.workload).filter_by(cluster_id=cluster.id)
    return {f"{namespace}/{workload}" for namespace, workload in connection.execute(query)}


def read_pod_ends(
    connection: Connection, cluster: Cluster, namespace: str, workload: str, since: int
) -> PodEnds:
    """Count the workload's pods since a time by why they ended, and find their longest wait."""
    pods = pod_lifetimes.c
    owner_ids = select(owners.c.id).filter_by(cluster_id=cluster.id, namespace=namespace, workload=workload)
    recent = pods.cluster_id == cluster.id, pods.ended_at >= since, pods.owner_id.in_(owner_ids)
    count, wait = connection.execute(
        select(func.count(pods.uid.distinct()), func.max(pods.pending_seconds)).where(*recent)
    ).one()
    by_reason = (
        select(pods.end_reason, func.count()).where(*recent, pods.ended_at < OPEN).group_by(pods.end_reason)
    )
    return PodEnds(count, wait, dict(connection.execute(by_reason).all()))

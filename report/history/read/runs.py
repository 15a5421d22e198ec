"""Read Spark runs with what their accounts need: costs, earlier runs to compare with, outcomes and pods."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from zoneinfo import ZoneInfo

from sqlalchemy import ColumnElement, Connection, select

from report.accounting.lifetimes import OPEN
from report.accounting.periods import DAY, Period, period_containing
from report.accounting.statement import MICROCENTS_PER_CENT
from report.history.billing_config import read_pricing_config
from report.history.clusters import Cluster
from report.history.read.costs import PeriodSources, find_sources, read_cluster_usage
from report.history.schema import node_classes, node_lifetimes, nodes, owners, pod_lifetimes, runs
from report.history.sql import batches
from report.iterables import group_by
from report.tables.period import SparkApplicationRow
from report.tables.period.cost_allocation import ClusterUsage, CostAllocation
from report.tables.period.spark import build_application_rows, review_application
from report.tables.runs import USUAL_RUN_COUNT, RecordedRun, RunAccount, RunPod, WorkloadRuns
from report.tables.runs.account import Narrator

# A period's runs are compared with runs from this far back at most, since each day's costs take time to read.
_LOOKBACK = 14 * DAY
_COLUMNS = (
    "id",
    "namespace",
    "name",
    "run_id",
    "state",
    "started_at",
    "ended_at",
    "cr_uid",
    "attempt",
    "retried",
    "end_recorded",
    "driver_unbound_seconds",
    "executor_unbound_seconds",
)


def read_applications(
    connection: Connection, sources: PeriodSources, allocation: CostAllocation, zone: ZoneInfo
) -> list[SparkApplicationRow]:
    """Read a row for each Spark application that ran in the period, with the accounts of its worst runs."""
    cluster, start, end = sources.cluster, sources.start, sources.end
    earliest = min(max(start - _LOOKBACK, cluster.lifetimes_kept_from), start)
    recorded = _read_runs(
        connection,
        cluster,
        runs.c.ended_at >= earliest,
        runs.c.started_at.between(sources.runs_from, end - 1),
    )
    workloads = []
    for group in group_by(recorded, lambda run: (run.namespace, run.workload)).values():
        if current := [run for run in group if run.ended_at > start or run.started_at >= start]:
            workloads.append((_with_usual_runs(group, current[0]), current))
    if not workloads:
        return []
    since = min(max(min(group[0].started_at for group, _ in workloads), earliest), start)
    usages = [allocation.usage, *_read_usage(connection, cluster, since, start, zone)]
    _add_costs((run for group, _ in workloads for run in group), usages, cluster, since, end)

    outcomes = allocation.details.outcomes
    reviews = [review_application(WorkloadRuns(group), current, outcomes) for group, current in workloads]
    told = [run for review in reviews for run in review.told_runs]
    narrator = _build_narrator(connection, cluster, told, zone)
    return build_application_rows(allocation, reviews, narrator)


def read_workload_runs(
    connection: Connection, cluster: Cluster, namespace: str, workload: str
) -> list[RecordedRun]:
    """Read all of a workload's runs, in the order of their starts and without their costs."""
    return _read_runs(connection, cluster, owners.c.namespace == namespace, owners.c.workload == workload)


def read_run_account(
    connection: Connection,
    cluster: Cluster,
    recorded: Sequence[RecordedRun],
    run: RecordedRun,
    zone: ZoneInfo,
) -> RunAccount:
    """Read the account of one of a workload's runs."""
    needed = _with_usual_runs(recorded[: recorded.index(run) + 2 * USUAL_RUN_COUNT], run)
    since = max(needed[0].started_at, cluster.lifetimes_kept_from)
    last_end = min(max(each.ended_at for each in needed), cluster.last_at)
    until = period_containing("day", last_end, zone).end
    _add_costs(needed, _read_usage(connection, cluster, since, until, zone), cluster, since, until)
    workload = WorkloadRuns(needed)
    narrator = _build_narrator(connection, cluster, [run, *workload.earlier_attempts(run)], zone)
    return narrator.account(run, workload)


def _read_runs(
    connection: Connection, cluster: Cluster, *conditions: ColumnElement[bool]
) -> list[RecordedRun]:
    """Read the cluster's runs that meet the conditions, in the order of their starts and without their costs."""
    query = select(*runs.c[_COLUMNS], owners.c.workload).join_from(
        runs, owners, owners.c.id == runs.c.owner_id
    )
    rows = connection.execute(query.where(runs.c.cluster_id == cluster.id, *conditions)).mappings()
    return sorted((RecordedRun(**row) for row in rows), key=lambda run: (run.started_at, run.id))


def _with_usual_runs(recorded: Sequence[RecordedRun], first: RecordedRun) -> list[RecordedRun]:
    """Drop a workload's runs that are too old to matter for `first` or any later run."""
    earlier = [index for index, run in enumerate(recorded[: recorded.index(first)]) if run.can_be_usual]
    return list(recorded[earlier[-USUAL_RUN_COUNT] if len(earlier) >= USUAL_RUN_COUNT else 0 :])


def _read_usage(
    connection: Connection, cluster: Cluster, since: int, until: int, zone: ZoneInfo
) -> list[ClusterUsage]:
    """Read the costs of a span of time, or nothing if it is empty. It begins at midnight, as a report's rates do."""
    if since >= until:
        return []
    start = max(period_containing("day", since, zone).start, cluster.lifetimes_kept_from)
    sources = find_sources(connection, cluster, Period("range", start, until, zone))
    return [read_cluster_usage(connection, sources, with_runs=True)]


def _add_costs(
    recorded: Iterable[RecordedRun], usages: Sequence[ClusterUsage], cluster: Cluster, since: int, until: int
) -> None:
    """Fill in each run's duration, hours and cost. Together, the usages cover the time between the bounds."""
    parts = defaultdict(list)
    for usage in usages:
        for by_run in usage.runs.values():
            for row_id, direct in by_run.items():
                parts[row_id].append(direct)
    counted_from, counted_until = (
        max(since, cluster.first_whole_at or OPEN),
        min(until, cluster.last_whole_at or 0),
    )
    for run in recorded:
        costs = [part.cost for part in parts[run.id] if part.cost is not None and part.fully_priced]
        run.seconds = max(min(run.ended_at, until, cluster.last_at) - run.started_at, 0)
        run.core_hours = sum(part.hours.cpu_core_hours for part in parts[run.id])
        run.estimated_core_hours = sum(part.hours.cpu_core_hours_estimated for part in parts[run.id])
        run.cost = (
            sum(costs) / MICROCENTS_PER_CENT / 100 if costs and len(costs) == len(parts[run.id]) else None
        )
        run.is_cut = run.started_at < counted_from or run.ended_at > counted_until


def _build_narrator(
    connection: Connection,
    cluster: Cluster,
    told: Collection[RecordedRun],
    zone: ZoneInfo,
) -> Narrator:
    """Read the pods of the runs whose accounts are to be told."""
    pricing = read_pricing_config(connection, cluster.id)
    currency = pricing.currency if pricing else None
    return Narrator(pods=_read_pods(connection, cluster, told), currency=currency, zone=zone)


def _read_pods(
    connection: Connection, cluster: Cluster, told: Collection[RecordedRun]
) -> Mapping[int, Sequence[RunPod]]:
    since = min((run.started_at for run in told), default=OPEN)
    node_ends = select(node_lifetimes.c.node_id, node_lifetimes.c.ended_at).where(
        node_lifetimes.c.cluster_id == cluster.id, node_lifetimes.c.ended_at.between(since, OPEN - 1)
    )
    ends_by_node = group_by(connection.execute(node_ends), lambda row: row.node_id)
    query = (
        select(pod_lifetimes, nodes.c.node, node_classes.c.pool)
        .join_from(pod_lifetimes, nodes, nodes.c.id == pod_lifetimes.c.node_id)
        .join(node_classes, node_classes.c.id == nodes.c.class_id)
    )
    pods: dict[int, dict[object, RunPod]] = defaultdict(dict)
    for batch in batches({run.id for run in told}):
        for row in sorted(connection.execute(query.where(pod_lifetimes.c.run_id.in_(batch)))):
            ends = (node.ended_at for node in ends_by_node.get(row.node_id, ()))
            # A pod that was resized has several lifetimes. Its wait is in the first, and its end in the last.
            earlier = pods[row.run_id].get(row.uid)
            pods[row.run_id][row.uid or row.id] = RunPod(
                role=row.role,
                node=row.node,
                pool=row.pool,
                pending_seconds=(earlier or row).pending_seconds,
                ended_at=row.ended_at,
                end_estimated=row.end_estimated,
                end_reason=row.end_reason if row.ended_at != OPEN else None,
                node_ended_at=next((end for end in ends if row.started_at < end <= row.ended_at), None),
            )
    return {row_id: list(by_uid.values()) for row_id, by_uid in pods.items()}

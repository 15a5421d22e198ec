"""Match the stored bill to each cluster's days, and store the result where the cost SQL reads it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, Table, select, text

from report.accounting.bill import BilledDay, Day, Stay, match_bill, pool_costs
from report.accounting.periods import DAY, period_containing
from report.history import schema
from report.history.aws.bills import read_months
from report.history.aws.daily_rows import DailyUpdate
from report.history.aws.identities import read_stays, restatable_from
from report.history.clusters import Cluster, all_clusters, lock_cluster
from report.history.metadata import read_metadata
from report.history.sql import lock
from report.history.views import load_macros
from report.iterables import group_by

_REASON = "AWS's bill has arrived or was restated."
_COST_TABLES = (schema.billed_days, schema.billed_nodes, schema.billed_volumes, schema.billed_items)


class _Due(NamedTuple):
    """The days to match are those from `since` on. Those before `sealed_until` need it for the last time."""

    clusters: Sequence[Cluster]
    currency: str
    since: int
    sealed_until: int


class _Totals(NamedTuple):
    """The seconds of each node class and the GiB-seconds of each storage class, for each day's id."""

    nodes: Mapping[int, Mapping[int, float]]
    volumes: Mapping[int, Mapping[str, float]]


def needs_matching(connection: Connection) -> bool:
    """Return whether `match_stored_bill` would change anything."""
    due = _find_due(connection, all_clusters(connection))
    return due is not None and (due.since < due.sealed_until or bool(_match(connection, due)))


def match_stored_bill(connection: Connection) -> None:
    """Match the days of newly stored months, and those that were not sealed when they were last matched."""
    lock(connection, "bill")
    clusters = [lock_cluster(connection, cluster) for cluster in all_clusters(connection)]
    if due := _find_due(connection, clusters):
        _match(connection, due).store(reason=_REASON)
        connection.execute(schema.bill_months.update().values(matched_until=due.sealed_until))


def _find_due(connection: Connection, clusters: Sequence[Cluster]) -> _Due | None:
    stored = connection.execute(select(*schema.bill_months.c["matched_until", "currency"])).all()
    if not stored or not clusters:
        return None
    matched_until, currency = min(stored)
    now, zone = max(cluster.last_at for cluster in clusters), read_metadata(connection).zone
    unsealed = (cluster.sealed_until for cluster in clusters if cluster.sealed_until <= cluster.last_at)
    sealed_until = min(unsealed, default=period_containing("day", now, zone).start)
    since = max(min(matched_until, sealed_until), restatable_from(now, zone))
    return _Due(clusters, currency, period_containing("day", since, zone).start, sealed_until)


def _match(connection: Connection, due: _Due) -> DailyUpdate:
    clusters, currency, since, _ = due
    # A day must come out the same whether it is matched alone or with its month, so earlier days are read too.
    months = read_months(connection, since=since - DAY)
    earliest = min((min(month.start, line.start) for month in months for line in month.lines), default=since)
    rows = _read_days(connection, clusters, since=min(earliest, since) - DAY)
    days = _counted_days(rows, clusters)
    names = dict(read_stays(connection, days))
    # A history that was rewound can reach back to days whose identities are pruned. Those keep what they have.
    identified = {stay.day.id for stay in names}
    pruned = set(connection.scalars(select(schema.billed_nodes.c.day_id).distinct())) - identified
    replaced = [row for row in rows if row.starts_at >= since and not (row.sealed and row.id in pruned)]
    totals = _read_totals(connection, min((row.id for row in replaced), default=0))
    unidentified = totals.nodes.keys() - {stay.day.id for stay in names if isinstance(stay.group, int)}
    billed = match_bill(months, list(days.values()), names, unidentified=unidentified)
    wanted = {days[row.id]: billed[days[row.id]] for row in replaced if days[row.id] in billed}
    return DailyUpdate(connection, replaced, _build_rows(connection, wanted, names, totals, currency))


def _read_days(connection: Connection, clusters: Sequence[Cluster], *, since: int) -> list[Row[Any]]:
    kept_from = {cluster.id: cluster.daily_kept_from for cluster in clusters}
    rows = connection.execute(select(schema.days).where(schema.days.c.ends_at > since))
    return [row for row in rows if row.cluster_id in kept_from and row.starts_at >= kept_from[row.cluster_id]]


def _counted_days(rows: Iterable[Row[Any]], clusters: Sequence[Cluster]) -> dict[int, Day]:
    counted = {
        cluster.id: (cluster.first_whole_at or cluster.first_at, cluster.nodes_whole_at or 0)
        for cluster in clusters
    }
    return {
        row.id: Day(row.id, row.cluster_id, row.starts_at, row.ends_at, *counted[row.cluster_id])
        for row in rows
    }


def _build_rows(
    connection: Connection,
    billed: Mapping[Day, BilledDay],
    names: Mapping[Stay, str],
    totals: _Totals,
    currency: str,
) -> dict[Table, list[tuple[Any, ...]]]:
    classes = {row.id: row for row in connection.execute(select(schema.node_classes))}
    node_stays = defaultdict(list)
    for stay in names:
        if isinstance(stay.group, int):
            node_stays[stay.day].append(stay)

    costs: dict[Table, list[tuple[Any, ...]]] = {table: [] for table in _COST_TABLES}
    unbilled = []
    for day, cost in billed.items():
        node_seconds, pooled = totals.nodes[day.id], _pool_like_nodes(cost.instances, classes)
        costs[schema.billed_days].append((day.id, float(cost.unallocated)))
        costs[schema.billed_nodes] += _sum_by_group(day, pooled, cost.lacking, node_seconds)
        costs[schema.billed_volumes] += _sum_by_group(day, cost.volumes, cost.lacking, totals.volumes[day.id])
        costs[schema.billed_items] += [(day.id, *item) for item in cost.items.items() if item[1]]
        unbilled += _unbilled_nodes(day, node_stays[day], cost, names, sum(node_seconds.values()))
    in_currency = {table: [(*row, currency) for row in rows] for table, rows in costs.items()}
    return in_currency | {schema.unbilled_nodes: unbilled}


def _read_totals(connection: Connection, first_day_id: int) -> _Totals:
    sql = load_macros(connection.dialect.name, "identities.sql")
    totals: list[dict[int, dict[Any, float]]] = []
    for query in (sql.node_totals(), sql.volume_totals()):
        totals.append(defaultdict(dict))
        for day_id, group, amount in connection.execute(text(query), {"first_id": first_day_id}):
            totals[-1][day_id][group] = float(amount)
    return _Totals(*totals)


def _pool_like_nodes(costs: Mapping[Stay, float], classes: Mapping[Any, Row[Any]]) -> dict[Stay, float]:
    """Pool the classes that differ only in zone or in allocatable memory, as nodes of one type do by a few KiB."""
    pools = defaultdict(list)
    for stay, cost in costs.items():
        row = classes[stay.group]
        key = row.pool, row.instance_type, row.capacity_type, row.os, row.cpu_allocatable_millis
        pools[key].append((stay, cost))
    return {stay: cost for pool in pools.values() for stay, cost in pool_costs(pool).items()}


def _sum_by_group(
    day: Day, costs: Mapping[Stay, float], lacking: Mapping[Stay, float], totals: Mapping[Any, float]
) -> Iterator[tuple[Any, ...]]:
    """Yield each group's cost, with the part of its total that the bill lacks."""
    groups = group_by(costs, lambda stay: stay.group)
    for group, stays in groups.items():
        unbilled = round(totals.get(group, 0) - sum(stay.seconds - lacking.get(stay, 0) for stay in stays), 2)
        yield day.id, group, sum(costs[stay] for stay in stays), max(unbilled, 0.0)


def _unbilled_nodes(
    day: Day, stays: Sequence[Stay], cost: BilledDay, names: Mapping[Stay, str], node_seconds: float
) -> list[tuple[Any, ...]]:
    """Return the nodes' time that the bill lacks. One row without a name stands for all that have no instance ID."""
    seconds: dict[tuple[str, str], float] = defaultdict(float)
    for stay in stays:
        lacking = cost.lacking.get(stay, 0) if stay in cost.instances else stay.seconds
        seconds[stay.resource, names[stay]] += lacking
    seconds["", ""] = node_seconds - sum(stay.seconds for stay in stays)
    return [(day.id, *node, round(amount)) for node, amount in seconds.items() if amount >= 1]

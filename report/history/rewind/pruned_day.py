"""Keep the hours of a sealed day that is opened again, although some of its lifetimes have been pruned.

A snapshot from the future prunes every lifetime that has ended. Their hours are still in the day's sealed figures,
as what the remaining lifetimes do not account for. Nameless lifetimes stand in for them from then on.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, Table, select, text

from report.accounting.size import Size
from report.history import schema
from report.history.sql import insert_all
from report.history.views import FARGATE, load_macros
from report.history.write.dimensions import DimensionTables

_Figures = dict[tuple[int, ...], dict[str, float]]


class PrunedHours(NamedTuple):
    """The resource-seconds that only a day's sealed figures still hold."""

    pods: _Figures  # By owner and node class.
    nodes: _Figures  # By node class.


class _Amounts(NamedTuple):
    """The resource-seconds of pods. A Fargate pod is billed for what was provisioned, and not for its requests."""

    cpu: int
    memory: int
    gpu: int
    provisioned_cpu: int
    provisioned_memory: int


class _Host(NamedTuple):
    """A node for the time that it ran, with the millicore-seconds and byte-seconds that no pod held."""

    node_id: int
    start: int
    end: int
    free: list[float]


def read_pruned_hours(connection: Connection, day: Row[Any], *, share: float) -> PrunedHours:
    """Return a `share` of what the day's lifetimes no longer account for. Call this before they are cut."""
    sql = load_macros(connection.dialect.name, "seconds.sql")
    this_day = f"SELECT * FROM census_days WHERE id = {day.id:d}"
    usage = sql.sum_pod_seconds(sql.pod_seconds(this_day), by_run=False)
    return PrunedHours(
        pods=_subtract(connection, schema.daily_usage, day, usage, share),
        nodes=_subtract(connection, schema.daily_nodes, day, sql.node_seconds(this_day), share),
    )


def restore_pruned_hours(
    connection: Connection, cluster_id: int, hours: PrunedHours, start: int, end: int
) -> None:
    """Store lifetimes between `start` and `end` that add up to these hours. Call this after the cut."""
    _restore_nodes(connection, cluster_id, hours.nodes, start, end)
    dimensions = DimensionTables(connection, cluster_id)
    hosts = _read_hosts(connection, cluster_id, start, end)
    no_node = _Host(dimensions.unlisted_node_ids([""])[""], start, end, free=[])
    rows = []
    for (owner_id, class_id), figures in hours.pods.items():
        names = ("cpu_milli_seconds", "memory_mib_seconds", "gpu_seconds", "cpu_billed", "memory_billed")
        units = (1, schema.MIB, 1, class_id == FARGATE, (class_id == FARGATE) * schema.MIB)
        total = _Amounts._make(round(figures[name] * unit) for name, unit in zip(names, units, strict=True))
        observed = 1 - figures["cpu_milli_seconds_estimated"] / (figures["cpu_milli_seconds"] or 1)
        for host, amounts in _place(total, hosts[class_id] or [no_node]):
            # Sizes are whole numbers, so what a division leaves over is held for one second.
            means = _Amounts._make(amount // (host.end - host.start) for amount in amounts)
            rests = _Amounts._make(amount % (host.end - host.start) for amount in amounts)
            keys = {"cluster_id": cluster_id, "owner_id": owner_id, "node_id": host.node_id}
            rows += [
                keys | _size_ids(dimensions, size, class_id) | _times(host.start, until, observed)
                for size, until in ((means, host.end), (rests, host.start + 1))
                if any(size)
            ]
    insert_all(connection, schema.pod_lifetimes, rows)


def _subtract(connection: Connection, sealed: Table, day: Row[Any], remaining: str, share: float) -> _Figures:
    keys = [column.name for column in sealed.primary_key][1:]
    names = [column.name for column in sealed.c if not column.primary_key]
    requested = dict(zip(schema.BILLED, schema.SECONDS, strict=False))  # A billed figure is NULL where equal.
    figures: _Figures = defaultdict(lambda: dict.fromkeys(names, 0.0))
    for sign, query in ((share, select(sealed).filter_by(day_id=day.id)), (-share, text(remaining))):
        for row in connection.execute(query).mappings():
            for name in names:
                value = row[requested[name]] if name in requested and row[name] is None else row[name]
                figures[tuple(row[key] for key in keys)][name] += sign * float(value or 0)
    return {key: {name: max(value, 0) for name, value in row.items()} for key, row in figures.items()}


def _restore_nodes(connection: Connection, cluster_id: int, nodes: _Figures, start: int, end: int) -> None:
    lifetimes: dict[str, dict[str, Any]] = {}
    node_rows = {}
    for (class_id,), figures in nodes.items():
        count, rest = divmod(round(figures["seconds"]), end - start)
        for until in [end] * count + ([start + rest] if rest else []):
            name = f"(pruned node {len(lifetimes) + 1})"
            node_rows[name] = dict.fromkeys(schema.nodes.c.keys()) | {"node": name, "class_id": class_id}
            lifetimes[name] = _times(start, until, 1 - figures["seconds_estimated"] / figures["seconds"])
    ids = DimensionTables(connection, cluster_id).ids(schema.nodes, node_rows)
    rows = (
        {"cluster_id": cluster_id, "uid": name, "node_id": ids[name]} | row for name, row in lifetimes.items()
    )
    insert_all(connection, schema.node_lifetimes, rows)


def _read_hosts(connection: Connection, cluster_id: int, start: int, end: int) -> dict[int, list[_Host]]:
    """Return the nodes that ran between two times, by class."""
    bounds = {"cluster_id": cluster_id, "since": start, "until": end}
    within = "cluster_id = :cluster_id AND counted_from < :until AND counted_until > :since"
    held: dict[int, list[float]] = defaultdict(lambda: [0, 0])
    pods = f"SELECT node_id, counted_from, counted_until, cpu_millis, memory_mib FROM census_pod_spans WHERE {within}"
    for node_id, since, until, cpu, memory in connection.execute(text(pods), bounds):
        seconds = max(min(until, end) - max(since, start), 0)
        held[node_id][0] += (cpu or 0) * seconds
        held[node_id][1] += (memory or 0) * schema.MIB * seconds
    nodes = f"""
        SELECT class_id, node_id, counted_from, counted_until, cpu_allocatable_millis, memory_allocatable_bytes
        FROM (SELECT * FROM census_node_spans WHERE {within} AND counted_from < counted_until) AS span
        JOIN census_nodes AS node ON node.id = node_id JOIN census_node_classes AS class ON class.id = class_id"""
    hosts = defaultdict(list)
    for class_id, node_id, since, until, *offers in connection.execute(text(nodes), bounds):
        since, until = max(since, start), min(until, end)
        free = [
            (offer or 0) * (until - since) - taken for offer, taken in zip(offers, held[node_id], strict=True)
        ]
        hosts[class_id].append(_Host(node_id, since, until, free))
    return hosts


def _place(amounts: _Amounts, hosts: list[_Host]) -> Iterator[tuple[_Host, _Amounts]]:
    """Spread pods over a class's nodes. Pods that overfill a node would be billed for less than they were."""
    for host in hosts[:-1]:
        needs = zip(host.free, (amounts.cpu, amounts.memory), strict=True)
        fraction = min([1, *(max(free, 0) / need for free, need in needs if need)])
        part = _Amounts._make(min(int(amount * fraction), amount) for amount in amounts)
        host.free[:] = host.free[0] - part.cpu, host.free[1] - part.memory
        amounts = _Amounts._make(amount - taken for amount, taken in zip(amounts, part, strict=True))
        yield host, part
    yield hosts[-1], amounts


def _size_ids(dimensions: DimensionTables, amounts: _Amounts, class_id: int) -> dict[str, int | None]:
    requests = {"cpu": amounts.cpu, "memory": amounts.memory, "nvidia.com/gpu": amounts.gpu}
    size = Size.from_amounts(requests=requests, limits={})
    provisioned = Size(
        cpu_request_millis=amounts.provisioned_cpu, memory_request_bytes=amounts.provisioned_memory
    )
    ids = dimensions.size_ids([size, provisioned])
    return {"size_id": ids[size], "provisioned_size_id": ids[provisioned] if class_id == FARGATE else None}


def _times(start: int, end: int, observed: float) -> dict[str, Any]:
    seen_at = start + round((end - start) * max(observed, 0))
    return {
        "started_at": start,
        "sure_from": start,
        "seen_at": seen_at,
        "ended_at": end,
        "end_estimated": False,
    }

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
_NODE_NAME = "(pruned nodes {class_id})"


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


def read_pruned_hours(connection: Connection, day: Row[Any], *, share: float) -> PrunedHours:
    """Return a `share` of what the day's lifetimes no longer account for. Call this before they are cut."""
    sql, this_day = load_macros(connection.dialect.name, "seconds.sql"), _select_day(day)
    usage = sql.sum_pod_seconds(sql.pod_seconds(this_day), by_run=False)
    return PrunedHours(
        pods=_subtract(connection, schema.daily_usage, day, usage, share),
        nodes=_subtract(connection, schema.daily_nodes, day, sql.node_seconds(this_day), share),
    )


def restore_pruned_hours(
    connection: Connection, day: Row[Any], hours: PrunedHours, start: int, end: int
) -> None:
    """Store lifetimes between `start` and `end` that add up to these hours. Call this after the cut."""
    _restore_nodes(connection, day.cluster_id, hours.nodes, start, end)
    dimensions = DimensionTables(connection, day.cluster_id)
    free = _free_room(connection, day)
    no_node_id = dimensions.unlisted_node_ids([""])[""]
    rows = []
    for (owner_id, class_id), figures in hours.pods.items():
        names = ("cpu_milli_seconds", "memory_mib_seconds", "gpu_seconds", "cpu_billed", "memory_billed")
        units = (1, schema.MIB, 1, class_id == FARGATE, (class_id == FARGATE) * schema.MIB)
        total = _Amounts._make(round(figures[name] * unit) for name, unit in zip(names, units, strict=True))
        observed = 1 - figures["cpu_milli_seconds_estimated"] / (figures["cpu_milli_seconds"] or 1)
        for node_id, amounts in _place(total, free[class_id], no_node_id):
            # Sizes are whole numbers, so what a division leaves over is held for one second.
            means, rests = map(
                _Amounts._make, zip(*(divmod(part, end - start) for part in amounts), strict=True)
            )
            for size, until in ((means, end), (rests, start + 1)):
                if any(size):
                    keys = {"cluster_id": day.cluster_id, "owner_id": owner_id, "node_id": node_id}
                    rows.append(keys | _size_ids(dimensions, size, class_id) | _times(start, until, observed))
    insert_all(connection, schema.pod_lifetimes, rows)


def _select_day(day: Row[Any]) -> str:
    return f"SELECT * FROM census_days WHERE id = {day.id:d}"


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
    """Give all pruned nodes of a class one name, so that their pods can share them."""
    rows = []
    for (class_id,), figures in nodes.items():
        if seconds := round(figures["seconds"]):
            name = _NODE_NAME.format(class_id=class_id)
            node = dict.fromkeys(schema.nodes.c.keys()) | {"node": name, "class_id": class_id}
            node_id = DimensionTables(connection, cluster_id).ids(schema.nodes, {name: node})[name]
            observed = 1 - figures["seconds_estimated"] / seconds
            count, rest = divmod(seconds, end - start)
            ends = [end] * count + ([start + rest] if rest else [])
            keys = {"cluster_id": cluster_id, "uid": name, "node_id": node_id}
            rows += [keys | _times(start, until, observed) for until in ends]
    insert_all(connection, schema.node_lifetimes, rows)


def _free_room(connection: Connection, day: Row[Any]) -> dict[int, dict[int, list[float]]]:
    """Return the millicore-seconds and byte-seconds that no pod holds on that day, by node class and node."""
    sql, this_day = load_macros(connection.dialect.name, "seconds.sql"), _select_day(day)
    query = f"""
        SELECT offer.class_id, offer.node_id,
            CAST(seconds AS FLOAT8) * cpu_allocatable_millis - COALESCE(cpu, 0),
            CAST(seconds AS FLOAT8) * memory_allocatable_bytes - COALESCE(memory, 0)
        FROM ({sql.node_seconds(this_day, keys="node_id, class_id")}) AS offer
        JOIN census_node_classes AS class ON class.id = offer.class_id
        LEFT JOIN (
            SELECT node_id, SUM(cpu_millis * counted_seconds) AS cpu,
                SUM(memory_mib * counted_seconds) * {schema.MIB} AS memory
            FROM ({sql.spans_by_day("census_pod_spans", this_day)}) AS span GROUP BY node_id
        ) AS held ON held.node_id = offer.node_id"""
    free: dict[int, dict[int, list[float]]] = defaultdict(dict)
    for class_id, node_id, *room in connection.execute(text(query)):
        free[class_id][node_id] = [max(amount or 0, 0) for amount in room]
    return free


def _place(
    amounts: _Amounts, free: dict[int, list[float]], no_node_id: int
) -> Iterator[tuple[int, _Amounts]]:
    """Spread pods over a class's nodes. Pods that overfill a node would be billed for less than they were."""
    *others, last = list(free) or [no_node_id]
    for node_id in others:
        needs = (amounts.cpu, amounts.memory)
        fraction = min([1, *(room / need for room, need in zip(free[node_id], needs, strict=True) if need)])
        part = _Amounts._make(min(int(amount * fraction), amount) for amount in amounts)
        free[node_id] = [free[node_id][0] - part.cpu, free[node_id][1] - part.memory]
        amounts = _Amounts._make(amount - taken for amount, taken in zip(amounts, part, strict=True))
        yield node_id, part
    yield last, amounts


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

"""Where one cluster's figures for any stretch of time come from.

Sealed days that lie wholly inside come from their fixed figures, and the rest from lifetimes.

One cluster's hours and exact costs in a stretch of time. One query gives them all, so the work is done once.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, func, select, text

from report.accounting.periods import Period, as_datetime
from report.accounting.statement import Account, CostEntry, ExactCosts, Line, Unpriced, to_microcents
from report.errors import HistoryError
from report.formatting import time_text
from report.history.billing_config import read_pricing_config
from report.history.clusters import Cluster
from report.history.schema import SECONDS, days
from report.history.views.cost import run_charges_of, with_costs
from report.history.views.daily_usage import (
    FARGATE,
    NO_NODE,
    added_up,
    cached_daily_usage,
    node_seconds,
    pod_seconds,
)
from report.history.views.dialect import SECONDS_PER_HOUR, Dialect, real


class PrunedError(HistoryError):
    """The figures that a period needs are past their retention."""


class PeriodSources:
    """`sources` and `runs` are queries for `cost_sql`. Their bounds are numbers of ours, and are written out."""

    def __init__(self, connection: Connection, cluster: Cluster, period: Period) -> None:
        sql = Dialect.of(connection)
        self.cluster = cluster
        sealed = select(func.min(days.c.starts_at), func.max(days.c.ends_at)).where(
            days.c.cluster_id == cluster.id,
            days.c.starts_at >= max(period.start, cluster.daily_kept_from),
            days.c.ends_at <= min(period.end, cluster.sealed_until),
        )
        sealed_start, sealed_end = (bound or period.end for bound in connection.execute(sealed).one())
        for since, until in ((period.start, sealed_start), (sealed_end, period.end)):
            if max(since, cluster.first_at) < until and since < cluster.lifetimes_kept_from:
                raise PrunedError(_past_retention(cluster))
        # No run is listed whose beginning may have been pruned.
        self.runs_from = cluster.lifetimes_kept_from if period.start < cluster.lifetimes_kept_from else 0

        self.days = f"""
            SELECT id, cluster_id, {sql.greatest("starts_at", f"{period.start:d}")} AS starts_at,
                {sql.least("ends_at", f"{period.end:d}")} AS ends_at, measured_count
            FROM census_days
            WHERE cluster_id = {cluster.id:d} AND starts_at < {period.end:d} AND ends_at > {period.start:d}"""
        is_sealed = f"census_days.starts_at >= {sealed_start:d} AND census_days.ends_at <= {sealed_end:d}"
        other_days = f"{self.days} AND NOT ({is_sealed})"

        def both(subject: str, from_lifetimes: str) -> str:
            ids = f"SELECT id FROM census_days WHERE cluster_id = {cluster.id:d} AND {is_sealed}"
            return f"SELECT * FROM census_daily_{subject} WHERE day_id IN ({ids}) UNION ALL {from_lifetimes}"

        if sql.is_sqlite:
            first, unsealed = {}, cached_daily_usage(connection, cluster, other_days)
        else:
            first = {"pod_seconds": pod_seconds(sql, other_days)}
            unsealed = {name: added_up("pod_seconds", by_run=name == "runs") for name in ("usage", "runs")}
        self.sources = {
            "days": self.days,
            **first,
            "held": both("usage", unsealed["usage"]),
            "machines": both("nodes", node_seconds(sql, other_days)),
        }
        self.runs = both("runs", unsealed["runs"])


def _past_retention(cluster: Cluster) -> str:
    lifetimes = time_text(as_datetime(cluster.lifetimes_kept_from))
    daily = f" from {time_text(as_datetime(cluster.daily_kept_from))} on" if cluster.daily_kept_from else ""
    return (
        f"Before {lifetimes}, the history of {cluster.name} is kept only as whole days{daily}. "
        "Start and end the range at midnight in the database's time zone, within what is kept."
    )


_HOURS = [f"SUM(x.{name}) / {divisor}" for name, divisor in zip(SECONDS, SECONDS_PER_HOUR, strict=True)]
_ACCOUNT = ["x.team", "x.namespace", "x.workload_kind", "x.workload"]
_NODE_CLASS = ["k.pool", "k.instance_type", "k.capacity_type"]
_KEYS, _FIGURES = 4, 8

_Rows = Sequence[tuple[Any, ...]]  # Each has its keys, a number and its figures.


def read_costs(connection: Connection, stretch: PeriodSources, *, with_runs: bool) -> ExactCosts:
    if connection.dialect.name == "postgresql":  # With the default, a large month's steps spill to disk.
        connection.exec_driver_sql("SET LOCAL work_mem = '32MB'")
    found: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
    for row in map(tuple, connection.execute(text(_query(Dialect.of(connection), stretch, with_runs))).all()):
        found[row[0]].append((row[1 : _KEYS + 1], row[_KEYS + 1], row[_KEYS + 2 :]))
    runs: dict[tuple[str, ...], dict[int, CostEntry]] = defaultdict(dict)
    for keys, run_id, figures in sorted(found.pop("run", ()), key=itemgetter(1)):
        runs[keys][run_id] = _entry(figures)
    for rows in found.values():
        rows.sort(key=lambda row: [key or "" for key in row[0]])
    no_node_rates = tuple(found["no node"][0][2][:3])
    terms = read_pricing_config(connection, stretch.cluster.id)
    return ExactCosts(
        terms=terms,
        accounts={Account(*keys): _entry(figures) for keys, _, figures in found["account"]},
        runs={Account(*keys): runs[keys] for keys in sorted(runs)},
        lines={
            keys[0]: Line(_grains(figures[0]), _grains(figures[1]), bool(figures[2]))
            for keys, _, figures in found["line"]
        },
        nodes={keys[:3]: _entry(figures) for keys, _, figures in found["node"]},
        fargate=_grains(found["fargate"][0][2][0]) or 0,
        fixed=_grains(found["fixed"][0][2][0]) or 0,
        unpriced=_unpriced(found["unpriced nodes"], found["unpriced pods"]) if terms else (),
        no_node_rates=no_node_rates if any(rate is not None for rate in no_node_rates) else None,
    )


def _query(sql: Dialect, stretch: PeriodSources, with_runs: bool) -> str:
    of_class = "JOIN census_node_classes k ON k.id = x.class_id"
    costs = ["SUM(x.cost)", "MIN(x.priced)"]
    seconds = real("x.seconds")
    node_figures = [
        f"SUM({seconds}) / 3600",
        f"SUM({real('x.seconds_estimated')}) / 3600",
        f"SUM({seconds} * k.cpu_allocatable_millis) / 3600 / 1000",
        f"SUM({seconds} * k.memory_allocatable_bytes) / 3600 / 1073741824",
        f"SUM({seconds} * k.gpu_allocatable) / 3600",
        "NULL",
        "SUM(x.cost)",
        "MIN(CASE WHEN x.cost IS NULL THEN 0 ELSE 1 END)",
    ]
    where = f"""CASE WHEN x.class_id = {FARGATE} THEN 'fargate' WHEN x.class_id = {NO_NODE} THEN 'no_node'
        WHEN k.is_virtual THEN 'virtual' ELSE 'node' END"""
    paid = zip(("cpu", "memory", "gpu"), _HOURS, strict=False)
    parts = [
        _part("account", "charges x", _ACCOUNT, [*_HOURS, *costs]),
        _part("line", "lines x", ["x.team"], ["SUM(x.shared_cost)", "SUM(x.idle_cost)", "MIN(x.priced)"]),
        _part("node", f"node_costs x {of_class}", _NODE_CLASS, node_figures),
        _part("fargate", f"charges x WHERE x.class_id = {FARGATE}", [], ["SUM(x.cost)"]),
        _part("fixed", "fixed_costs x", [], ["SUM(x.cost)"]),
        _part(
            "unpriced nodes", f"node_costs x {of_class} WHERE x.cost IS NULL", _NODE_CLASS[1:], node_figures
        ),
        _part(
            "unpriced pods",
            f"charges x LEFT {of_class} WHERE x.priced = 0",
            [where, *_NODE_CLASS[1:]],
            _HOURS,
        ),
        _part(
            "no node",
            f"charges x WHERE x.class_id = {NO_NODE} AND x.priced = 1",
            [],
            [f"SUM(x.{resource}_cost) / NULLIF({hours}, 0)" for resource, hours in paid],
        ),
    ]
    more = {}
    if with_runs:
        more["run_charges"] = run_charges_of(stretch.runs)
        parts.append(_part("run", "run_charges x", _ACCOUNT, [*_HOURS, *costs], number="x.run_id"))
    return f"{with_costs(sql, stretch.sources, **more)} {' UNION ALL '.join(parts)}"


def _part(name: str, source: str, keys: Sequence[str], figures: Sequence[str], *, number: str = "") -> str:
    """Padded to the same columns as every other part."""

    def padded(values: Sequence[str], count: int, column_type: str) -> Iterable[str]:
        return (f"CAST({value} AS {column_type})" for value in [*values, *["NULL"] * count][:count])

    columns = (
        *padded(keys, _KEYS, "TEXT"),
        f"CAST({number or 'NULL'} AS BIGINT)",
        *padded(figures, _FIGURES, "DOUBLE PRECISION"),
    )
    groups = ", ".join(filter(None, (*keys, number)))
    return f"SELECT '{name}', {', '.join(columns)} FROM {source} {groups and f'GROUP BY {groups}'}"


def _entry(figures: tuple[Any, ...]) -> CostEntry:
    return CostEntry(figures[:-2], _grains(figures[-2]), bool(figures[-1]))


def _grains(amount: float | None) -> int | None:
    return None if amount is None else to_microcents(amount)


def _unpriced(nodes: _Rows, pods: _Rows) -> list[Unpriced]:
    node_hours: Mapping[Any, float] = {("node", *keys[:2]): figures[0] for keys, _, figures in nodes}
    core_hours: Mapping[Any, float] = {keys[:3]: figures[0] for keys, _, figures in pods}
    return [
        Unpriced(key[0], key[1], key[2], node_hours.get(key), core_hours.get(key) or 0)
        for key in dict.fromkeys([*node_hours, *core_hours])
    ]

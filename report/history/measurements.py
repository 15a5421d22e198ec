"""Real usage in history: running sums and peaks for each workload and day, and for each Spark run.

Nothing is kept per pod. CPU is in millicores and memory in MiB.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, Table, case

from report.accounting.real_usage import NANOS_PER_MILLI, Measured
from report.census import Census
from report.history import schema
from report.history.dictionaries import DimensionTables, Owner
from report.history.sql import dialect_insert
from report.workloads.model import RunKey

MIB = 2**20
_STEPS = {"cpu": NANOS_PER_MILLI, "memory": MIB}


def store_measurements(
    connection: Connection,
    cluster_id: int,
    census: Census,
    day_id: int,
    run_id: Callable[[RunKey | None], int | None],
) -> None:
    usage, claims, days = census.real_usage, census.attribution.by_pod, schema.days
    if not usage.pods:
        return
    connection.execute(
        days.update().where(days.c.id == day_id).values(measured_count=days.c.measured_count + 1)
    )
    by_owner = usage.by(lambda pod: (pod.namespace, claims[pod].workload, census.teams.labelled_pod(pod)))
    ids = DimensionTables(connection, cluster_id).owners(by_owner)
    rows = [values | {"day_id": day_id, "owner_id": ids[owner]} for owner, values in _of_owners(by_owner)]
    _add(connection, schema.daily_measurements, rows)
    by_run = usage.by(lambda pod: run_id(claims[pod].run))
    rows = [_values(found, whole=[found]) | {"run_id": key} for key, found in by_run.items() if key]
    _add(connection, schema.run_measurements, rows)


def sample_values(measured: Measured | None) -> dict[str, int | None]:
    """For a node's or a namespace's sample. An amount beyond a column's reach is unknown."""
    if measured is None:
        return dict.fromkeys(schema.SAMPLED_USAGE)
    amounts = (
        in_steps(getattr(getattr(measured, resource), figure), resource)
        for resource in _STEPS
        for figure in ("used", "compared", "requested")
    )
    return {
        name: amount if amount < 2**62 else None
        for name, amount in zip(schema.SAMPLED_USAGE, amounts, strict=True)
    }


def in_steps(amount: int, resource: str) -> int:
    return (amount + _STEPS[resource] // 2) // _STEPS[resource]


def measured_columns() -> str:
    """Over the measurements `x` of one workload or run."""
    return f"""SUM(x.sample_count) AS sample_count,
        SUM(x.cpu_used) / SUM(x.sample_count) / 1000 AS mean_cpu_usage_cores,
        ROUND(SUM(x.memory_used) / SUM(x.sample_count) * {MIB}) AS mean_memory_usage_bytes,
        MAX(x.cpu_peak) / 1000 AS peak_cpu_usage_cores, MAX(x.memory_peak) * {MIB} AS peak_memory_usage_bytes,
        SUM(x.cpu_compared) / NULLIF(SUM(x.cpu_requested), 0) AS cpu_efficiency,
        SUM(x.memory_compared) / NULLIF(SUM(x.memory_requested), 0) AS memory_efficiency"""


def _of_owners(by_owner: dict[Owner, Measured]) -> Iterator[tuple[Owner, dict[str, Any]]]:
    """A workload's pods may be of several teams. Each keeps its sums, and the first the count and the peak."""
    workloads = defaultdict(list)
    for owner in by_owner:
        workloads[owner[:2]].append(owner)
    for first, *others in workloads.values():
        yield first, _values(by_owner[first], whole=[by_owner[owner] for owner in (first, *others)])
        yield from ((owner, _values(by_owner[owner], whole=[])) for owner in others)


def _values(measured: Measured, *, whole: Sequence[Measured]) -> dict[str, Any]:
    values: dict[str, Any] = {"sample_count": 1 if whole else 0}
    for resource in _STEPS:
        found = getattr(measured, resource)
        peak = sum(getattr(part, resource).used for part in whole)
        amounts = {"used": found.used, "compared": found.compared, "requested": found.requested, "peak": peak}
        values |= {
            f"{resource}_{name}": float(in_steps(amount, resource)) for name, amount in amounts.items()
        }
    return values


def _add(connection: Connection, table: Table, rows: Sequence[dict[str, Any]]) -> None:
    statement = dialect_insert(connection, table)
    pairs = ((column, statement.excluded[column.name]) for column in table.c if not column.primary_key)
    values = {
        old.name: case((new > old, new), else_=old) if old.name.endswith("_peak") else old + new
        for old, new in pairs
    }
    if rows:
        connection.execute(
            statement.on_conflict_do_update(index_elements=table.primary_key, set_=values), rows
        )

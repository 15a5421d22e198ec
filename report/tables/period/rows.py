"""One cluster's rows for a period: by namespace, workload, Spark run and node class."""

from collections.abc import Sequence
from typing import Any

from report.accounting.lifetimes import OPEN
from report.accounting.periods import as_datetime
from report.accounting.statement import ExactCosts
from report.tables.period import NodeUsageRow, RunUsageRow, UsageRow, WorkloadUsageRow, change_of
from report.tables.period.cost_allocation import (
    CostAllocation,
    LineItem,
    Samples,
    efficiencies,
    grouped,
    hours_of,
)

_MIB = 2**20


def namespace_usage_rows(books: CostAllocation, before: ExactCosts | None) -> list[UsageRow]:
    earlier = grouped(before.accounts.items() if before else (), lambda pair: pair[0].namespace)
    samples = books.samples_by(lambda account: account.namespace)
    rows = []
    for name, items in sorted(grouped(books.items, lambda item: item.account.namespace).items()):
        cells, measured = books.cells_of(items), samples.get(name)
        previous = hours_of(entry.hours for _, entry in earlier.get(name, ())) if before else None
        usage = _means(measured, books.details.measured_snapshots) | efficiencies(measured)
        rows.append(UsageRow(**cells, **usage, namespace=name, change=change_of(cells["hours"], previous)))
    return rows


def workload_usage_rows(books: CostAllocation) -> list[WorkloadUsageRow]:
    samples = books.samples_by(lambda account: account[1:])
    return [
        WorkloadUsageRow(
            **books.cells_of(items),
            **_while_running(samples.get(key)),
            namespace=key[0],
            workload_kind=key[1],
            workload=key[2],
            team=_main_team(items),
        )
        for key, items in sorted(grouped(books.items, lambda item: item.account[1:]).items())
    ]


def run_usage_rows(books: CostAllocation) -> list[RunUsageRow]:
    by_run = grouped(books.items, lambda item: item.run)
    return [
        RunUsageRow(
            **books.cells_of(by_run[run]),
            **_while_running(facts.samples),
            namespace=facts.namespace,
            workload=facts.workload,
            name=facts.name,
            run_id=facts.run_id,
            state=facts.state,
            started_at=as_datetime(facts.started_at),
            ended_at=None if facts.ended_at == OPEN else as_datetime(facts.ended_at),
            team=_main_team(by_run[run]),
        )
        for run, facts in sorted(books.details.runs.items(), key=lambda pair: pair[1][:4])
    ]


def node_usage_rows(books: CostAllocation) -> list[NodeUsageRow]:
    columns = NodeUsageRow.__struct_fields__[len(books.head) :]
    return [
        NodeUsageRow(
            **books.head,
            **dict(zip(columns, (*key, *entry.hours[:5]), strict=False)),  # type: ignore[arg-type]
            **books.cost_cells([books.cents.nodes.get(key)], [entry.fully_priced]),
        )
        for key, entry in books.ledger.nodes.items()
    ]


def _means(samples: Samples | None, count: int) -> dict[str, Any]:
    if samples is None or not count:
        return {}
    return {
        "mean_cpu_usage_cores": samples.cpu_used / count / 1000,
        "mean_memory_usage_bytes": round(samples.memory_used / count * _MIB),
    }


def _while_running(samples: Samples | None) -> dict[str, Any]:
    if samples is None:
        return {}
    cells = _means(samples, samples.sample_count) | efficiencies(samples)
    cells["peak_cpu_usage_cores"] = samples.cpu_peak / 1000
    cells["peak_memory_usage_bytes"] = round(samples.memory_peak * _MIB)
    return cells


def _main_team(items: Sequence[LineItem]) -> str:
    if len(items) == 1:
        return items[0].account.team
    teams = grouped(items, lambda item: item.account.team)
    return max(teams, key=lambda team: sum(item.hours[0] for item in teams[team]))

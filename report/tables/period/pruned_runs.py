"""List again the Spark runs that a published report had, and that the history has pruned since.

The history still has their hours, as part of their workload's. So each run takes its hours back from the
workload's item of the statement, with a share of that item's cost.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter

from msgspec.structs import asdict, replace

from report.accounting.periods import as_seconds
from report.accounting.statement import MICROCENTS_PER_CENT, apportion, as_money, combine_bases
from report.accounting.team_rules import RulesInForce
from report.iterables import group_by
from report.notices import Notice
from report.tables.packed import pack
from report.tables.period import ChargeRow, Hours, PeriodReport, RunUsageRow, SparkApplicationRow, total_hours
from report.tables.period.rows import run_key, workload_key
from report.workloads.spark.states import FAILURES

_NOISE_HOURS = 1e-6
_KEPT_NOTICE = Notice(
    "note",
    "runs_kept",
    "Spark runs that the history has pruned are listed as they were published before. Where their workload's cost "
    "has changed, they share the new cost in the same proportions.",
)
# The columns that a run takes from the item that it is now a part of, such as the team and the currency.
_INHERITED = (set(RunUsageRow.__struct_fields__) & set(ChargeRow.__struct_fields__)) - {
    "name",
    "run_id",
    "hours",
    "cost",
}


def restore_pruned_runs(
    report: PeriodReport, old_runs: Iterable[RunUsageRow], old_charges: Iterable[ChargeRow], *, had_all: bool
) -> PeriodReport:
    """Add the published runs that the report lacks. `had_all` says that the published report listed every run."""
    listed = set(map(run_key, report.runs))
    pruned = {run_key(run): run for run in old_runs if run_key(run) not in listed}
    if not pruned:
        return report
    names = {(run.cluster, run.namespace, run.workload) for run in pruned.values()}
    old_items = group_by(
        (
            item
            for item in old_charges
            if run_key(item) in pruned
            or (item.item == "workload" and (item.cluster, item.namespace, item.workload) in names)
        ),
        workload_key,
    )
    old_items = {key: items for key, items in old_items.items() if any(item.run_id for item in items)}
    rests = group_by(
        (item for item in report.charges if item.item == "workload" and workload_key(item) in old_items),
        workload_key,
    )
    if not rests:
        return report

    parts: dict[ChargeRow, list[ChargeRow]] = {}
    for workload, candidates in rests.items():
        for rest, items in _assign(report, old_items[workload], candidates, pruned).items():
            parts[rest] = _split(rest, items)
    by_run = group_by((item for items in parts.values() for item in items if item.run_id), run_key)
    runs = [*report.runs, *(_reprice(pruned[key], items) for key, items in by_run.items())]
    notices = [notice for notice in report.notices if not (had_all and notice.code == "runs_pruned")]
    return replace(
        report,
        runs=sorted(runs, key=attrgetter("cluster", "namespace", "workload", "name", "run_id")),
        charges=pack(part for item in report.charges for part in parts.get(item, [item])),
        notices=[*notices, _KEPT_NOTICE],
    )


def total_runs(application: SparkApplicationRow, runs: Sequence[RunUsageRow]) -> SparkApplicationRow:
    """Return a published application with the team and the cost that its runs have now."""
    largest = max(runs, key=lambda run: run.hours.cpu_core_hours)
    failed = [run for run in runs if run.state in FAILURES]
    return replace(
        application,
        final=largest.final,
        team=largest.team,
        currency=largest.currency,
        cost=_total_cost(runs),
        fully_priced=largest.fully_priced and all(run.fully_priced for run in runs),
        cost_basis=combine_bases(run.cost_basis for run in runs),
        wasted_cost=_total_cost(failed) if failed else 0,
    )


def _total_cost(rows: Iterable[RunUsageRow | ChargeRow]) -> float | None:
    cents = [round(row.cost * 100) for row in rows if row.cost is not None]
    return as_money(sum(cents) if cents else None)


def _assign(
    report: PeriodReport,
    old_items: Sequence[ChargeRow],
    rests: Sequence[ChargeRow],
    runs: Mapping[tuple[str, str, str], RunUsageRow],
) -> dict[ChargeRow, list[ChargeRow]]:
    """Give each of a workload's published items to the team that now has its hours."""
    rules = report.basis.team_rules.get(rests[0].cluster, ())
    room = {rest: rest.hours.cpu_core_hours for rest in rests}
    assigned = defaultdict(list)
    for item in sorted(old_items, key=lambda item: item.run_id is None):
        start = max(runs[run_key(item)].started_at, report.start) if item.run_id else report.start
        in_force = RulesInForce(rules, as_seconds(start))
        team = in_force.apply(item.team, item.namespace or "", item.workload or "")
        needed = item.hours.cpu_core_hours - _NOISE_HOURS
        rest = max(rests, key=lambda rest: (room[rest] >= needed, rest.team == team, room[rest]))
        room[rest] -= item.hours.cpu_core_hours
        assigned[rest].append(item)
    return assigned


def _split(rest: ChargeRow, old_items: Sequence[ChargeRow]) -> list[ChargeRow]:
    """Split a workload's item into the runs among `old_items`, and what is left of it."""
    runs = [item for item in old_items if item.run_id]
    parts = [replace(rest, item="run", name=run.name, run_id=run.run_id, hours=run.hours) for run in runs]
    parts.append(replace(rest, hours=_subtract(rest.hours, total_hours(run.hours for run in runs))))
    if rest.cost is not None:
        old_hours = sum(item.hours.cpu_core_hours for item in old_items)
        has_same_hours = abs(old_hours - rest.hours.cpu_core_hours) < _NOISE_HOURS
        weights = [run.cost or 0 for run in runs] + [sum(item.cost or 0 for item in old_items[len(runs) :])]
        if not (has_same_hours and any(weights) and all(item.fully_priced for item in old_items)):
            weights = [part.hours.cpu_core_hours for part in parts]
        cents, total = round(rest.cost * 100), sum(weights) or 1
        shares = {
            index: round(cents * MICROCENTS_PER_CENT * weight / total) for index, weight in enumerate(weights)
        }
        parts = [
            replace(parts[index], cost=as_money(share)) for index, share in apportion(cents, shares).items()
        ]
    return [part for part in parts if part.run_id or part.cost or any(asdict(part.hours).values())]


def _subtract(hours: Hours, part: Hours) -> Hours:
    left = {
        name: value - (getattr(part, name) or 0) for name, value in asdict(hours).items() if value is not None
    }
    return replace(hours, **{name: value if value > _NOISE_HOURS else 0 for name, value in left.items()})


def _reprice(run: RunUsageRow, items: Sequence[ChargeRow]) -> RunUsageRow:
    largest = max(items, key=lambda item: item.hours.cpu_core_hours)
    inherited = {name: getattr(largest, name) for name in _INHERITED}
    cost = _total_cost(items)
    return replace(
        run, cost=cost, wasted_cost=cost if run.state in FAILURES else run.wasted_cost, **inherited
    )

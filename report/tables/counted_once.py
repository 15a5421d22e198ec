"""Take out of each cluster's rows what another cluster of the fleet counts already.

Held pods need nothing: a proxy is never usage. Only pending and unlaunched work shows in two places.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from report.tables.columns import Row
from report.tables.crossings import Amount, Candidate, OffloadedRun
from report.tables.present import SnapshotReport

R = TypeVar("R", bound=Row)
_Cut = tuple[Hashable, Amount]  # The key of a row, and what to take from it.


def deduplicate_admiralty(snapshots: Sequence[SnapshotReport]) -> list[SnapshotReport]:
    """A pod that waits in several clusters counts in the first of them."""
    counted = {origin for present in snapshots for origin in present.crossings.placed}
    guests: Counter[tuple[str, str | None]] = Counter()
    for present in snapshots:
        guests.update(
            {(run.namespace, run.run_id): run.executor_count for run in present.crossings.guest_runs}
        )

    found = []
    for present in snapshots:
        repeats = [one for one in present.crossings.candidates if one.origin in counted]
        counted.update(one.origin for one in present.crossings.candidates)
        launched = [
            (run, _launched(run, count))
            for run in present.crossings.away_runs
            if (count := sum(guests[run.namespace, one] for one in {run.run_id, run.application_id}))
        ]
        found.append(_without_launched(_without_repeats(present, repeats), launched))
    return found


def _launched(run: OffloadedRun, count: int) -> Amount:
    """A dynamic application may run more executors than it still promises."""
    made, missing = run.executor.times(count), run.unlaunched
    return Amount(
        min(made.cpu_millis, missing.cpu_millis),
        min(made.memory_bytes, missing.memory_bytes),
        min(made.gpus, missing.gpus),
    )


def _without_repeats(present: SnapshotReport, repeats: Sequence[Candidate]) -> SnapshotReport:
    if not repeats:
        return present

    def less(rows: Sequence[R], *key: str) -> list[R]:
        def key_of(found: object) -> Hashable:
            return tuple(getattr(found, name) for name in key)

        return _less(rows, key_of, [(key_of(one), one.amount) for one in repeats], "pending")

    pods = {(one.namespace, one.pod) for one in repeats}
    pending = [
        replace(row, is_demand=False) if (row.namespace, row.pod) in pods else row
        for row in present.scheduling.pending
    ]
    return replace(
        present,
        totals=less([present.totals])[0],
        namespaces=less(present.namespaces, "namespace"),
        teams=less(present.teams, "team"),
        workloads=less(present.workloads, "namespace", "workload_kind", "workload"),
        scheduling=replace(present.scheduling, pending=pending),
    )


def _without_launched(
    present: SnapshotReport, launched: Sequence[tuple[OffloadedRun, Amount]]
) -> SnapshotReport:
    if not launched:
        return present
    by_namespace = [(run.namespace, amount) for run, amount in launched]
    by_run = [((run.namespace, run.run_id), amount) for run, amount in launched]
    return replace(
        present,
        namespaces=_less(present.namespaces, lambda row: row.namespace, by_namespace, "unlaunched"),
        spark=_less(present.spark, lambda row: (row.namespace, row.run_id), by_run, "unlaunched"),
    )


def _less(rows: Sequence[R], key_of: Callable[[R], Hashable], cuts: Iterable[_Cut], part: str) -> list[R]:
    """`part` starts the names of the columns to lower. Committed includes it, and so falls with it."""
    amounts = defaultdict(list)
    for key, amount in cuts:
        amounts[key].append(amount)
    return [_lowered(row, amounts[key_of(row)], part) if key_of(row) in amounts else row for row in rows]


def _lowered(row: R, amounts: Sequence[Amount], part: str) -> R:
    cut = sum(amounts, Amount())
    units = {"cpu_cores": cut.cpu_millis, "memory_bytes": cut.memory_bytes, "gpu": cut.gpus}
    by = {f"{start}_{unit}": amount for start in (part, "committed") for unit, amount in units.items()}
    cells = {
        column: (round(cell * 1000) - amount) / 1000 if column.endswith("_cores") else cell - amount
        for column, amount in (by | {f"{part}_pod_count": len(amounts)}).items()
        if (cell := getattr(row, column, None)) is not None
    }
    return replace(row, **cells)

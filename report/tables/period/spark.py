"""Sum up each Spark application's runs in a period, and pick the worst of them for an account."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from report.accounting.statement import as_money
from report.iterables import max_of_known
from report.tables.period import SparkApplicationRow
from report.tables.period.cost_allocation import (
    CostAllocation,
    combine_samples,
    efficiency_cells,
    main_team,
)
from report.tables.runs import NO_OUTCOME, Comparison, RecordedRun, RunOutcome, WorkloadRuns
from report.tables.runs.account import Narrator

_MAX_ACCOUNTS = 3
_LONG_WAIT_SECONDS = 5 * 60


class ApplicationReview(NamedTuple):
    """One application's runs in a period. `workload` also has the earlier runs that they are compared with."""

    workload: WorkloadRuns
    current: Sequence[RecordedRun]
    unusual: list[Comparison]  # The runs that are far above the usual, the furthest first.
    worst: list[RecordedRun]

    @property
    def told_runs(self) -> list[RecordedRun]:
        """The runs that the accounts mention."""
        return [told for run in self.worst for told in (run, *self.workload.earlier_attempts(run))]


def review_application(
    workload: WorkloadRuns, current: Sequence[RecordedRun], outcomes: Mapping[int, RunOutcome]
) -> ApplicationReview:
    """Pick the runs whose trouble took the most core-hours or, if none had any, the largest run."""
    comparisons = filter(None, map(workload.compare, current))
    unusual = {each.run.id: each for each in comparisons if each.is_unusual}
    attempts = {run.id: workload.earlier_attempts(run) for run in current}
    told_with_a_later_one = {attempt.id for earlier in attempts.values() for attempt in earlier}
    troubled = []
    for run in current:
        outcome = outcomes.get(run.id, NO_OUTCOME)
        wait = outcome.longest_wait_seconds or 0
        failed = [*attempts[run.id], run] if run.failed else attempts[run.id]
        has_trouble = failed or run.id in unusual or outcome.executors_lost or wait >= _LONG_WAIT_SECONDS
        if has_trouble and run.id not in told_with_a_later_one:
            above_usual = run.core_hours - unusual[run.id].usual.core_hours if run.id in unusual else 0
            wasted = sum(attempt.core_hours for attempt in failed)
            troubled.append(((max(wasted, above_usual, outcome.lost_executor_core_hours or 0), wait), run))
    worst = [run for _, run in sorted(troubled, key=lambda pair: pair[0], reverse=True)[:_MAX_ACCOUNTS]]
    return ApplicationReview(
        workload=workload,
        current=current,
        unusual=sorted(unusual.values(), key=lambda each: -max(each.cost_ratio, each.duration_ratio)),
        worst=worst or [max(current, key=lambda run: run.core_hours)],
    )


def build_application_rows(
    allocation: CostAllocation, reviews: Sequence[ApplicationReview], narrator: Narrator
) -> list[SparkApplicationRow]:
    """Build a row for each application. Its hours and cost are the sums of its rows in `spark_runs.csv`."""
    details, items_by_run = allocation.details, allocation.items_by_run
    rows = []
    for review in reviews:
        runs, failed = review.current, [run for run in review.current if run.failed]
        items = [item for run in runs for item in items_by_run.get(run.id, ())]
        wasted = [item for run in failed for item in items_by_run.get(run.id, ())]
        wasted_cents = [item.cents for item in wasted if item.cents is not None]
        outcomes = [details.outcomes.get(run.id, NO_OUTCOME) for run in runs]
        lost = [outcome.executors_lost for outcome in outcomes if outcome.executors_lost is not None]
        samples = [details.run_samples[run.id] for run in runs if run.id in details.run_samples]
        cells = allocation.sum_items(items)
        rows.append(
            SparkApplicationRow(
                **cells,
                **efficiency_cells(combine_samples(samples) if samples else None),
                namespace=runs[0].namespace,
                workload=runs[0].workload,
                team=main_team(items) if items else None,
                run_count=len(runs),
                failed_count=len(failed),
                last_run_failed=runs[-1].failed,
                longest_wait_seconds=max_of_known(outcome.longest_wait_seconds for outcome in outcomes),
                executors_lost=sum(lost) if lost else None,
                wasted_core_hours=sum(item.hours.cpu_core_hours for item in wasted),
                wasted_cost=as_money(sum(wasted_cents)) if wasted_cents or not wasted else None,
                unusual=review.unusual,
                accounts=[narrator.account(run, review.workload) for run in review.worst],
            )
        )
    return sorted(rows, key=lambda row: (row.namespace, row.workload))

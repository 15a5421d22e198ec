"""Say why a Spark run took and cost what it did. Every sentence states something that was recorded."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from report.accounting.lifetimes import OPEN
from report.accounting.outcomes import LOSS_REASONS
from report.accounting.periods import as_datetime
from report.formatting import (
    count_text,
    duration_text,
    fixed_text,
    local_time_text,
    number_text,
    singular_or_plural,
)
from report.tables.runs import Comparison, RecordedRun, RunAccount, RunPod, WorkloadRuns

MIN_WAIT_SECONDS = 60
_MIN_ESTIMATED_SHARE = 0.05
_MAX_NAMED_NODES = 3
# What happened to one pod and to several, by the reason for their end.
_LOSS_PHRASES = {
    "oom_killed": ("was OOM-killed", "were OOM-killed"),
    "out_of_heap": ("ran out of JVM heap", "ran out of JVM heap"),
    "evicted": ("was evicted", "were evicted"),
    "preempted": ("was preempted", "were preempted"),
    "node_lost": ("was lost with its node", "were lost with their nodes"),
    "failed": ("exited with an error", "exited with an error"),
}


@dataclass(frozen=True, kw_only=True)
class Narrator:
    """Writes the accounts of one cluster's runs. `pods` has, by row id, those of each run and its attempts."""

    pods: Mapping[int, Sequence[RunPod]]
    currency: str | None
    zone: ZoneInfo

    def account(self, run: RecordedRun, workload: WorkloadRuns) -> RunAccount:
        """Compare the run with its workload's usual, and tell what went wrong in it and in its earlier attempts."""
        comparison, attempts = workload.compare(run), workload.earlier_attempts(run)
        sentences = [
            *self._cost(run, comparison),
            self._duration(run, comparison),
            *self._waits(run),
            *(f"{loss[0].upper()}{loss[1:]}." for loss in self._losses(run)),
            *self._lost_nodes(run),
            *self._unknown_ends(run),
            *self._attempts(run, attempts),
            self._basis(comparison),
        ]
        attempt = f", attempt {run.attempt}" if run.retried or (run.attempt or 0) > 1 else ""
        started = local_time_text(as_datetime(run.started_at), self.zone.key)
        return RunAccount(
            f"{run.name} (run {run.run_id}{attempt}): {run.state}, started {started}", sentences
        )

    def _cost(self, run: RecordedRun, comparison: Comparison | None) -> Iterator[str]:
        if not run.core_hours:
            yield "No hours were recorded for it."
            return
        sentence = f"{'Held' if run.cost is None else 'Cost'} {'at least ' * run.is_cut}{self._amount([run])}"
        # A part of a run says something only once it exceeds the usual.
        if comparison and (comparison.cost_ratio > 1 or not run.is_cut):
            sentence += f", {cost_ratio_text(comparison)} ({self._usual_amount(comparison)})"
        yield f"{sentence}."
        if (share := run.estimated_core_hours / run.core_hours) >= _MIN_ESTIMATED_SHARE:
            yield f"{share:.0%} of its core-hours are estimated."

    def _duration(self, run: RecordedRun, comparison: Comparison | None) -> str:
        goes_on = run.started_at + run.seconds < run.ended_at
        verb = "Was still running after" if goes_on else "Took" if run.end_recorded else "Took about"
        sentence = f"{verb} {duration_text(run.seconds)}"
        if comparison and (comparison.duration_ratio > 1 or not goes_on):
            sentence += f", {duration_ratio_text(comparison)} ({duration_text(comparison.usual.seconds)})"
        return f"{sentence}."

    def _waits(self, run: RecordedRun) -> Iterator[str]:
        for role, subject, unbound_seconds in (
            ("driver", "the driver", run.driver_unbound_seconds or 0),
            ("executor", "an executor", run.executor_unbound_seconds or 0),
        ):
            pods = (pod for pod in self.pods.get(run.id, ()) if pod.role == role)
            seconds, pool = max(((pod.pending_seconds or 0, pod.pool or "") for pod in pods), default=(0, ""))
            if unbound_seconds > seconds and unbound_seconds >= MIN_WAIT_SECONDS:
                yield f"Waited {duration_text(unbound_seconds)} for {subject} that was not seen to get a node."
            if seconds >= MIN_WAIT_SECONDS:
                yield f"Waited {duration_text(seconds)} for {f'pool {pool}' if pool else 'a node'} to take {subject}."

    def _losses(self, run: RecordedRun) -> Iterator[str]:
        counts = Counter((pod.role, pod.end_reason) for pod in self.pods.get(run.id, ()))
        for reason in LOSS_REASONS:
            if count := counts["executor", reason]:
                yield describe_loss(count, "executor", reason)
        for reason in LOSS_REASONS:
            if counts["driver", reason]:
                yield f"the driver {_LOSS_PHRASES[reason][0]}"

    def _lost_nodes(self, run: RecordedRun) -> list[str]:
        sentences: dict[str, str] = {}
        for pod in sorted(
            self.pods.get(run.id, ()), key=lambda pod: (pod.end_reason != "node_lost", pod.ended_at)
        ):
            time = self._time(pod.node_ended_at or pod.ended_at, run) if pod.ended_at != OPEN else ""
            if pod.end_reason == "node_lost":
                about = "about " if pod.end_estimated else ""
                sentences.setdefault(pod.node, f"Node {pod.node} was lost at {about}{time}.")
            elif pod.end_reason in (None, "deleted") and pod.node_ended_at and pod.ended_at < run.ended_at:
                # Without a reason, the node may as well have been removed just after the pod left it.
                gone = f"Node {pod.node} and the run's pods on it were gone at about {time}."
                sentences.setdefault(pod.node, gone)
        named = list(sentences.values())[:_MAX_NAMED_NODES]
        more = len(sentences) - len(named)
        return [*named, f"The same happened to {count_text(more, 'more node')}."] if more else named

    def _unknown_ends(self, run: RecordedRun) -> Iterator[str]:
        executors = (pod for pod in self.pods.get(run.id, ()) if pod.role == "executor")
        if count := sum(pod.ended_at != OPEN and pod.end_reason is None for pod in executors):
            yield f"Why {count_text(count, 'executor')} ended was not recorded."

    def _attempts(self, run: RecordedRun, attempts: Sequence[RecordedRun]) -> Iterator[str]:
        for attempt in attempts:
            amount = f" ({self._amount([attempt])})" if attempt.core_hours and not attempt.is_cut else ""
            yield f"Attempt {attempt.attempt} failed{amount}."
            if losses := list(self._losses(attempt)):
                yield f"In attempt {attempt.attempt}, {' and '.join(losses)}."
            yield from self._lost_nodes(attempt)
        every = [*attempts, run]
        if (unseen := (run.attempt or 1) - len(every)) > 0:
            yield f"The operator counts {count_text(unseen, 'earlier attempt')} that the history does not have."
        elif attempts and all(attempt.core_hours and not attempt.is_cut for attempt in every):
            yield f"All attempts together came to {self._amount(every)}."
        if run.retried:
            yield "This attempt failed, and the operator retried it."

    def _basis(self, comparison: Comparison | None) -> str:
        if comparison is None:
            return "Too few other runs are recorded to say what is usual."
        return (
            f"The usual is the median of {comparison.usual.run_count} other runs that were not seen to fail."
        )

    def _amount(self, runs: Sequence[RecordedRun]) -> str:
        costs = [run.cost for run in runs if run.cost is not None]
        if len(costs) == len(runs):
            return self._money(sum(costs))
        return f"{number_text(sum(run.core_hours for run in runs), 2)} core-hours"

    def _usual_amount(self, comparison: Comparison) -> str:
        usual = comparison.usual
        return self._money(usual.cost or 0) if comparison.is_priced else number_text(usual.core_hours, 2)

    def _money(self, amount: float) -> str:
        return f"{'under 0.01' if 0 < amount < 0.005 else fixed_text(amount)} {self.currency}"

    def _time(self, time: int, run: RecordedRun) -> str:
        """Leave the date out if it is that of the run's start, which the title has."""
        moment, start = (as_datetime(seconds).astimezone(self.zone) for seconds in (time, run.started_at))
        return f"{moment:%H:%M}" if moment.date() == start.date() else f"{moment:%H:%M on %Y-%m-%d}"


def cost_ratio_text(comparison: Comparison) -> str:
    """Return text like `3.0 times the usual cost`."""
    return f"{comparison.cost_ratio:,.1f} times the usual {'cost' if comparison.is_priced else 'core-hours'}"


def duration_ratio_text(comparison: Comparison) -> str:
    """Return text like `3.0 times the usual duration`."""
    return f"{comparison.duration_ratio:,.1f} times the usual duration"


def describe_loss(count: int, noun: str, reason: str) -> str:
    """Return text like `3 executors were OOM-killed`."""
    return f"{count_text(count, noun)} {singular_or_plural(count, *_LOSS_PHRASES[reason])}"

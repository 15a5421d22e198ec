"""What the history recorded of Spark runs, and how each compares with the usual run of its workload.

`account` puts that into sentences, for `explain` and for a period's page. Times are seconds since the epoch.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from statistics import median
from typing import NamedTuple

from msgspec import Struct

from report.accounting.lifetimes import OPEN
from report.iterables import max_of_known
from report.tables.columns import Row
from report.workloads.spark.states import FAILURES

USUAL_RUN_COUNT = 10  # The usual run is the median of this many, so it follows a workload that grows.
_MIN_USUAL_RUN_COUNT = 2
# A run is far above the usual if it is that many times as large, by at least these amounts, on enough evidence.
_FAR_ABOVE_RATIO = 2
_FAR_ABOVE_SECONDS = 5 * 60
_FAR_ABOVE_CORE_HOURS = 0.25
_FAR_ABOVE_RUN_COUNT = 3


class RunOutcome(Row, frozen=True):
    """A run's waits and lost executors. The counts are None if the end of no executor has a recorded reason."""

    driver_pending_seconds: int | None = None
    executor_pending_seconds: int | None = None  # The longest wait of any executor.
    executors_lost: int | None = None
    executors_oom_killed: int | None = None
    executors_out_of_heap: int | None = None
    executors_evicted: int | None = None
    executors_preempted: int | None = None
    executors_node_lost: int | None = None
    executors_failed: int | None = None
    lost_executor_core_hours: float | None = None

    @property
    def longest_wait_seconds(self) -> int | None:
        return max_of_known((self.driver_pending_seconds, self.executor_pending_seconds))


NO_OUTCOME = RunOutcome()


class RecordedRun(Struct, kw_only=True, gc=False):
    """One run, with its hours and direct cost."""

    id: int
    namespace: str
    workload: str
    name: str
    run_id: str
    state: str
    started_at: int
    ended_at: int
    cr_uid: str | None = None
    attempt: int | None = None
    retried: bool | None = None
    driver_unbound_seconds: int | None = None
    executor_unbound_seconds: int | None = None
    end_recorded: bool = True
    # The rest covers only the time that was read.
    seconds: int = 0
    core_hours: float = 0
    estimated_core_hours: float = 0
    cost: float | None = None  # It is None unless all of the hours have a price.
    is_cut: bool = False  # Some of the run lies outside that time, so its hours and cost are lower bounds.

    @property
    def failed(self) -> bool:
        return self.state in FAILURES

    @property
    def can_be_usual(self) -> bool:
        return self.ended_at != OPEN and not self.failed and not self.is_cut


class RunPod(NamedTuple):
    """The lifetime of one of a run's pods."""

    role: str | None
    node: str
    pool: str | None
    pending_seconds: int | None
    ended_at: int
    end_estimated: bool
    end_reason: str | None
    node_ended_at: int | None  # It is set only if the node was gone no later than the pod.


class RunAccount(NamedTuple):
    """What happened to one run, in sentences."""

    title: str
    sentences: list[str]


class Usual(NamedTuple):
    """The medians of a workload's runs that did not fail."""

    run_count: int
    seconds: float
    core_hours: float
    cost: float | None


class Comparison(NamedTuple):
    """A run beside the usual. Where either lacks a price, core-hours stand in for cost."""

    run: RecordedRun
    usual: Usual

    @property
    def is_priced(self) -> bool:
        return self.run.cost is not None and bool(self.usual.cost)

    @property
    def cost_ratio(self) -> float:
        if self.run.cost is not None and self.usual.cost:
            return self.run.cost / self.usual.cost
        return self.run.core_hours / self.usual.core_hours

    @property
    def duration_ratio(self) -> float:
        return self.run.seconds / self.usual.seconds

    @property
    def costs_far_more(self) -> bool:
        ratio = self.cost_ratio
        return self._is_far_above(ratio) and self.run.core_hours * (1 - 1 / ratio) >= _FAR_ABOVE_CORE_HOURS

    @property
    def takes_far_longer(self) -> bool:
        extra_seconds = self.run.seconds - self.usual.seconds
        return self._is_far_above(self.duration_ratio) and extra_seconds >= _FAR_ABOVE_SECONDS

    @property
    def is_unusual(self) -> bool:
        return self.costs_far_more or self.takes_far_longer

    def _is_far_above(self, ratio: float) -> bool:
        return ratio >= _FAR_ABOVE_RATIO and self.usual.run_count >= _FAR_ABOVE_RUN_COUNT


class WorkloadRuns:
    """The runs of one workload, in the order in which they started."""

    def __init__(self, runs: Iterable[RecordedRun]) -> None:
        self.runs = sorted(runs, key=_start_order)
        self._ordinary = [run for run in self.runs if run.can_be_usual and run.core_hours and run.seconds]
        self._by_cr: dict[str | None, list[RecordedRun]] = defaultdict(list)
        for run in self.runs:
            self._by_cr[run.cr_uid].append(run)

    def compare(self, run: RecordedRun) -> Comparison | None:
        """Compare a run with those just before it. The first runs of a history are compared with the next ones."""
        position = bisect_left(self._ordinary, _start_order(run), key=_start_order)
        others = self._ordinary[max(position - USUAL_RUN_COUNT, 0) : position]
        if len(others) < _FAR_ABOVE_RUN_COUNT:
            others = [other for other in self._ordinary[: USUAL_RUN_COUNT + 1] if other is not run]
        if len(others) < _MIN_USUAL_RUN_COUNT:
            return None
        costs = [other.cost for other in others if other.cost is not None]
        usual = Usual(
            run_count=len(others),
            seconds=median([other.seconds for other in others]),
            core_hours=median([other.core_hours for other in others]),
            cost=median(costs) if len(costs) == len(others) else None,
        )
        return Comparison(run, usual)

    def earlier_attempts(self, run: RecordedRun) -> list[RecordedRun]:
        """Return the failed attempts that led to this run, the first first."""
        attempts: list[RecordedRun] = []
        number, of_cr = run.attempt or 1, self._by_cr[run.cr_uid]
        for index in reversed(range(bisect_left(of_cr, _start_order(run), key=_start_order))):
            other = of_cr[index]
            if not other.retried or not other.attempt or other.attempt >= number:
                break
            attempts.insert(0, other)
            number = other.attempt
        return attempts


def _start_order(run: RecordedRun) -> tuple[int, int]:
    return run.started_at, run.id

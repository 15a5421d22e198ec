"""Choose the days that count as evidence for a container, and work out its requests from them.

`benchmarks/advice.py` compares these formulas with the defaults of VPA and KRR. Run it after changing a number.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from report.accounting.periods import DAY
from report.advice.evidence import ContainerHistory, DailyEvidence
from report.formatting import count_text

WINDOW_DAYS = 14
LOOKBACK_DAYS = 100  # For a job that runs rarely, and for OOM kills. It holds three monthly runs.

# A service needs a weekend and its weekdays. A job needs several runs, however far apart they are.
_MIN_SERVICE_DAYS, _MIN_SERVICE_SNAPSHOTS = 7, 24
_MIN_RUNS = _MIN_RUN_DAYS = 3
_MAX_SCALE_IN = 1.5  # With fewer pods than history ever had by this factor, each pod carries an unseen load.
_ALWAYS_RUNNING = 0.9  # The share of snapshots in which a workload that never pauses is measured.

_CPU_DAY_SHARE = 0.65
_CPU_HALF_LIFE_DAYS = 3
_CPU_MARGIN, _CPU_PAD_MILLIS, _CPU_STEP_MILLIS = 1.08, 20, 5
_MEMORY_MARGIN, _TINY_MEMORY_MARGIN, _MEMORY_FLOOR_MIB = 1.15, 1.5, 100


@dataclass(frozen=True)
class Observations:
    """The recent days on which a container was measured at its present size, oldest first."""

    days: Sequence[DailyEvidence]
    withheld: str | None  # Why they are no basis for advice.
    has_stopped: bool = False

    @property
    def day_count(self) -> int:
        return len({day.day for day in self.days})

    @property
    def run_count(self) -> int:
        return sum(day.run_count for day in self.days)

    @property
    def snapshot_count(self) -> int:
        return sum(day.snapshot_count for day in self.days)

    @property
    def sample_count(self) -> int:
        return sum(day.sample_count for day in self.days)

    @property
    def cpu_peak_millis(self) -> int:
        return max(day.cpu_peak_millis for day in self.days)

    @property
    def memory_peak_mib(self) -> int:
        return max((day.memory_peak_mib for day in self.days), default=0)

    @property
    def is_enough(self) -> bool:
        as_service = self.day_count >= _MIN_SERVICE_DAYS and self.snapshot_count >= _MIN_SERVICE_SNAPSHOTS
        return as_service or (self.run_count >= _MIN_RUNS and self.day_count >= _MIN_RUN_DAYS)

    def busy_cpu_millis(self) -> int:
        """Return the 90th percentile of a fairly busy day. Recent days count more, and short ones less."""
        ages = {day: age for age, day in enumerate(sorted({day.day for day in self.days}, reverse=True))}
        weights: Counter[int] = Counter()
        for day in self.days:
            weights[day.cpu_p90_millis] += day.snapshot_count * 0.5 ** (ages[day.day] / _CPU_HALF_LIFE_DAYS)
        remaining = _CPU_DAY_SHARE * sum(weights.values())
        for millis in sorted(weights):
            remaining -= weights[millis]
            if remaining <= 0:
                break
        return millis


def observe(history: ContainerHistory, measured_until: int) -> Observations:
    """Choose the days that count. `measured_until` is the time of the cluster's last snapshot with metrics."""
    latest = history.latest
    measured = [day for day in history.days if day.snapshot_count]
    # A day more is for the one that the window cuts, which is the day under way for `recommend`.
    recent = sorted({day.day for day in measured})[-WINDOW_DAYS - 1 :]
    measured = [day for day in measured if day.day >= recent[0]]
    at_size = [day for day in measured if day.spec.has_size_of(latest.spec)]
    pod_count = sum(day.pod_count for day in history.days if day.seen_at == latest.seen_at)
    at_scale = [day for day in at_size if history.is_batch or day.fewest_pods <= pod_count * _MAX_SCALE_IN]
    counted = Observations(at_scale, None)

    if _has_stopped(history, measured_until):
        return Observations(
            at_scale, "it has not been running, or not been measured, lately", has_stopped=True
        )
    if counted.is_enough:
        return counted
    if history.is_batch:
        runs = f"{count_text(counted.run_count, 'run')} on {count_text(counted.day_count, 'day')}"
        needed = f"{_MIN_RUNS} runs on {_MIN_RUN_DAYS} days, or one that lasts {_MIN_SERVICE_DAYS} days"
        shortfall = f"{runs}, and it needs {needed}"
    else:
        days = f"{count_text(counted.day_count, 'day')} in {count_text(counted.snapshot_count, 'snapshot')}"
        shortfall = f"{days}, and it needs {_MIN_SERVICE_DAYS} days and {_MIN_SERVICE_SNAPSHOTS} snapshots"
    if len(at_size) < len(measured):
        return Observations(at_scale, f"its size changed, so the history at the present size is {shortfall}")
    if len(at_scale) < len(at_size):
        cause = f"it now has only {count_text(pod_count, 'pod')}"
        return Observations(at_scale, f"{cause}, and the history with so few is {shortfall}")
    return Observations(at_scale, f"the history is thin: it has {shortfall}")


def cpu_request_millis(observations: Observations) -> int:
    """Return a CPU request. Use above it only slows a pod on a busy node, so it need not cover the peak."""
    millis = observations.busy_cpu_millis() * _CPU_MARGIN + _CPU_PAD_MILLIS
    return round(millis / _CPU_STEP_MILLIS) * _CPU_STEP_MILLIS


def memory_request_mib(observations: Observations, present_mib: int) -> int:
    """Return a memory request above the peak. A tiny sidecar is not raised to the floor unless it needs to be."""
    peak = observations.memory_peak_mib
    tiny = max(present_mib or _MEMORY_FLOOR_MIB, math.ceil(peak * _TINY_MEMORY_MARGIN))
    return max(int(peak * _MEMORY_MARGIN), min(tiny, _MEMORY_FLOOR_MIB))


def _has_stopped(history: ContainerHistory, measured_until: int) -> bool:
    """Return whether the container has been absent for longer than it used to be."""
    snapshots: Counter[int] = Counter()
    for day in history.days:
        snapshots[day.day] += day.snapshot_count
    starts = sorted(snapshots)
    offered = {day.day: day.cluster_snapshot_count for day in history.days}
    longest_gap = max((later - earlier for earlier, later in pairwise(starts)), default=DAY)
    never_paused = longest_gap < 1.5 * DAY and all(
        snapshots[start] >= offered[start] * _ALWAYS_RUNNING for start in starts[1:-1]
    )
    allowed = 0 if never_paused and not history.is_batch else 2 * longest_gap + DAY
    return measured_until - history.latest.seen_at > allowed

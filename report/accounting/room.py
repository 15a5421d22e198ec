"""Work out how much room a cluster's nodes had for pods that no snapshot saw. Times are seconds since the epoch."""

from collections.abc import Iterable
from typing import NamedTuple

from report.accounting.executor_estimates import PodEstimate
from report.accounting.size import Size

_TOLERANCE = 1 + 1e-9  # A pod that fits exactly must not be lost to a rounding error.


class Stretch(NamedTuple):
    """What nodes offered, or what pods held, for a stretch of time. An unknown offer is infinite."""

    started_at: int
    ended_at: int
    amounts: tuple[float, ...]  # Millicores, bytes and GPUs.

    def seconds_within(self, start: int, end: int) -> int:
        return min(self.ended_at, end) - max(self.started_at, start)


class Room:
    """What the nodes offered, less what pods held. Where a pod would have gone is not known, so nodes are pooled."""

    def __init__(self, offered: Iterable[Stretch], held: Iterable[Stretch]) -> None:
        self._offered, self._held = list(offered), list(held)

    def hold(self, size: Size, start: int, end: int) -> None:
        """Take room for a pod that is known to have run."""
        self._held.append(Stretch(start, end, _amounts(size)))

    def admit(self, size: Size, estimates: list[PodEstimate]) -> list[PodEstimate]:
        """Return the first of a run's estimates, as many as there was room for, and take that room."""
        if not estimates:
            return []
        start, end = min(pod.started_at for pod in estimates), max(pod.ended_at for pod in estimates)
        offered, held = _totals(self._offered, start, end), _totals(self._held, start, end)
        if not any(offered):
            return estimates  # No node is known for that time, so nothing says what was possible.
        limits = zip(offered, held, _amounts(size), strict=True)
        seconds_left = min(
            ((offer * _TOLERANCE - taken) / amount for offer, taken, amount in limits if amount),
            default=float("inf"),
        )
        admitted = []
        for pod in estimates:
            seconds_left -= pod.ended_at - pod.started_at
            if seconds_left < 0:
                break
            admitted.append(pod)
        if admitted:
            mean_count = sum(pod.ended_at - pod.started_at for pod in admitted) / (end - start)
            self._held.append(Stretch(start, end, tuple(amount * mean_count for amount in _amounts(size))))
        return admitted


def _amounts(size: Size) -> tuple[float, ...]:
    return size.cpu_request_millis, size.memory_request_bytes, size.gpu_request


def _totals(stretches: list[Stretch], start: int, end: int) -> list[float]:
    """Return the resource-seconds of each amount between two times."""
    totals = [0.0, 0.0, 0.0]
    for stretch in stretches:
        if stretch.started_at < end and stretch.ended_at > start:
            seconds = stretch.seconds_within(start, end)
            totals = [total + amount * seconds for total, amount in zip(totals, stretch.amounts, strict=True)]
    return totals

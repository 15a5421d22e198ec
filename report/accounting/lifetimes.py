"""Work out how one snapshot changes the lifetimes of pods or nodes. Times are seconds since the epoch.

A lifetime runs from `started_at` to `ended_at`. The part from `observed_from` to `seen_at` was observed or
timestamped, and the rest is estimated. An open lifetime is not rewritten while nothing changes, so it counts
as observed up to the last whole snapshot.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from report.cluster.changes import Departure

OPEN = 253402300799  # The end of an open lifetime: the year 9999, so that "ends after" needs no null test.
GAP_INTERVALS = 3


class Lifetime(Struct, frozen=True, kw_only=True, gc=False):
    """The time for which one pod or node existed with one shape."""

    id: int | None = None  # None until it is stored.
    uid: str
    shape: Any  # What it is counted as, such as its size and owner. A change starts a new lifetime.
    started_at: int
    observed_from: int
    seen_at: int
    ended_at: int = OPEN
    end_estimated: bool = False


class Observation(Struct, frozen=True, kw_only=True, gc=False):
    """A pod or node as a snapshot lists it, with the API's timestamps where it has them."""

    shape: Any
    started_at: int | None
    finished: bool = False
    ended_at: int | None = None
    departure: Departure | None = None  # It is set if the object is not listed, but a watch saw it leave.


@dataclass(frozen=True, kw_only=True)
class SnapshotContext:
    """Where one snapshot's list of pods or nodes stands in its cluster's history."""

    now: int
    whole: bool  # The list is known to hold every object, so one that is absent has ended.
    previous_whole: int | None  # The time of the last whole list before this one.
    mutable_from: int  # Nothing is written before it: the first snapshot, or the end of sealed time.
    interval: int

    def is_gap_since(self, earlier: int) -> bool:
        """Return whether so much time has passed since `earlier` that it counts as an outage."""
        return self.now - earlier > GAP_INTERVALS * self.interval

    def last_seen(self, lifetime: Lifetime) -> int:
        """Return when the object of an open lifetime was last listed before this snapshot."""
        return max(lifetime.seen_at, self.previous_whole or 0)

    def clamp(self, time: int, earliest: int = 0) -> int:
        """Return the nearest time that is mutable, not before `earliest` and not after this snapshot."""
        return min(max(time, earliest, self.mutable_from), self.now)


def reconcile(
    known: Mapping[str, Lifetime],
    observations: Mapping[str, Observation],
    snapshot: SnapshotContext,
    unreadable_uids: Collection[str],
    likely_end: Callable[[Lifetime], int | None] = lambda _: None,
) -> Iterator[Lifetime]:
    """Yield the lifetimes to write: changed ones with their id, and new ones without.

    `known` holds, by UID, all open lifetimes and the latest lifetime of every other observed object.
    `likely_end` returns when the Spark application of a vanished pod ended, if that is known.
    """
    for uid, observation in observations.items():
        lifetime = known.get(uid)
        if observation.departure:
            yield from _departed(uid, lifetime, observation, observation.departure, snapshot)
        elif lifetime is None:
            yield from _first_seen(uid, observation, snapshot)
        elif lifetime.ended_at == OPEN:
            yield from _seen_again(lifetime, observation, snapshot)
        elif lifetime.end_estimated:
            yield from _reappeared(lifetime, observation, snapshot)

    for uid, lifetime in known.items():
        if lifetime.ended_at != OPEN or uid in observations:
            continue
        if uid in unreadable_uids:
            yield replace(lifetime, seen_at=snapshot.now)
        elif snapshot.whole:
            yield _vanished(lifetime, snapshot, likely_end(lifetime))


def _first_seen(uid: str, observation: Observation, snapshot: SnapshotContext) -> Iterator[Lifetime]:
    now, shape = snapshot.now, observation.shape
    if not observation.finished:
        # The last whole snapshot did not see it running, whatever its timestamps say.
        start = snapshot.clamp(observation.started_at or now, snapshot.previous_whole or 0)
        yield Lifetime(uid=uid, shape=shape, started_at=start, observed_from=start, seen_at=now)
        return
    # An end far in the future waits until it has passed. If clamped, the pod would count again after pruning.
    if observation.started_at and observation.ended_at and observation.ended_at <= now + snapshot.interval:
        start, end = snapshot.clamp(observation.started_at), snapshot.clamp(observation.ended_at)
        if start < end:
            yield Lifetime(
                uid=uid, shape=shape, started_at=start, observed_from=start, seen_at=end, ended_at=end
            )


def _seen_again(
    lifetime: Lifetime, observation: Observation, snapshot: SnapshotContext
) -> Iterator[Lifetime]:
    last_seen = snapshot.last_seen(lifetime)
    if observation.finished and observation.ended_at:
        end = snapshot.clamp(observation.ended_at, last_seen)
        yield replace(lifetime, seen_at=end, ended_at=end)
    elif observation.finished:
        yield _vanished(lifetime, snapshot, None)
    elif observation.shape != lifetime.shape:
        midpoint = snapshot.clamp((last_seen + snapshot.now) // 2, last_seen)
        yield replace(lifetime, seen_at=last_seen, ended_at=midpoint, end_estimated=True)
        yield _successor(lifetime.uid, observation.shape, midpoint, snapshot.now)
    elif not snapshot.whole:
        yield replace(lifetime, seen_at=snapshot.now)


def _departed(
    uid: str,
    lifetime: Lifetime | None,
    observation: Observation,
    departure: Departure,
    snapshot: SnapshotContext,
) -> Iterator[Lifetime]:
    """End a lifetime as a watch saw it end. Seeing the same departure again changes nothing."""
    if lifetime is None:
        if observation.started_at is None or departure.ended_at < snapshot.mutable_from:
            return
        last_seen = start = snapshot.clamp(observation.started_at)
        lifetime = Lifetime(
            uid=uid, shape=observation.shape, started_at=start, observed_from=start, seen_at=start
        )
    elif lifetime.ended_at == OPEN:
        last_seen = snapshot.last_seen(lifetime)
    elif lifetime.end_estimated and lifetime.ended_at >= snapshot.mutable_from:
        last_seen = lifetime.seen_at
    else:
        return
    seen_at = snapshot.clamp(departure.seen_at, last_seen)
    ended_at = snapshot.clamp(departure.ended_at, seen_at)
    yield replace(lifetime, seen_at=seen_at, ended_at=ended_at, end_estimated=not departure.is_exact)


def _vanished(lifetime: Lifetime, snapshot: SnapshotContext, likely_end: int | None) -> Lifetime:
    last_seen = snapshot.last_seen(lifetime)
    if snapshot.is_gap_since(last_seen):
        end = last_seen  # Nobody is charged for a guess about an outage.
    elif likely_end is not None and last_seen <= likely_end <= snapshot.now:
        end = likely_end
    else:
        end = (last_seen + snapshot.now) // 2
    return replace(lifetime, seen_at=last_seen, ended_at=end, end_estimated=True)


def _reappeared(
    lifetime: Lifetime, observation: Observation, snapshot: SnapshotContext
) -> Iterator[Lifetime]:
    """Take back an estimated end, unless it is sealed. An earlier list was wrongly taken as whole."""
    unsealed = lifetime.ended_at >= snapshot.mutable_from
    if observation.finished:
        if unsealed and observation.ended_at:
            end = snapshot.clamp(observation.ended_at, lifetime.seen_at)
            yield replace(lifetime, seen_at=end, ended_at=end, end_estimated=False)
    elif unsealed and observation.shape == lifetime.shape:
        yield replace(lifetime, seen_at=snapshot.now, ended_at=OPEN, end_estimated=False)
    else:
        yield _successor(lifetime.uid, observation.shape, snapshot.clamp(lifetime.ended_at), snapshot.now)


def _successor(uid: str, shape: Any, start: int, now: int) -> Lifetime:
    return Lifetime(uid=uid, shape=shape, started_at=start, observed_from=now, seen_at=now)

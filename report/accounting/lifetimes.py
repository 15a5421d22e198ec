"""How one snapshot changes the lifetimes of pods or nodes. Times are seconds since the epoch.

A lifetime runs from `started_at` to `ended_at`. The part from `sure_from` to `seen_at` was observed
or timestamped, and the rest is estimated. An open one is not touched while nothing changes, so it is
sure up to the last whole snapshot.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

OPEN = 253402300799  # The end of an open lifetime: the year 9999, so that "ends after" needs no null test.
GAP_INTERVALS = 3


class Lifetime(Struct, frozen=True, kw_only=True, gc=False):
    id: int | None = None  # None until it is stored.
    uid: str
    shape: tuple[Any, ...]  # A change of shape, such as a resize, starts a new lifetime.
    started_at: int
    sure_from: int
    seen_at: int
    ended_at: int = OPEN
    end_estimated: bool = False


class Observation(Struct, frozen=True, kw_only=True, gc=False):
    """An object in a list, with the API's own times where it gives them."""

    shape: tuple[Any, ...]
    started_at: int | None
    finished: bool = False
    ended_at: int | None = None


@dataclass(frozen=True, kw_only=True)
class SnapshotContext:
    now: int
    whole: bool  # The list was read whole, so what is absent has ended.
    previous_whole: int | None
    floor: int  # Nothing is written before it: the cluster's first snapshot, or the end of sealed time.
    interval: int

    def is_gap_since(self, earlier: int) -> bool:
        return self.now - earlier > GAP_INTERVALS * self.interval

    def last_sighting(self, lifetime: Lifetime) -> int:
        return max(lifetime.seen_at, self.previous_whole or 0)

    def clamp(self, moment: int, earliest: int) -> int:
        return min(max(moment, earliest, self.floor), self.now)


def reconcile(
    known: Mapping[str, Lifetime],
    sightings: Mapping[str, Observation],
    moment: SnapshotContext,
    *,
    unreadable: Collection[str] = (),
    likely_end: Callable[[Lifetime], int | None] = lambda _: None,
) -> Iterator[Lifetime]:
    """The lifetimes to write: changed ones with their id, new ones without.

    `known` has, by UID, all open lifetimes and the latest one of every other sighted object.
    `likely_end` may know when the application of a vanished pod ended.
    """
    for uid, sighting in sightings.items():
        lifetime = known.get(uid)
        if lifetime is None:
            yield from _first_seen(uid, sighting, moment)
        elif lifetime.ended_at == OPEN:
            yield from _seen_again(lifetime, sighting, moment)
        elif lifetime.end_estimated:
            yield from _seen_after_vanishing(lifetime, sighting, moment)

    for uid, lifetime in known.items():
        if lifetime.ended_at != OPEN or uid in sightings:
            continue
        if uid in unreadable:
            yield replace(lifetime, seen_at=moment.now)
        elif moment.whole:
            yield _vanished(lifetime, moment, likely_end(lifetime))


def _first_seen(uid: str, sighting: Observation, moment: SnapshotContext) -> Iterator[Lifetime]:
    if not sighting.finished:
        # The last whole snapshot did not see it running, whatever its timestamps say.
        start = moment.clamp(sighting.started_at or moment.now, moment.previous_whole or 0)
        yield Lifetime(uid=uid, shape=sighting.shape, started_at=start, sure_from=start, seen_at=moment.now)
        return
    # An end far ahead of the clock waits until it is past; clamped, it would be news again after pruning.
    if sighting.started_at and sighting.ended_at and sighting.ended_at <= moment.now + moment.interval:
        start, end = moment.clamp(sighting.started_at, 0), moment.clamp(sighting.ended_at, 0)
        if start < end:
            yield Lifetime(
                uid=uid, shape=sighting.shape, started_at=start, sure_from=start, seen_at=end, ended_at=end
            )


def _seen_again(lifetime: Lifetime, sighting: Observation, moment: SnapshotContext) -> Iterator[Lifetime]:
    last = moment.last_sighting(lifetime)
    if sighting.finished and sighting.ended_at:
        end = moment.clamp(sighting.ended_at, last)
        yield replace(lifetime, seen_at=end, ended_at=end)
    elif sighting.finished:
        yield _vanished(lifetime, moment, None)
    elif sighting.shape != lifetime.shape:
        change = moment.clamp((last + moment.now) // 2, last)
        yield replace(lifetime, seen_at=last, ended_at=change, end_estimated=True)
        yield _successor(lifetime, sighting, change, moment)
    elif not moment.whole:
        yield replace(lifetime, seen_at=moment.now)


def _vanished(lifetime: Lifetime, moment: SnapshotContext, likely_end: int | None) -> Lifetime:
    last = moment.last_sighting(lifetime)
    if moment.is_gap_since(last):
        end = last  # An outage invents no charge.
    elif likely_end is not None and last <= likely_end <= moment.now:
        end = likely_end
    else:
        end = (last + moment.now) // 2
    return replace(lifetime, seen_at=last, ended_at=end, end_estimated=True)


def _seen_after_vanishing(
    lifetime: Lifetime, sighting: Observation, moment: SnapshotContext
) -> Iterator[Lifetime]:
    """A list that passed as whole was not. The guessed end is taken back, as far as it is unsealed."""
    unsealed = lifetime.ended_at >= moment.floor
    if sighting.finished:
        if unsealed and sighting.ended_at:
            end = moment.clamp(sighting.ended_at, lifetime.seen_at)
            yield replace(lifetime, seen_at=end, ended_at=end, end_estimated=False)
    elif unsealed and sighting.shape == lifetime.shape:
        yield replace(lifetime, seen_at=moment.now, ended_at=OPEN, end_estimated=False)
    else:
        yield _successor(lifetime, sighting, moment.clamp(lifetime.ended_at, 0), moment)


def _successor(lifetime: Lifetime, sighting: Observation, start: int, moment: SnapshotContext) -> Lifetime:
    return Lifetime(
        uid=lifetime.uid, shape=sighting.shape, started_at=start, sure_from=moment.now, seen_at=moment.now
    )

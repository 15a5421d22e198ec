"""Find, in batches of changes, the objects that a snapshot no longer lists, and work out when each one ended."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from msgspec import Struct

from report.accounting.lifetimes import GAP_INTERVALS
from report.accounting.periods import HOUR, as_seconds
from report.accounting.pods import deletion_requested_at, finish_time
from report.cluster.changes import Batch, Change, Cursor, Departure
from report.cluster.inventory import NODES, PODS, Inventory, Kind
from report.cluster.objects import ApiObject, Pod
from report.replay.compact import Identity, identity_of

# A longer backlog, as after days without a snapshot, is shared out over the next snapshots.
MAX_BATCHES = 1000
_MAX_OBJECTS = 45_000  # With the batch that exceeds this, a small cluster's snapshot stays under 300 MB.
_MAX_OBJECTS_AT_LONG_INTERVALS = 150_000  # With the lower limit, rare snapshots might never catch up.
_LONG_INTERVAL = 15 * 60
# The other kinds' lists can be this much older than a snapshot's time, which is the pods'.
_LIST_SECONDS = 60


class _Tracked(Struct, gc=False):
    """An object's last known state. Unless it is `present`, it ended between `earliest` and `latest`."""

    item: ApiObject
    fate: Literal["present", "gone", "lost"]  # A lost one may have been deleted in unwatched time.
    earliest: int
    latest: int
    batch_number: int


@dataclass(kw_only=True)
class Departed:
    """What the batches add to a snapshot's lists."""

    items: dict[Kind[Any], list[Any]] = field(default_factory=lambda: defaultdict(list))
    departures: dict[str, Departure] = field(default_factory=dict)  # By UID.
    watched: list[tuple[str, int, int]] = field(default_factory=list)  # A resource, a start and an end.
    done_through: int = 0  # The batches up to this number are no longer needed once the snapshot is stored.
    has_backlog: bool = False


def find_departed(
    inventory: Inventory, kinds: Sequence[Kind[Any]], batches: Iterable[Batch], *, interval: int
) -> Departed:
    """Return the objects that left before the snapshot. Lists are the truth, so a listed object has not left."""
    now, result = as_seconds(inventory.taken_at), Departed()
    trackers = {kind: _Tracker(inventory, kind) for kind in kinds}
    by_resource = {kind.resource: tracker for kind, tracker in trackers.items()}
    max_objects = _MAX_OBJECTS if interval < _LONG_INTERVAL else _MAX_OBJECTS_AT_LONG_INTERVALS
    for count, batch in enumerate(batches):
        if count >= MAX_BATCHES or sum(len(tracker.objects) for tracker in trackers.values()) > max_objects:
            result.has_backlog = True
            break
        result.done_through = batch.number
        if any(cursor.until > now + HOUR for cursor in batch.cursors.values()):
            continue  # A wrong clock dated it.
        for resource in by_resource.keys() & batch.cursors.keys():
            by_resource[resource].advance(batch.cursors[resource])
        for change in batch.changes:
            by_resource[change.resource].apply(change, batch.number)
    # A node's pods take their price from it, so it cannot wait for the batch that has its deletion.
    trackers[NODES].lose_track(until=now)

    for kind, tracker in trackers.items():
        result.watched += [(kind.resource, start, end) for start, end in tracker.ranges]
        listed_from = now if kind is PODS else now - _LIST_SECONDS
        for tracked, is_listed in tracker.ended():
            departure = _date_departure(tracked, now, interval)
            if not is_listed and departure.seen_at <= now:
                result.items[kind].append(tracked.item)
                result.departures[tracked.item.metadata.uid] = departure
            elif tracked.fate == "gone" and tracked.latest >= listed_from:
                # It left after it was listed, so the next snapshot needs its batch again.
                result.done_through = min(result.done_through, tracked.batch_number - 1)
    return result


class _Tracker:
    """Follows the objects of one kind through the batches."""

    def __init__(self, inventory: Inventory, kind: Kind[Any]) -> None:
        self.objects: dict[Identity, _Tracked] = {}
        self.ranges: list[tuple[int, int]] = []
        self._listed = set(map(identity_of, inventory.items(kind)))
        self._listed |= {(item.uid, "") for item in inventory.unreadable if item.kind == kind}
        self._is_whole = inventory.is_whole(kind)
        self._current: dict[str, _Tracked] = {}  # By UID, for the objects that are present.

    def apply(self, change: Change[Any], batch_number: int) -> None:
        identity = uid, attempt = identity_of(change.item)
        if earlier := self._current.pop(uid, None):  # It stays in `objects` only if it is an earlier attempt.
            earlier.fate, earlier.earliest, earlier.latest = "gone", change.earliest, change.latest
        is_deleted = change.type == "DELETED"
        if not uid or attempt is None:
            return
        tracked = _Tracked(
            change.item, "gone" if is_deleted else "present", change.earliest, change.latest, batch_number
        )
        self.objects[identity] = tracked
        if not is_deleted:
            self._current[uid] = tracked

    def advance(self, cursor: Cursor) -> None:
        """Extend the watched time by a batch's own. If that does not join on, there was a gap before it."""
        if self.ranges and cursor.since <= self.ranges[-1][1]:
            self.ranges[-1] = self.ranges[-1][0], max(cursor.until, self.ranges[-1][1])
            return
        self.lose_track(until=cursor.since)
        self.ranges.append((cursor.since, cursor.until))

    def lose_track(self, *, until: int) -> None:
        """Note that any present object may have left between the end of the watched time and `until`."""
        for tracked in self._current.values():
            tracked.fate, tracked.latest = "lost", until
            tracked.earliest = max(tracked.earliest, self.ranges[-1][1] if self.ranges else 0)
        self._current.clear()

    def ended(self) -> Iterator[tuple[_Tracked, bool]]:
        """Yield each object that may have ended, and whether the snapshot lists it all the same."""
        for identity, tracked in self.objects.items():
            if tracked.fate == "gone" or (tracked.fate == "lost" and self._is_whole):
                yield tracked, identity in self._listed


def _date_departure(tracked: _Tracked, now: int, interval: int) -> Departure:
    """Take the object's own timestamps where they tell, and otherwise the middle of the time that is left."""
    item, earliest, latest = tracked.item, tracked.earliest, tracked.latest
    was_watched = tracked.fate == "gone"
    departure = partial(Departure, was_watched=was_watched)
    if isinstance(item, Pod):
        if _has_stopped(item) and (end := finish_time(item)):
            return departure(min(end, latest), min(end, latest), is_exact=True)
        # A node's deletion only starts its drain, but a pod is killed by the end of its grace period.
        if (deadline := item.metadata.deletion_timestamp) and (requested := deletion_requested_at(item)):
            earliest, latest = min(requested, latest), min(as_seconds(deadline), latest)
    latest = max(min(latest, now), earliest)
    if latest - earliest > GAP_INTERVALS * interval:
        return departure(earliest, earliest, is_exact=False)  # Nobody is charged for a guess about an outage.
    return departure(earliest, (earliest + latest) // 2, is_exact=was_watched and earliest == latest)


def _has_stopped(pod: Pod) -> bool:
    statuses = pod.status.container_statuses
    all_ended = bool(statuses) and all(status.state and status.state.terminated for status in statuses)
    return all_ended or pod.status.phase in ("Succeeded", "Failed")

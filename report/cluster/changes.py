"""What a watch learns about a cluster: its changes, and how far they have been read. Times are epoch seconds."""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar

from msgspec import Struct

T = TypeVar("T")


class Cursor(Struct, frozen=True):
    """Where the watch of one kind resumes. No change between `since` and `until` was missed."""

    version: str  # A resourceVersion.
    since: int
    until: int

    def resumed(self) -> "Cursor":
        """Return the cursor that the next batch starts with."""
        return Cursor(self.version, self.until, self.until)


class Change(Struct, Generic[T], kw_only=True, gc=False):
    """An object as one event left it. An event has no time, but it happened between `earliest` and `latest`."""

    resource: str  # As in `Kind.resource`.
    type: str  # ADDED, MODIFIED or DELETED.
    version: str
    item: T
    earliest: int
    latest: int


class Batch(Struct, frozen=True, kw_only=True):
    """The changes that one call read, oldest first, and the cursors after them, by resource."""

    number: int = 0  # Its place in the change log.
    cursors: Mapping[str, Cursor]
    changes: Sequence[Change[Any]] = ()


class Departure(Struct, frozen=True, gc=False):
    """When a pod or node that is no longer listed ended. The time after `seen_at` is estimated."""

    seen_at: int
    ended_at: int
    is_exact: bool
    was_watched: bool  # It is False if only its absence from a list shows that it has left.

"""Read the changes of one kind since a cursor. The server first replays those that it still has, and then waits.

It keeps about 75 seconds of them under load (k8s.io/apiserver, pkg/storage/cacher/watch_cache.go).
"""

import time
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlencode

from msgspec import Raw, Struct, json

from report.cluster.api import Discovery
from report.cluster.api.client import ApiClient, RequestError
from report.cluster.changes import Change, Cursor
from report.cluster.decoding import decode_object
from report.cluster.inventory import Kind, Unreadable

# Reading stops after so many, which bounds the memory. The caller stores them and goes on.
MAX_CHANGES = 10_000
_RETRY_SECONDS = (1, 5)  # The lengths of the further requests after one that was cut short.
_RETRY_PAUSE_SECONDS = 0.25
_MAX_CLOCK_STEP_SECONDS = 300
# The server does not say when its replay is over. One that its timeout cut short is busy up to the end.
_BUSY_EVENT_COUNT = 100
_QUIET_SECONDS = 0.25
_LIVE_AFTER_SECONDS = 2  # An event that follows a silence this long has only just happened.


class _Metadata(Struct, rename="camel"):
    resource_version: str = ""
    name: str = ""
    uid: str = ""


class _Head(Struct):
    """What is read of any object or list, or of the status in an ERROR event."""

    metadata: _Metadata | None = None
    code: int = 0


class _List(Struct):
    items: list[_Head] | None


class _Event(Struct):
    type: str
    object: Raw


_decode_head = json.Decoder(_Head).decode
_decode_event = json.Decoder(_Event).decode


@dataclass(kw_only=True)
class WatchResult:
    """What was read of one kind. The changes and the cursor are valid even if there was an error."""

    cursor: Cursor | None  # None if the kind was never watched.
    changes: list[Change[Any]] = field(default_factory=list)
    expired: bool = False  # The server no longer had the changes since the old cursor.
    error: RequestError | None = None

    @property
    def has_more(self) -> bool:
        return len(self.changes) >= MAX_CHANGES


def read_cluster_uid(client: ApiClient) -> str | None:
    """Return the UID of the kube-system namespace, or None if namespaces are forbidden."""
    try:
        path = "/api/v1/namespaces?fieldSelector=metadata.name%3Dkube-system"
        items = client.get(path, json.Decoder(_List).decode).body.items
    except RequestError as error:
        if error.status == 403:
            return None
        raise
    named = (item.metadata for item in items or () if item.metadata)
    return next((metadata.uid for metadata in named if metadata.name == "kube-system"), None)


def watch_kind(
    client: ApiClient, path: str, kind: Kind[Any], cursor: Cursor | None, *, seconds: int, verify: bool
) -> WatchResult:
    """Read the changes since the cursor, staying connected for `seconds`. Without a cursor, only start one.

    `verify` first checks that the cursor is not ahead of the server, as it is after etcd was restored. A watch
    from there would stay silent without any error.
    """
    result = WatchResult(cursor=cursor)
    try:
        if cursor and verify and _is_ahead(cursor.version, _current_cursor(client, path).version):
            result.expired = True
        elif cursor:
            _catch_up(client, path, kind, result, seconds)
        if cursor is None or result.expired:
            result.cursor = start_cursor(client, path)
    except RequestError as error:
        result.error = replace(error)  # A copy has no traceback.
    return result


def start_cursor(client: ApiClient, path: str) -> Cursor:
    """Return a cursor at the present, or raise RequestError if the kind may not be watched."""
    cursor = _current_cursor(client, path)
    with client.stream(_watch_path(path, cursor.version, 1), seconds=1):
        return cursor


def find_paths(client: ApiClient, kinds: list[Kind[Any]]) -> dict[Kind[Any], str]:
    """Return the paths of the kinds that are installed. The snapshot's lists report any that cannot be found."""
    discovery, paths = Discovery(client), {}
    for kind in kinds:
        try:
            if path := discovery.find_path(kind):
                paths[kind] = path
        except RequestError:
            continue
    return paths


def _current_cursor(client: ApiClient, path: str) -> Cursor:
    response = client.get(f"{path}?limit=1", _decode_head)
    if not (response.body.metadata and response.body.metadata.resource_version):
        raise RequestError("the server gives no resourceVersion", "Check that no proxy changes its responses")
    now = int(response.date.timestamp())
    return Cursor(response.body.metadata.resource_version, now, now)


def _is_ahead(version: str, current: str) -> bool:
    return version.isdecimal() and current.isdecimal() and int(version) > int(current)


def _catch_up(client: ApiClient, path: str, kind: Kind[Any], result: WatchResult, seconds: int) -> None:
    """Ask again from the last event if the stream is cut short or breaks."""
    for attempt, length in enumerate((seconds, *_RETRY_SECONDS)):
        try:
            if _read_stream(client, path, kind, result, length) or result.has_more:
                return
        except RequestError as error:
            if error.status == 410:
                result.expired = True
                return
            if not error.retryable or attempt == len(_RETRY_SECONDS):
                raise
            time.sleep(_RETRY_PAUSE_SECONDS)


def _read_stream(client: ApiClient, path: str, kind: Kind[Any], result: WatchResult, seconds: int) -> bool:
    """Add one stream's events to the result, and return whether they reach the present."""
    assert result.cursor
    since, until, count = result.cursor.since, result.cursor.until, 0
    with client.stream(_watch_path(path, result.cursor.version, seconds), seconds=seconds) as response:
        if since > response.date.timestamp() + _MAX_CLOCK_STEP_SECONDS:
            raise RequestError("a wrong clock dated the cursor", status=410)
        last_read = time.monotonic()
        # Times are by the server's clock, like a snapshot's. Its Date header is up to a second behind.
        offset = response.date.timestamp() - last_read
        for line in response.body:
            arrival = time.monotonic()
            if arrival - last_read >= _LIVE_AFTER_SECONDS:
                until = max(until, int(arrival + offset))
            event, version = _parse_event(line)
            # An unreadable object is passed over. Lists report it for as long as it exists.
            if event.type != "BOOKMARK" and not isinstance(
                item := decode_object(event.object, kind), Unreadable
            ):
                latest = int(arrival + offset) + 1
                result.changes.append(
                    Change(
                        resource=kind.resource,
                        type=event.type,
                        version=version,
                        item=item,
                        earliest=min(until, latest),
                        latest=latest,
                    )
                )
            result.cursor, count, last_read = Cursor(version, since, until), count + 1, time.monotonic()
            if result.has_more:
                return False
    end = time.monotonic()
    if count >= _BUSY_EVENT_COUNT and end - last_read < _QUIET_SECONDS and seconds < _RETRY_SECONDS[-1]:
        return False
    result.cursor = Cursor(result.cursor.version, since, max(until, int(end + offset)))
    return True


def _parse_event(line: bytes) -> tuple[_Event, str]:
    """Return an event and its resourceVersion. An ERROR event is raised, without its text."""
    try:
        event = _decode_event(line)
        head = _decode_head(event.object)
    except (ValueError, RecursionError):
        raise RequestError("the stream is cut off, or is not from a Kubernetes API", retryable=True) from None
    if event.type == "ERROR" or not (head.metadata and head.metadata.resource_version):
        raise RequestError(f"the stream ended in the error {head.code}", status=head.code, retryable=True)
    return event, head.metadata.resource_version


def _watch_path(path: str, version: str, seconds: int) -> str:
    query = {"watch": 1, "resourceVersion": version, "timeoutSeconds": seconds, "allowWatchBookmarks": "true"}
    return f"{path}?{urlencode(query)}"

"""List all objects of one kind, page by page, as of a single point in time.

A background thread fetches the pages. It parses each one in native code, which yields the `continue` token, and
requests the next at once. The work that takes Python code for each object is left to the caller's thread, so the
server does not wait for it.
"""

import json
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

import msgspec

from report.cluster.api.client import JSON, ApiClient, ApiResponse, RequestError
from report.cluster.api.protobuf import PROTOBUF, PROTOBUF_PREFIX, PodDecoder, split_pod_list
from report.cluster.decoding import MAX_OBJECTS, MIB, are_valid, decode_object, parse_int
from report.cluster.interning import Interner
from report.cluster.inventory import PODS, Kind, Unreadable

T = TypeVar("T")

MAX_LIST_ATTEMPTS = 3
MAX_PAGES = 10_000
# A server that ignores `limit` sends larger pages. Their objects are decoded and interned one at a time.
_MAX_BULK_DECODE_BYTES = 16 * MIB


@dataclass(frozen=True, kw_only=True)
class ListPage:
    """One parsed page. Its items are serialized pods if it is protobuf, and otherwise typed objects."""

    items: Iterable[Any]
    next_token: str | None
    size: int  # In bytes.
    is_protobuf: bool = False


@dataclass
class ListResult:
    """Every object of one kind, and the server's time at the first page."""

    date: datetime
    items: list[Any] = field(default_factory=list)
    unreadable: list[Unreadable] = field(default_factory=list)


class _JsonListMetadata(msgspec.Struct):
    token: str | None = msgspec.field(default=None, name="continue")


class _JsonList(msgspec.Struct, Generic[T]):
    items: list[T] | None  # This is required, so that other JSON never passes for an empty list.
    metadata: _JsonListMetadata | None = None

    @property
    def token(self) -> str | None:
        return self.metadata.token if self.metadata else None


class PagedList:
    """The list of one kind. Fetching starts at once, so the server can work before `read` is called."""

    def __init__(self, client: ApiClient, path: str, kind: Kind[Any]) -> None:
        self._client, self._path, self._kind = client, path, kind
        self._accept = accept_header(kind)
        self._fetcher = _PageFetcher(client, path, kind, accept=self._accept, token=None)

    def read(self, progress: Callable[[int], None]) -> ListResult:
        """Return all of the list or raise RequestError. `progress` receives the count of objects so far."""
        try:
            progress(0)
            for attempt in range(MAX_LIST_ATTEMPTS):
                if attempt:
                    # The token that comes with a 410 would continue from a later point in time.
                    self._restart_at(None)
                try:
                    return self._read_pages(progress)
                except RequestError as error:
                    if error.status != 410:
                        raise
            raise RequestError(f"the list expired {MAX_LIST_ATTEMPTS} times before its last page (410 Gone)")
        finally:
            self.close()

    def close(self) -> None:
        """Stop fetching pages."""
        self._fetcher.close()

    def _read_pages(self, progress: Callable[[int], None]) -> ListResult:
        result = None
        for date, items in self._decode_pages():
            result = result or ListResult(date)
            for item in items:
                (result.unreadable if isinstance(item, Unreadable) else result.items).append(item)
            total = len(result.items) + len(result.unreadable)
            if total > MAX_OBJECTS:
                raise RequestError(f"there are more than {MAX_OBJECTS:,}", "Delete those that have finished")
            progress(total)
        assert result, "Every list has a first page."
        return result

    def _decode_pages(self) -> Iterator[tuple[datetime, Iterable[Any]]]:
        """Yield the date and the objects of each page. Objects share their equal parts across pages."""
        decoder, interner = PodDecoder(), Interner()
        token = None
        while True:
            response = self._fetcher.take()
            page = response.body
            try:
                items = decoder.decode(page.items) if page.is_protobuf else map(interner.intern, page.items)
            except ValueError:
                # Only the JSON decoder is lenient. Later pages probably hold replicas of the same odd pod.
                self._accept = JSON
                self._restart_at(token)
                continue
            yield response.date, items
            if not (token := page.next_token):
                return

    def _restart_at(self, token: str | None) -> None:
        self._fetcher.close()
        self._fetcher = _PageFetcher(self._client, self._path, self._kind, accept=self._accept, token=token)


def accept_header(kind: Kind[Any]) -> str:
    """Return the formats in which to request a kind. Only pods are numerous enough to need protobuf."""
    return f"{PROTOBUF}, {JSON}" if kind is PODS else JSON


def parse_page(body: bytes, kind: Kind[Any], *, accept: str) -> ListPage:
    """Parse a page in one of the accepted formats. Raise ValueError if it is cut off or is not a list."""
    if PROTOBUF in accept and body.startswith(PROTOBUF_PREFIX):
        pods, token = split_pod_list(body)
        return ListPage(items=pods, next_token=token, size=len(body), is_protobuf=True)
    if len(body) <= _MAX_BULK_DECODE_BYTES:
        item_type: type = kind.type
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            typed = _list_decoder(item_type).decode(body)
            if are_valid(typed.items or ()):
                return ListPage(items=typed.items or (), next_token=typed.token, size=len(body))
    # One invalid object must not cost the whole page, so each is decoded by itself.
    raw = _split_json_list(body)
    items = (decode_object(item, kind) for item in raw.items or ())
    return ListPage(items=items, next_token=raw.token, size=len(body))


class _PageFetcher:
    """Fetches consecutive pages in a background thread, and queues them up to a limited total size."""

    def __init__(
        self, client: ApiClient, path: str, kind: Kind[Any], *, accept: str, token: str | None
    ) -> None:
        self._client, self._path, self._kind, self._accept = client, path, kind, accept
        self._changed = threading.Condition()
        self._queue: deque[ApiResponse[ListPage]] = deque()
        self._errors: list[Exception] = []  # It holds the error that ended the thread, if any.
        self._taken_bytes = 0  # The size of the page that the caller is decoding.
        self._is_closed = False
        # The threads of an executor would make Ctrl-C wait for a silent server, so this is a daemon thread.
        threading.Thread(target=self._run, args=(token,), daemon=True).start()

    def take(self) -> ApiResponse[ListPage]:
        """Wait for the next page and return it, or raise the error that fetching it ended in."""
        with self._changed:
            self._taken_bytes = 0
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._queue or self._errors)
            if not self._queue:
                raise self._errors.pop()
            self._taken_bytes = self._queue[0].body.size
            return self._queue.popleft()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._queue.clear()
            self._changed.notify_all()

    def _run(self, token: str | None) -> None:
        try:
            self._fetch_pages(token)
        except Exception as error:
            with self._changed:
                self._errors.append(error)
                self._changed.notify_all()

    def _fetch_pages(self, token: str | None) -> None:
        used_tokens: set[str | None] = set()
        while token not in used_tokens and len(used_tokens) <= MAX_PAGES:
            used_tokens.add(token)
            query = {"limit": self._client.limits.page_size} | ({"continue": token} if token else {})
            response = self._client.get(f"{self._path}?{urlencode(query)}", self._parse, accept=self._accept)
            token = response.body.next_token
            with self._changed:
                self._queue.append(response)
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._is_closed or self._has_room())
                if self._is_closed or not token:
                    return
        raise RequestError("the pages never end", "Check that no proxy caches responses or drops the query")

    def _parse(self, body: bytes) -> ListPage:
        try:
            return parse_page(body, self._kind, accept=self._accept)
        except ValueError:
            if body.startswith(PROTOBUF_PREFIX):
                self._accept = JSON  # Whatever damaged this page would damage the later ones too.
            raise

    def _has_room(self) -> bool:
        undecoded_bytes = self._taken_bytes + sum(response.body.size for response in self._queue)
        return undecoded_bytes <= self._client.limits.max_prefetched_bytes


@cache
def _list_decoder(item_type: Any) -> msgspec.json.Decoder[_JsonList[Any]]:
    return msgspec.json.Decoder(_JsonList[item_type])


def _split_json_list(body: bytes) -> _JsonList[msgspec.Raw]:
    """Parse a list, but leave each of its items as JSON."""
    try:
        return _list_decoder(msgspec.Raw).decode(body)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        # msgspec rejects a whole page for one lone surrogate, which the slower standard parser accepts.
        page = json.loads(body.decode(errors="replace"), parse_int=parse_int)
    if not isinstance(page, dict) or not isinstance(page.get("items"), list):
        raise ValueError("not a list")
    return _JsonList(
        items=[msgspec.Raw(json.dumps(item)) for item in page["items"]],
        metadata=msgspec.convert(page.get("metadata") or {}, _JsonListMetadata),
    )

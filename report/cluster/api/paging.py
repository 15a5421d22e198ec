"""One page of a list, from JSON or protobuf to typed objects.

Fetch a list's pages ahead of their reader, so that neither the server nor the job waits for the other.

Pages wait here as they came, packed. These threads do so little that they hardly take the interpreter
from the reader. Each makes one try; whatever fails is the reader's to try again.

All objects of one kind as of one moment, page by page.
"""

import json
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar
from urllib.parse import urlencode

import msgspec

from report.cluster.api.client import JSON, ApiClient, CompressedBody, Peek, RequestError, Response
from report.cluster.decoding import MAX_OBJECTS, MIB, are_valid, decode_object, whole_number
from report.cluster.interning import Interner
from report.cluster.inventory import PODS, Kind, Unreadable

if TYPE_CHECKING:
    from report.cluster.api.protobuf import ProtobufPods

T = TypeVar("T")

# A server that ignores `limit` sends more. Its objects are decoded one by one, so that they can share parts.
_MAX_AT_ONCE = 16 * MIB
_PROTOBUF, _PROTOBUF_PREFIX = "application/vnd.kubernetes.protobuf", b"k8s\0"
_TOKEN_IN_JSON = re.compile(rb'[^\[]{0,200}"continue":"([\w=-]+)"')
# Field 2 is the list's version, and field 3, after its length, the token.
_TOKEN_IN_PROTOBUF = re.compile(rb"k8s\0.{0,60}?\x12.\d+\x1a[\x80-\xff]?.([\w=-]+)", re.DOTALL)


@dataclass(frozen=True)
class Page:
    objects: Iterable[Any]  # Each of its kind's type, or an `Unreadable`.
    token: str | None  # For the next page.


class _ListMetadata(msgspec.Struct):
    token: str | None = msgspec.field(default=None, name="continue")


class _List(msgspec.Struct, Generic[T]):
    items: list[T] | None  # Required, so that other JSON never passes for an empty list.
    metadata: _ListMetadata | None = None

    @property
    def token(self) -> str | None:
        return self.metadata.token if self.metadata else None


class PageDecoder:
    """For the pages of one list, whose objects share their equal parts."""

    def __init__(self, kind: Kind[Any]) -> None:
        self._kind = kind
        self._parts = Interner()
        self._protobuf: ProtobufPods | None = None
        # Only pods are many enough to matter. The server answers in JSON if it knows no better.
        self.accepted = f"{_PROTOBUF}, {JSON}" if kind is PODS else JSON

    def decode(self, body: bytes) -> Page:
        """Raises ValueError for a body that is cut off or is no list. Another try should ask for JSON."""
        if self._kind is PODS and body.startswith(_PROTOBUF_PREFIX):
            try:
                return self._from_protobuf(memoryview(body)[len(_PROTOBUF_PREFIX) :])
            except ValueError:
                self.accepted = JSON  # What one pod has, its replicas on later pages have too.
                raise
        page = _from_json(body, self._kind)
        return Page(self._sharing(page.objects), page.token)

    def close(self) -> None:
        """Frees what it remembers now: it is in a cycle, and collections are rare."""
        self._parts = Interner()
        if self._protobuf:
            self._protobuf.forget()

    def _from_protobuf(self, content: memoryview) -> Page:
        from report.cluster.api.protobuf import ProtobufPods

        self._protobuf = self._protobuf or ProtobufPods()
        return Page(*self._protobuf.decode(content))

    def _sharing(self, objects: Iterable[Any]) -> Iterator[Any]:
        for found in objects:
            self._parts.share(found)
            yield found


def likely_token(start: bytes) -> str | None:
    """Of the next page, from a page's first bytes, if it comes before the items."""
    found = _TOKEN_IN_JSON.match(start) or _TOKEN_IN_PROTOBUF.match(start)
    return found[1].decode() if found else None


def _from_json(body: bytes, kind: Kind[Any]) -> Page:
    item_type: type = kind.type
    if len(body) <= _MAX_AT_ONCE:
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            whole = _decoder_of_lists(item_type).decode(body)
            if are_valid(whole.items or ()):
                return Page(whole.items or (), whole.token)
    split = _split(body)
    return Page((decode_object(raw, kind) for raw in split.items or ()), split.token)


@cache
def _decoder_of_lists(item_type: Any) -> msgspec.json.Decoder[_List[Any]]:
    return msgspec.json.Decoder(_List[item_type])


def _split(body: bytes) -> _List[msgspec.Raw]:
    try:
        return _decoder_of_lists(msgspec.Raw).decode(body)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        # msgspec refuses a whole page for one lone surrogate, which the slower parser lets through.
        page = json.loads(body.decode(errors="replace"), parse_int=whole_number)
    if not isinstance(page, dict) or not isinstance(items := page.get("items"), list):
        raise ValueError("not a list")
    return _List(
        items=[msgspec.Raw(json.dumps(item)) for item in items],
        metadata=msgspec.convert(page.get("metadata") or {}, _ListMetadata),
    )


Fetch = Callable[[str | None, Peek], Response[CompressedBody]]  # The page of a token.

MAX_UNDER_WAY = 2
MAX_WAITING = 32  # Pages.
MAX_WAITING_BYTES = 8 * MIB


class Prefetcher:
    """Each page's first bytes name the next. That is a guess until the reader has decoded the page."""

    def __init__(self, fetch: Fetch, token: str | None) -> None:
        self._fetch = fetch
        self._changed = threading.Condition()
        self._pages: dict[str | None, Future[Response[CompressedBody]]] = {}  # Those not yet taken, by token.
        self._wanted: Future[Response[CompressedBody]] | None = None  # The last one taken.
        self._under_way = 0
        self._is_closed = False
        self._ask_for(token)

    def has(self, token: str | None) -> bool:
        return token in self._pages

    def take(self, token: str | None) -> Response[CompressedBody]:
        with self._changed:
            page = self._wanted = self._pages.pop(token)
            self._changed.notify_all()
        return page.result()

    def close(self) -> None:
        with self._changed:
            self._is_closed, self._wanted = True, None
            self._pages.clear()
            self._changed.notify_all()

    def _ask_for(self, token: str | None) -> None:
        with self._changed:
            if token in self._pages:
                return
            page = self._pages[token] = Future()
        # Not in an executor, whose threads would make Ctrl-C wait for a silent server.
        threading.Thread(target=self._get, args=(token, page), daemon=True).start()

    def _get(self, token: str | None, page: Future[Response[CompressedBody]]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._is_closed or page is self._wanted or self._has_room())
            if self._is_closed:
                return
            self._under_way += 1
        try:
            page.set_result(self._fetch(token, self._peek))
        except Exception as error:
            page.set_exception(error)
        with self._changed:
            self._under_way -= 1
            self._changed.notify_all()

    def _has_room(self) -> bool:
        come = (page for page in self._pages.values() if page.done() and not page.exception())
        size = sum(len(page.result().body.content) for page in come)
        return (
            self._under_way < MAX_UNDER_WAY and len(self._pages) <= MAX_WAITING and size < MAX_WAITING_BYTES
        )

    def _peek(self, start: bytes) -> None:
        if token := likely_token(start):
            self._ask_for(token)


PAGE_SIZE = 500
MAX_STARTS = 3


@dataclass
class ListResult:
    date: datetime  # Of the first page.
    items: list[Any] = field(default_factory=list)
    unreadable: list[Unreadable] = field(default_factory=list)


class PagedList:
    """Its first page is asked for at once, so the server can work on it before it is read."""

    def __init__(self, connection: ApiClient, path: str, kind: Kind[Any]) -> None:
        self._connection, self._path = connection, path
        self._decoder = PageDecoder(kind)
        self._ahead = Prefetcher(self._fetch, None)

    def read(self, progress: Callable[[int], None]) -> ListResult:
        """Gives the whole list or raises RequestError; never a part."""
        with closing(self):
            progress(0)
            for _ in range(MAX_STARTS):
                try:
                    return self._read_once(progress)
                except RequestError as error:
                    # The token that comes with a 410 would go on from a later moment, so the list starts again.
                    if error.status != 410:
                        raise
        raise RequestError(f"the list expired {MAX_STARTS} times before its last page (410 Gone)")

    def close(self) -> None:
        self._ahead.close()
        self._decoder.close()

    def _read_once(self, progress: Callable[[int], None]) -> ListResult:
        page = self._page(None)
        listed = ListResult(page.date)
        seen: set[str] = set()
        while True:
            if token := page.body.token:
                if token in seen or len(seen) > MAX_OBJECTS // 100:
                    hint = "Check that no proxy caches answers or drops the query"
                    raise RequestError("the pages never end", hint)
                seen.add(token)
                self._ask_for(token)
            for found in page.body.objects:
                (listed.unreadable if isinstance(found, Unreadable) else listed.items).append(found)
            if (count := len(listed.items) + len(listed.unreadable)) > MAX_OBJECTS:
                raise RequestError(f"there are more than {MAX_OBJECTS:,}", "Delete those that have finished")
            progress(count)
            if not token:
                return listed
            page = self._page(token)

    def _page(self, token: str | None) -> Response[Page]:
        self._ask_for(token)
        first_try = partial(self._ahead.take, token)
        return self._connection.get(self._url(token), self._decoder.decode, first_try=first_try)

    def _ask_for(self, token: str | None) -> None:
        """Anew if no guess was made, or if a first page that was fetched again is of a later moment than it."""
        if not self._ahead.has(token):
            self._ahead.close()
            self._ahead = Prefetcher(self._fetch, token)

    def _fetch(self, token: str | None, peek: Peek) -> Response[CompressedBody]:
        return self._connection.try_once(self._url(token), accept=self._decoder.accepted, peek=peek)

    def _url(self, token: str | None) -> str:
        return f"{self._path}?{urlencode({'limit': PAGE_SIZE, **({'continue': token} if token else {})})}"

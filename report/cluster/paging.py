"""All objects of one kind as of one moment, page by page."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import urlencode

from report.cluster.connection import Answer, Connection, Peek, RequestError
from report.cluster.limits import MAX_OBJECTS
from report.cluster.packed import Packed
from report.cluster.pages import Page, PageDecoder
from report.cluster.prefetching import Prefetcher
from report.cluster.reading import Kind, Unreadable

PAGE_SIZE = 500
MAX_STARTS = 3


@dataclass
class Listed:
    date: datetime  # Of the first page.
    items: list[Any] = field(default_factory=list)
    unreadable: list[Unreadable] = field(default_factory=list)


def list_all(connection: Connection, path: str, kind: Kind[Any], progress: Callable[[int], None]) -> Listed:
    """Gives the whole list or raises RequestError; never a part."""
    for _ in range(MAX_STARTS):
        try:
            return _list_once(connection, path, kind, progress)
        except RequestError as error:
            # The token that comes with a 410 would go on from a later moment, so the list starts again.
            if error.status != 410:
                raise
    raise RequestError(f"the list expired {MAX_STARTS} times before its last page (410 Gone)")


def _list_once(connection: Connection, path: str, kind: Kind[Any], progress: Callable[[int], None]) -> Listed:
    listed = None
    for page in _pages(connection, path, kind, asked=partial(progress, 0)):
        listed = listed or Listed(page.date)
        for found in page.body.objects:
            (listed.unreadable if isinstance(found, Unreadable) else listed.items).append(found)
        if (count := len(listed.items) + len(listed.unreadable)) > MAX_OBJECTS:
            raise RequestError(f"there are more than {MAX_OBJECTS:,}", "Delete those that have finished")
        progress(count)
    assert listed is not None
    return listed


def _pages(
    connection: Connection, path: str, kind: Kind[Any], asked: Callable[[], None]
) -> Iterator[Answer[Page]]:
    decoder = PageDecoder(kind)

    def url(token: str | None) -> str:
        return f"{path}?{urlencode({'limit': PAGE_SIZE, **({'continue': token} if token else {})})}"

    def fetch(token: str | None, peek: Peek) -> Answer[Packed]:
        return connection.try_once(url(token), accept=decoder.accepted, peek=peek)

    token: str | None = None
    seen: set[str] = set()
    ahead = Prefetcher(fetch, token)
    try:
        asked()
        while True:
            page = connection.get(url(token), decoder.decode, first_try=partial(ahead.take, token))
            if not (token := page.body.token):
                break
            if token in seen or len(seen) > MAX_OBJECTS // 100:
                raise RequestError(
                    "the pages never end", "Check that no proxy caches answers or drops the query"
                )
            seen.add(token)
            # No guess was made, or a first page that had to be fetched again is of a later moment than it.
            if not ahead.has(token):
                ahead.close()
                ahead = Prefetcher(fetch, token)
            yield page
    finally:
        ahead.close()
        decoder.close()
    yield page

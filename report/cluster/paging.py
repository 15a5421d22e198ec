"""All objects of one kind as of one moment, page by page."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import urlencode

from report.cluster.connection import ApiClient, Peek, RequestError, Response
from report.cluster.limits import MAX_OBJECTS
from report.cluster.packed import CompressedBody
from report.cluster.pages import Page, PageDecoder
from report.cluster.prefetching import Prefetcher
from report.cluster.reading import Kind, Unreadable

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

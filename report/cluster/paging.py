"""All objects of one kind as of one moment, page by page."""

import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import urlencode

from report.cluster.connection import Answer, Connection, RequestError
from report.cluster.limits import MAX_OBJECTS
from report.cluster.pages import Page, decode_page
from report.cluster.reading import Kind, Unreadable
from report.cluster.sharing import SharedParts

PAGE_SIZE = 500
MAX_STARTS = 3
_TOKEN_BEFORE_ITEMS = re.compile(rb'[^\[]{0,200}"continue":"([\w=-]+)"')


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
    listed, parts = None, SharedParts()
    for page in _pages(connection, path, kind):
        listed = listed or Listed(page.date)
        for found in page.body.objects:
            parts.share(found)
            (listed.unreadable if isinstance(found, Unreadable) else listed.items).append(found)
        if (count := len(listed.items) + len(listed.unreadable)) > MAX_OBJECTS:
            raise RequestError(f"there are more than {MAX_OBJECTS:,}", "Delete those that have finished")
        progress(count)
    assert listed is not None
    return listed


def _pages(connection: Connection, path: str, kind: Kind[Any]) -> Iterator[Answer[Page]]:
    """The server makes the next page while it sends this one, and while it is decoded."""
    request = partial(_Request, connection, path, kind)
    coming: _Request | None = request()
    seen: set[str] = set()
    while coming:
        guess = coming.likely_token.result()
        ahead = request(guess) if guess else None
        page = coming.answer.result()
        token = page.body.token
        if not token:
            coming = None
        elif token in seen or len(seen) > MAX_OBJECTS // 100:
            raise RequestError("the pages never end", "Check that no proxy caches answers or drops the query")
        else:
            seen.add(token)
            # A first page that had to be fetched again is of a later moment than the guess.
            coming = ahead if token == guess else request(token)
        yield page


class _Request:
    """For one page. Not in an executor, whose threads would make Ctrl-C wait for a silent server."""

    def __init__(self, connection: Connection, path: str, kind: Kind[Any], token: str | None = None) -> None:
        self._decode = partial(decode_page, kind=kind)
        self.answer: Future[Answer[Page]] = Future()
        self.likely_token: Future[str | None] = Future()  # Of the next page, from this one's first bytes.
        query = urlencode({"limit": PAGE_SIZE, **({"continue": token} if token else {})})
        threading.Thread(target=self._fetch, args=(connection, f"{path}?{query}"), daemon=True).start()

    def _fetch(self, connection: Connection, url: str) -> None:
        try:
            self.answer.set_result(connection.get(url, self._decode, self._peek))
        except Exception as error:
            self.answer.set_exception(error)
        self._peek(b"")

    def _peek(self, start: bytes) -> None:
        if not self.likely_token.done():
            found = _TOKEN_BEFORE_ITEMS.match(start)
            self.likely_token.set_result(found[1].decode() if found else None)

"""Fetch a list's pages ahead of their reader, so that neither the server nor the job waits for the other.

Pages wait here as they came, packed. These threads do so little that they hardly take the interpreter
from the reader. Each makes one try; whatever fails is the reader's to try again.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future

from report.cluster.connection import Peek, Response
from report.cluster.limits import MIB
from report.cluster.packed import CompressedBody
from report.cluster.pages import likely_token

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

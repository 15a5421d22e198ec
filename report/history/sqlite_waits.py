"""Keep SQLite's waits in Python. Inside the library, no signal is acted on and no deadline is kept."""

import sqlite3
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.exc import OperationalError

_STEPS_BETWEEN_LOOKS = 1_000_000  # Some tens of milliseconds.
_PAUSE_SECONDS = 0.02


def when_unlocked(connection: Connection, statement: str, *, seconds: float) -> None:
    """SQLite's own timeout starts again for each page that a large write would put on disk early."""
    end = time.monotonic() + seconds
    while True:
        try:
            connection.exec_driver_sql(statement).close()
            return
        except OperationalError as error:
            is_locked = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
            if not is_locked or time.monotonic() >= end:
                raise
        time.sleep(_PAUSE_SECONDS)


@contextmanager
def interruptible(driver: Any) -> Iterator[None]:
    """What a signal handler raises during a statement ends it, and is raised here."""
    raised: list[BaseException] = []
    looks = _looks(raised)
    next(looks)
    driver.set_progress_handler(looks.__next__, _STEPS_BETWEEN_LOOKS)
    try:
        yield
    finally:
        if raised:
            raise raised[0] from None


def _looks(raised: list[BaseException]) -> Generator[bool, None, None]:
    """The driver drops a callback's exception, and a function would get it before reaching its `try`."""
    try:
        while True:
            yield False
    except GeneratorExit:
        raise
    except BaseException as error:
        raised.append(error)
    yield True
    while True:  # The rollback must run.
        yield False

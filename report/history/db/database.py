"""A connection to the history, its transactions, and its errors in our words.

Keep SQLite's waits in Python. Inside the library, no signal is acted on and no deadline is kept.
"""

import sqlite3
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, NullPool, create_engine, event, func, select
from sqlalchemy.exc import DBAPIError, OperationalError

from report.errors import DatabaseError, HistoryError, first_line
from report.history import migrations as migrate
from report.history.sql import lock

T = TypeVar("T")

_LOCK_WAIT_SECONDS = 120
_SILENCE_SECONDS = 30  # After which PostgreSQL is asked whether it is still at work.
_ABANDONED_SECONDS = 300  # After which the server takes the locks from a writer that is frozen or cut off.
_DEADLOCK, _DEADLOCK_RETRIES = "40P01", 3
_POSTGRESQL_DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 20, "tcp_user_timeout": 60_000}
_HINTS = {
    "not a database": "Point --database at a kube-census history, or at a new path.",
    "malformed": "Restore the file from a backup.",
    "is full": "Free some disk space; nothing was stored.",
    "disk I/O error": "Check that its disk has room and is healthy; nothing was stored.",
    "no answer came": "Check the database and the way to it; the next run does what is left.",
    "lock": "Another run or a long query still holds it; try again when that has ended.",
    "password": "Check the user and password in --database.",
    "permission denied": "Grant that to the database user.",
    "does not exist": "Create it, or correct --database.",
}


class _DeadlockError(DatabaseError):
    """PostgreSQL has ended one of two transactions that waited for each other."""


class Database:
    def __init__(self, url: URL, label: str, *, query_timeout_seconds: float | None = None) -> None:
        """`query_timeout_seconds` is how long PostgreSQL may take over one statement. None: while it works on it."""
        self.label = label  # Safe to show: no password.
        self._is_sqlite = url.get_backend_name() == "sqlite"
        self._kept_open: ExitStack | None = None
        self._kept: Connection | None = None
        defaults = {"timeout": 0} if self._is_sqlite else _POSTGRESQL_DEFAULTS
        self._engine = create_engine(
            url,
            connect_args={name: value for name, value in defaults.items() if name not in url.query},
            pool_pre_ping=not self._is_sqlite,
            hide_parameters=True,
            **({"poolclass": NullPool} if self._is_sqlite else {}),
        )
        if not self._is_sqlite:
            from report.history.db.timeouts import LimitedConnection, WatchdogConnection

            connect = (LimitedConnection if query_timeout_seconds else WatchdogConnection).within
            seconds = query_timeout_seconds or _SILENCE_SECONDS
            event.listen(self._engine, "do_connect", lambda _, __, ___, named: connect(seconds, named))

    def prepare(self, *, create: bool) -> None:
        """Migrate if need be. A database with no history in it is an error, unless `create` is set."""
        with self.read_transaction() as connection:
            revision = migrate.stored_revision(connection)
        if revision is None and not create:
            raise no_history(self.label)
        if revision != migrate.REVISIONS[-1]:
            with self._connection(writes=True) as connection:
                lock(connection, "migration")
                if migrate.stored_revision(connection) != migrate.REVISIONS[-1]:
                    migrate.upgrade(connection)

    def write_transaction(self, work: Callable[[Connection], T]) -> T:
        """Run `work` in one transaction. It may be run again after a lost race, so it does nothing else."""
        for _ in range(_DEADLOCK_RETRIES):
            with suppress(_DeadlockError), self._connection(writes=True) as connection:
                return work(connection)
        with self._connection(writes=True) as connection:
            return work(connection)

    def batch(self, work: Callable[[], T]) -> T:
        """`work` makes several changes, which a database in S3 sends together. It too may be run again."""
        return work()

    @contextmanager
    def read_transaction(self) -> Iterator[Connection]:
        """Every query inside sees the same moment."""
        with self._connection(writes=False) as connection:
            yield connection

    @contextmanager
    def one_connection(self) -> Iterator[None]:
        """Readings inside share SQLite's temporary tables. Each is still a transaction of its own."""
        with ExitStack() as self._kept_open:
            try:
                yield
            finally:
                self._kept_open = self._kept = None

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        if self._kept_open is None or not self._is_sqlite:
            with self._engine.connect() as connection:
                yield connection
            return
        self._kept = self._kept or self._kept_open.enter_context(self._engine.connect())
        with self._kept.begin():
            yield self._kept

    @contextmanager
    def _connection(self, *, writes: bool) -> Iterator[Connection]:
        transaction = _sqlite_transaction if self._is_sqlite else _postgresql_transaction
        try:
            with self._connect() as connection, transaction(connection, writes=writes):
                yield connection
        except DBAPIError as error:
            cause = first_line(error.orig)
            hints = (hint for sign, hint in _HINTS.items() if sign in cause)
            hint = next(hints, "Check --database, and that it is up and can be written.")
            is_deadlock = getattr(error.orig, "sqlstate", None) == _DEADLOCK
            error_type = _DeadlockError if is_deadlock else DatabaseError
            raise error_type(f"The database {self.label} failed: {cause}. {hint}") from None

    def close(self) -> None:
        self._engine.dispose()


@contextmanager
def _sqlite_transaction(connection: Connection, *, writes: bool) -> Iterator[None]:
    """We begin by hand: the driver would leave reads and schema changes out of the transaction."""
    execute = partial(when_unlocked, connection, seconds=_LOCK_WAIT_SECONDS)
    with interruptible(connection.connection.driver_connection):
        execute("BEGIN IMMEDIATE" if writes else "BEGIN")
        execute("SELECT COUNT(*) FROM sqlite_master")  # A reader takes its lock at its first read.
        if writes:
            execute("PRAGMA cache_size = -16000")  # In KiB. New UIDs land all over their index.
        yield
        if writes:
            execute("COMMIT")


@contextmanager
def _postgresql_transaction(connection: Connection, *, writes: bool) -> Iterator[None]:
    connection.exec_driver_sql(
        f"SET LOCAL lock_timeout = '{_LOCK_WAIT_SECONDS}s'; "
        f"SET LOCAL idle_in_transaction_session_timeout = '{_ABANDONED_SECONDS}s'"
        if writes
        else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
    )
    driver: Any = connection.connection.driver_connection
    # Compiling a plan takes longer than any of our queries runs.
    driver.server_pid = connection.scalar(select(func.pg_backend_pid(), func.set_config("jit", "off", True)))
    yield
    if writes:
        connection.commit()


def no_history(label: str) -> HistoryError:
    return HistoryError(f"There is no history in {label}. Check --database, or take a snapshot first.")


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

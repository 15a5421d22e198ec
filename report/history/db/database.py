"""Run transactions on SQLite or PostgreSQL, and turn the drivers' errors into ours."""

import sqlite3
import tempfile
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Engine, create_engine, event, func, select
from sqlalchemy.exc import DBAPIError, OperationalError

from report.errors import DatabaseError, HistoryError, first_line
from report.history import migrations
from report.history.sql import lock
from report.logs import log

T = TypeVar("T")

_DEADLOCK_RETRIES = 3
_LOCK_POLL_SECONDS = 0.02
_SQLITE_STEPS_PER_SIGNAL_CHECK = 1_000_000  # They take some tens of milliseconds.
_POSTGRESQL_DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 20, "tcp_user_timeout": 60_000}
_COUNT_PAGES = "SELECT freelist_count, page_count FROM pragma_freelist_count, pragma_page_count"
_MAX_FREE_SHARE = 0.2
_MIN_PAGES_TO_FREE = 16
_DEADLOCK = "40P01"
_MAY_NOT_WRITE = ("42501", "25006")  # The user lacks a privilege, or the server is a replica.
_LOCK_HINT = "Another run or a long query still holds a lock; retry when that has ended."
_HINTS: dict[int | str | None, str] = {  # By SQLite's result code or PostgreSQL's SQLSTATE.
    sqlite3.SQLITE_NOTADB: "Point --database at a kube-census history, or at a new path.",
    sqlite3.SQLITE_CORRUPT: "Restore the file from a backup.",
    sqlite3.SQLITE_FULL: "Free some disk space; nothing was stored.",
    sqlite3.SQLITE_IOERR: "Check that its disk has room and is healthy; nothing was stored.",
    sqlite3.SQLITE_BUSY: _LOCK_HINT,
    "55P03": _LOCK_HINT,
    _DEADLOCK: _LOCK_HINT,
    **dict.fromkeys(("XX001", "XX002", "58030"), "Check its disk, and restore the database from a backup."),
    "42501": "Grant that privilege to the database user.",
    "42P01": "Create it, or correct --database.",
    "08P01": "If a pooler such as PgBouncer is in front of it, use its session or transaction mode.",
    "HYT00": "Check the database and the network path to it; the next run does what is left.",
    # A PostgreSQL connection that is refused or lost has no code.
    None: "Check that it is up and exists, and that the user and password in --database may connect to it.",
}


@dataclass(frozen=True, kw_only=True)
class Timeouts:
    """How long a transaction waits, and how long others wait for it."""

    lock_seconds: float = 120  # The wait for a lock that another run or a long query holds.
    silence_seconds: float = 30  # The wait before checking that a silent PostgreSQL is still working.
    idle_writer_seconds: float = 300  # After this, PostgreSQL frees the locks of a frozen or cut-off writer.


class _DeadlockError(DatabaseError):
    """PostgreSQL has ended one of two transactions that waited for each other."""


class _RollbackError(Exception):
    """It ends a trial transaction before its commit."""


class Database:
    """A history in a SQLite file or in PostgreSQL. `open_database` returns one that is ready for use.

    `query_seconds` limits each PostgreSQL statement. Without it, one may run while the server works.
    """

    is_in_s3 = False

    def __init__(
        self, url: URL, label: str, query_seconds: float | None = None, timeouts: Timeouts | None = None
    ) -> None:
        self.label = label  # It has no password, so it is safe to show.
        self._timeouts = timeouts or Timeouts()
        self._is_sqlite = url.get_backend_name() == "sqlite"
        self._sharing: ExitStack | None = None  # It is set inside `one_connection`.
        self._shared_connection: Connection | None = None
        self._is_outdated = False  # It has an earlier format, or none yet.
        self._upgraded_copy: Database | None = None
        self._temporary_files = ExitStack()
        if self._is_sqlite:
            no_wait = {"timeout": 0}  # We wait for locks ourselves, since SQLite would ignore signals.
            # Readers reuse a connection, since each new one has to parse all the views.
            pool = {"pool_size": 1, "max_overflow": -1}
            self._engine = create_engine(url, connect_args=no_wait, hide_parameters=True, **pool)
        else:
            self._engine = _postgresql_engine(url, query_seconds, self._timeouts)

    def prepare(self, *, create: bool) -> None:
        """Check the database's format. One without a history is an error, unless `create` is set.

        An upgrade locks the earlier release out, and that may still run the job. So without `create`, it waits
        for the first write, and readers see an upgrade that does not last.
        """
        with self._transaction(writes=False) as connection:
            revision = migrations.stored_revision(connection)
        if revision is None and not create:
            raise no_history_error(self.label)
        self._is_outdated = revision != migrations.REVISIONS[-1]
        if create:
            self.upgrade()

    def upgrade(self) -> None:
        """Migrate the database for good, if it needs that."""
        if self._is_outdated:
            with self._transaction(writes=True) as connection:
                _migrate(connection)
            self._is_outdated = False

    def read_transaction(self) -> AbstractContextManager[Connection]:
        """Open a transaction in which every query sees the same state of the database."""
        if not self._is_outdated:
            return self._transaction(writes=False)
        return self._copy_to_upgrade().read_transaction() if self._is_sqlite else self._read_as_upgraded()

    def write_transaction(self, work: Callable[[Connection], T]) -> T:
        """Run `work` in one transaction. It is retried after a lost race, so it must have no other effects."""
        self.upgrade()
        if self._is_sqlite:
            return self._write_and_compact(work)
        for _ in range(_DEADLOCK_RETRIES):
            with suppress(_DeadlockError), self._transaction(writes=True) as connection:
                return work(connection)
        with self._transaction(writes=True) as connection:
            return work(connection)

    @contextmanager
    def trial_transaction(self) -> Iterator[Connection]:
        """Open a transaction that may write, and that is always rolled back."""
        database = self._copy_to_upgrade() if self._is_outdated and self._is_sqlite else self
        with suppress(_RollbackError), database._transaction(writes=True) as connection:
            if database._is_outdated:
                _migrate(connection)
            yield connection
            raise _RollbackError

    def batch(self, work: Callable[[], T]) -> T:
        """Run `work`, whose transactions a database in S3 uploads together. It too may be retried."""
        return work()

    @contextmanager
    def one_connection(self) -> Iterator[None]:
        """Let the transactions inside share one SQLite connection, and so its temporary tables."""
        with ExitStack() as self._sharing:
            try:
                yield
            finally:
                self._sharing = self._shared_connection = None

    def close(self) -> None:
        """Close all connections."""
        self._engine.dispose()
        self._temporary_files.close()

    def _copy_to_upgrade(self) -> "Database":
        """Return an upgraded copy of the SQLite file, which itself may be read-only."""
        if self._upgraded_copy is None:
            try:
                folder = self._temporary_files.enter_context(
                    tempfile.TemporaryDirectory(prefix="kube-census-")
                )
                path = f"{folder}/history.db"
                with self._transaction(writes=False) as connection, closing(sqlite3.connect(path)) as copy:
                    driver: Any = connection.connection.driver_connection
                    driver.backup(copy)
            except (OSError, sqlite3.Error) as error:
                raise HistoryError(
                    f"{self.label} has an earlier format, and cannot be copied for reading: {first_line(error)}. "
                    "Point TMPDIR at a disk with room for it, or run the job, which upgrades it."
                ) from None
            self._upgraded_copy = Database(URL.create("sqlite", database=path), self.label)
            self._upgraded_copy.prepare(create=True)
        return self._upgraded_copy

    @contextmanager
    def _read_as_upgraded(self) -> Iterator[Connection]:
        """Read PostgreSQL after a migration that is rolled back or, if the user may not migrate, as it is."""
        with suppress(_RollbackError), self._transaction(writes=True) as connection:
            try:
                with connection.begin_nested():
                    _migrate(connection)
            except DBAPIError as error:
                if _error_code(error) not in _MAY_NOT_WRITE:
                    raise
                log.warning(
                    "%s has an earlier format, which this user may not upgrade. Until the job has done that, "
                    "only `query` works, on the earlier views.",
                    self.label,
                )
            connection.exec_driver_sql("SET TRANSACTION READ ONLY")
            yield connection
            raise _RollbackError

    def _write_and_compact(self, work: Callable[[Connection], T]) -> T:
        """SQLite keeps the pages of deleted rows in its file. Give them back once they are much of it."""
        with self._transaction(writes=True) as connection:
            result = work(connection)
            free, total = connection.exec_driver_sql(_COUNT_PAGES).one()
        if free >= max(total * _MAX_FREE_SHARE, _MIN_PAGES_TO_FREE):
            # If a reader or a full disk prevents it, nothing is lost and the next write tries again.
            with suppress(OperationalError), self._engine.connect() as connection:
                connection.exec_driver_sql("VACUUM")
        return result

    @contextmanager
    def _connect(self, *, writes: bool) -> Iterator[Connection]:
        if self._sharing is None or not self._is_sqlite:
            with self._engine.connect() as connection:
                try:
                    yield connection
                finally:
                    if writes and self._is_sqlite:
                        connection.invalidate()  # This frees its large cache and its temporary tables.
            return
        if self._shared_connection is None:
            self._shared_connection = self._sharing.enter_context(self._engine.connect())
            self._sharing.callback(self._shared_connection.invalidate)
        with self._shared_connection.begin():
            yield self._shared_connection

    @contextmanager
    def _transaction(self, *, writes: bool) -> Iterator[Connection]:
        begin = _sqlite_transaction if self._is_sqlite else _postgresql_transaction
        try:
            with self._connect(writes=writes) as connection, begin(connection, self._timeouts, writes=writes):
                yield connection
        except DBAPIError as error:
            code = _error_code(error)
            hint = _HINTS.get(code, "Check --database, and that it is up and can be written.")
            error_type = _DeadlockError if code == _DEADLOCK else DatabaseError
            raise error_type(f"The database {self.label} failed: {first_line(error.orig)}. {hint}") from None


def no_history_error(label: str) -> HistoryError:
    """Return the error for a command that needs a history and finds none."""
    return HistoryError(f"There is no history in {label}. Check --database, or take a snapshot first.")


def _migrate(connection: Connection) -> None:
    lock(connection, "migration")
    if migrations.stored_revision(connection) != migrations.REVISIONS[-1]:
        migrations.upgrade(connection)


def _error_code(error: DBAPIError) -> int | str | None:
    if isinstance(error.orig, sqlite3.Error):
        return getattr(error.orig, "sqlite_errorcode", 0) & 0xFF  # The higher bits only add detail.
    return getattr(error.orig, "sqlstate", None)


def _postgresql_engine(url: URL, query_seconds: float | None, timeouts: Timeouts) -> Engine:
    from report.history.db.timeouts import TimeoutConnection  # psycopg is slow to import.

    def connect(cparams: dict[str, Any], **_: Any) -> TimeoutConnection:
        seconds = query_seconds or timeouts.silence_seconds
        return TimeoutConnection.open(cparams, seconds, watchdog=not query_seconds)

    defaults = {name: value for name, value in _POSTGRESQL_DEFAULTS.items() if name not in url.query}
    engine = create_engine(url, connect_args=defaults, hide_parameters=True, pool_pre_ping=True)
    event.listen(engine, "do_connect", connect, named=True)
    return engine


@contextmanager
def _postgresql_transaction(connection: Connection, timeouts: Timeouts, *, writes: bool) -> Iterator[None]:
    connection.exec_driver_sql(
        f"SET LOCAL lock_timeout = '{timeouts.lock_seconds}s'; "
        f"SET LOCAL idle_in_transaction_session_timeout = '{timeouts.idle_writer_seconds}s'"
        if writes
        else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
    )
    driver: Any = connection.connection.driver_connection
    # JIT is turned off because compiling a plan takes longer than any of our queries runs.
    driver.server_pid = connection.scalar(select(func.pg_backend_pid(), func.set_config("jit", "off", True)))
    yield
    if writes:
        connection.commit()


@contextmanager
def _sqlite_transaction(connection: Connection, timeouts: Timeouts, *, writes: bool) -> Iterator[None]:
    execute = partial(_execute_when_unlocked, connection, timeout_seconds=timeouts.lock_seconds)
    with _interruptible(connection.connection.driver_connection):
        # Without our own BEGIN, the driver would leave reads and schema changes out of the transaction.
        execute("BEGIN IMMEDIATE" if writes else "BEGIN")
        execute("SELECT COUNT(*) FROM sqlite_master")  # A reader takes its lock at its first read.
        if writes:
            execute("PRAGMA cache_size = -16000")  # In KiB. New UIDs land all over their index.
        yield
        if writes:
            execute("COMMIT")


def _execute_when_unlocked(connection: Connection, statement: str, *, timeout_seconds: float) -> None:
    """Retry until one deadline. SQLite's own timeout starts anew for each page that a large write spills."""
    deadline = time.monotonic() + timeout_seconds
    while True:
        try:
            connection.exec_driver_sql(statement).close()
            return
        except OperationalError as error:
            if _error_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() >= deadline:
                raise
        time.sleep(_LOCK_POLL_SECONDS)


@contextmanager
def _interruptible(driver: Any) -> Iterator[None]:
    """Let a signal end a long SQLite statement, and raise here what the signal's handler raised."""
    raised: list[BaseException] = []
    handler = _progress_handler(raised)
    next(handler)
    driver.set_progress_handler(partial(next, handler), _SQLITE_STEPS_PER_SIGNAL_CHECK)
    try:
        yield
    finally:
        if raised:
            raise raised[0] from None


def _progress_handler(raised: list[BaseException]) -> Generator[bool, None, None]:
    """Yield whether SQLite should abort its statement, and put a signal handler's exception in `raised`.

    Python handles a pending signal as soon as SQLite calls back, and the driver discards a callback's
    exceptions. A function would be interrupted before its `try`, but a generator resumes inside it.
    """
    try:
        while True:
            yield False
    except GeneratorExit:
        raise
    except BaseException as error:
        raised.append(error)
    yield True
    while True:  # The rollback must not be aborted too.
        yield False

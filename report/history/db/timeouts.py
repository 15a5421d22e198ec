"""A PostgreSQL connection that gives up on a server that has gone silent.

TCP keepalives detect only a dead host. A frozen server, or a proxy that has lost it, still responds to them.
"""

import time
from contextlib import closing
from typing import Any, Self

import psycopg

_GRACE_SECONDS = 1  # The time left for a response that was sent while the watchdog queried the server.
_IS_WORKING = "SELECT 1 FROM pg_stat_activity WHERE pid = %s AND wait_event_type IS DISTINCT FROM 'Client'"


class NoResponseError(psycopg.OperationalError):
    """The server did not respond in time."""

    sqlstate = "HYT00"  # The SQL standard's code for an expired timeout.


class TimeoutConnection(psycopg.Connection[Any]):
    """A connection that waits at most `timeout_seconds` for each response.

    With a watchdog, it then opens a second connection, and waits on if that finds the server still working.
    """

    timeout_seconds: float
    server_pid: int | None = None  # Each transaction sets it, since a pooler reports a made-up one to libpq.
    _watchdog_parameters: dict[str, Any] | None = None
    _in_grace_period = False

    @classmethod
    def open(cls, parameters: dict[str, Any], timeout_seconds: float, *, watchdog: bool = False) -> Self:
        """Connect with psycopg's connection parameters."""
        connection = cls.connect(**parameters)
        # A prepared statement belongs to a session, and a pooler may give each transaction another session.
        connection.prepare_threshold = None
        connection.timeout_seconds = timeout_seconds
        if watchdog:  # Of several hosts or addresses, only the one that responded knows our process.
            info = connection.info
            address = {"host": info.host, "hostaddr": info.hostaddr, "port": info.port}
            connection._watchdog_parameters = parameters | address
        return connection

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        """Add the timeout to every exchange with the server. psycopg and libpq have no setting for one."""
        return super().wait(self._enforce_timeout(gen), *arguments, **options)

    def _enforce_timeout(self, exchange: Any) -> Any:
        # An exchange is a generator, which psycopg resumes several times a second with the socket's state.
        self._deadline = time.monotonic() + self.timeout_seconds
        try:
            ready = yield next(exchange)
            while self._keeps_waiting(has_traffic=bool(ready)):
                ready = yield exchange.send(ready)
        except StopIteration as finished:
            return finished.value
        self.pgconn.finish()
        raise NoResponseError(f"no response came within {self.timeout_seconds:g} s")

    def _keeps_waiting(self, *, has_traffic: bool) -> bool:
        if not has_traffic and time.monotonic() < self._deadline:
            return True
        if self._watchdog_parameters is None or (self._in_grace_period and not has_traffic):
            return has_traffic
        self._in_grace_period = not (has_traffic or self._is_server_working(self._watchdog_parameters))
        seconds = _GRACE_SECONDS if self._in_grace_period else self.timeout_seconds
        self._deadline = time.monotonic() + seconds
        return True

    def _is_server_working(self, parameters: dict[str, Any]) -> bool:
        try:
            with closing(self.open(parameters, self.timeout_seconds)) as watchdog:
                return watchdog.execute(_IS_WORKING, [self.server_pid]).fetchone() is not None
        except NoResponseError:
            return False
        except psycopg.Error as error:
            # A server that refuses us, as when it has too many connections, is not silent. For a refused
            # connection libpq has no error code, only the server's severity in the message.
            return error.sqlstate is not None or "FATAL:" in str(error)

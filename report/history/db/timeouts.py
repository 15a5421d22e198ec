"""Give up on a PostgreSQL that has gone silent.

Keepalives notice only a dead host. A frozen server, or a proxy that lost it, still answers them.
"""

import time
from contextlib import closing
from typing import Any, Self

import psycopg

_LAST_CHANCE_SECONDS = 1  # For an answer that was sent while the server was asked about it.
_AT_WORK = "SELECT 1 FROM pg_stat_activity WHERE pid = %s AND wait_event_type IS DISTINCT FROM 'Client'"


class LimitedConnection(psycopg.Connection[Any]):
    """Waits `seconds` for each answer."""

    seconds: float
    server_pid: int | None = None  # As the transaction's own process gives it: a pooler makes up libpq's.

    @classmethod
    def within(cls, seconds: float, parameters: dict[str, Any]) -> Self:
        connection = cls.connect(**parameters)
        connection.seconds = seconds
        return connection

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        return super().wait(self._limited(gen), *arguments, **options)

    def _limited(self, exchange: Any) -> Any:
        """The driver resumes an exchange several times a second, whether or not anything has come."""
        self._end = time.monotonic() + self.seconds
        try:
            wanted = next(exchange)
            while self._waits_on(has_news=bool(ready := (yield wanted))):
                wanted = exchange.send(ready)
        except StopIteration as finished:
            return finished.value
        self.pgconn.finish()
        raise psycopg.OperationalError(f"no answer came in {self.seconds:g} s")

    def _waits_on(self, *, has_news: bool) -> bool:
        return has_news or time.monotonic() < self._end


class WatchdogConnection(LimitedConnection):
    """Waits as long as the server is at work. After `seconds` of silence, a second connection asks if it is."""

    _parameters: dict[str, Any]
    _is_doubted = False

    @classmethod
    def within(cls, seconds: float, parameters: dict[str, Any]) -> Self:
        connection = super().within(seconds, parameters)
        # Of several hosts or addresses, only this one knows the process.
        info = connection.info
        connection._parameters = parameters | {
            "host": info.host,
            "hostaddr": info.hostaddr,
            "port": info.port,
        }
        return connection

    def _waits_on(self, *, has_news: bool) -> bool:
        if not has_news and time.monotonic() < self._end:
            return True
        if not has_news and self._is_doubted:
            return False
        self._is_doubted = not (has_news or self._is_at_work())
        self._end = time.monotonic() + (_LAST_CHANCE_SECONDS if self._is_doubted else self.seconds)
        return True

    def _is_at_work(self) -> bool:
        try:
            with closing(LimitedConnection.within(self.seconds, self._parameters)) as second:
                return second.execute(_AT_WORK, [self.server_pid]).fetchone() is not None
        except psycopg.Error as error:
            # A server that says no, as to one connection too many, is not silent.
            return error.sqlstate is not None or "FATAL:" in str(error)

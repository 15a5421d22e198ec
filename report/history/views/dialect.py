"""SQL that views and queries share, and the few words in which the two databases differ."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import Connection

from report.history.schema import SECONDS

HOURS = (
    "cpu_core_hours",
    "memory_gib_hours",
    "gpu_hours",
    "cpu_core_hours_estimated",
    "memory_gib_hours_estimated",
    "gpu_hours_estimated",
)
SECONDS_PER_HOUR = (3600 * 1000, 3600 * 1024, 3600) * 2  # Of each column in SECONDS.


@dataclass(frozen=True)
class Dialect:
    is_sqlite: bool

    @classmethod
    def of(cls, connection: Connection) -> "Dialect":
        return cls(connection.dialect.name == "sqlite")

    # The two treat NULL differently, so no argument may be NULL.
    def greatest(self, *values: str) -> str:
        return f"{'MAX' if self.is_sqlite else 'GREATEST'}({', '.join(values)})"

    def least(self, *values: str) -> str:
        return f"{'MIN' if self.is_sqlite else 'LEAST'}({', '.join(values)})"

    def time(self, seconds: str) -> str:
        if self.is_sqlite:
            return f"strftime('%Y-%m-%dT%H:%M:%SZ', {seconds}, 'unixepoch')"
        return f"to_timestamp({seconds})"

    def span_seconds(self, since: str | None = None, until: str | None = None) -> tuple[str, str]:
        """The counted seconds of the span `s` within the bounds, and those of them that are estimated."""

        def length(starts: list[str], ends: list[str]) -> str:
            start = self.greatest("s.counted_from", *starts) if starts else "s.counted_from"
            end = self.least("s.counted_until", *ends) if ends else "s.counted_until"
            return self.greatest(f"{end} - {start}", "0")

        starts, ends = [since] if since else [], [until] if until else []
        counted = length(starts, ends)
        return counted, f"({counted} - {length([*starts, 's.sure_from'], [*ends, 's.sure_until'])})"

    def resource_seconds(self, since: str | None = None, until: str | None = None) -> list[str]:
        """The pod span's figure for each column in SECONDS."""
        return [
            f"s.{amount} * {seconds}"
            for seconds in self.span_seconds(since, until)
            for amount in ("cpu_millis", "memory_mib", "gpus")
        ]


def real(value: str) -> str:
    return f"CAST({value} AS DOUBLE PRECISION)"


def summed(values: Iterable[str]) -> str:
    """Sums of one figure for each column in SECONDS, under those names."""
    return ", ".join(f"SUM({value}) AS {name}" for value, name in zip(values, SECONDS, strict=True))


def in_hours(values: Iterable[str]) -> str:
    columns = zip(values, SECONDS_PER_HOUR, HOURS, strict=True)
    return ", ".join(f"({value}) / {divisor} AS {name}" for value, divisor, name in columns)

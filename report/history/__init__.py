"""The SQL history: schema, migrations, writes, queries and retention."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Retention:
    """For how many days each kind of row is kept."""

    samples_days: int
    hourly_days: int
    lifetimes_days: int
    daily_days: int | None  # None keeps them for good.

"""The SQL history, on SQLite or PostgreSQL. Start with `schema`, which says what each table is for.

`db` opens a database and runs transactions. `write` adds a snapshot, `views` and `read` turn the tables into
hours and costs, and `retention` prunes them. `admin` works on a database as a whole.
"""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Retention:
    """For how many days each kind of row is kept. It is here so that the settings can use it without SQLAlchemy."""

    samples_days: int = 7
    hourly_days: int = 65
    lifetimes_days: int = 45
    daily_days: int | None = None  # None keeps them forever.

"""What the `database` setting points at. SQLAlchemy is slow to import, so a path is read without it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from report.aws import split_url
from report.errors import ConfigError, HistoryError

if TYPE_CHECKING:
    from sqlalchemy import URL

    from report.history.db.database import Database

_FORMS = "Use a file's path, sqlite:///path, postgresql://user:password@host/name or s3://bucket/key.db."
_NO_PATH = re.compile(
    r"""^(s3|sqlite|postgres|postgresql|:memory):
      | ^postgres(ql)?//
      | ^(.*//)?[^/\\:]{2,}:[^\\]*@  # A user and password.
      | (^|[\s;])(host|dbname|user|password|pwd)\s*=  # The keyword forms of libpq and ODBC.""",
    re.VERBOSE | re.IGNORECASE,
)
_AT_IN_QUERY = re.compile(r"@[^?]*\?.*@")


def parse_location(database: str) -> Path | URL | tuple[str, str]:
    """A SQLite file, a PostgreSQL URL, or a bucket and key. No error repeats the text: it holds a password."""
    if database.startswith("s3://"):
        bucket, key = split_url(database)
        if not key or database.endswith("/"):
            raise ConfigError("A database in S3 needs a key, like s3://bucket/census.db.")
        return bucket, key
    if "://" not in database:
        # Taken for a path, a mistyped URL would quietly start a new history.
        if _NO_PATH.search(database):
            raise ConfigError(f"The database setting is not understood. {_FORMS}")
        return Path(database).expanduser().absolute()
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    try:
        url = make_url(database)
    except (ArgumentError, ValueError):
        raise ConfigError(f"The database setting is not a valid URL. {_FORMS}") from None
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:") and not url.host:
        return Path(str(url.database)).expanduser().absolute()
    if url.get_backend_name() not in ("postgres", "postgresql"):
        raise ConfigError(f"The database must be a SQLite file or PostgreSQL. {_FORMS}")
    if "@" in f"{url.host}{url.database}" or (url.password and _AT_IN_QUERY.search(database)):
        raise ConfigError("The database URL has a second @. In a password, write @ as %40 and / as %2F.")
    if "=" in f"{url.host}{url.database}":
        raise ConfigError("The database URL has an option before its ?. Write it as .../name?a=1&b=2.")
    return url.set(drivername="postgresql+psycopg")


@contextmanager
def open_database(
    database: str, *, create: bool, query_timeout_seconds: float | None = None
) -> Iterator[Database]:
    """Migrated and ready. Without `create`, a database that holds no history is an error."""
    with closing(
        connect(parse_location(database), create=create, query_timeout_seconds=query_timeout_seconds)
    ) as history:
        history.prepare(create=create)
        yield history


def connect(
    location: Path | URL | tuple[str, str], *, create: bool, query_timeout_seconds: float | None
) -> Database:
    from sqlalchemy import URL
    from sqlalchemy.exc import ArgumentError

    from report.history.db.database import Database, no_history

    if isinstance(location, URL):
        label = location.set(query={}).render_as_string().replace("+psycopg", "", 1)
        try:
            return Database(location, label, query_timeout_seconds=query_timeout_seconds)
        except ArgumentError:
            raise ConfigError(f"The database URL has a wrong host or port after its ?. {_FORMS}") from None
    if not isinstance(location, Path):
        from report.history.db.s3 import S3Database

        return S3Database(*location)
    try:
        if create:
            location.parent.mkdir(parents=True, exist_ok=True)
        elif not location.exists():
            raise no_history(str(location))
    except OSError as error:
        raise HistoryError(
            f"Cannot open the database {location}: {error.strerror}. Check --database."
        ) from None
    return Database(URL.create("sqlite", database=str(location)), str(location))

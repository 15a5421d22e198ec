"""Parse the `database` setting and open the database that it names.

Settings are validated before the slow imports, so SQLAlchemy is imported only inside the functions here.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from report.aws import split_url
from report.errors import ConfigError, HistoryError

if TYPE_CHECKING:
    from sqlalchemy import URL

    from report.history.db.database import Database, Timeouts

_HINT = "Use a file's path, sqlite:///path, postgresql://user:password@host/name or s3://bucket/key.db."
_CONNECTION_STRING = re.compile(
    r"""^(s3|sqlite|postgres|postgresql|:memory):
      | ^postgres(ql)?//
      | ^(.*//)?[^/\\:]{2,}:[^\\]*@  # A user and password.
      | (^|[\s;])(host|dbname|user|password|pwd)\s*=  # The keyword forms of libpq and ODBC.""",
    re.VERBOSE | re.IGNORECASE,
)
_AT_SIGN_IN_QUERY = re.compile(r"@[^?]*\?.*@")


class S3Location(NamedTuple):
    """The object in S3 that holds a SQLite file."""

    bucket: str
    key: str


Location: TypeAlias = "Path | URL | S3Location"


def parse_location(database: str) -> Location:
    """Return a SQLite file, a PostgreSQL URL or an S3 object. Errors omit the text, which may hold a password."""
    if database.startswith("s3://"):
        bucket, key = split_url(database)
        if not key or database.endswith("/"):
            raise ConfigError("A database in S3 needs a key, like s3://bucket/census.db.")
        return S3Location(bucket, key)
    if "://" not in database:
        # If a mistyped URL were taken for a path, it would silently start a new history.
        if _CONNECTION_STRING.search(database):
            raise ConfigError(f"The database setting is not understood. {_HINT}")
        return Path(database).expanduser().absolute()
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    try:
        url = make_url(database)
    except (ArgumentError, ValueError):
        raise ConfigError(f"The database setting is not a valid URL. {_HINT}") from None
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:") and not url.host:
        return Path(str(url.database)).expanduser().absolute()
    if url.get_backend_name() not in ("postgres", "postgresql"):
        raise ConfigError(f"The database must be a SQLite file or PostgreSQL. {_HINT}")
    if "@" in f"{url.host}{url.database}" or (url.password and _AT_SIGN_IN_QUERY.search(database)):
        raise ConfigError("The database URL has a second @. In a password, write @ as %40 and / as %2F.")
    if "=" in f"{url.host}{url.database}":
        raise ConfigError("The database URL has an option before its ?. Write it as .../name?a=1&b=2.")
    return url.set(drivername="postgresql+psycopg")


@contextmanager
def open_database(
    database: str,
    *,
    create: bool,
    query_timeout_seconds: float | None = None,
    timeouts: Timeouts | None = None,
) -> Iterator[Database]:
    """Open the database. Without `create`, one that holds no history is an error, and only a write upgrades it."""
    location = parse_location(database)
    history = connect(location, create=create, query_timeout_seconds=query_timeout_seconds, timeouts=timeouts)
    with closing(history):
        history.prepare(create=create)
        yield history


def connect(
    location: Location, *, create: bool, query_timeout_seconds: float | None, timeouts: Timeouts | None = None
) -> Database:
    """Return the database without migrating it. The caller closes it."""
    from sqlalchemy import URL
    from sqlalchemy.exc import ArgumentError

    from report.history.db.database import Database, no_history_error

    if isinstance(location, URL):
        label = location.set(query={}).render_as_string().replace("+psycopg", "", 1)
        try:
            return Database(location, label, query_timeout_seconds, timeouts)
        except ArgumentError:
            raise ConfigError(f"The database URL has an invalid host or port after its ?. {_HINT}") from None
    if isinstance(location, S3Location):
        from report.history.db.s3 import S3Database

        return S3Database(location.bucket, location.key)
    try:
        if create:
            location.parent.mkdir(parents=True, exist_ok=True)
        elif not location.exists():
            raise no_history_error(str(location))
    except OSError as error:
        raise HistoryError(
            f"Cannot open the database {location}: {error.strerror}. Check --database."
        ) from None
    return Database(URL.create("sqlite", database=str(location)), str(location), timeouts=timeouts)

"""The errors that a user can fix. Each message is one line that gives the cause and then what to do."""

import re

# This matches a URL's user and password, and the parts of a signed link.
_SECRET = re.compile(
    r"(?<=://)[^/\s]*(?=@)|(?:(?<=signature=)|(?<=token=)|(?<=password=))[^&\s\"']+", re.IGNORECASE
)
_PASSWORD = re.compile(r"(:/{1,2}[^/\s:@]*:)\S+(?=@)")  # A URL that was read as a path has one slash.


class CensusError(Exception):
    """The job failed. The command exits with `exit_status`."""

    exit_status = 1


class ConfigError(CensusError):
    """An option or a setting is invalid."""

    exit_status = 2


class ClusterError(CensusError):
    """The cluster could not be read at all."""


class DumpError(CensusError):
    """A dump file could not be read."""


class HistoryError(CensusError):
    """The database could not be read or written, or refused the snapshot."""


class DatabaseError(HistoryError):
    """The database itself failed, whichever cluster was being stored."""


class DeliveryError(CensusError):
    """A report could not be published or sent."""


class PriceError(CensusError):
    """AWS did not give a price. A run only warns of this."""


class BillError(CensusError):
    """The bill could not be read."""


class InvalidBillError(BillError):
    """A delivery of the bill cannot be used, and reading it again would not help."""


def first_line(cause: object, limit: int = 300) -> str:
    """Return the start of another library's message, without secrets, to quote in one of ours."""
    lines = str(cause).strip().splitlines()
    if not lines:
        return type(cause).__name__
    return _SECRET.sub("***", without_passwords(lines[0]))[:limit].rstrip(".")


def without_passwords(text: str) -> str:
    """Hide the passwords of URLs. An error may quote a database URL that was given in the wrong place."""
    return _PASSWORD.sub(r"\1***", text)

"""The errors that a user can mend. Each message is one line: the cause, then what to do."""

import re

# A URL's user and password, and the parts of a signed link.
_SECRET = re.compile(
    r"(?<=://)[^/\s]*(?=@)|(?:(?<=signature=)|(?<=token=)|(?<=password=))[^&\s\"']+", re.IGNORECASE
)
_PASSWORD = re.compile(r"(:/{1,2}[^/\s:@]*:)\S+(?=@)")  # As a path, a URL has lost a slash.


class CensusError(Exception):
    """The job failed; the command exits with `exit_status`."""

    exit_status = 1


class ConfigError(CensusError):
    """A wrong option or setting."""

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


def first_line(cause: object, limit: int = 300) -> str:
    """Another library's message, cut to fit inside one of ours."""
    lines = str(cause).strip().splitlines()
    return (
        _SECRET.sub("***", without_passwords(lines[0]))[:limit].rstrip(".") if lines else type(cause).__name__
    )


def without_passwords(text: str) -> str:
    """An error quotes a wrong value, and that can be a database URL in the wrong place."""
    return _PASSWORD.sub(r"\1***", text)

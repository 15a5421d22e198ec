"""The `report` logger and its formats."""

import json
import logging
import sys
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from report.errors import without_passwords
from report.formatting import escape_unprintable, time_text
from report.notices import Notice

log = logging.getLogger("report")


def log_to_stderr() -> None:
    """Send our log to stderr, as plain lines on a terminal and as JSON lines elsewhere."""
    handler = _Stderr()
    handler.setFormatter(_PlainLines() if sys.stderr.isatty() else _JsonLines())
    log.handlers = [handler]
    log.setLevel(logging.INFO)
    log.propagate = False
    # Without any handler, the libraries' own warnings would reach stderr in a format of their own.
    if not logging.root.handlers:
        logging.root.addHandler(logging.NullHandler())


def log_notices(notices: Iterable[Notice]) -> None:
    """Log each notice with its code."""
    for notice in notices:
        level = logging.INFO if notice.level == "note" else logging.WARNING
        log.log(level, "%s", notice.message, extra={"code": notice.code})


class _Stderr(logging.Handler):
    """A handler that looks up the stream for each line, since a program that embeds us may replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # A closed log is no reason to lose a snapshot.
            sys.stderr.write(self.format(record) + "\n")
            sys.stderr.flush()


class _PlainLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        label = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        return label + escape_unprintable(without_passwords(record.getMessage()))


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": time_text(datetime.fromtimestamp(record.created, UTC)),
            "level": record.levelname.lower(),
            "message": without_passwords(record.getMessage()),
        }
        return json.dumps(line | ({"code": record.code} if hasattr(record, "code") else {}))

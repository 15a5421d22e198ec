"""Act in the middle of a run, through the hooks that any program has: the log, and SQLAlchemy's events."""

import logging
from contextlib import contextmanager

from sqlalchemy import Engine, event


@contextmanager
def on_log(start, action):
    """Call `action` once, when the job first logs a message with this start."""
    calls = []

    def watch(record):
        if record.getMessage().startswith(start) and not calls:
            calls.append(record)
            action()
        return True

    logger = logging.getLogger("report")
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addFilter(watch)
    try:
        yield
    finally:
        logger.removeFilter(watch)
        logger.setLevel(level)
    assert calls, f"Nothing logged {start!r}."


@contextmanager
def before_sql(text, action):
    """Call `action` with the driver's cursor and the parameters before each statement that has this text."""
    calls = []

    def watch(_connection, cursor, statement, parameters, *_):
        if text in statement:
            calls.append(statement)
            action(cursor, parameters)

    event.listen(Engine, "before_cursor_execute", watch)
    try:
        yield
    finally:
        event.remove(Engine, "before_cursor_execute", watch)
    assert calls, f"No statement had {text!r}."

"""What commands share at the terminal: progress on stderr, tables on stdout, the exit status."""

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from report.census import Census
from report.logs import log, log_notices
from report.pipeline import collect as reading
from report.render.formats import csv_text, json_text
from report.settings import Format, Settings
from report.tables.columns import Table

PARTIAL = 3
_SECONDS_BETWEEN_PROGRESS_LINES = 5


def look(settings: Settings) -> Census:
    """Read now, showing progress and then whatever is missing."""
    with progress() as on_progress:
        census = reading.collect(settings, progress=on_progress)
    log_notices(census.notices)
    return census


def exit_status(*, complete: bool) -> int:
    return 0 if complete else PARTIAL


def print_table(table: Table, output_format: Format, headings: Mapping[str, str] | None = None) -> None:
    """CSV and JSON have every column; `headings` picks and names those for a person."""
    if output_format == "table":
        from report.render.terminal import terminal_text

        text = terminal_text(table, headings)
    else:
        text = csv_text(table) if output_format == "csv" else json_text(table)
    sys.stdout.buffer.write(text.encode())  # UTF-8 and CRLF as they are, whatever the locale.
    sys.stdout.buffer.flush()


@contextmanager
def progress() -> Iterator[reading.Progress]:
    """One line that updates on a terminal; elsewhere, a log line now and then on a long read."""
    on_terminal = sys.stderr.isatty()
    last_logged = time.monotonic()

    def show(resource: str, count: int) -> None:
        nonlocal last_logged
        if on_terminal:
            print(f"\rReading {resource}: {count:,}\x1b[K\r", end="", file=sys.stderr, flush=True)
        elif time.monotonic() - last_logged > _SECONDS_BETWEEN_PROGRESS_LINES:
            last_logged = time.monotonic()
            log.info("Reading %s: %d so far.", resource, count)

    try:
        yield show
    finally:
        if on_terminal:
            print("\x1b[K", end="", file=sys.stderr, flush=True)

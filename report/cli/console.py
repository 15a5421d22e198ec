"""What the commands share: progress on stderr, tables on stdout, and the exit status."""

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from report.census import Census
from report.errors import ConfigError
from report.logs import log, log_notices
from report.pipeline.collect import Progress, collect
from report.pipeline.plan import sources
from report.render.formats import csv_text, json_text
from report.settings import OutputFormat, Settings
from report.tables.columns import Table

PARTIAL = 3
_PROGRESS_LOG_SECONDS = 5


def collect_one_cluster(settings: Settings) -> Census:
    """Collect one cluster now, show the progress, and then log whatever is missing."""
    source, *others = sources(settings)
    if others:
        raise ConfigError(
            "This command reads one cluster, and `clusters` names several. Pick one with --cluster."
        )
    with show_progress() as progress:
        census = collect(source, progress=progress)
    log_notices(census.notices)
    return census


def exit_status(*, complete: bool) -> int:
    return 0 if complete else PARTIAL


def print_table(table: Table, output_format: OutputFormat, headings: Mapping[str, str] | None = None) -> None:
    """Print a table. CSV and JSON have every column, and a terminal gets those that `headings` names."""
    if output_format == "table":
        from report.render.terminal import terminal_text  # rich is slow to import.

        text = terminal_text(table, headings)
    else:
        text = csv_text(table) if output_format == "csv" else json_text(table)
    sys.stdout.buffer.write(text.encode())  # Bytes keep UTF-8 and CRLF, whatever the locale.
    sys.stdout.buffer.flush()


@contextmanager
def show_progress() -> Iterator[Progress]:
    """Show one line that updates on a terminal. Elsewhere, log a line now and then during a long read."""
    on_terminal = sys.stderr.isatty()
    last_logged = time.monotonic()

    def show(resource: str, count: int) -> None:
        nonlocal last_logged
        if on_terminal:
            print(f"\rReading {resource}: {count:,}\x1b[K\r", end="", file=sys.stderr, flush=True)
        elif time.monotonic() - last_logged > _PROGRESS_LOG_SECONDS:
            last_logged = time.monotonic()
            log.info("Reading %s: %d so far.", resource, count)

    try:
        yield show
    finally:
        if on_terminal:
            print("\x1b[K", end="", file=sys.stderr, flush=True)

"""Commands that query and look after the history, and that try out a deployment.

Each imports its work when it runs, so that the other commands do not wait for SQLAlchemy.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from report.accounting.periods import PeriodKind
from report.cli.console import print_table
from report.cli.options import AS_OF, FORMAT, HISTORY, with_settings
from report.errors import ConfigError, DeliveryError
from report.formatting import escape_unprintable
from report.history.db import open_database
from report.logs import log
from report.settings import Settings
from report.settings.types import parse_utc_time
from report.tables.columns import build_table


@with_settings(FORMAT)
def query(settings: Settings, sql: Annotated[str, Argument(metavar="SQL", help="One SELECT.")]) -> int:
    """Run read-only SQL on the history's views."""
    from report.history.read.query import run_query

    with open_database(settings.database, create=False) as history, history.read_transaction() as connection:
        table = run_query(connection, sql)
    print_table(table, settings.format)
    return 0


@with_settings()
def explain(
    settings: Settings,
    workload: Annotated[str, Argument(metavar="NAMESPACE/WORKLOAD", help="Such as etl/orders.")],
    run: Annotated[
        str | None, Option(metavar="ID", help="A run's id or name. Default: the last run.")
    ] = None,
) -> int:
    """Say why a run took or cost what it did, from the history alone."""
    from report.pipeline.explain import explain_workload

    account = explain_workload(settings, workload, run)
    for line in (account.title, *account.sentences):
        print(escape_unprintable(line))
    return 0


@with_settings()
def retire(settings: Settings) -> int:
    """Mark a cluster as gone: end its lifetimes, keep its history and free its name."""
    from report.history.write import retire_cluster

    name = settings.cluster
    if name is None:
        raise ConfigError("Name the cluster to retire with --cluster.")
    with open_database(settings.database, create=False) as history:
        history.write_transaction(lambda connection: retire_cluster(connection, name))
    log.info("Retired %s. Its history stays, and another cluster may take its name.", name)
    if any(entry.name == name for entry in settings.clusters or ()):
        log.warning("Remove %s from the setting `clusters` too, or the next run reads it again.", name)
    return 0


@with_settings()
def rewind(
    settings: Settings,
    to: Annotated[str, Option(metavar="TIME", help="Keep the snapshots up to this time.")],
    yes: Annotated[bool, Option("--yes", help="Do not ask before dropping.")] = False,
) -> int:
    """Drop what a cluster recorded after a time, such as a snapshot with a wrong date."""
    from report.delivery.storage import open_storage
    from report.pipeline import rewind

    if settings.cluster is None:
        raise ConfigError("Name the cluster to rewind with --cluster.")
    try:
        time = parse_utc_time(to)
    except ValueError as error:
        raise ConfigError(f"Correct --to: {error}.") from None

    def confirm(lines: Sequence[str], is_all_future: bool) -> None:
        print(*map(escape_unprintable, lines), sep="\n", flush=True)
        # What is dated in the future cannot be real, so a script need not confirm that it goes.
        if not (yes or (is_all_future and not sys.stdin.isatty()) or _ask("Drop this for good? [y/N] ")):
            raise ConfigError("Nothing was dropped. Answer y, or repeat the command with --yes.")

    with open_database(settings.database, create=False) as history:
        rewind.rewind(history, open_storage(settings.output), settings.cluster, time, confirm)
    return 0


def _ask(question: str) -> bool:
    try:
        return input(question).strip().lower() in ("y", "yes")
    except (EOFError, OSError):  # There is no input to read an answer from.
        return False


@with_settings()
def copy(settings: Settings, to: Annotated[str, Option(metavar="URL", help="An empty database.")]) -> int:
    """Copy the history to another database, such as PostgreSQL."""
    from report.history.admin import copy_history

    with open_database(settings.database, create=False) as source, open_database(to, create=True) as target:
        count = copy_history(source, target)
    log.info("Copied %d rows to %s. Point the job's database setting there.", count, target.label)
    return 0


@with_settings(*HISTORY, FORMAT)
def check(settings: Settings) -> int:
    """Try each configured part, from the cluster to the bill and the mail, and say how to fix what fails."""
    from report.pipeline.check import Check, run_checks

    results = []
    for result in run_checks(settings):
        results.append(result)
        if settings.format == "table":  # Lines are not wrapped, since a hint is often a command to copy.
            print(f"{result.status:8} {result.part:9} {escape_unprintable(result.detail)}", flush=True)
    if settings.format != "table":
        print_table(build_table(Check, results), settings.format)
    return int(any(result.status == "failed" for result in results))


@with_settings(AS_OF)
def mail(
    settings: Settings,
    to: Annotated[list[str] | None, Option(metavar="ADDRESS", help="Send it there now. Repeatable.")] = None,
    preview: Annotated[
        Path | None, Option(metavar="FILE", help="Only write it, as .eml, .html or .txt.")
    ] = None,
    period: Annotated[PeriodKind | None, Option(help="Default: the first of mail_periods.")] = None,
) -> int:
    """Send a period's email to yourself, or write it to a file. The scheduled email is not affected."""
    from report.pipeline.on_demand import build_test_email, send_test_email

    if bool(to) == bool(preview):
        raise ConfigError("Give either --to ADDRESS or --preview FILE.")
    if preview is None:
        rejected = send_test_email(settings, period, to or ())
        return 1 if rejected else 0
    email = build_test_email(settings, period, publish=False)
    body = {".html": email.html, ".txt": email.text}.get(preview.suffix.lower())
    try:
        preview.write_bytes(body.encode() if body else email.to_mime(settings.mail_to))
    except OSError as error:
        raise DeliveryError(f"Cannot write {preview}: {error.strerror}. Change --preview.") from None
    print(preview)
    return 0

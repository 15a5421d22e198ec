"""Commands on the stored history. Its libraries load only when one runs.

Commands for setting up a deployment: try its parts, and try its mail.
"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from report.accounting.periods import PeriodKind
from report.cli.console import print_table
from report.cli.options import AS_OF, FORMAT, HISTORY, with_settings
from report.errors import ConfigError, DeliveryError
from report.formatting import escape_unprintable
from report.logs import log
from report.settings import Settings
from report.tables.columns import build_table


@with_settings(FORMAT)
def query(settings: Settings, sql: Annotated[str, Argument(metavar="SQL", help="One SELECT.")]) -> int:
    """Run read-only SQL on the history's views."""
    from report.history.db import open_database
    from report.history.read.query import run_query

    with open_database(settings.database, create=False) as history, history.read_transaction() as connection:
        table = run_query(connection, sql)
    print_table(table, settings.format)
    return 0


@with_settings()
def retire(settings: Settings) -> int:
    """A cluster is gone: close its lifetimes, keep its history, free its name."""
    from report.history import write as recording
    from report.history.db import open_database

    name = settings.cluster
    if name is None:
        raise ConfigError("Name the cluster to retire with --cluster.")
    with open_database(settings.database, create=False) as history:
        history.write_transaction(lambda connection: recording.retire_cluster(connection, name))
    log.info("Retired %s. Its history stays, and another cluster may take its name.", name)
    if any(member.name == name for member in settings.clusters or ()):
        log.warning("Remove %s from the setting `clusters` too, or the next run reads it again.", name)
    return 0


@with_settings()
def copy(settings: Settings, to: Annotated[str, Option(metavar="URL", help="An empty database.")]) -> int:
    """Copy the whole history to another database, such as PostgreSQL."""
    from report.history.admin import copy_history
    from report.history.db import open_database

    with open_database(settings.database, create=False) as source, open_database(to, create=True) as target:
        count = copy_history(source, target)
    log.info("Copied %d rows to %s. Point the job's database setting there.", count, target.label)
    return 0


@with_settings(*HISTORY, FORMAT)
def check(settings: Settings) -> int:
    """Try the cluster, RBAC, database, output, mail and links, and say how to mend what fails."""
    from report.pipeline.check import Check, check_everything

    checks = []
    for found in check_everything(settings):
        checks.append(found)
        if settings.format == "table":  # Whole lines, as they come: a mend is often a command to copy.
            print(f"{found.status:8} {found.part:9} {escape_unprintable(found.detail)}", flush=True)
    if settings.format != "table":
        print_table(build_table(Check, checks), settings.format)
    return int(any(found.status == "failed" for found in checks))


@with_settings(AS_OF)
def mail(
    settings: Settings,
    to: Annotated[list[str] | None, Option(metavar="ADDRESS", help="Send it there now. Repeatable.")] = None,
    preview: Annotated[
        Path | None, Option(metavar="FILE", help="Only write it: .eml, .html or .txt.")
    ] = None,
    period: Annotated[PeriodKind | None, Option(help="Default: the first of mail_periods.")] = None,
) -> int:
    """Send a period's mail to yourself, or write it to a file. The scheduled mail is not affected."""
    from report.pipeline.mail import send_trial, trial_letter

    if bool(to) == bool(preview):
        raise ConfigError("Give either --to ADDRESS or --preview FILE.")
    if preview is None:
        return int(bool(send_trial(settings, period, to or ())))
    letter = trial_letter(settings, period, publish=False)
    body = {".html": letter.html, ".txt": letter.text}.get(preview.suffix.lower())
    try:
        preview.write_bytes(body.encode() if body else letter.addressed_to(settings.mail_to))
    except OSError as error:
        raise DeliveryError(f"Cannot write {preview}: {error.strerror}. Change --preview.") from None
    print(preview)
    return 0

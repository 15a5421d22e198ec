"""Commands for setting up a deployment: try its parts, and try its mail."""

from pathlib import Path
from typing import Annotated

from typer import Option

from report.accounting.periods import PeriodKind
from report.cli.console import print_table
from report.cli.options import AS_OF, FORMAT, HISTORY, with_settings
from report.errors import ConfigError, DeliveryError
from report.settings import Settings
from report.tables.columns import build_table
from report.units import escape_unprintable


@with_settings(*HISTORY, FORMAT)
def check(settings: Settings) -> int:
    """Try the cluster, RBAC, database, output, mail and links, and say how to mend what fails."""
    from report.steps.checks.everything import check_everything
    from report.steps.checks.outcome import Check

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
    from report.steps.trial_mail import send_trial, trial_letter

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

"""Commands that take snapshots and write reports."""

from pathlib import Path
from typing import Annotated

from typer import Option

from report.accounting.periods import PeriodKind
from report.cli.console import exit_status, show_progress
from report.cli.options import AS_OF, DUMP, HISTORY, REPORT_AT, with_settings
from report.errors import ConfigError
from report.job import run_job, watch_job
from report.pipeline.plan import Step
from report.settings import Settings
from report.settings.types import parse_duration

_DEMO_FOLDER = "demo"


@with_settings(*DUMP, *HISTORY)
def run(settings: Settings) -> int:
    """Take a snapshot, refresh latest/, publish and mail the reports that are due, and prune."""
    return _run_step(settings, "run")


@with_settings(*DUMP, *HISTORY)
def snapshot(settings: Settings) -> int:
    """Read the cluster and store a snapshot, without publishing anything."""
    return _run_step(settings, "snapshot")


@with_settings(REPORT_AT, *HISTORY)
def report(settings: Settings) -> int:
    """Do what `run` does after the snapshot, for every cluster in the history, without reading any."""
    return _run_step(settings, "report")


@with_settings()
def watch(
    settings: Settings,
    duration: Annotated[
        str | None, Option("--for", metavar="DURATION", help="Stay connected for this long, such as 5m.")
    ] = None,
) -> int:
    """Record what changed since the last call, for the next snapshot to count. Run it every minute."""
    try:
        seconds = 0 if duration is None else parse_duration(duration).total_seconds()
    except ValueError as error:
        raise ConfigError(f"--for: {error}.") from None
    return exit_status(complete=not watch_job(settings, seconds=seconds)["partial"])


def _run_step(settings: Settings, step: Step) -> int:
    with show_progress() as progress:
        summary = run_job(settings, step, progress=progress)
    for page in summary.get("reports", ()):
        print(page)
    return exit_status(complete=not summary["partial"])


@with_settings(AS_OF, *HISTORY)
def render(
    settings: Settings,
    period: Annotated[PeriodKind | None, Option(help="Render the last finished one.")] = None,
    since: Annotated[str | None, Option(metavar="TIME", help="A range's start: a date or a time.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="The range's end, which is excluded.")] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Store no settings and replace no report: write into dry-run/.")
    ] = False,
    team: Annotated[str | None, Option(metavar="NAME", help="Write only this team's statement.")] = None,
) -> int:
    """Write a period's report from the history, and revise a final one whose figures differ."""
    from report.pipeline.on_demand import render_report  # SQLAlchemy loads only for a command that needs it.

    print(render_report(settings, period, since, until, dry_run=dry_run, team=team))
    return 0


def demo(
    output: Annotated[str, Option(metavar="DIR", help="A folder or s3://bucket/prefix.")] = _DEMO_FOLDER,
    database: Annotated[
        str | None, Option(metavar="URL", help="An empty database. Default: demo/demo.db")
    ] = None,
) -> int:
    """Simulate a Spark platform and five weeks of its history, and print the report's path."""
    from report.demo import run_demo

    # It reads no settings, so that a variable meant for the real job cannot send made-up figures to its history.
    if database is None:
        path = Path(_DEMO_FOLDER if "://" in output else output, "demo.db")
        path.unlink(missing_ok=True)
        database = str(path)
    with show_progress() as progress:
        print(run_demo(output=output, database=database, progress=progress))
    return 0

"""Commands that take snapshots and write reports. The history's libraries load only when one runs."""

from pathlib import Path
from typing import Annotated

from typer import Option

from report.accounting.periods import PeriodKind
from report.cli.console import exit_status, progress
from report.cli.options import AS_OF, DUMP, HISTORY, REPORT_AT, with_settings
from report.errors import ConfigError
from report.logs import log_notices
from report.settings import Settings

_DEMO_FOLDER = "demo"


@with_settings(*DUMP, *HISTORY)
def run(settings: Settings) -> int:
    """Take a snapshot, refresh latest/, publish the period reports that are due, and prune."""
    from report.scheduled import run_scheduled

    with progress() as on_progress:
        summary = run_scheduled(settings, progress=on_progress)
    _print_lines(summary["reports"])
    return exit_status(complete=not summary["partial"])


@with_settings(*DUMP, *HISTORY)
def snapshot(settings: Settings) -> int:
    """Read the cluster and store a snapshot; publish nothing."""
    from report.fleet_job import run_snapshots

    with progress() as on_progress:
        summary = run_snapshots(settings, progress=on_progress)
    return exit_status(complete=not summary["partial"])


@with_settings(REPORT_AT, *HISTORY)
def report(settings: Settings) -> int:
    """Do all that `run` does after the snapshot, for every cluster in the history; read none."""
    from report.fleet_job import run_fleet

    summary = run_fleet(settings, read=False)
    _print_lines(summary["reports"])
    return exit_status(complete=not summary["partial"])


@with_settings(AS_OF, *HISTORY)
def render(
    settings: Settings,
    period: Annotated[PeriodKind | None, Option(help="The last whole one.")] = None,
    since: Annotated[str | None, Option(metavar="TIME", help="A range's start: a date or a time.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Its end, which is left out.")] = None,
) -> int:
    """Write a period's report from stored history alone."""
    from report.delivery.storage import open_storage
    from report.history.clusters import all_clusters
    from report.history.db import open_database
    from report.history.metadata import read_metadata
    from report.pipeline.publish import last_whole_period, publish_period, range_between, read_usage
    from report.pipeline.store import bring_rules

    if bool(period) == bool(since or until) or bool(since) != bool(until):
        raise ConfigError("Give either --period day|week|month, or both --since and --until.")
    storage = open_storage(settings.output)
    with open_database(settings.database, create=False) as history:
        with history.read_transaction() as connection:
            zone = read_metadata(connection, time_zone=settings.time_zone).zone
            clusters = all_clusters(connection)
        if period:
            chosen = last_whole_period(period, clusters, zone, settings.at)
        else:
            chosen = range_between(since or "", until or "", zone)
        bring_rules(history, settings)
        usage = read_usage(history, chosen, cluster=settings.cluster)
    log_notices(usage.notices)
    _print_lines([publish_period(storage, chosen, usage, by_schedule=False)])
    return 0


def demo(
    output: Annotated[str, Option(metavar="DIR", help="A folder or s3://bucket/prefix.")] = _DEMO_FOLDER,
    database: Annotated[str | None, Option(metavar="URL", help="An empty one. Default: demo/demo.db")] = None,
) -> int:
    """Simulate a Spark platform and two weeks of its history, and print the report's path."""
    from report.demo import run_demo

    # Only options count here: a variable meant for the real job must not send made-up figures to its history.
    if database is None:
        path = Path(_DEMO_FOLDER if "://" in output else output, "demo.db")
        path.unlink(missing_ok=True)
        database = str(path)
    with progress() as on_progress:
        pages = run_demo(Settings.model_construct(output=output, database=database), progress=on_progress)
    _print_lines(pages[:1])
    return 0


def _print_lines(lines: list[str]) -> None:
    for line in lines:
        print(line)

"""Commands on the stored history. Its libraries load only when one runs."""

from typing import Annotated

from typer import Argument, Option

from report.cli.console import print_table
from report.cli.options import FORMAT, with_settings
from report.errors import ConfigError
from report.logs import log
from report.settings import Settings


@with_settings(FORMAT)
def query(settings: Settings, sql: Annotated[str, Argument(metavar="SQL", help="One SELECT.")]) -> int:
    """Run read-only SQL on the history's views."""
    from report.history.location import open_database
    from report.history.query import run_query

    with open_database(settings.database, create=False) as history, history.read_transaction() as connection:
        table = run_query(connection, sql)
    print_table(table, settings.format)
    return 0


@with_settings()
def retire(settings: Settings) -> int:
    """A cluster is gone: close its lifetimes, keep its history, free its name."""
    from report.history import recording
    from report.history.location import open_database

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
    from report.history.copying import copy_history
    from report.history.location import open_database

    with open_database(settings.database, create=False) as source, open_database(to, create=True) as target:
        count = copy_history(source, target)
    log.info("Copied %d rows to %s. Point the job's database setting there.", count, target.label)
    return 0

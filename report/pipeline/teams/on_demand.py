"""The teams' part of `render`."""

import tempfile
from pathlib import Path

from sqlalchemy import Connection

from report.accounting.periods import Period
from report.delivery.storage import Folder, Storage
from report.errors import ConfigError
from report.formatting import count_text, join_names
from report.logs import log
from report.pipeline.failures import Failures
from report.pipeline.published import PublishedReport, read_published
from report.pipeline.teams.publish import Budgets, publish_statement
from report.pipeline.teams.split import SplitReport, split_report
from report.render.files import render_period_files
from report.tables.period import PeriodReport
from report.tables.teams import TeamStatement


def publish_listed(connection: Connection, published: PublishedReport, budgets: Budgets) -> None:
    """Publish the statement of every listed team from a report that was just published."""
    report = split_report(connection, published, published.storage)
    with Failures() as failures:
        for team, budget in budgets.items():
            with failures.deferred():
                publish_statement(published.storage, published.period, report.statement(team, budget))
    log.info("Published %s for %s.", published.period.folder, count_text(len(budgets), "team"))


def split_unpublished(
    connection: Connection, storage: Storage, period: Period, report: PeriodReport
) -> SplitReport:
    """Split a report without putting it into the output, which may be meant for one team alone."""
    with tempfile.TemporaryDirectory(prefix="kube-census-") as folder:
        scratch = Folder(Path(folder))
        scratch.publish(period.folder, render_period_files(report, by_schedule=False))
        published = read_published(scratch, period)
        assert published
        return split_report(connection, published, storage)


def require_statement(report: SplitReport, team: str, budgets: Budgets) -> TeamStatement:
    """Return the statement of a team that is listed or has a line. Any other name is more likely a mistake."""
    if team not in report.teams and team not in budgets:
        known = join_names(report.teams, 20) or "none"
        raise ConfigError(f"The period has no team {team!r}. Give --team one that it has: {known}.")
    return report.statement(team, budgets.get(team))

"""Publish each listed team's statements, and send it those and its alerts."""

from report.history.db.database import Database
from report.pipeline.failures import Failures
from report.pipeline.plan import ReportOptions, TeamOptions
from report.pipeline.teams.notify import TeamNotifier
from report.pipeline.teams.publish import publish_due_statements


def serve_teams(
    history: Database, reports: ReportOptions, options: TeamOptions, *, deadline: float | None = None
) -> list[str]:
    """Return the recipients who were refused. Whatever fails or misses the deadline stays due for the next run."""
    notifier = TeamNotifier(history, reports, options)
    with Failures() as failures:
        with failures.deferred():
            publish_due_statements(history, reports, options.budgets, deadline=deadline)
        with failures.deferred():
            notifier.send_due(deadline=deadline)
    return notifier.rejected

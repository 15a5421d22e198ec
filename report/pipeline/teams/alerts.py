"""Find the alerts that the history calls for: a budget that is or will be passed, and a day whose cost jumped."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from report.accounting.budgets import USUAL_DAYS, Jump, TeamDays, assess_budget, find_causes, find_jump
from report.accounting.periods import HOUR, Period, period_containing
from report.history.changes import last_change_id
from report.history.clusters import all_clusters
from report.history.metadata import read_metadata
from report.history.outbox import BUDGET_TOPIC, watermark
from report.history.read.team_costs import read_daily_costs, read_workload_costs
from report.logs import log
from report.pipeline.plan import TeamOptions
from report.render.mail import Message
from report.render.team_messages import budget_alert, jump_alert

_LATE_DAYS = 3  # An alert is still sent for so many days, if the job or a server was down.


class Alert(NamedTuple):
    """Something that a team is told once for its period and topic."""

    team: str
    period: Period
    topic: str
    message: Message


def alert_state(connection: Connection, options: TeamOptions, grace_seconds: int) -> str:
    """Return a text that changes with each hour of history, and with the prices, team rules and `teams`."""
    hour = watermark(all_clusters(connection), grace_seconds) // HOUR
    state = repr((hour, last_change_id(connection), sorted(options.teams.items())))
    return hashlib.sha256(state.encode()).hexdigest()


def find_alerts(connection: Connection, options: TeamOptions, grace_seconds: int) -> list[Alert]:
    """Return every alert that holds now, whether or not it was sent."""
    clusters = [
        cluster for cluster in all_clusters(connection) if cluster.first_whole_at and not cluster.is_ahead
    ]
    if not clusters:
        return []
    zone, until = read_metadata(connection).zone, watermark(clusters, grace_seconds)
    first = min(cluster.first_whole_at or until for cluster in clusters)
    since = max(first, *(cluster.daily_kept_from for cluster in clusters))
    days = [period_containing("day", until, zone)]
    while len(days) <= _LATE_DAYS + USUAL_DAYS:
        days.insert(0, days[0].previous)
    recent = days[-_LATE_DAYS - 1 :]
    months = list(dict.fromkeys(period_containing("month", day.start, zone) for day in recent))
    currency, costs = read_daily_costs(
        connection, min(days[0].first_day, months[0].first_day), days[-1].first_day
    )
    if currency is None:
        if costs and any(options.budgets.values()):
            log.warning("No budget can be checked. That takes prices, in one currency for all clusters.")
        return []
    alerts: list[Alert] = []
    jumps: list[tuple[str, Jump]] = []
    for name, team in options.teams.items():
        if team.to:
            team_days = TeamDays(costs.get(name, {}), since, until)
            alerts += _budget_alerts(name, team.budget, currency, months, team_days)
            jumps += [(name, jump) for day in recent if (jump := find_jump(day, team_days))]
    if jumps:
        workloads = read_workload_costs(
            connection, {name for name, _ in jumps}, days[0].first_day, days[-2].first_day
        )
        for name, jump in jumps:
            if causes := find_causes(jump, workloads[name]):
                alerts.append(Alert(name, jump.day, "jump", jump_alert(name, jump, causes, currency)))
    return alerts


def _budget_alerts(
    team: str, amount: float | None, currency: str, months: Sequence[Period], days: TeamDays
) -> Iterator[Alert]:
    """The topic has the amount, so a budget that is raised during its month gets its own two alerts."""
    for month in months:
        budget = assess_budget(amount, currency, month, days) if amount else None
        if budget and budget.calls_for_alert:
            topic = f"{BUDGET_TOPIC}-{'passed' if budget.is_passed else 'on-course'}-{amount:.2f}"
            yield Alert(team, month, topic, budget_alert(team, budget))

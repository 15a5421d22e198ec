"""Split a period's published report into the statements of its teams.

They are made from its files, and not from the history, so they add up to it even after prices have changed.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any

from msgspec.structs import replace
from sqlalchemy import Connection

from report.accounting.budgets import DayCost
from report.accounting.periods import Period, period_containing
from report.delivery.storage import Storage
from report.errors import DeliveryError
from report.findings import period_findings, rank_findings
from report.history.changes import changes_after
from report.history.clusters import all_clusters
from report.history.metadata import read_metadata
from report.history.outbox import watermark
from report.history.read.team_costs import read_daily_costs
from report.iterables import group_by
from report.pipeline.published import PublishedReport, file_of, read_published
from report.render.files import CHARGEBACK_CSV, CHARGEBACK_DETAIL_CSV
from report.render.parse import FileParts, parse_parts, read_columns, split_rows
from report.tables.advice import RecommendationRow, RequestChangeRow
from report.tables.columns import Row
from report.tables.period import (
    ChargebackRow,
    ChargeRow,
    ContainerFailureRow,
    RunUsageRow,
    VolumeUsageRow,
    WorkloadUsageRow,
)
from report.tables.teams import TeamStatement
from report.tables.teams.rows import OwnRows, cut_to_team
from report.tables.teams.summary import (
    MONTH_COUNT,
    TeamHistory,
    add_days,
    as_day_costs,
    last_month,
    summarize_team,
)

# The type of row behind each field of `OwnRows` that comes from a CSV file.
_ROW_TYPES: Mapping[str, type[Row]] = {
    "charges": ChargeRow,
    "workloads": WorkloadUsageRow,
    "runs": RunUsageRow,
    "failures": ContainerFailureRow,
    "volumes": VolumeUsageRow,
    "recommendations": RecommendationRow,
    "request_changes": RequestChangeRow,
}
_RUN_KEY = ("cluster", "namespace", "run_id")


class SplitReport:
    """A published report, sorted by team. Its rows stay compressed until their team has its turn."""

    def __init__(self, published: PublishedReport, history: TeamHistory) -> None:
        self._published, self._history = published, history
        self._read(CHARGEBACK_CSV)  # Without it, every team would seem to have cost nothing.
        self._whole = published.summary()
        self._run_teams: dict[tuple[str, ...], tuple[str, ...]] = defaultdict(tuple)
        for team, *run in read_columns(self._read(CHARGEBACK_DETAIL_CSV), ("team", *_RUN_KEY)):
            if run[-1]:
                self._run_teams[tuple(run)] += (team,)
        self._files = {field: self._split(row_type) for field, row_type in _ROW_TYPES.items()}
        self._request_costs = group_by(published.page_data().request_costs, lambda costs: costs.team)

    @property
    def teams(self) -> set[str]:
        """The teams that have a line."""
        return {row.team for row in self._whole.teams}

    def statement(self, team: str, budget: float | None) -> TeamStatement:
        """Build one team's statement."""
        own: dict[str, Any] = {
            field: parse_parts(row_type, self._files[field].get(team, ()))
            for field, row_type in _ROW_TYPES.items()
        }
        rows = cut_to_team(self._whole, team, OwnRows(**own, request_costs=self._request_costs.get(team, ())))
        # The rules take only the currency from the total, and whether all of it is priced.
        priced = self._whole.cost and replace(
            self._whole.cost, fully_priced=all(row.fully_priced for row in rows.teams)
        )
        findings = rank_findings(
            finding
            for line in rows.teams
            for finding in period_findings(replace(rows, cost=priced), line.cluster, None)
        )
        summary = summarize_team(team, self._whole, rows, self._history, budget=budget, findings=findings)
        return TeamStatement(summary, rows)

    def _split(self, row_type: type[Row]) -> Mapping[str, FileParts]:
        name = file_of(row_type)
        if name not in self._published.manifest.files:  # An earlier release published the report.
            return {}
        if row_type is RunUsageRow:
            return split_rows(self._read(name), ("team", *_RUN_KEY), self._teams_of_run)
        return split_rows(self._read(name), ("team",), tuple)

    def _teams_of_run(self, cells: Sequence[str]) -> Iterable[str]:
        return set(self._run_teams.get(tuple(cells[1:]), cells[:1]))

    def _read(self, name: str) -> bytes:
        if (content := self._published.read(name)) is None:
            path = self._published.storage.address(f"{self._published.period.folder}/{name}")
            raise DeliveryError(
                f"{path} is missing or was edited, so no team's statement can be made from it. "
                "Repair it with `kube-census render`."
            )
        return content


def split_report(connection: Connection, published: PublishedReport, storage: Storage) -> SplitReport:
    """Prepare a published report for its teams. `storage` has the reports of earlier periods."""
    currency = published.manifest.cost.currency if published.manifest.cost else None
    return SplitReport(published, _read_team_history(connection, storage, published.period, currency))


def _read_team_history(
    connection: Connection, storage: Storage, period: Period, currency: str | None
) -> TeamHistory:
    """Read what all teams' statements of a period need beside its report. `currency` is that of the report."""
    clusters = [cluster for cluster in all_clusters(connection) if not cluster.is_ahead]
    history_id = read_metadata(connection).history_id
    since = min(
        (cluster.first_whole_at for cluster in clusters if cluster.first_whole_at), default=period.end
    )
    kept_from = max((cluster.daily_kept_from for cluster in clusters), default=0)
    until = max(min(period.end, watermark(clusters, 0)), period.start + 1)

    def read_lines(other: Period) -> list[ChargebackRow] | None:
        published = read_published(storage, other) if other.end > since else None
        is_ours = published and published.manifest.history_id == history_id
        is_whole = published and (published.manifest.by_schedule or published.manifest.final)
        lines = published.rows(ChargebackRow) if published and is_ours and is_whole else None
        return None if lines is None else list(lines)

    def read_days(month: Period) -> Mapping[str, Mapping[date, DayCost]]:
        last_day = period_containing("day", min(month.end, until) - 1, month.zone).first_day
        found = read_daily_costs(connection, month.first_day, last_day)
        if found.currency == currency:
            return found.by_team
        return {
            team: {day: cost._replace(total=None) for day, cost in days.items()}
            for team, days in found.by_team.items()
        }

    def read_month(month: Period) -> Mapping[str, DayCost] | None:
        """Prefer the month's own statement, which is what the teams were charged."""
        if (lines := read_lines(month)) is not None:
            by_team = group_by(lines, lambda row: row.team)
            return {team: add_days(as_day_costs(rows, currency)) for team, rows in by_team.items()}
        if month.end <= since or month.start < kept_from:
            return None
        return {team: add_days(days.values()) for team, days in read_days(month).items()}

    months = [last_month(period, until)]
    while len(months) < MONTH_COUNT:
        months.insert(0, months[0].previous)
    return TeamHistory(
        since=since,
        until=until,
        kept_from=kept_from,
        days=read_days(months[-1]),
        earlier_months={month: read_month(month) for month in months[:-1]},
        previous_lines=read_lines(period.previous),
        changed_settings={
            change.reason: change.setting
            for change in changes_after(connection, 0).values()
            if change.setting
        },
    )

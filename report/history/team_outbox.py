"""Track which teams' statements have yet to be published, and when their budgets were last checked.

What is sent to a team is tracked in `outbox`, like any email.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, select

from report.accounting.periods import Period, PeriodKind, period_of_folder
from report.history.metadata import read_metadata
from report.history.outbox import due_reports
from report.history.schema import database_metadata, publications, team_publications
from report.history.sql import upsert

_ALERTS_CHECKED = "alerts_checked"


class TeamPublication(NamedTuple):
    """The teams whose statements were made from one version of a period's report."""

    folder: str
    final: bool
    complete: bool
    revision: int
    checksum: str  # That of the report's tables.
    teams: list[str]


class Candidate(NamedTuple):
    """A period whose report must be compared with what its teams' statements were made from."""

    period: Period
    recorded: TeamPublication | None
    is_newest: bool
    final_revision: int | None  # It is None until the history knows that the final report is published.


def find_candidates(
    connection: Connection, kinds: Sequence[PeriodKind], teams: Collection[str], *, grace_seconds: int
) -> list[Candidate]:
    """Return the periods in which some team's statement may be missing or outdated, newest first.

    Statements begin with the newest period of each kind, so that listing a team does not publish years of them.
    """
    zone = read_metadata(connection).zone
    due = {version.period.folder for version in due_reports(connection, kinds, grace_seconds=grace_seconds)}
    reports = connection.execute(select(publications)).all()
    revisions = {row.folder: row.revision if row.final else None for row in reports}
    rows = connection.execute(select(*team_publications.c["folder", "final", "complete", "revision"])).all()
    settled = {
        row.folder for row in rows if row.final and row.complete and revisions.get(row.folder) == row.revision
    }
    candidates = []
    for kind in dict.fromkeys(kinds):
        folders = sorted(folder for folder in due | revisions.keys() if folder.startswith(kind))
        begun = (folder for folder in due | {row.folder for row in rows} if folder.startswith(kind))
        first = min([*begun, *folders[-1:]], default="")
        for folder in folders:
            is_newest, is_settled = folder == folders[-1], folder in settled and folder not in due
            if folder >= first and (is_newest or not is_settled):
                recorded = read_team_publication(connection, folder)
                if not (is_settled and recorded and set(teams) <= set(recorded.teams)):
                    period = period_of_folder(folder, zone)
                    candidates.append(Candidate(period, recorded, is_newest, revisions.get(folder)))
    return sorted(candidates, key=lambda candidate: -candidate.period.end)


def read_team_publication(connection: Connection, folder: str) -> TeamPublication | None:
    """Return what is recorded for a period's folder."""
    row = connection.execute(select(team_publications).filter_by(folder=folder)).mappings().first()
    return TeamPublication(**row) if row else None


def read_last_publication(connection: Connection, kinds: Sequence[PeriodKind]) -> TeamPublication | None:
    """Return the record of the period that began last."""
    folders = connection.scalars(select(team_publications.c.folder)).all()
    of_kinds = (folder for folder in folders if folder.startswith(tuple(kinds)))
    return read_team_publication(connection, max(of_kinds, key=lambda name: name[-10:], default=""))


def record_team_publications(connection: Connection, records: Iterable[TeamPublication]) -> None:
    """Store which teams have their statements."""
    upsert(connection, team_publications, [record._asdict() for record in records])


def read_alerts_checked(connection: Connection) -> str | None:
    """Return what `mark_alerts_checked` last stored."""
    state: str | None = connection.scalar(select(database_metadata.c.value).filter_by(name=_ALERTS_CHECKED))
    return state


def mark_alerts_checked(connection: Connection, state: str) -> None:
    """Record that no alert is left to send for this state of the history and the settings."""
    upsert(connection, database_metadata, [{"name": _ALERTS_CHECKED, "value": state}])

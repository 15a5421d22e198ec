"""Publish the teams' statements, and keep them in step with the report that they are parts of."""

import hashlib
from collections.abc import Iterator, Mapping
from functools import partial

import msgspec
from msgspec.structs import replace

from report.accounting.periods import Period
from report.delivery.storage import Storage
from report.formatting import count_text, join_names
from report.history.db.database import Database
from report.history.metadata import read_metadata
from report.history.team_outbox import Candidate, TeamPublication, find_candidates, record_team_publications
from report.logs import log
from report.notices import Notice
from report.pipeline.failures import Failures, is_past
from report.pipeline.plan import ReportOptions
from report.pipeline.publish import publish_current
from report.pipeline.published import PublishedReport, read_json, read_published
from report.pipeline.revisions import archive_name
from report.pipeline.teams.split import split_report
from report.render.files import CHARGEBACK_CSV, MANIFEST_FILE, PAGE_FILE, ReportFile
from report.render.team_files import render_team_files
from report.tables.teams import TeamStatement, TeamSummary, team_folder

Budgets = Mapping[str, float | None]  # It has every listed team.


def publish_due_statements(
    history: Database, options: ReportOptions, budgets: Budgets, *, deadline: float | None
) -> None:
    """Publish each statement that is missing, or whose period's report has changed since it was made."""
    with history.read_transaction() as connection:
        candidates = find_candidates(
            connection, options.periods, budgets, grace_seconds=options.grace_seconds
        )
    publisher = _Publisher(history, options.storage, budgets, deadline)
    with Failures() as failures:
        try:
            for candidate in candidates:
                with failures.deferred():
                    publisher.publish(candidate, failures)
        finally:
            if publisher.records:
                history.write_transaction(partial(record_team_publications, records=publisher.records))
    if publisher.is_out_of_time:
        log.warning("Time has run out. The next run publishes the teams' statements that are left.")


def publish_statement(storage: Storage, period: Period, statement: TeamStatement) -> str:
    """Write one team's folder, and return the address of its page. A final statement is kept before it changes."""
    folder = team_folder(statement.summary.team, period)
    if old := read_summary(storage, folder):
        statement = replace(statement, summary=_keep_replaced(storage, folder, old, statement.summary))
    storage.publish(folder, render_team_files(statement))
    return storage.address(f"{folder}/{PAGE_FILE}")


def read_summary(storage: Storage, folder: str) -> TeamSummary | None:
    """Return the `report.json` of a team's folder, or None if there is none that can be read."""
    return read_json(storage, f"{folder}/{MANIFEST_FILE}", TeamSummary)


def read_files(storage: Storage, folder: str, summary: TeamSummary) -> Iterator[ReportFile]:
    """Yield the files that a team's `report.json` lists."""
    for name in summary.files:
        if "/" not in name and (content := storage.read(f"{folder}/{name}")):
            yield name, content


def _keep_replaced(storage: Storage, folder: str, old: TeamSummary, new: TeamSummary) -> TeamSummary:
    """Copy a final statement that is about to change, and return the new summary with the places of all copies."""
    places = {revision.number: revision.replaced for revision in old.revisions}
    is_revised = bool(new.revisions) and new.revisions[-1].number > old.revision
    totals = [summary.cost and summary.cost.total_cost for summary in (old, new)]
    if (old.final or old.revision) and (is_revised or totals[0] != totals[1]):
        kept_in = archive_name(storage.read(f"{folder}/{CHARGEBACK_CSV}") or b"")
        manifest = storage.read(f"{folder}/{MANIFEST_FILE}") or b""
        storage.publish(f"{folder}/{kept_in}", [*read_files(storage, folder, old), (MANIFEST_FILE, manifest)])
        if is_revised:
            places[new.revisions[-1].number] = kept_in
        else:  # Only `render --team` into an output that lacks the period's report gets here.
            message = (
                f"This replaces a final statement that had another total. That one is kept in {kept_in}."
            )
            new = replace(new, warnings=[Notice("warning", "statement_replaced", message), *new.warnings])
    return replace(
        new, revisions=[replace(each, replaced=places.get(each.number, "")) for each in new.revisions]
    )


def _covers_all(published: PublishedReport) -> bool:
    """Any other report comes from `render`, which may have made it early or for one cluster."""
    return published.manifest.by_schedule or published.is_binding


def _tables_checksum(published: PublishedReport) -> str:
    manifest = published.manifest
    tables = {name: checksum for name, checksum in manifest.files.items() if name.endswith(".csv")}
    return hashlib.sha256(msgspec.json.encode([manifest.history_id, manifest.revision, tables])).hexdigest()


class _Publisher:
    """Publishes one run's statements, and remembers which."""

    def __init__(self, history: Database, storage: Storage, budgets: Budgets, deadline: float | None) -> None:
        self._history, self._storage, self._budgets, self._deadline = history, storage, budgets, deadline
        self.records: list[TeamPublication] = []
        self.is_out_of_time = False

    def publish(self, candidate: Candidate, failures: Failures) -> None:
        """Publish what one period lacks. A team that fails holds up no other."""
        period, recorded = candidate.period, candidate.recorded
        if not self._has_time():
            if recorded is None:  # This keeps it a candidate once its report is no longer due.
                self.records.append(TeamPublication(period.folder, False, False, 0, "", []))
            return
        if (published := self._read_report(candidate)) is None:
            return
        manifest, checksum = published.manifest, _tables_checksum(published)
        done = list(recorded.teams) if recorded and recorded.checksum == checksum else []
        try:
            if missing := [team for team in self._budgets if team not in done]:
                self._publish_teams(published, missing, done, failures)
        finally:
            is_complete = self._budgets.keys() <= set(done)
            record = TeamPublication(
                period.folder, manifest.final, is_complete, manifest.revision, checksum, done
            )
            if record != recorded:
                self.records.append(record)

    def _publish_teams(
        self, published: PublishedReport, teams: list[str], done: list[str], failures: Failures
    ) -> None:
        period, count = published.period, len(done)
        with self._history.read_transaction() as connection:
            report = split_report(connection, published, self._storage)
        for team in teams:
            if self._has_time():
                with failures.deferred():
                    publish_statement(self._storage, period, report.statement(team, self._budgets[team]))
                    done.append(team)
        log.info("Published %s for %s.", period.folder, count_text(len(done) - count, "team"))
        if report.teams and (absent := set(teams) - report.teams):
            log.warning(
                "%s has no line for %s, so the statement is empty. Write each name in `teams` as chargeback.csv does.",
                period.folder,
                join_names(absent, 10),
                extra={"code": "team_not_found"},
            )

    def _read_report(self, candidate: Candidate) -> PublishedReport | None:
        """Return the job's own report of the period, or None if it is yet to come or has expired from the output."""
        period = candidate.period
        with self._history.read_transaction() as connection:
            history_id = read_metadata(connection).history_id
        published = read_published(self._storage, period)
        is_waited_for = not (candidate.recorded and self._budgets.keys() <= set(candidate.recorded.teams))
        if candidate.is_newest and is_waited_for and not (published and _covers_all(published)):
            publish_current(self._history, self._storage, period)
            published = read_published(self._storage, period)
        if published and published.manifest.history_id == history_id:
            return published if _covers_all(published) and not published.manifest.kept_in else None
        if candidate.final_revision is not None:
            self.records.append(TeamPublication(period.folder, True, True, candidate.final_revision, "", []))
        return None

    def _has_time(self) -> bool:
        self.is_out_of_time |= is_past(self._deadline)
        return not self.is_out_of_time

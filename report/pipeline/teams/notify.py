"""Send each team its statements and alerts, by email and to its webhook, through the same outbox as other emails."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter

from sqlalchemy import Connection

from report.accounting.periods import period_of_folder
from report.delivery.message import Rejection, send_batched
from report.errors import DeliveryError
from report.formatting import count_text
from report.history import outbox, team_outbox
from report.history.db.database import Database
from report.history.metadata import read_metadata
from report.history.outbox import EmailState, OutboxEntry
from report.iterables import group_by
from report.logs import log
from report.pipeline.chat import Channels
from report.pipeline.failures import Failures, is_past
from report.pipeline.mail import all_rejected_error, log_rejections
from report.pipeline.plan import WEBHOOK_PREFIX, ReportOptions, TeamOptions
from report.pipeline.teams.alerts import Alert, alert_state, find_alerts
from report.pipeline.teams.messages import Composer, Outgoing
from report.tables.teams import team_folder

_LIST_PREFIX = "teams/"  # In the outbox, a team is a mailing list with this before its name.
_MAX_FAILING_SECONDS = 30  # A server whose failures have taken this long is left to the next run.


class TeamNotifier:
    """Sends one run's messages to teams, and remembers what became of each."""

    def __init__(self, history: Database, reports: ReportOptions, options: TeamOptions) -> None:
        self._history, self._reports, self._options = history, reports, options
        self._alerts: dict[OutboxEntry, Alert] = {}  # Those that have yet to be sent.
        self._states: dict[OutboxEntry, EmailState] = {}
        self._rejections: dict[OutboxEntry, Rejection] = {}  # Those of the mail server.
        self._has_mailed = False
        self._channels = Channels(options.mail.webhook_timeout)
        self._failing_seconds: dict[str, float] = defaultdict(float)
        self.rejected: list[str] = []

    def send_due(self, *, deadline: float | None) -> None:
        """Send what is due, the alerts first. One team's or server's failure holds up no other."""
        if not any(team.to for team in self._options.teams.values()):
            return
        with self._history.read_transaction() as connection:
            composer = Composer(self._reports.storage, self._options, read_metadata(connection).history_id)
            state = alert_state(connection, self._options, self._reports.grace_seconds)
            if checks_alerts := state != team_outbox.read_alerts_checked(connection):
                self._alerts = self._due_alerts(connection)
            due = [*self._alerts, *self._due_statements(connection)]
        claim = partial(outbox.claim_among, wanted=due, now=int(time.time()))
        claimed = self._history.write_transaction(claim) if due else set()
        messages = group_by(filter(claimed.__contains__, due), attrgetter("list_name", "period", "topic"))
        saved_at = time.monotonic()
        with Failures() as failures:
            try:
                for entries in messages.values():
                    if is_past(deadline):
                        log.warning("Time has run out. The next run sends the teams' messages that are left.")
                        break
                    with failures.deferred():
                        self._send(self._compose(composer, entries[0]), entries, failures)
                    if time.monotonic() > saved_at + outbox.CLAIM_SECONDS / 2:
                        self._history.write_transaction(partial(self._save_progress, claimed))
                        saved_at = time.monotonic()
                with failures.deferred():
                    self._settle_rejections()
            finally:
                if claimed or checks_alerts:
                    self._history.write_transaction(partial(self._record, claimed, state))

    def _due_alerts(self, connection: Connection) -> dict[OutboxEntry, Alert]:
        alerts = {
            OutboxEntry(alert.period, _LIST_PREFIX + alert.team, recipient, alert.topic): alert
            for alert in find_alerts(connection, self._options, self._reports.grace_seconds)
            for recipient in self._options.teams[alert.team].to
        }
        return {
            entry: alerts[entry] for entry in outbox.due_among(connection, list(alerts), now=int(time.time()))
        }

    def _due_statements(self, connection: Connection) -> list[OutboxEntry]:
        """Return the messages about statements that are published. The others wait for that."""
        lists = {_LIST_PREFIX + name: team for name, team in self._options.teams.items()}
        due = outbox.due_emails(
            connection, lists, now=int(time.time()), grace_seconds=self._reports.grace_seconds
        )
        folders = {entry.period.folder for entry in due}
        records = {folder: team_outbox.read_team_publication(connection, folder) for folder in folders}
        return [
            entry
            for entry in due
            if (record := records[entry.period.folder]) and _team_of(entry) in record.teams
            if entry.topic in ("", outbox.revision_topic(record.revision))
        ]

    def _compose(self, composer: Composer, entry: OutboxEntry) -> Outgoing:
        team = _team_of(entry)
        if entry not in self._alerts:
            return composer.statement(team, entry)
        with self._history.read_transaction() as connection:
            last = team_outbox.read_last_publication(connection, self._reports.periods)
        folder = None
        if last and team in last.teams:
            folder = team_folder(team, period_of_folder(last.folder, entry.period.zone))
        return composer.alert(self._alerts[entry].message, entry, folder)

    def _send(self, message: Outgoing, entries: Sequence[OutboxEntry], failures: Failures) -> None:
        """Send one message to those of a team's recipients to whom it is due."""
        if entries[0].topic and entries[0] not in self._alerts:
            entries = self._skip_unconcerned(entries, message.revisions)
        posts = [entry for entry in entries if entry.recipient.startswith(WEBHOOK_PREFIX)]
        if emails := [entry for entry in entries if entry not in posts]:
            with failures.deferred():
                self._attempt(self._options.mail.mailer.label, partial(self._mail, message, emails))
        for entry in posts:
            self._attempt(entry.recipient, partial(self._post, message, entry))

    def _skip_unconcerned(
        self, entries: Sequence[OutboxEntry], revisions: Sequence[int]
    ) -> list[OutboxEntry]:
        """Return those who have yet to hear of the last revision that changed their team's statement."""
        own = {
            replace(entry, topic=outbox.revision_topic(last)): entry
            for last in revisions[-1:]
            for entry in entries
        }
        with self._history.read_transaction() as connection:
            concerned = [
                own[entry] for entry in outbox.due_among(connection, list(own), now=int(time.time()))
            ]
        self._states |= {entry: "skipped" for entry in entries if entry not in concerned}
        return concerned

    def _attempt(self, server: str, send: Callable[[], None]) -> None:
        """Send, unless the server keeps failing, which would take the time of all the teams that come later."""
        if self._failing_seconds[server] < _MAX_FAILING_SECONDS:
            started = time.monotonic()
            try:
                send()
            except DeliveryError:
                self._failing_seconds[server] += time.monotonic() - started
                raise

    def _mail(self, message: Outgoing, entries: Sequence[OutboxEntry]) -> None:
        by_address = {entry.recipient: entry for entry in entries}
        for address, rejection in send_batched(
            self._options.mail.mailer, message.build_email(), list(by_address)
        ):
            if rejection:
                self._rejections[by_address[address]] = rejection
            else:
                self._has_mailed = True
                self._mark_sent(by_address[address], message)
        if sent := sum(entry not in self._rejections for entry in entries):
            log.info('Mailed "%s" to %s.', message.chat.title, count_text(sent, "recipient"))

    def _post(self, message: Outgoing, entry: OutboxEntry) -> None:
        started = time.monotonic()
        if self._channels.post(entry.recipient, message.chat):
            self._mark_sent(entry, message)
        else:
            # Each run repeats a refused post, and a webhook that many teams share takes one a second.
            self._failing_seconds[entry.recipient] += time.monotonic() - started
            self.rejected.append(entry.recipient)

    def _mark_sent(self, entry: OutboxEntry, message: Outgoing) -> None:
        """Whoever gets a revised statement needs no further message about its revisions so far."""
        numbers: Iterable[int] = filter(None, (message.revision, *message.revisions[-1:]))
        for topic in (entry.topic, *map(outbox.revision_topic, numbers)):
            self._states[replace(entry, topic=topic)] = "sent"

    def _settle_rejections(self) -> None:
        """Give up on refused addresses, unless the server has never accepted any. It is then more likely to blame."""
        if not self._rejections:
            return
        by_address = {entry.recipient: rejection for entry, rejection in self._rejections.items()}
        with self._history.read_transaction() as connection:
            if not (self._has_mailed or outbox.has_reached_anyone(connection)):
                raise all_rejected_error(self._options.mail.mailer.label, by_address)
        log_rejections(by_address)
        self.rejected += by_address
        self._states |= {
            entry: "refused" for entry, rejection in self._rejections.items() if rejection.permanent
        }

    def _save_progress(self, claimed: Collection[OutboxEntry], connection: Connection) -> None:
        """Renew the claims before they expire, and record what was sent, so that a killed run repeats little."""
        renewed: dict[OutboxEntry, EmailState] = dict.fromkeys(claimed, "claimed")
        outbox.record_emails(connection, renewed | self._states, now=int(time.time()))

    def _record(self, claimed: Collection[OutboxEntry], alert_state: str, connection: Connection) -> None:
        """Record what was sent, and release the other claims. An alert that is left makes the next run look again."""
        states = dict.fromkeys(claimed, outbox.RELEASED) | self._states
        outbox.record_emails(connection, states, now=int(time.time()))
        if self._alerts.keys() <= self._states.keys():
            team_outbox.mark_alerts_checked(connection, alert_state)


def _team_of(entry: OutboxEntry) -> str:
    return entry.list_name.removeprefix(_LIST_PREFIX)

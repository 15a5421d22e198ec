"""Put together what a team is sent: a statement or an alert, as an email and as a chat message."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from report.delivery.message import Email
from report.delivery.storage import File, Storage
from report.delivery.webhooks import ChatMessage
from report.errors import DeliveryError
from report.history.outbox import OutboxEntry
from report.pipeline.chat import build_chat_message
from report.pipeline.mail import link_or_attach
from report.pipeline.plan import TeamOptions
from report.pipeline.teams.publish import read_summary
from report.render.mail import EmailBody, Message
from report.render.team_messages import render_alert_email, render_team_email, statement_message
from report.tables.teams import team_folder


class Outgoing(NamedTuple):
    """One message in both forms. The email is built only if it is needed, since it may read attachments."""

    chat: ChatMessage
    build_email: Callable[[], Email]
    revisions: Sequence[int] = ()  # Those that changed the team's statement.
    revision: int = 0  # The period's newest.


class Composer:
    """Builds one run's messages."""

    def __init__(self, storage: Storage, options: TeamOptions, history_id: str) -> None:
        self._storage, self._options, self._history_id = storage, options, history_id

    def statement(self, team: str, entry: OutboxEntry) -> Outgoing:
        """Build the message from the team's published folder, so that it shows nothing that is not there."""
        storage, folder = self._storage, team_folder(team, entry.period)
        if (summary := read_summary(storage, folder)) is None:
            raise DeliveryError(
                f"The statement in {storage.address(folder)} is gone. Restore it with `kube-census render --team`."
            )

        def build_email() -> Email:
            links, attached = link_or_attach(
                folder,
                list(summary.files),
                lambda name: storage.read(f"{folder}/{name}") or b"",
                storage,
                self._options.mail.links,
                attach=self._options.attach,
            )
            return self._email(entry, render_team_email(summary, links), attached)

        chat = self._as_chat(statement_message(summary), folder)
        return Outgoing(chat, build_email, [each.number for each in summary.revisions], summary.revision)

    def alert(self, message: Message, entry: OutboxEntry, folder: str | None) -> Outgoing:
        """`folder` is that of the team's last statement, if it has one."""
        chat = self._as_chat(message, folder)
        return Outgoing(chat, lambda: self._email(entry, render_alert_email(message, chat.url)))

    def _as_chat(self, message: Message, folder: str | None) -> ChatMessage:
        return build_chat_message(message, folder, self._storage, self._options.mail.links)

    def _email(self, entry: OutboxEntry, body: EmailBody, attachments: Sequence[File] = ()) -> Email:
        return Email(
            sender=self._options.mail.sender or "",
            subject=body.subject,
            text=body.text,
            html=body.html,
            attachments=attachments,
            identity=f"{self._history_id} {entry.period.folder} {entry.list_name} {entry.topic} {body.subject}",
            date=datetime.now(UTC),
        )

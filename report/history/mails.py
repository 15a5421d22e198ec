"""Who is still owed a period's mail. Neither SES nor SMTP can tell a repeat, so each send is recorded here."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection, select

from report.accounting.periods import Period, period_at
from report.history.clusters import all_clusters
from report.history.database import lock
from report.history.facts import read_metadata
from report.history.period_usage import clusters_in_period
from report.history.publications import watermark
from report.history.schema import mails
from report.history.sql import upsert
from report.settings.delivery import MailingList

EmailState = Literal["claimed", "released", "sent", "refused"]
RELEASED: EmailState = "released"
CLAIM_SECONDS = 45  # How long other runs leave a claimed mail alone. Lambda's first retry comes after 60.


@dataclass(frozen=True)
class OutboxEntry:
    """One period's mail, to one recipient of one list."""

    period: Period
    list_name: str
    recipient: str


def due_emails(
    connection: Connection, lists: Mapping[str, MailingList], *, now: int, grace_seconds: int = 0
) -> dict[OutboxEntry, bool]:
    """Each with whether a run has just claimed it. Only the newest whole period of a kind is ever owed."""
    clusters = all_clusters(connection) if lists else []
    wholes = [found for found in clusters if found.first_whole_at]
    if not wholes:
        return {}
    newest, zone = watermark(wholes, grace_seconds), read_metadata(connection).zone
    owed = {}
    for name, mail_list in lists.items():
        for kind in mail_list.periods:
            period = period_at(kind, newest, zone).previous
            if not any(
                (found.first_whole_at or 0) < period.end for found in clusters_in_period(wholes, period)
            ):
                continue
            rows = _rows(connection, period, name)
            for key, recipient in {recipient.lower(): recipient for recipient in mail_list.to}.items():
                state, changed_at = rows.get(key, (RELEASED, 0))
                if state not in ("sent", "refused"):
                    is_claimed = state == "claimed" and abs(now - changed_at) < CLAIM_SECONDS
                    owed[OutboxEntry(period, name, recipient)] = is_claimed
    return owed


def claim_emails(
    connection: Connection, lists: Mapping[str, MailingList], *, now: int, grace_seconds: int = 0
) -> set[OutboxEntry]:
    """Those that are owed, and that no other run is sending."""
    if not due_emails(connection, lists, now=now, grace_seconds=grace_seconds):
        return set()
    lock(connection, "mail")
    free = {
        mail
        for mail, is_claimed in due_emails(connection, lists, now=now, grace_seconds=grace_seconds).items()
        if not is_claimed
    }
    _write(connection, dict.fromkeys(free, "claimed"), now)
    return free


def record_emails(connection: Connection, states: Mapping[OutboxEntry, EmailState], *, now: int) -> None:
    """A run that failed never takes back what another has sent meanwhile."""
    lock(connection, "mail")
    groups = {(mail.period, mail.list_name) for mail in states}
    rows = {group: _rows(connection, *group) for group in groups}

    def is_sent(mail: OutboxEntry) -> bool:
        return rows[mail.period, mail.list_name].get(mail.recipient.lower(), ("", 0))[0] == "sent"

    _write(connection, {mail: state for mail, state in states.items() if not is_sent(mail)}, now)


def was_sent_to_anyone(connection: Connection, period: Period, list_name: str) -> bool:
    return any(state == "sent" for state, _ in _rows(connection, period, list_name).values())


def _rows(connection: Connection, period: Period, list_name: str) -> dict[str, tuple[str, int]]:
    query = select(mails).where(mails.c.folder == period.folder, mails.c.list_name == list_name)
    return {row.recipient: (row.state, row.changed_at) for row in connection.execute(query)}


def _write(connection: Connection, states: Mapping[OutboxEntry, EmailState], now: int) -> None:
    rows = [
        {
            "folder": mail.period.folder,
            "list_name": mail.list_name,
            "recipient": mail.recipient.lower(),
            "state": state,
            "changed_at": now,
        }
        for mail, state in states.items()
    ]
    upsert(connection, mails, rows)

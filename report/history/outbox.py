"""Which period reports are still owed. Each is owed once when it is over, and once more when it is final.

Who is still owed a period's mail. Neither SES nor SMTP can tell a repeat, so each send is recorded here.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection, select

from report.accounting.periods import Period, PeriodKind, period_at, periods_between
from report.history.clusters import Cluster, all_clusters, clusters_in_period, is_period_final
from report.history.metadata import read_metadata
from report.history.schema import mails, publications
from report.history.sql import lock, upsert
from report.settings.mail import MailingList


@dataclass(frozen=True)
class ReportVersion:
    period: Period
    final: bool


def watermark(clusters: Sequence[Cluster], grace_seconds: int) -> int:
    """The time up to which whole snapshots tell. A cluster at most `grace_seconds` behind the newest is waited for."""
    newest = max(found.last_whole_at or 0 for found in clusters)
    times = (found.last_whole_at or 0 for found in clusters if not found.retired)
    return min((time for time in times if newest - time <= grace_seconds), default=newest)


def due_reports(
    connection: Connection, kinds: Sequence[PeriodKind], *, grace_seconds: int = 0
) -> list[ReportVersion]:
    """Oldest first. A period is over once a whole snapshot has been taken at or after its end."""
    clusters = all_clusters(connection)
    firsts = [max(found.first_whole_at, found.daily_kept_from) for found in clusters if found.first_whole_at]
    if not firsts:
        return []
    newest = watermark(clusters, grace_seconds)
    kept_from = max(found.daily_kept_from for found in clusters)
    zone = read_metadata(connection).zone
    published: dict[str, bool] = dict(connection.execute(select(publications)).all())
    editions = (
        ReportVersion(period, is_period_final(clusters, period))
        for kind in dict.fromkeys(kinds)
        for period in periods_between(kind, min(firsts), newest, zone)
        if kept_from <= period.start and period.end <= newest and not published.get(period.folder)
        if clusters_in_period(clusters, period)
    )
    owed = (edition for edition in editions if published.get(edition.period.folder) != edition.final)
    return sorted(owed, key=lambda edition: edition.period.end)


def mark_published(connection: Connection, editions: Iterable[ReportVersion]) -> None:
    upsert(
        connection,
        publications,
        [{"folder": found.period.folder, "final": found.final} for found in editions],
    )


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

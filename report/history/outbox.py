"""Track which period reports and emails are due, so that a later run finishes what an earlier one left.

A report is due when its period is over, and once more when it is final. An email is due once for each
recipient. Neither SES nor SMTP can detect a repeat, so a run claims an email first and records it when sent.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection, Row, select

from report.accounting.periods import Period, PeriodKind, period_containing, periods_between
from report.history.clusters import Cluster, all_clusters, clusters_in_period, is_period_final
from report.history.metadata import read_metadata
from report.history.schema import emails, publications
from report.history.sql import lock, upsert
from report.settings.mail import MailingList

EmailState = Literal["claimed", "released", "sent", "refused"]
RELEASED: EmailState = "released"
CLAIM_SECONDS = 45  # How long other runs leave a claimed email alone. Lambda's first retry comes after 60.


@dataclass(frozen=True)
class ReportVersion:
    """The provisional or the final report of a period."""

    period: Period
    final: bool


@dataclass(frozen=True)
class OutboxEntry:
    """One period's email to one recipient on one mailing list."""

    period: Period
    list_name: str
    recipient: str


def watermark(clusters: Sequence[Cluster], grace_seconds: int) -> int:
    """Return the time that whole snapshots have reached. A period that ends by then is over.

    A cluster that is at most `grace_seconds` behind the newest one is waited for, and holds the time back.
    """
    newest = max(cluster.last_whole_at or 0 for cluster in clusters)
    times = (cluster.last_whole_at or 0 for cluster in clusters if not cluster.retired)
    return min((time for time in times if newest - time <= grace_seconds), default=newest)


def due_reports(
    connection: Connection, kinds: Sequence[PeriodKind], *, grace_seconds: int = 0
) -> list[ReportVersion]:
    """Return the reports that have yet to be published, oldest first."""
    clusters = all_clusters(connection)
    starts = [max(row.first_whole_at, row.daily_kept_from) for row in clusters if row.first_whole_at]
    if not starts:
        return []
    reached = watermark(clusters, grace_seconds)
    kept_from = max(cluster.daily_kept_from for cluster in clusters)
    zone = read_metadata(connection).zone
    published_as_final: dict[str, bool] = dict(connection.execute(select(publications)).all())
    due = []
    for kind in dict.fromkeys(kinds):
        for period in periods_between(kind, min(starts), reached, zone):
            if period.start < kept_from or period.end > reached or published_as_final.get(period.folder):
                continue
            final = is_period_final(clusters, period)
            if clusters_in_period(clusters, period) and (final or period.folder not in published_as_final):
                due.append(ReportVersion(period, final))
    return sorted(due, key=lambda version: version.period.end)


def mark_published(connection: Connection, versions: Iterable[ReportVersion]) -> None:
    """Record that these reports were published."""
    rows = [{"folder": version.period.folder, "final": version.final} for version in versions]
    upsert(connection, publications, rows)


def due_emails(
    connection: Connection, lists: Mapping[str, MailingList], *, now: int, grace_seconds: int = 0
) -> dict[OutboxEntry, bool]:
    """Map each due email to whether a run has claimed it. Only the last finished period of a kind is due."""
    clusters = [cluster for cluster in all_clusters(connection) if cluster.first_whole_at] if lists else []
    if not clusters:
        return {}
    reached, zone = watermark(clusters, grace_seconds), read_metadata(connection).zone
    due = {}
    for list_name, mailing_list in lists.items():
        recipients = {recipient.lower(): recipient for recipient in mailing_list.to}
        for kind in mailing_list.periods:
            period = period_containing(kind, reached, zone).previous
            members = clusters_in_period(clusters, period)
            if not any((cluster.first_whole_at or 0) < period.end for cluster in members):
                continue
            rows = _read_emails(connection, period, list_name)
            for key, recipient in recipients.items():
                entry, row = OutboxEntry(period, list_name, recipient), rows.get(key)
                if row is None or row.state == RELEASED:
                    due[entry] = False
                elif row.state == "claimed":
                    due[entry] = abs(now - row.changed_at) < CLAIM_SECONDS
    return due


def claim_emails(
    connection: Connection, lists: Mapping[str, MailingList], *, now: int, grace_seconds: int = 0
) -> set[OutboxEntry]:
    """Claim and return the due emails that no other run is sending."""
    if not due_emails(connection, lists, now=now, grace_seconds=grace_seconds):
        return set()  # Most runs have none, and need no lock.
    lock(connection, "mail")
    due = due_emails(connection, lists, now=now, grace_seconds=grace_seconds)
    unclaimed = {entry for entry, is_claimed in due.items() if not is_claimed}
    _write_emails(connection, dict.fromkeys(unclaimed, "claimed"), now)
    return unclaimed


def record_emails(connection: Connection, states: Mapping[OutboxEntry, EmailState], *, now: int) -> None:
    """Store the outcome of sending. An email that another run has sent meanwhile stays sent."""
    lock(connection, "mail")
    mailings = {(entry.period, entry.list_name) for entry in states}
    sent = {mailing: _sent_to(connection, *mailing) for mailing in mailings}
    changes = {
        entry: state
        for entry, state in states.items()
        if entry.recipient.lower() not in sent[entry.period, entry.list_name]
    }
    _write_emails(connection, changes, now)


def was_sent_to_anyone(connection: Connection, period: Period, list_name: str) -> bool:
    """Return whether any recipient on the mailing list was sent the period's email."""
    return bool(_sent_to(connection, period, list_name))


def _sent_to(connection: Connection, period: Period, list_name: str) -> set[str]:
    rows = _read_emails(connection, period, list_name)
    return {recipient for recipient, row in rows.items() if row.state == "sent"}


def _read_emails(connection: Connection, period: Period, list_name: str) -> dict[str, Row[Any]]:
    query = select(emails).filter_by(folder=period.folder, list_name=list_name)
    return {row.recipient: row for row in connection.execute(query)}


def _write_emails(connection: Connection, states: Mapping[OutboxEntry, EmailState], now: int) -> None:
    rows = [
        {
            "folder": entry.period.folder,
            "list_name": entry.list_name,
            "recipient": entry.recipient.lower(),
            "state": state,
            "changed_at": now,
        }
        for entry, state in states.items()
    ]
    upsert(connection, emails, rows)

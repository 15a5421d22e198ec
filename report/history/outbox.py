"""Track which period reports and emails are due, so that a later run finishes what an earlier one left.

A report is due when its period is over, and once more when it is final. After that, it is reviewed whenever
something may have changed its figures. An email is due once for each recipient. Neither SES nor SMTP can detect a
repeat, so a run claims an email first and records it when sent.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from sqlalchemy import Connection, Row, select

from report.accounting.lifetimes import OPEN
from report.accounting.periods import (
    DAY,
    Period,
    PeriodKind,
    period_containing,
    period_of_folder,
    periods_between,
)
from report.history.changes import Change, affecting, changes_after, last_change_id
from report.history.clusters import MAX_AHEAD, Cluster, all_clusters, clusters_in_period, is_period_final
from report.history.metadata import read_metadata
from report.history.schema import emails, publications, team_publications
from report.history.sql import batches, lock, upsert

EmailState = Literal["claimed", "released", "sent", "refused", "skipped"]
RELEASED: EmailState = "released"
CLAIM_SECONDS = 45  # How long other runs leave a claimed email alone. Lambda's first retry comes after 60.
# Topics that start with this are the only ones that are due before their period ends.
BUDGET_TOPIC = "budget"
_REVISION_TOPIC = "revision"


class MailingList(Protocol):
    """Who is told of which kinds of period. A recipient is an email address, or a webhook."""

    @property
    def to(self) -> Sequence[str]: ...

    @property
    def periods(self) -> Sequence[PeriodKind]: ...


@dataclass(frozen=True)
class ReportVersion:
    """The provisional or the final report of a period."""

    period: Period
    final: bool
    revision: int = field(default=0, compare=False)
    checked_change_id: int = field(default=0, compare=False)  # The last change that it was compared with.


@dataclass(frozen=True)
class Review:
    """A final report that must be looked at again, and the changes that overlap it since it last was."""

    period: Period
    changes: Sequence[Change]
    revision: int | None  # None if only the output knows it.

    @property
    def revises(self) -> bool:
        return any(change.revises for change in self.changes)


@dataclass(frozen=True)
class OutboxEntry:
    """One email about a period, to one recipient on one mailing list."""

    period: Period
    list_name: str
    recipient: str
    topic: str = ""  # It is empty for the period's report, and names any further email, such as `revision-2`.

    @property
    def key(self) -> tuple[str, str, str]:
        """Return the primary key of its row."""
        folder = f"{self.period.folder}#{self.topic}" if self.topic else self.period.folder
        return folder, self.list_name, self.recipient.lower()

    @property
    def earliest(self) -> int:
        """Return the time before which it cannot be due."""
        return self.period.start if self.topic.startswith(BUDGET_TOPIC) else self.period.end


def revision_topic(revision: int) -> str:
    """Return the topic of the email that announces a revision."""
    return f"{_REVISION_TOPIC}-{revision}"


def watermark(clusters: Sequence[Cluster], grace_seconds: int) -> int:
    """Return the time that whole snapshots have reached. A period that ends by then is over.

    A cluster that is at most `grace_seconds` behind the newest one is waited for, and holds the time back.
    One with a snapshot from the future is left out, or its time would be everyone's.
    """
    clusters = [cluster for cluster in clusters if not cluster.is_ahead]
    newest = max((cluster.last_whole_at or 0 for cluster in clusters), default=0)
    times = (cluster.last_whole_at or 0 for cluster in clusters if not cluster.retired)
    return min((time for time in times if newest - time <= grace_seconds), default=newest)


def due_reports(
    connection: Connection, kinds: Sequence[PeriodKind], *, grace_seconds: int = 0
) -> list[ReportVersion]:
    """Return the reports that have yet to be published, oldest first."""
    clusters = all_clusters(connection)
    reached = watermark(clusters, grace_seconds) if clusters else 0
    due = []
    for period, is_published in _unfinished_periods(connection, clusters, kinds):
        final = is_period_final(clusters, period)
        if period.end <= reached and (final or not is_published or may_be_premature(clusters, period)):
            due.append(ReportVersion(period, final))
    return sorted(due, key=lambda version: version.period.end)


def may_be_premature(clusters: Sequence[Cluster], period: Period) -> bool:
    """Return whether a period that has just ended may have been published earlier, at a snapshot from the future.

    Its report is then published anew by every run of that day.
    """
    return any(cluster.is_ahead for cluster in clusters) and watermark(clusters, 0) < period.end + DAY


def due_reviews(connection: Connection) -> list[Review]:
    """Return the final reports that are behind the last change or whose revision is unknown, oldest first."""
    is_behind = publications.c.checked_change_id < last_change_id(connection)
    query = select(publications).where(publications.c.final, is_behind | publications.c.revision.is_(None))
    if not (rows := connection.execute(query).all()):
        return []
    zone = read_metadata(connection).zone
    changes = changes_after(connection, min(row.checked_change_id or 0 for row in rows))
    reviews = []
    for row in rows:
        period = period_of_folder(row.folder, zone)
        reviews.append(
            Review(period, affecting(period, changes, after=row.checked_change_id or 0), row.revision)
        )
    return sorted(reviews, key=lambda review: review.period.end)


def needed_from(connection: Connection, kinds: Sequence[PeriodKind]) -> tuple[int, int]:
    """Return the earliest start of the reports that are due now, and of those that are or will be due."""
    due = [version.period.start for version in due_reports(connection, kinds)]
    due += [review.period.start for review in due_reviews(connection) if review.revises]
    later = [period.start for period, _ in _unfinished_periods(connection, all_clusters(connection), kinds)]
    return min(due, default=OPEN), min(due + later, default=OPEN)


def _unfinished_periods(
    connection: Connection, clusters: Sequence[Cluster], kinds: Sequence[PeriodKind]
) -> Iterator[tuple[Period, bool]]:
    """Yield each period that has begun and has no final report, and whether it has a provisional one."""
    sound = [cluster for cluster in clusters if not cluster.is_ahead]
    starts = [max(row.first_whole_at, row.daily_kept_from) for row in sound if row.first_whole_at]
    if not starts:
        return
    newest = max(cluster.last_whole_at or 0 for cluster in sound)
    kept_from = max(cluster.daily_kept_from for cluster in sound)
    zone = read_metadata(connection).zone
    is_final: dict[str, bool] = dict(connection.execute(select(*publications.c["folder", "final"])).all())
    for kind in dict.fromkeys(kinds):
        for period in periods_between(kind, min(starts), newest, zone):
            if (
                period.start >= kept_from
                and not is_final.get(period.folder)
                and clusters_in_period(clusters, period)
            ):
                yield period, period.folder in is_final


def mark_published(connection: Connection, versions: Iterable[ReportVersion]) -> None:
    """Record that these reports were published or reviewed."""
    rows = [
        {
            "folder": version.period.folder,
            "final": version.final,
            "revision": version.revision,
            "checked_change_id": version.checked_change_id,
        }
        for version in versions
    ]
    upsert(connection, publications, rows)


def recorded_revision(connection: Connection, period: Period) -> int | None:
    """Return the revision of the job's report, or None if the history does not know it."""
    revision: int | None = connection.scalar(select(publications.c.revision).filter_by(folder=period.folder))
    return revision


def forget_revision(connection: Connection, period: Period) -> None:
    """Make the job read the period's revision from its own output, which may not be the one that was revised."""
    connection.execute(publications.update().filter_by(folder=period.folder).values(revision=None))


def forget_reports(
    connection: Connection,
    periods: Sequence[Period],
    *,
    over_until: int,
    kept_until: int,
    were_final: Collection[str],
) -> None:
    """Make these reports due again, and also the emails of those that end after `over_until`.

    An alert about a budget that was sent by `kept_until` rests on hours that stay, so it is not sent again.
    Those who were mailed a statement that was final stay on record, so that they are told of its revision.
    """
    lock(connection, "mail")
    for folders in batches(period.folder for period in periods):
        for table in (publications, team_publications):
            connection.execute(table.delete().where(table.c.folder.in_(folders)))
    not_over = {period.folder for period in periods if period.end > over_until}
    mailed = connection.scalars(select(emails.c.folder).distinct()).all()
    stands = emails.c.folder.contains(f"#{BUDGET_TOPIC}") & (emails.c.changed_at <= kept_until)
    forgotten = (
        key
        for key in mailed
        if key.partition("#")[0] in not_over and key.partition(f"#{_REVISION_TOPIC}")[0] not in were_final
    )
    for folders in batches(forgotten):
        connection.execute(emails.delete().where(emails.c.folder.in_(folders), ~stands))


def due_emails(
    connection: Connection, lists: Mapping[str, MailingList], *, now: int, grace_seconds: int = 0
) -> dict[OutboxEntry, bool]:
    """Map each due email to whether a run has claimed it."""
    if not lists:
        return {}
    wanted = [*_report_emails(connection, lists, grace_seconds), *_revision_emails(connection, lists)]
    return due_among(connection, wanted, now=now)


def due_among(connection: Connection, wanted: Sequence[OutboxEntry], *, now: int) -> dict[OutboxEntry, bool]:
    """Map each of these that has yet to be sent to whether a run has claimed it."""
    rows = _read_emails(connection, wanted)
    due = {}
    for entry in wanted:
        row = rows.get(entry.key)
        if row is None or row.state == RELEASED:
            due[entry] = False
        elif row.state == "claimed":
            due[entry] = abs(now - row.changed_at) < CLAIM_SECONDS
    return due


def _report_emails(
    connection: Connection, lists: Mapping[str, MailingList], grace_seconds: int
) -> Iterator[OutboxEntry]:
    """Yield the emails of the last finished period of each kind."""
    clusters = [
        cluster for cluster in all_clusters(connection) if cluster.first_whole_at and not cluster.is_ahead
    ]
    if not clusters:
        return
    reached, zone = watermark(clusters, grace_seconds), read_metadata(connection).zone
    for list_name, mailing_list in lists.items():
        for kind in mailing_list.periods:
            period = period_containing(kind, reached, zone).previous
            members = clusters_in_period(clusters, period)
            if any((cluster.first_whole_at or 0) < period.end for cluster in members):
                recipients = _recipients(mailing_list).values()
                yield from (OutboxEntry(period, list_name, recipient) for recipient in recipients)


def _revision_emails(connection: Connection, lists: Mapping[str, MailingList]) -> Iterator[OutboxEntry]:
    """Yield each report's newest revision, for those who were mailed the report and are still on their list."""
    zone = read_metadata(connection).zone
    recipients = {list_name: _recipients(mailing_list) for list_name, mailing_list in lists.items()}
    query = select(*emails.c["folder", "list_name", "recipient"], publications.c.revision).where(
        emails.c.folder == publications.c.folder, emails.c.state == "sent", publications.c.revision > 0
    )
    for row in connection.execute(query.order_by(*emails.primary_key)).all():
        if recipient := recipients.get(row.list_name, {}).get(row.recipient):
            period = period_of_folder(row.folder, zone)
            yield OutboxEntry(period, row.list_name, recipient, revision_topic(row.revision))


def _recipients(mailing_list: MailingList) -> dict[str, str]:
    return {recipient.lower(): recipient for recipient in mailing_list.to}


def claim_emails(
    connection: Connection, lists: Mapping[str, MailingList], *, now: int, grace_seconds: int = 0
) -> set[OutboxEntry]:
    """Claim and return the due emails that no other run is sending."""
    due = due_emails(connection, lists, now=now, grace_seconds=grace_seconds)
    return claim_among(connection, list(due), now=now) if due else set()  # Most runs need no lock.


def claim_among(connection: Connection, wanted: Sequence[OutboxEntry], *, now: int) -> set[OutboxEntry]:
    """Claim and return those of these that have yet to be sent, and that no other run is sending."""
    lock(connection, "mail")
    due = due_among(connection, wanted, now=now)
    unclaimed = {entry for entry, is_claimed in due.items() if not is_claimed}
    _write_emails(connection, dict.fromkeys(unclaimed, "claimed"), now)
    return unclaimed


def record_emails(connection: Connection, states: Mapping[OutboxEntry, EmailState], *, now: int) -> None:
    """Store the outcome of sending. An email that another run has sent meanwhile stays sent."""
    lock(connection, "mail")
    sent = {key for key, row in _read_emails(connection, states).items() if row.state == "sent"}
    _write_emails(connection, {entry: state for entry, state in states.items() if entry.key not in sent}, now)


def was_sent_to_anyone(connection: Connection, period: Period, list_name: str) -> bool:
    """Return whether any recipient on the mailing list was sent the period's report."""
    query = select(emails).filter_by(folder=period.folder, list_name=list_name, state="sent")
    return connection.execute(query.limit(1)).first() is not None


def has_reached_anyone(connection: Connection) -> bool:
    """Return whether the mail server has ever accepted a recipient."""
    query = select(emails).filter_by(state="sent").where(~emails.c.recipient.contains(":"))
    return connection.execute(query.limit(1)).first() is not None


def _read_emails(connection: Connection, entries: Iterable[OutboxEntry]) -> dict[tuple[str, ...], Row[Any]]:
    """Leave out emails from before they were due, which only a snapshot from the future can have caused."""
    earliest = {entry.key[0]: entry.earliest for entry in entries}
    return {
        (row.folder, row.list_name, row.recipient): row
        for folders in batches(earliest)
        for row in connection.execute(select(emails).where(emails.c.folder.in_(folders)))
        if row.changed_at >= earliest[row.folder] - MAX_AHEAD
    }


def _write_emails(connection: Connection, states: Mapping[OutboxEntry, EmailState], now: int) -> None:
    columns = emails.c.keys()
    rows = [dict(zip(columns, (*entry.key, state, now), strict=True)) for entry, state in states.items()]
    upsert(connection, emails, rows)

"""A period's mail, put together from its figures, its files and the links to them.

Send the mail that is owed: at least once, and twice only if a run dies between sending and recording.

The real mail on request: sent to whom you name, or only written. It is not recorded as a send.
"""

import time
import uuid
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from sqlalchemy import Connection

from report.accounting.periods import Period, PeriodKind
from report.delivery.links import link_mode, links_to
from report.delivery.message import Email, File, Rejection, mailer_for, select_attachments, send_batched
from report.delivery.storage import Storage, open_storage
from report.errors import ConfigError, DeliveryError
from report.formatting import count_text
from report.history import outbox as mails
from report.history.clusters import all_clusters
from report.history.db import open_database
from report.history.db.database import Database
from report.history.metadata import read_metadata
from report.history.outbox import EmailState, OutboxEntry
from report.logs import log
from report.notices import Notice
from report.pipeline.publish import last_whole_period, publish_period, read_usage
from report.render.files import period_files
from report.render.mail import PAGE, ReportLinks, render_email
from report.settings import Settings
from report.settings.mail import plain_address
from report.tables.period import PeriodReport

_NO_SENDER = "kube-census@localhost"  # Only a preview can be made without one.


def write_letter(
    period: Period, usage: PeriodReport, storage: Storage, settings: Settings, *, attach: bool, identity: str
) -> Email:
    now = datetime.now(UTC)
    files = _for_people(period_files(usage, by_schedule=True))
    links = links_to(period.folder, [name for name, _ in files], storage, settings, now=now)
    wanted = [file for file in files if links.mode == "attachments" or (attach and file[0] != PAGE)]
    # Small tables first, so that a long list of runs never crowds out the statement.
    attached = dict(select_attachments(sorted(wanted, key=lambda file: (file[0] != PAGE, len(file[1])))))
    access = ReportLinks(
        urls=links.urls,
        expires_at=links.expires_at,
        short_lived=links.mode == "presigned",
        attached=list(attached),
        too_large=[name for name, _ in wanted if name not in attached],
        stored_at=storage.address(f"{period.folder}/{PAGE}"),
    )
    words = render_email(usage, access)
    return Email(
        sender=settings.mail_from or _NO_SENDER,
        subject=words.subject,
        text=words.text,
        html=words.html,
        attachments=list(attached.items()),
        identity=f"{usage.history_id} {period.folder} {identity}",
        date=now,
    )


def _for_people(files: Sequence[File]) -> list[File]:
    """The page, then the tables at the top of the folder."""
    tables = [(name, content) for name, content in files if name.endswith(".csv") and "/" not in name]
    return [(PAGE, dict(files)[PAGE]), *tables]


_SECONDS_BETWEEN_LOOKS = 5


@dataclass
class Mailed:
    folders: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)


def claim_owed(connection: Connection, settings: Settings) -> set[OutboxEntry]:
    """Part of the snapshot's own transaction, so that keeping other runs off costs no further write."""
    return mails.claim_emails(
        connection, settings.lists, now=int(time.time()), grace_seconds=settings.late_cluster_grace_seconds
    )


def send_owed(
    history: Database,
    storage: Storage,
    settings: Settings,
    *,
    claimed: Collection[OutboxEntry],
    deadline: float | None,
    outages: Sequence[Notice] = (),
) -> Mailed:
    """One list's failure holds up no other. It is raised when what was sent has been recorded."""
    owed = _ours_to_send(history, settings, claimed, deadline)
    groups: dict[Period, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for mail in owed:
        groups[mail.period][mail.list_name].append(mail.recipient)

    sending = _Sending(history, storage, settings)
    try:
        for period, lists in groups.items():
            if deadline is not None and time.monotonic() > deadline:
                log.warning("Out of time; the next run sends the mail that is left.")
                break
            # Published again from the very figures that are mailed, since a late mail would differ from the page.
            usage = read_usage(history, period, outages=outages)
            publish_period(storage, period, usage, by_schedule=True)
            for name, recipients in lists.items():
                sending.send(period, usage, name, recipients)
    finally:
        sending.record(claimed)
    if sending.failures:
        raise DeliveryError(f"{sending.failures[0]} The report is published, and the next run mails it.")
    return sending.mailed


def _ours_to_send(
    history: Database, settings: Settings, claimed: Collection[OutboxEntry], deadline: float | None
) -> list[OutboxEntry]:
    """Waits out another run's claim: that run may be sending just now, or may have died."""
    has_said = False
    while True:
        with history.read_transaction() as connection:
            owed = mails.due_emails(
                connection,
                settings.lists,
                now=int(time.time()),
                grace_seconds=settings.late_cluster_grace_seconds,
            )
        ours = [mail for mail, is_claimed in owed.items() if mail in claimed or not is_claimed]
        no_time = deadline is not None and time.monotonic() + _SECONDS_BETWEEN_LOOKS > deadline
        if ours or not owed or no_time:
            return ours
        if not has_said:
            log.info("Another run has taken on the mail; waiting up to %d s for it.", mails.CLAIM_SECONDS)
            has_said = True
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        history.prepare(create=False)  # Fetches a database in S3 again.


class _Sending:
    def __init__(self, history: Database, storage: Storage, settings: Settings) -> None:
        self._history, self._storage, self._settings = history, storage, settings
        self._states: dict[OutboxEntry, EmailState] = {}
        self.mailed = Mailed()
        self.failures: list[DeliveryError] = []

    def send(self, period: Period, usage: PeriodReport, name: str, recipients: Sequence[str]) -> None:
        mailer, attach = mailer_for(self._settings), self._settings.lists[name].attach
        refusals: dict[str, Rejection] = {}
        try:
            letter = write_letter(period, usage, self._storage, self._settings, attach=attach, identity=name)
            for recipient, refusal in send_batched(mailer, letter, recipients):
                if refusal:
                    refusals[recipient] = refusal
                else:
                    self._states[OutboxEntry(period, name, recipient)] = "sent"
        except DeliveryError as error:
            self.failures.append(error)
            return
        if sent := len(recipients) - len(refusals):
            log.info("Mailed %s to %s of the list %s.", period.folder, count_text(sent, "recipient"), name)
            self.mailed.folders = list(dict.fromkeys([*self.mailed.folders, period.folder]))
        with self._history.read_transaction() as connection:
            reaches_anyone = sent or mails.was_sent_to_anyone(connection, period, name)
        if not reaches_anyone:  # More likely the relay's fault, or a setting's, than that of every address.
            self.failures.append(nobody_reached(mailer.label, refusals))
            return
        log_refusals(refusals)
        self.mailed.refused += refusals
        permanent = (recipient for recipient, refusal in refusals.items() if refusal.permanent)
        self._states |= {OutboxEntry(period, name, recipient): "refused" for recipient in permanent}

    def record(self, claimed: Collection[OutboxEntry]) -> None:
        states = dict.fromkeys(claimed, mails.RELEASED) | self._states
        # Giving up a claim is not worth moving a whole database to S3: it soon lapses.
        if self._states or (states and not self._settings.database.startswith("s3://")):
            self._history.write_transaction(
                lambda connection: mails.record_emails(connection, states, now=int(time.time()))
            )


def log_refusals(refusals: dict[str, Rejection]) -> None:
    for recipient, refusal in refusals.items():
        hint = (
            "Correct the address, or take it off the list" if refusal.permanent else "It can be tried again"
        )
        log.warning(
            "Mail to %s was refused (%s). %s.",
            recipient,
            refusal.reason,
            hint,
            extra={"code": "mail_refused"},
        )


def nobody_reached(label: str, refusals: dict[str, Rejection]) -> DeliveryError:
    recipient, refusal = next(iter(refusals.items()))
    return DeliveryError(
        f"Every recipient was refused by {label}, first {recipient} ({refusal.reason}). "
        "Check the addresses, and that the relay lets this sender reach them."
    )


def trial_letter(settings: Settings, kind: PeriodKind | None, *, publish: bool) -> Email:
    """For the last whole period, or the one under way in a history that began in it."""
    link_mode(settings)
    storage = open_storage(settings.output)
    with open_database(settings.database, create=False) as history:
        with history.read_transaction() as connection:
            zone, clusters = read_metadata(connection).zone, all_clusters(connection)
        period = last_whole_period(
            kind or next(iter(settings.mail_periods), "week"), clusters, zone, settings.at
        )
        usage = read_usage(history, period)
    if publish:
        is_over = any(period.end <= (found.last_whole_at or 0) for found in clusters)
        publish_period(storage, period, usage, by_schedule=is_over)
    # An identity of its own, or a mail client would hide the scheduled mail as a copy of this one.
    return write_letter(
        period, usage, storage, settings, attach=settings.mail_attach, identity=uuid.uuid4().hex
    )


def send_trial(settings: Settings, kind: PeriodKind | None, recipients: Sequence[str]) -> list[str]:
    """Gives those who were refused."""
    if not settings.mail_from:
        raise ConfigError("Mail needs a sender. Set mail_from.")
    recipients = addresses(recipients)
    mailer, letter = mailer_for(settings), trial_letter(settings, kind, publish=True)
    refusals = {
        recipient: refusal for recipient, refusal in send_batched(mailer, letter, recipients) if refusal
    }
    if len(refusals) == len(recipients):
        raise nobody_reached(mailer.label, refusals)
    log.info("Mailed %s through %s.", count_text(len(recipients) - len(refusals), "recipient"), mailer.label)
    log_refusals(refusals)
    return list(refusals)


def addresses(texts: Sequence[str]) -> list[str]:
    try:
        return list(dict.fromkeys(plain_address(part.strip()) for text in texts for part in text.split(",")))
    except ValueError as error:
        raise ConfigError(f"Wrong recipient: {error}.") from None

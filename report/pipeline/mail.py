"""Send the emails that are due.

Each is sent at least once. It is sent twice only if a run dies between sending it and recording that.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial

from sqlalchemy import Connection

from report.accounting.periods import Period
from report.delivery.links import LinkOptions, build_links
from report.delivery.message import Email, Rejection, select_attachments, send_batched
from report.delivery.storage import Storage
from report.errors import DeliveryError
from report.formatting import count_text
from report.history import outbox
from report.history.db.database import Database
from report.history.outbox import EmailState, OutboxEntry
from report.history.read.costs import PrunedError
from report.logs import log
from report.navigation import replace_bar
from report.notices import Notice
from report.pipeline.chat import Channels, build_chat_message
from report.pipeline.failures import Failures, is_past
from report.pipeline.plan import WEBHOOK_PREFIX, MailOptions
from report.pipeline.publish import publish_current
from report.pipeline.published import PublishedReport, read_binding, read_published
from report.render.files import MANIFEST_FILE, PAGE_FILE, ReportFile
from report.render.mail import ReportLinks, render_email, report_message
from report.tables.period import PeriodReport

_PREVIEW_SENDER = "kube-census@localhost"  # Only a preview can be made without `mail_from`.
_POLL_SECONDS = 5


@dataclass
class MailResult:
    """The folders of the periods that were mailed, and the recipients whom the server rejected."""

    folders: list[str] = field(default_factory=list)
    rejected: list[str] = field(default_factory=list)


def claim_due(connection: Connection, options: MailOptions | None) -> set[OutboxEntry]:
    """Claim the due emails in the snapshot's own transaction, so that locking out other runs costs no extra write."""
    if options is None:
        return set()
    return outbox.claim_emails(
        connection, options.lists, now=int(time.time()), grace_seconds=options.grace_seconds
    )


def send_due(
    history: Database,
    storage: Storage,
    options: MailOptions | None,
    claimed: Collection[OutboxEntry],
    outages: Sequence[Notice],
    *,
    deadline: float | None,
) -> MailResult:
    """Mail every list. One period's or list's failure holds up no other, and is raised once the rest is recorded."""
    if options is None:
        return MailResult()
    recipients: dict[Period, dict[tuple[str, str], list[str]]] = defaultdict(lambda: defaultdict(list))
    for entry in _wait_for_due_emails(history, options, claimed, deadline):
        recipients[entry.period][entry.list_name, entry.topic].append(entry.recipient)

    sender = _Sender(history, storage, options)
    with Failures() as failures:
        try:
            for period, by_list in recipients.items():
                if is_past(deadline):
                    log.warning("Time has run out. The next run sends the emails that are left.")
                    break
                with failures.deferred():
                    published = report_to_mail(history, storage, period, outages)
                    for (list_name, topic), addresses in by_list.items():
                        if published is None:
                            sender.give_up(OutboxEntry(period, list_name, to, topic) for to in addresses)
                            continue
                        with failures.deferred():
                            sender.send(published, list_name, topic, addresses)
        finally:
            sender.record(claimed)
    return sender.result


def report_to_mail(
    history: Database, storage: Storage, period: Period, outages: Sequence[Notice] = ()
) -> PublishedReport | None:
    """Return a final statement as it was published. Any other is published again, so that a late email is current.

    If the period's days are pruned, return what is left in the output, or None if nothing is.
    """
    if published := read_binding(history, storage, period):
        return published
    try:
        publish_current(history, storage, period, outages)
    except PrunedError:
        if not (published := read_published(storage, period)):
            log.warning(
                "%s is not mailed, since it is not in the output and `keep_daily_days` has pruned its days.",
                period.folder,
            )
        return published
    if published := read_published(storage, period):
        return published
    raise DeliveryError(
        f"The report in {storage.address(period.folder)} is gone just after it was published."
    )


def build_email(
    period: Period,
    report: PeriodReport,
    files: Iterable[ReportFile],
    storage: Storage,
    options: MailOptions,
    *,
    attach: bool,
    identity: str,
) -> Email:
    """Put a period's email together from its figures, its files and the links to them."""
    published = dict(files)
    if PAGE_FILE in published:  # An attached page has no other pages beside it.
        published[PAGE_FILE] = replace_bar(published[PAGE_FILE])
    related = {"": "All reports"}
    if options.links.mode == "presigned":  # The links of a presigned page cannot work, so the email has them.
        others = {period.previous.folder: f"The {period.kind} before", "latest": "The latest snapshot"}
        related = {
            other: label for other, label in others.items() if storage.read(f"{other}/{MANIFEST_FILE}")
        }
    links, attached = link_or_attach(
        period.folder,
        list(published),
        published.__getitem__,
        storage,
        options.links,
        attach=attach,
        related=related,
    )
    body = render_email(report, links)
    return Email(
        sender=options.sender or _PREVIEW_SENDER,
        subject=body.subject,
        text=body.text,
        html=body.html,
        attachments=attached,
        identity=f"{report.history_id} {period.folder} {identity} {body.subject}",
        date=datetime.now(UTC),
    )


def link_or_attach(
    folder: str,
    names: Sequence[str],
    read: Callable[[str], bytes],
    storage: Storage,
    options: LinkOptions,
    *,
    attach: bool,
    related: Mapping[str, str] | None = None,
) -> tuple[ReportLinks, list[ReportFile]]:
    """Return how an email leads to the files of a folder, and those of them that it has attached.

    `related` has the other folders that it links to, with their labels. Without any, its links open no other folder.
    """
    related = related or {}
    tables = [name for name in names if name.endswith(".csv") and "/" not in name]
    page = [name for name in names if name == PAGE_FILE]
    links = build_links(
        folder, [PAGE_FILE, *tables], storage, options, now=datetime.now(UTC), related=list(related)
    )
    wanted = page + tables if options.mode == "attachments" else tables if attach else []
    # The page and the small tables go first, so that a long list of runs never crowds out the statement.
    files = sorted(
        ((name, read(name)) for name in wanted), key=lambda file: (file[0] != PAGE_FILE, len(file[1]))
    )
    attached = dict(select_attachments(files))
    report_links = ReportLinks(
        urls=links.urls,
        related={related[other]: url for other, url in links.related.items()},
        expires_at=links.expires_at,
        short_lived=options.mode == "presigned",
        attached=list(attached),
        too_large=[name for name in wanted if name not in attached],
        stored_at=storage.address(f"{folder}/{PAGE_FILE}"),
    )
    return report_links, list(attached.items())


def log_rejections(rejections: Mapping[str, Rejection]) -> None:
    """Warn about each rejected recipient, and say what to do."""
    for recipient, rejection in rejections.items():
        hint = "Correct the address, or take it off the list" if rejection.permanent else "It can be retried"
        message = f"Mail to {recipient} was refused ({rejection.reason}). {hint}."
        log.warning("%s", message, extra={"code": "mail_refused"})


def all_rejected_error(server: str, rejections: Mapping[str, Rejection]) -> DeliveryError:
    """Return the error for an email that reached nobody."""
    recipient, rejection = next(iter(rejections.items()))
    return DeliveryError(
        f"Every recipient was refused by {server}, first {recipient} ({rejection.reason}). "
        "Check the addresses, and that the server lets this sender reach them."
    )


def _wait_for_due_emails(
    history: Database, options: MailOptions, claimed: Collection[OutboxEntry], deadline: float | None
) -> list[OutboxEntry]:
    """Return the emails for this run to send. It waits out the claim of another run, which may have died."""
    has_logged = False
    while True:
        with history.read_transaction() as connection:
            due = outbox.due_emails(
                connection, options.lists, now=int(time.time()), grace_seconds=options.grace_seconds
            )
        ours = [entry for entry, is_claimed in due.items() if entry in claimed or not is_claimed]
        is_out_of_time = deadline is not None and time.monotonic() + _POLL_SECONDS > deadline
        if ours or not due or is_out_of_time:
            return ours
        if not has_logged:
            log.info(
                "Another run has claimed the emails. This one waits up to %d s for it.", outbox.CLAIM_SECONDS
            )
            has_logged = True
        time.sleep(_POLL_SECONDS)
        history.prepare(create=False)  # This downloads a database in S3 again.


class _Sender:
    """Sends one run's emails, and remembers what became of each recipient."""

    def __init__(self, history: Database, storage: Storage, options: MailOptions) -> None:
        self._history, self._storage, self._options = history, storage, options
        self._states: dict[OutboxEntry, EmailState] = {}
        self._channels = Channels(options.webhook_timeout)
        self.result = MailResult()

    def send(self, published: PublishedReport, list_name: str, topic: str, recipients: Sequence[str]) -> None:
        """Send the report, or its newest revision if that is the `topic`."""
        period, revision = published.period, published.manifest.revision
        if topic and topic != outbox.revision_topic(revision):
            # The output has changed since the job last read it.
            self._history.write_transaction(partial(outbox.forget_revision, period=period))
            return
        if recipients[0].startswith(WEBHOOK_PREFIX):
            self._post(published, OutboxEntry(period, list_name, recipients[0], topic))
            return
        try:
            self._mail(published, list_name, topic, recipients)
        except DeliveryError as error:
            raise DeliveryError(f"{error} The report is published, and the next run mails it.") from None

    def _post(self, published: PublishedReport, entry: OutboxEntry) -> None:
        summary = report_message(published.summary())
        message = build_chat_message(summary, entry.period.folder, self._storage, self._options.links)
        if self._channels.post(entry.recipient, message):
            self._mark_sent(entry, published.manifest.revision)
        else:
            self.result.rejected.append(entry.recipient)

    def _mark_sent(self, entry: OutboxEntry, revision: int) -> None:
        """Whoever is first sent a statement that is already revised needs no second message about that."""
        self._states[entry] = "sent"
        if revision:
            self._states[replace(entry, topic=outbox.revision_topic(revision))] = "sent"

    def _mail(
        self, published: PublishedReport, list_name: str, topic: str, recipients: Sequence[str]
    ) -> None:
        period, revision = published.period, published.manifest.revision
        mailer, attach = self._options.mailer, self._options.lists[list_name].attach
        identity = " ".join(filter(None, (list_name, topic)))
        email = build_email(
            period,
            published.summary(),
            published.files(),
            self._storage,
            self._options,
            attach=attach,
            identity=identity,
        )
        rejections: dict[str, Rejection] = {}
        for recipient, rejection in send_batched(mailer, email, recipients):
            if rejection:
                rejections[recipient] = rejection
            else:
                self._mark_sent(OutboxEntry(period, list_name, recipient, topic), revision)
        if sent := len(recipients) - len(rejections):
            subject = f"revision {revision} of {period.folder}" if revision else period.folder
            log.info("Mailed %s to %s of the list %s.", subject, count_text(sent, "recipient"), list_name)
            if period.folder not in self.result.folders:
                self.result.folders.append(period.folder)
        with self._history.read_transaction() as connection:
            reached_anyone = sent or outbox.was_sent_to_anyone(connection, period, list_name)
        if not reached_anyone:  # The server or a setting is more likely to blame than every address.
            raise all_rejected_error(mailer.label, rejections)
        log_rejections(rejections)
        self.result.rejected += rejections
        for recipient, rejection in rejections.items():
            if rejection.permanent:
                self._states[OutboxEntry(period, list_name, recipient, topic)] = "refused"

    def give_up(self, entries: Iterable[OutboxEntry]) -> None:
        """Keep later runs from trying emails that can never be made."""
        self._states |= dict.fromkeys(entries, "refused")

    def record(self, claimed: Collection[OutboxEntry]) -> None:
        """Record what was sent, and release the other claims."""
        states = dict.fromkeys(claimed, outbox.RELEASED) | self._states
        # Releasing a claim is not worth uploading a whole database to S3, since the claim soon expires.
        if self._states or (states and not self._history.is_in_s3):
            self._history.write_transaction(
                lambda connection: outbox.record_emails(connection, states, now=int(time.time()))
            )

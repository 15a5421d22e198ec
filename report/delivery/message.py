"""An email as a MIME message, and what SES and SMTP have in common when they send it."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from email import policy
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import parseaddr
from typing import Protocol

from report.delivery.storage import File
from report.formatting import escape_unprintable

MAX_RECIPIENTS = 25  # For one message. SES takes 50, and an SMTP server must take 100.
MAX_ATTACHED_BYTES = 7 * 10**6  # Once encoded, this stays under the 10 MB at which many servers stop.
_MAX_SUBJECT_LENGTH = 200
_SEVEN_BIT = policy.SMTP.clone(cte_type="7bit")  # Not every server accepts eight bits.


@dataclass(frozen=True, kw_only=True)
class Email:
    """An email that is ready to be sent to any recipients."""

    sender: str
    subject: str
    text: str
    html: str
    attachments: Sequence[File]
    identity: str  # Emails that share it get the same Message-ID, so that a mail client shows one.
    date: datetime

    def to_mime(self, recipients: Sequence[str]) -> bytes:
        """Return the message as it is sent."""
        name, address = parseaddr(self.sender)
        user, _, domain = address.rpartition("@")
        message = EmailMessage(_SEVEN_BIT)
        message["From"] = Address(name, user, domain)
        if recipients:
            message["To"] = ", ".join(recipients)
        # The library decodes "=?...?=" in a header's value, which could bring a line break back.
        message["Subject"] = escape_unprintable(self.subject).replace("=?", "= ?")[:_MAX_SUBJECT_LENGTH]
        message["Date"] = self.date
        message["Message-ID"] = f"<{hashlib.sha256(self.identity.encode()).hexdigest()[:32]}@{domain}>"
        message["Auto-Submitted"] = "auto-generated"  # This prevents out-of-office replies.
        message.set_content(self.text)
        message.add_alternative(self.html, subtype="html")
        for filename, content in self.attachments:
            subtype = filename.rpartition(".")[2]
            message.add_attachment(content, "text", subtype, filename=filename, params={"charset": "utf-8"})
        return message.as_bytes()


def select_attachments(files: Iterable[File]) -> list[File]:
    """Take the files in the given order, and leave out each one for which there is no room."""
    kept, room = [], MAX_ATTACHED_BYTES
    for name, content in files:
        if len(content) <= room:
            kept.append((name, content))
            room -= len(content)
    return kept


@dataclass(frozen=True, kw_only=True)
class Rejection:
    """Why a server did not accept a recipient."""

    reason: str
    permanent: bool  # Otherwise the server asks us to retry later.


class Mailer(Protocol):
    """A way to send email. Its methods raise DeliveryError if nothing can be sent."""

    @property
    def label(self) -> str:
        """Name the server, for messages."""

    def send(self, message: bytes, recipients: Sequence[str]) -> dict[str, Rejection]:
        """Send the message, and return the recipients who were rejected."""

    def probe(self, recipients: Sequence[str]) -> list[str]:
        """Test as much as possible without mailing the recipients, and return any warnings."""


def send_batched(
    mailer: Mailer, email: Email, recipients: Sequence[str]
) -> Iterator[tuple[str, Rejection | None]]:
    """Yield each recipient as soon as the server has answered, so that a later failure forgets nobody."""
    for batch in recipient_batches(recipients):
        rejected = mailer.send(email.to_mime(batch), batch)
        yield from ((recipient, rejected.get(recipient)) for recipient in batch)


def recipient_batches(recipients: Sequence[str]) -> list[Sequence[str]]:
    """Split the recipients into groups that one message may have."""
    return [recipients[first : first + MAX_RECIPIENTS] for first in range(0, len(recipients), MAX_RECIPIENTS)]

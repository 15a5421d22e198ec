"""Send email through Amazon SES."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import formataddr, parseaddr
from functools import cached_property
from typing import Any

from report.aws import aws_client, aws_errors
from report.delivery.message import Email, Rejection
from report.errors import DeliveryError

_MAILBOX_SIMULATOR = "success@simulator.amazonses.com"  # It reaches nobody, and works in the sandbox.
_VERIFY = "Verify mail_from in SES in this region; while the account is in the sandbox, every recipient too."
_HINTS = {
    "MessageRejected": _VERIFY,
    "MailFromDomainNotVerifiedException": _VERIFY,
    "TooManyRequestsException": "The SES sending quota is used up; ask AWS for a higher one.",
    "SendingPausedException": "Resume sending in the SES console.",
}


@dataclass(frozen=True, kw_only=True)
class SesMailer:
    """A `Mailer` that calls the SES API."""

    sender: str
    region: str | None
    label: str = "SES"

    @cached_property
    def _client(self) -> Any:
        return aws_client("sesv2", region=self.region)

    def send(self, message: bytes, recipients: Sequence[str]) -> dict[str, Rejection]:
        """Send to all recipients or to none. An address that does not exist bounces to the sender later."""
        needs = f"ses:SendEmail and ses:SendRawEmail from {self.sender}"
        with aws_errors(DeliveryError, "send mail through SES", needs=needs, hints=_HINTS):
            self._client.send_email(
                FromEmailAddress=formataddr(parseaddr(self.sender)),
                Destination={"ToAddresses": list(recipients)},
                Content={"Raw": {"Data": message}},
            )
        return {}

    def probe(self, recipients: Sequence[str]) -> list[str]:
        now, text = datetime.now(UTC), "kube-census check"
        email = Email(
            sender=self.sender,
            subject=text,
            text=text,
            html=text,
            attachments=(),
            identity=str(now),
            date=now,
        )
        self.send(email.to_mime([_MAILBOX_SIMULATOR]), [_MAILBOX_SIMULATOR])
        try:
            with aws_errors(DeliveryError, "tell whether SES is in its sandbox", needs="ses:GetAccount"):
                account = aws_client("sesv2", region=self.region).get_account()
        except DeliveryError as error:
            return [str(error)]
        if account.get("ProductionAccessEnabled"):
            return []
        return [
            "SES is in its sandbox in this region. Verify every recipient, or ask AWS for production access."
        ]

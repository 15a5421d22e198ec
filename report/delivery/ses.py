"""Mail through Amazon SES."""

from collections.abc import Sequence
from datetime import UTC, datetime
from email.utils import formataddr, parseaddr

from report.aws import aws_client, aws_errors
from report.delivery.message import Email, Rejection
from report.errors import DeliveryError
from report.settings import Settings

SIMULATOR = "success@simulator.amazonses.com"  # SES's own sink: it reaches nobody, and works in the sandbox.
_VERIFY = "Verify mail_from in SES in this region; while the account is in the sandbox, every recipient too."
_MENDS = {
    "MessageRejected": _VERIFY,
    "MailFromDomainNotVerifiedException": _VERIFY,
    "TooManyRequestsException": "The SES sending quota is used up; ask AWS for a higher one.",
    "SendingPausedException": "Resume sending in the SES console.",
}


class SesMailer:
    label = "SES"

    def __init__(self, settings: Settings) -> None:
        self._sender, self._region = settings.mail_from or "", settings.ses_region

    def send(self, message: bytes, recipients: Sequence[str]) -> dict[str, Rejection]:
        """SES takes all of them or none. An address that does not exist bounces to the sender later."""
        needs = f"ses:SendEmail and ses:SendRawEmail from {self._sender}"
        with aws_errors(DeliveryError, "send mail through SES", needs=needs, hints=_MENDS):
            aws_client("sesv2", region=self._region).send_email(
                FromEmailAddress=formataddr(parseaddr(self._sender)),
                Destination={"ToAddresses": list(recipients)},
                Content={"Raw": {"Data": message}},
            )
        return {}

    def probe(self, recipients: Sequence[str]) -> list[str]:
        now, words = datetime.now(UTC), "kube-census check"
        letter = Email(
            sender=self._sender,
            subject=words,
            text=words,
            html=words,
            attachments=(),
            identity=str(now),
            date=now,
        )
        self.send(letter.addressed_to([SIMULATOR]), [SIMULATOR])
        try:
            with aws_errors(DeliveryError, "tell whether SES is in its sandbox", needs="ses:GetAccount"):
                account = aws_client("sesv2", region=self._region).get_account()
        except DeliveryError as error:
            return [str(error)]
        if account.get("ProductionAccessEnabled"):
            return []
        return [
            "SES is in its sandbox in this region. Verify every recipient, or ask AWS for production access."
        ]

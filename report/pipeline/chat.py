"""Post to the recipients in the outbox that are chat channels."""

from datetime import UTC, datetime
from functools import cache

from report.aws import aws_client
from report.delivery.links import LinkOptions, build_links
from report.delivery.storage import Storage
from report.delivery.webhooks import ChatMessage, Webhook
from report.logs import log
from report.pipeline.plan import WEBHOOK_PREFIX
from report.render.files import PAGE_FILE
from report.render.mail import Message


def build_chat_message(
    message: Message, folder: str | None, storage: Storage, options: LinkOptions
) -> ChatMessage:
    """Add the link to a folder's page. If it is signed, it opens no other folder."""
    urls = build_links(folder, [PAGE_FILE], storage, options, now=datetime.now(UTC)).urls if folder else {}
    return ChatMessage(title=message.title, lines=message.lines, url=urls.get(PAGE_FILE))


class Channels:
    """One run's webhooks. Each secret is read once, and each webhook keeps to its rate limit."""

    def __init__(self, timeout: float) -> None:
        make_client = cache(aws_client)
        self._open = cache(lambda secret: Webhook(secret, timeout=timeout, make_client=make_client))

    def post(self, recipient: str, message: ChatMessage) -> bool:
        """Return whether the message was taken, or raise a DeliveryError if the service is down or busy.

        A refused message stays due. A corrected webhook keeps its secret's name, so it is no new recipient.
        """
        webhook = self._open(recipient.removeprefix(WEBHOOK_PREFIX))
        if reason := webhook.post(message):
            log.warning(
                '"%s" was refused by %s (%s). Store the URL of a webhook that works. The next run tries again.',
                message.title,
                webhook.label,
                reason,
                extra={"code": "webhook_refused"},
            )
            return False
        log.info('Posted "%s" to %s.', message.title, webhook.label)
        return True

"""Post a short message to an incoming webhook of Slack or Microsoft Teams.

Whoever has a webhook's URL can post to its channel, so no error or log line has any part of it. That is also why
this uses the standard library: urllib3 logs the path of each request.
"""

import json
import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException
from typing import Any
from urllib.parse import urlsplit
from urllib.request import HTTPErrorProcessor, Request, build_opener

from report.aws import aws_client, read_secret
from report.errors import DeliveryError
from report.formatting import escape_unprintable

_LOOPBACK = ("127.0.0.1", "::1", "localhost")
# The hosts and paths of the Workflows app, and of the connectors that it replaces.
_MICROSOFT_URL = re.compile(r"\.(office|azure|powerplatform)\.(com|us)[:/]|/webhookb2/|/workflows/")
# A connector answers 200 even if Teams did not take the message, and says so in the body.
_MICROSOFT_ERROR = re.compile(r"HTTP error (\d{3})")
_SLACK_ERROR = re.compile(r"[a-z]+(_[a-z]+)+")

# Slack takes 150 characters in a header and 3,000 in a section, and Microsoft Teams 28 KB in all.
_MAX_TITLE_LENGTH = 150
_MAX_LINE_LENGTH = 400
_MAX_LINES = 12
_MAX_URL_LENGTH = 2900
_SECONDS_BETWEEN_POSTS = 1  # Slack takes one message a second, and Microsoft Teams four.
_MAX_RETRY_AFTER_SECONDS = 5

# The text is sent as plain text. These are replaced as well, since notifications and previews may still read them.
_WITHOUT_MARKUP = str.maketrans("<>@*`[]{}", "\u2039\u203a\uff20\u2217'()()")


@dataclass(frozen=True, kw_only=True)
class ChatMessage:
    """Plain text, and perhaps a link to a statement."""

    title: str
    lines: Sequence[str]
    url: str | None = None


class _AnyStatus(HTTPErrorProcessor):
    """Returns each response as it is. A redirect that was followed would pass for a delivered message."""

    def http_response(self, request: Request, response: Any) -> Any:
        return response

    https_response = http_response


class Webhook:
    """One channel. `secret` names its URL, in Secrets Manager or as `env:VARIABLE`."""

    def __init__(self, secret: str, *, timeout: float, make_client: Callable[..., Any] = aws_client) -> None:
        self.label = f"the webhook in {secret}"
        self._url, self._timeout = _read_url(secret, make_client), timeout
        self._is_microsoft = bool(_MICROSOFT_URL.search(self._url)) and "//hooks.slack" not in self._url
        self._next_post_at = 0.0

    @property
    def service(self) -> str:
        return "Microsoft Teams" if self._is_microsoft else "Slack"

    def post(self, message: ChatMessage) -> str | None:
        """Return why the service refuses the message, and raise a DeliveryError if it is down or busy."""
        payload = (_adaptive_card if self._is_microsoft else _slack_blocks)(_as_plain_text(message))
        body = json.dumps(payload, ensure_ascii=False).encode()
        status, reason = self._request(body)
        if status == HTTPStatus.TOO_MANY_REQUESTS and self._can_wait():
            status, reason = self._request(body)
        if status < HTTPStatus.MULTIPLE_CHOICES:
            return None
        if status >= 500 or status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.REQUEST_TIMEOUT):
            raise DeliveryError(f"Cannot post to {self.label}: {reason}. The next run tries again.")
        return reason

    def _can_wait(self) -> bool:
        return self._next_post_at - time.monotonic() <= _MAX_RETRY_AFTER_SECONDS

    def _request(self, body: bytes) -> tuple[int, str]:
        if not self._can_wait():
            raise DeliveryError(
                f"Cannot post to {self.label}: it asks for a pause. The next run tries again."
            )
        time.sleep(max(self._next_post_at - time.monotonic(), 0))
        request = Request(self._url, body, {"Content-Type": "application/json; charset=utf-8"})
        try:
            with build_opener(_AnyStatus).open(request, timeout=self._timeout) as response:
                status, answer = response.status, response.read(1000).decode(errors="replace").strip()
                retry_after = response.headers.get("Retry-After", "")
        except (OSError, HTTPException, ValueError) as error:  # Its text may quote the URL.
            cause = getattr(error, "reason", error)
            raise DeliveryError(
                f"Cannot reach {self.label}: {getattr(cause, 'strerror', None) or type(cause).__name__}. "
                "Check the network path to it. The next run tries again."
            ) from None
        pause = int(retry_after) if retry_after.isdecimal() else 0
        self._next_post_at = time.monotonic() + max(pause, _SECONDS_BETWEEN_POSTS)
        if hidden := _MICROSOFT_ERROR.search(answer):
            status = int(hidden[1])
        is_error_code = _SLACK_ERROR.fullmatch(answer) and answer not in self._url
        return status, f"HTTP {status}" + (f" {answer}" if is_error_code else "")


def _read_url(secret: str, make_client: Callable[..., Any]) -> str:
    if not secret.startswith("env:"):
        url = read_secret(secret, DeliveryError, make_client)
    elif not (url := os.environ.get(secret.removeprefix("env:"), "").strip()):
        raise DeliveryError(f"The variable in {secret} is not set. Give it the webhook's URL.")
    with suppress(ValueError):
        parts = urlsplit(url)
        is_private = parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in _LOOPBACK)
        if is_private and parts.hostname and parts.port != 0 and re.fullmatch(r"[!-~]+", url):
            return url
    raise DeliveryError(f"The secret {secret} is not a webhook's URL. Store only the URL, with its https://.")


def _as_plain_text(message: ChatMessage) -> ChatMessage:
    def plain(text: str, limit: int) -> str:
        text = escape_unprintable(text).translate(_WITHOUT_MARKUP)
        return text if len(text) <= limit else f"{text[: limit - 1]}\u2026"

    return ChatMessage(
        title=plain(message.title, _MAX_TITLE_LENGTH),
        lines=[plain(line, _MAX_LINE_LENGTH) for line in message.lines[:_MAX_LINES]],
        url=message.url if len(_escape_for_slack(message.url or "")) <= _MAX_URL_LENGTH else None,
    )


def _slack_blocks(message: ChatMessage) -> dict[str, Any]:
    def block(kind: str, text: str) -> dict[str, Any]:
        return {"type": kind, "text": {"type": "plain_text", "text": text, "emoji": False}}

    blocks = [block("header", message.title), *(block("section", line) for line in message.lines)]
    if message.url:
        link = f"<{_escape_for_slack(message.url)}|Open the statement>"
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": link, "verbatim": True}})
    # `text` is what a notification shows. To unfurl the link, Slack would fetch the statement.
    return {
        "text": _escape_for_slack(message.title),
        "mrkdwn": False,
        "unfurl_links": False,
        "blocks": blocks,
    }


def _escape_for_slack(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _adaptive_card(message: ChatMessage) -> dict[str, Any]:
    def block(text: str, **style: str) -> dict[str, Any]:
        # A TextBlock would read its text as Markdown, and a TextRun does not.
        return {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text, **style}]}

    link = {"type": "Action.OpenUrl", "title": "Open the statement", "url": message.url}
    card = {
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": [block(message.title, weight="Bolder", size="Medium"), *map(block, message.lines)],
        "actions": [link] if message.url else [],
    }
    attachment = {
        "contentType": "application/vnd.microsoft.card.adaptive",
        "contentUrl": None,
        "content": card,
    }
    return {"type": "message", "attachments": [attachment]}

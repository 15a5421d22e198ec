"""Incoming webhooks that hold a message to the documented formats and limits of Slack and Microsoft Teams."""

import json
import time
from contextlib import contextmanager

from tests.servers.serving import serving

TOKEN = "s3cretT0ken"
_SLACK_LENGTHS = {"header": 150, "section": 3000}
_SLACK_MAX_BLOCKS = 50
_TEAMS_MAX_BYTES = 28 * 1024


class Chat:
    """Append a status, headers and a body to `replies` to have the next request answered with them."""

    def __init__(self):
        self.url, self.replies, self.posts = "", [], []
        self._last_post_at = {}

    @property
    def slack_url(self):
        return f"{self.url}/services/T000/B000/{TOKEN}"

    @property
    def teams_url(self):
        return f"{self.url}/workflows/0123/triggers/manual/paths/invoke?sig={TOKEN}"

    @property
    def titles(self):
        return [texts_of(post)[0] for post in self.posts]

    def answer(self, request, body):
        if self.replies:
            return self.replies.pop(0)
        is_slack, payload = request.path.startswith("/services/"), json.loads(body)
        if time.monotonic() - self._last_post_at.get(request.path, 0) < (1 if is_slack else 0.25):
            return 429, {"Retry-After": 1}, b"rate_limited"
        if not request.headers["Content-Type"].startswith("application/json"):
            return 400, {}, b"invalid_payload"
        if not (
            _is_slack_message(payload) if is_slack else _is_card(payload) and len(body) <= _TEAMS_MAX_BYTES
        ):
            return 400, {}, b"invalid_blocks" if is_slack else b""
        self._last_post_at[request.path] = time.monotonic()
        self.posts.append(payload)
        return (200, {}, b"ok") if is_slack else (202, {}, b"")


def texts_of(post):
    """The text of each block, for either service."""
    if "blocks" in post:
        return [block["text"]["text"] for block in post["blocks"]]
    return [block["inlines"][0]["text"] for block in post["attachments"][0]["content"]["body"]]


def _is_slack_message(payload):
    blocks = payload.get("blocks", ())
    fit = all(0 < len(block["text"]["text"]) <= _SLACK_LENGTHS[block["type"]] for block in blocks)
    headers_are_plain = all(
        block["text"]["type"] == "plain_text" for block in blocks if block["type"] == "header"
    )
    return payload.get("text") and len(blocks) <= _SLACK_MAX_BLOCKS and fit and headers_are_plain


def _is_card(payload):
    kinds = [(each.get("contentType"), each["content"]["type"]) for each in payload.get("attachments", ())]
    return payload.get("type") == "message" and kinds == [
        ("application/vnd.microsoft.card.adaptive", "AdaptiveCard")
    ]


@contextmanager
def running_chat():
    chat = Chat()
    with serving(chat.answer) as chat.url:
        yield chat

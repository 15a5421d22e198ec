import json
import logging

import pytest

from report.delivery.webhooks import ChatMessage, Webhook
from report.errors import ConfigError, DeliveryError
from report.settings.load import load_settings
from tests.servers.chat import TOKEN, texts_of
from tests.servers.processes import free_ports

HELLO = ChatMessage(title="Hello", lines=["A line"])
BOTH = pytest.mark.parametrize("secret", ["env:SLACK_URL", "env:TEAMS_URL"])


@BOTH
def test_a_name_cannot_ping_or_link_and_a_long_message_is_cut_to_fit(chat, secret):
    name = (
        "<!channel> <@U1> @here <at>all</at> [a](https://x.example) *b* `c` {{DATE(0)}}\n"
        + "\U0001f4b0" * 5000
    )
    url = "https://reports.example/a?b=1&c=2"
    assert Webhook(secret, timeout=5).post(ChatMessage(title=name, lines=[name] * 60, url=url)) is None
    [post] = chat.posts
    texts = [text for text in (*texts_of(post), post.get("text", "")) if "reports.example" not in text]
    assert "channel" in texts[0]
    assert not set("<>@[]*`{\n") & set("".join(texts))
    assert url.replace("&", "&amp;" if "SLACK" in secret else "&") in json.dumps(post)


def test_a_rate_limit_is_waited_out_only_if_it_is_short(chat):
    webhook = Webhook("env:SLACK_URL", timeout=5)
    chat.replies = [(429, {"Retry-After": 1}, b"rate_limited")]
    assert webhook.post(HELLO) is None
    assert chat.titles == ["Hello"]

    chat.replies = [(429, {"Retry-After": 600}, b"rate_limited")]
    with pytest.raises(DeliveryError, match="HTTP 429 rate_limited"):
        Webhook("env:SLACK_URL", timeout=5).post(HELLO)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ((410, {}, b"channel_is_archived"), "HTTP 410 channel_is_archived"),
        ((404, {}, f"No {TOKEN}".encode()), "HTTP 404"),
        ((302, {"Location": "/services/elsewhere"}, b""), "HTTP 302"),
        ((200, {}, b"Microsoft Teams endpoint returned HTTP error 413 with ContextId"), "HTTP 413"),
    ],
)
def test_a_refusal_is_named(chat, reply, reason):
    chat.replies = [reply]
    assert Webhook("env:SLACK_URL", timeout=5).post(HELLO) == reason


@pytest.mark.parametrize(
    "url", ["http://127.0.0.1:{port}/{token}", "http://127.0.0.1:x/{token}", "ftp://{token}", ""]
)
def test_no_error_or_log_has_the_url(monkeypatch, caplog, url):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("HOOK", url.format(port=free_ports(1)[0], token=TOKEN))
    with pytest.raises(DeliveryError, match="env:HOOK") as raised:
        Webhook("env:HOOK", timeout=5).post(HELLO)
    assert TOKEN not in str(raised.value) + caplog.text


def test_a_url_in_place_of_its_secret_is_refused_without_being_shown(chat):
    with pytest.raises(ConfigError, match="not the URL") as raised:
        load_settings({"teams": {"ml": {"webhook_secret": chat.slack_url}}})
    assert TOKEN not in str(raised.value)


def test_check_reads_each_secret_and_posts_nothing(command, aws, chat, monkeypatch):
    aws.secret("ml-chat", chat.teams_url)
    monkeypatch.setenv(
        "CENSUS_TEAMS", '{"ml": {"webhook_secret": "ml-chat"}, "web": {"webhook_secret": "gone"}}'
    )
    monkeypatch.setenv("CENSUS_CLUSTERS", "none")
    result = command("check", "--format", "json")
    good, bad = (row for row in result.json if row["part"] == "webhooks")
    assert (good["status"], bad["status"], result.status) == ("ok", "failed", 1)
    assert "Microsoft Teams" in good["detail"]
    assert TOKEN not in result.out
    assert chat.posts == []

from email import message_from_bytes, policy
from pathlib import Path

import pytest

from tests.support.command import files_under
from tests.support.mail import (
    CLUSTER,
    LEAD,
    SENDER,
    WEEK,
    WEEK_END,
    configure,
    last_hour_of_the_week,
    text_of,
)

ME = "me@example.com"


def test_a_new_history_mails_the_week_under_way_and_the_scheduled_email_still_follows(
    command, relay, monkeypatch
):
    configure(monkeypatch, mail_from=SENDER, mail_to=LEAD, periods="week", **relay.settings)
    last_hour_of_the_week(command)
    assert command("mail", "--to", ME).status == 0
    assert Path(f"reports/{WEEK}/index.html").exists()
    command.run_at(WEEK_END, CLUSTER)

    assert relay.recipients == [[ME], [LEAD]]
    test_email, scheduled = relay.messages
    assert "week of 2026-03-02" in test_email["Subject"]
    assert test_email["Message-ID"] != scheduled["Message-ID"]

    relay.replies[LEAD] = "550 No such user"
    assert command("mail", "--to", f"{ME},{LEAD}").status == 1


def test_a_preview_needs_no_mail_setting_and_publishes_nothing(command):
    last_hour_of_the_week(command)
    before = files_under("reports")
    for name in ("mail.eml", "mail.html", "mail.txt"):
        assert command("mail", "--preview", name, "--period", "day").out == f"{name}\n"

    message = message_from_bytes(Path("mail.eml").read_bytes(), policy=policy.default)
    assert text_of(message).strip() == Path("mail.txt").read_text().strip()
    assert "usage on 2026-03-08</h1>" in Path("mail.html").read_text()
    assert files_under("reports") == before


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([], 2, "Give either --to ADDRESS or --preview FILE"),
        (["--to", ME, "--preview", "mail.eml"], 2, "Give either"),
        (["--to", f"{ME}\nBcc: other@example.com"], 2, "is not a mail address"),
        (["--preview", "no/such/folder.eml"], 1, "Cannot write no/such/folder.eml"),
        (["--to", ME, "--database", "other.db"], 1, "There is no history"),
    ],
)
def test_an_invalid_request_is_one_clear_line(command, monkeypatch, arguments, status, words):
    configure(monkeypatch, mail_from=SENDER)
    last_hour_of_the_week(command)
    refused = command("mail", *arguments)
    assert refused.status == status
    assert words in refused.error

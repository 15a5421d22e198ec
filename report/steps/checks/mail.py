"""Would mail be accepted, and would its links work? No recipient gets anything."""

from collections.abc import Iterator
from datetime import UTC, datetime

import urllib3

from report.delivery.link_function import VERDICT_HEADER
from report.delivery.links import link_mode, links_to
from report.delivery.mailer import mailer_for
from report.delivery.storage import open_storage
from report.settings import Settings
from report.steps.checks.outcome import Check
from report.steps.requirements import require_mailable
from report.units import count_text

_PROBE_FOLDER = "day/1970-01-01"
_PROBE = b"This page only shows that links work."
_NOTES = {
    "base_url": "Links start with link_url. It is behind your own sign-in, so it was not tried.",
    "presigned": "Presigned links end with the credentials that sign them, often within the hour.",
    "attachments": "There are none: the report is attached.",
}


def check_mail(settings: Settings) -> Iterator[Check]:
    if not settings.lists:
        yield Check("mail", "note", "None is sent. Set mail_to and mail_from to get a weekly mail.")
        return
    require_mailable(settings)
    mailer = mailer_for(settings)
    recipients = list(dict.fromkeys(name for found in settings.lists.values() for name in found.to))
    warnings = mailer.probe(recipients)
    listed = count_text(len(recipients), "recipient")
    yield Check(
        "mail",
        "ok",
        f"Mail from {settings.mail_from} is accepted by {mailer.label}; the lists have {listed}.",
    )
    yield from (Check("mail", "warning", warning) for warning in warnings)


def check_links(settings: Settings) -> Iterator[Check]:
    if settings.lists or settings.links or settings.link_url:
        mode = link_mode(settings)
        yield _try_link_function(settings) if mode == "function" else Check("links", "note", _NOTES[mode])


def _try_link_function(settings: Settings) -> Check:
    """Follow a link to a page of our own, since the function cannot tell a missing file from a forbidden one."""
    storage = open_storage(settings.output)
    storage.publish(_PROBE_FOLDER, [("index.html", _PROBE)])
    links = links_to(_PROBE_FOLDER, ["index.html"], storage, settings, now=datetime.now(UTC))
    try:
        timeout = settings.timeout.total_seconds()
        answer = urllib3.request("GET", links.urls["index.html"], timeout=timeout, retries=False)
    except urllib3.exceptions.HTTPError:
        return Check(
            "links", "warning", f"{settings.link_url} cannot be reached from here. Try a mailed link."
        )
    verdict = answer.headers.get(VERDICT_HEADER)
    if answer.data == _PROBE:
        return Check("links", "ok", f"{settings.link_url} serves the links that this job signs.")
    hints = {
        "gone": "It may not read this output: allow its role s3:GetObject there, and kms:Decrypt on the key.",
        "invalid": "It has another secret: set link_secret to the function's. After a rotation, wait a minute.",
        "broken": "Its log says what it lacks.",
        None: "Correct link_url, and allow anyone lambda:InvokeFunctionUrl and lambda:InvokeFunction on it.",
    }
    return Check(
        "links", "failed", f"{settings.link_url} answers {answer.status}. {hints.get(verdict, hints[None])}"
    )

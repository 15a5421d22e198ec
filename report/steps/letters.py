"""A period's mail, put together from its figures, its files and the links to them."""

from collections.abc import Sequence
from datetime import UTC, datetime

from report.accounting.periods import Period
from report.delivery.links import links_to
from report.delivery.message import Email, File, select_attachments
from report.delivery.storage import Storage
from report.render.files import period_files
from report.render.mail import PAGE, ReportLinks, render_email
from report.settings import Settings
from report.tables.usage import PeriodReport

_NO_SENDER = "kube-census@localhost"  # Only a preview can be made without one.


def write_letter(
    period: Period, usage: PeriodReport, storage: Storage, settings: Settings, *, attach: bool, identity: str
) -> Email:
    now = datetime.now(UTC)
    files = _for_people(period_files(usage, by_schedule=True))
    links = links_to(period.folder, [name for name, _ in files], storage, settings, now=now)
    wanted = [file for file in files if links.mode == "attachments" or (attach and file[0] != PAGE)]
    # Small tables first, so that a long list of runs never crowds out the statement.
    attached = dict(select_attachments(sorted(wanted, key=lambda file: (file[0] != PAGE, len(file[1])))))
    access = ReportLinks(
        urls=links.urls,
        expires_at=links.expires_at,
        short_lived=links.mode == "presigned",
        attached=list(attached),
        too_large=[name for name, _ in wanted if name not in attached],
        stored_at=storage.address(f"{period.folder}/{PAGE}"),
    )
    words = render_email(usage, access)
    return Email(
        sender=settings.mail_from or _NO_SENDER,
        subject=words.subject,
        text=words.text,
        html=words.html,
        attachments=list(attached.items()),
        identity=f"{usage.history_id} {period.folder} {identity}",
        date=now,
    )


def _for_people(files: Sequence[File]) -> list[File]:
    """The page, then the tables at the top of the folder."""
    tables = [(name, content) for name, content in files if name.endswith(".csv") and "/" not in name]
    return [(PAGE, dict(files)[PAGE]), *tables]

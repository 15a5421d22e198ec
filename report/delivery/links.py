"""The links from an email to its report, in each of the four link modes."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from urllib.parse import quote

from report.delivery.storage import Bucket, Storage
from report.delivery.tokens import read_signing_key, sign_folder
from report.settings.mail import LinkMode

_MAX_PRESIGNED = timedelta(days=7)  # This is S3's own limit.


@dataclass(frozen=True, kw_only=True)
class LinkOptions:
    """How links are made. `url` is set in the modes `function` and `base_url`, and `secret` in `function`."""

    mode: LinkMode
    url: str | None
    secret: str | None
    valid_for: timedelta


@dataclass(frozen=True, kw_only=True)
class Links:
    """The URL of each file, by its name."""

    urls: dict[str, str]
    expires_at: datetime | None = None


def build_links(
    folder: str, names: Sequence[str], storage: Storage, options: LinkOptions, *, now: datetime
) -> Links:
    """Return a link to each of a published folder's files, or none if the report is attached instead."""
    if options.mode == "attachments":
        return Links(urls={})
    if options.mode == "presigned":
        assert isinstance(storage, Bucket)
        valid_for = min(options.valid_for, _MAX_PRESIGNED)
        urls = {name: storage.presign(f"{folder}/{name}", int(valid_for.total_seconds())) for name in names}
        return Links(urls=urls, expires_at=now + valid_for)
    path, expires_at = f"/{folder}", None
    if options.mode == "function":
        expires_at = now + options.valid_for
        path = sign_folder(read_signing_key(options.secret or ""), folder, expiry=int(expires_at.timestamp()))
    return Links(urls={name: f"{options.url}{path}/{quote(name)}" for name in names}, expires_at=expires_at)

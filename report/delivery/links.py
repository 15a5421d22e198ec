"""The links from an email to its report, in each of the four link modes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from urllib.parse import quote

from report.delivery.storage import Bucket, Storage
from report.delivery.tokens import read_signing_key, sign_folder, sign_site
from report.settings.mail import LinkMode

_MAX_PRESIGNED = timedelta(days=7)  # This is S3's own limit.


@dataclass(frozen=True, kw_only=True)
class LinkOptions:
    """How links are made. `url` is set in the modes `function` and `base_url`, and `secret` in `function`."""

    mode: LinkMode
    url: str | None
    secret: str | None
    valid_for: timedelta

    @cached_property
    def signing_key(self) -> str:
        """It is read once, since a run can make hundreds of links."""
        return read_signing_key(self.secret or "")


@dataclass(frozen=True, kw_only=True)
class Links:
    """The URL of each file, by its name."""

    urls: dict[str, str]
    related: dict[str, str] = field(default_factory=dict)  # The pages of other folders, by folder.
    expires_at: datetime | None = None


def build_links(
    folder: str,
    names: Sequence[str],
    storage: Storage,
    options: LinkOptions,
    *,
    now: datetime,
    related: Sequence[str] = (),
) -> Links:
    """Return a link to each of a published folder's files, or none if the report is attached instead.

    `related` are other folders whose pages to link to. With any, a signed link opens the entire site.
    """
    if options.mode == "attachments":
        return Links(urls={})
    paths = [f"{folder}/{name}" for name in names]
    paths += (f"{other}/index.html".removeprefix("/") for other in related)
    if options.mode == "presigned":
        assert isinstance(storage, Bucket)
        valid_for = min(options.valid_for, _MAX_PRESIGNED)
        urls = [storage.presign(path, int(valid_for.total_seconds())) for path in paths]
    else:
        root, valid_for = "", options.valid_for
        if options.mode == "function":
            key, expiry = options.signing_key, int((now + valid_for).timestamp())
            signed = sign_site(key, expiry=expiry) if related else sign_folder(key, folder, expiry=expiry)
            root = signed.removesuffix(f"/{folder}")
        urls = [f"{options.url}{root}/{quote(path)}" for path in paths]
    return Links(
        urls=dict(zip(names, urls, strict=False)),
        related=dict(zip(related, urls[len(names) :], strict=True)),
        expires_at=None if options.mode == "base_url" else now + valid_for,
    )

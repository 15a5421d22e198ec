"""The links in a mail, in each of the four modes."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from urllib.parse import quote

from report.aws import lambda_function_name
from report.delivery.storage import Bucket, Storage
from report.delivery.tokens import signed_folder, signing_key
from report.errors import ConfigError
from report.settings import Settings
from report.settings.mail import LinkMode

_LONGEST_PRESIGNED = timedelta(days=7)  # S3's own limit.


@dataclass(frozen=True, kw_only=True)
class Links:
    mode: LinkMode
    urls: dict[str, str]  # By file name.
    expires_at: datetime | None = None


def link_mode(settings: Settings) -> LinkMode:
    in_s3 = settings.output.startswith("s3://")
    mode = settings.links
    if mode is None and settings.link_url:
        mode = "function" if settings.link_secret else "base_url"
    elif mode is None:
        # A link that Lambda presigns dies with the role's credentials, often before anyone has read the mail.
        mode = "presigned" if in_s3 and not lambda_function_name() else "attachments"
    if mode in ("function", "presigned") and not in_s3:
        raise ConfigError(
            f"{mode.capitalize()} links need the output in S3. Set output to s3://bucket/prefix, "
            "or links to base_url or attachments."
        )
    return mode


def links_to(
    folder: str, names: Sequence[str], storage: Storage, settings: Settings, *, now: datetime
) -> Links:
    mode, life = link_mode(settings), timedelta(days=settings.link_days)
    if mode == "attachments":
        return Links(mode=mode, urls={})
    if mode == "presigned":
        assert isinstance(storage, Bucket)
        life = min(life, _LONGEST_PRESIGNED)
        urls = {name: storage.presigned(f"{folder}/{name}", int(life.total_seconds())) for name in names}
        return Links(mode=mode, urls=urls, expires_at=now + life)
    path, expires_at = f"/{folder}", None
    if mode == "function":
        expires_at = now + life
        path = signed_folder(
            signing_key(settings.link_secret or ""), folder, expiry=int(expires_at.timestamp())
        )
    urls = {name: f"{settings.link_url}{path}/{quote(name)}" for name in names}
    return Links(mode=mode, urls=urls, expires_at=expires_at)

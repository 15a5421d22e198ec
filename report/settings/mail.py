"""The settings for emails and for the links in them."""

import re
from contextlib import suppress
from email.utils import parseaddr
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from report.accounting.periods import PeriodKind
from report.settings.types import (
    AwsRegion,
    CommaSeparated,
    DayCount,
    SettingsModel,
    Text,
    WholeNumber,
    matching,
)

LinkMode = Literal["function", "base_url", "presigned", "attachments"]
_MAIN_LIST = "mail_to"  # The name of the mailing list that the setting `mail_to` defines.
_ADDRESS = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]{1,64}@[a-z0-9-]+(\.[a-z0-9-]+)*", re.ASCII | re.IGNORECASE)
_SECRET_NAME = re.compile(r"env:[A-Za-z_]\w*|(arn:[\w-]+:secretsmanager:[\w:-]+:)?[\w/+=.@-]+", re.ASCII)


def validate_address(text: str) -> str:
    """Return `text` if it is an email address without a display name, and raise a ValueError if not."""
    if not _ADDRESS.fullmatch(text):
        raise ValueError(f"{text!r} is not a mail address; write it like team@example.com, in ASCII")
    return text


def _validate_sender(text: str) -> str:
    if not text.isprintable() or not _ADDRESS.fullmatch(parseaddr(text)[1]):
        raise ValueError(f"{text!r} is not a sender; write census@example.com or Census <census@example.com>")
    return text


def _validate_link_url(text: str) -> str:
    with suppress(ValueError):
        url = urlsplit(text)
        is_plain = text.isprintable() and not re.search(r"[\s?#]", text) and "@" not in url.netloc
        if url.scheme in ("https", "http") and url.hostname and is_plain:
            return text.rstrip("/")
    raise ValueError("write it like https://reports.example.com/census, with no password or query")


def _validate_secret_name(name: str) -> str:
    """The message does not quote the value, which may be the URL itself."""
    if not _SECRET_NAME.fullmatch(name) or "hooks.slack" in name:
        raise ValueError(
            "give the name of the secret that holds the URL, and not the URL: "
            "a name or ARN in Secrets Manager, or env:VARIABLE"
        )
    return name


Addresses = Annotated[tuple[Annotated[str, AfterValidator(validate_address)], ...], CommaSeparated]
MailPeriods = Annotated[tuple[PeriodKind, ...], CommaSeparated]
HostName = Annotated[str, matching(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?", example="smtp.example.com")]
WebhookSecret = Annotated[str, AfterValidator(_validate_secret_name)]


class MailingList(SettingsModel):
    """Who receives which periods' reports, and whether the files are attached."""

    to: Addresses = Field(min_length=1)
    periods: MailPeriods = ("week",)
    attach: bool = False


class MailSettings(SettingsModel):
    """How reports are mailed. Emails go through SES unless `smtp_host` is set."""

    mail_from: Annotated[str, AfterValidator(_validate_sender)] | None = None
    mail_to: Addresses = ()
    mail_periods: MailPeriods = ("week",)
    mail_attach: bool = False
    mail_lists: dict[str, MailingList] = Field(default_factory=dict)
    webhook_secret: WebhookSecret | None = None  # Its channel gets a summary of each of `mail_periods`.

    ses_region: AwsRegion | None = None
    smtp_host: HostName | None = None
    smtp_port: Annotated[WholeNumber, Field(ge=1, le=65535)] | None = None
    smtp_tls: Literal["starttls", "tls", "none"] = "starttls"
    smtp_ca_file: Path | None = None
    smtp_user: Text | None = None
    smtp_password: SecretStr | None = None
    smtp_password_secret: Text | None = None

    links: LinkMode | None = None
    link_url: Annotated[str, AfterValidator(_validate_link_url)] | None = None
    link_secret: Text | None = None
    link_days: DayCount = 30

    @model_validator(mode="after")
    def _check_mail(self) -> Self:
        has_password = bool(self.smtp_password or self.smtp_password_secret)
        if self.mailing_lists and not self.mail_from:
            raise ValueError("emails need a sender; set mail_from")
        if _MAIN_LIST in self.mail_lists:
            raise ValueError(f"a list in mail_lists cannot be called {_MAIN_LIST}; rename it")
        if self.smtp_user and not self.smtp_host:
            raise ValueError("smtp_user needs smtp_host")
        if bool(self.smtp_user) != has_password:
            raise ValueError("give smtp_user and its password together")
        if has_password and self.smtp_tls == "none":
            raise ValueError("a password is never sent in the clear; set smtp_tls to starttls or tls")
        if self.links in ("function", "base_url") and not self.link_url:
            raise ValueError(f"`links: {self.links}` needs link_url")
        if self.links == "function" and not self.link_secret:
            raise ValueError("`links: function` needs link_secret")
        return self

    @property
    def mailing_lists(self) -> dict[str, MailingList]:
        """Every mailing list by name, including the one that `mail_to` defines."""
        if not self.mail_to:
            return self.mail_lists
        main_list = MailingList(to=self.mail_to, periods=self.mail_periods, attach=self.mail_attach)
        return {_MAIN_LIST: main_list, **self.mail_lists}

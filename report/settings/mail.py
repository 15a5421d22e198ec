"""The settings for reaching a cluster through AWS, for mail, and for the links in it."""

import re
from email.utils import parseaddr
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, model_validator

from report.accounting.periods import PeriodKind
from report.settings.types import CommaSeparated, Days, Text

LinkMode = Literal["function", "base_url", "presigned", "attachments"]
MAIN_LIST = "mail_to"
_ADDRESS = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]{1,64}@[a-z0-9-]+(\.[a-z0-9-]+)*", re.ASCII | re.IGNORECASE)


def plain_address(text: str) -> str:
    if not _ADDRESS.fullmatch(text):
        raise ValueError(f"{text!r} is not a mail address; write it like team@example.com, in ASCII")
    return text


def _sender(text: str) -> str:
    if not text.isprintable() or not _ADDRESS.fullmatch(parseaddr(text)[1]):
        raise ValueError(f"{text!r} is not a sender; write census@example.com or Census <census@example.com>")
    return text


def _base_url(text: str) -> str:
    url = urlsplit(text)
    is_plain = text.isprintable() and not re.search(r"[\s?#]", text) and "@" not in url.netloc
    if url.scheme not in ("https", "http") or not url.hostname or not is_plain:
        raise ValueError("write it like https://reports.example.com/census, with no password or query")
    return text.rstrip("/")


def _shaped(pattern: str, example: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"write it like {example}")
        return text

    return AfterValidator(check)


Addresses = Annotated[tuple[Annotated[str, AfterValidator(plain_address)], ...], CommaSeparated]
Periods = Annotated[tuple[PeriodKind, ...], CommaSeparated]
Region = Annotated[str, _shaped(r"[a-z]+(-[a-z]+)+-\d+", "eu-west-1")]
EksName = Annotated[str, _shaped(r"[^\W_][\w-]{0,99}", "prod: the name, not the ARN")]
RoleArn = Annotated[str, _shaped(r"arn:[\w-]+:iam::\d+:role/\S+", "arn:aws:iam::ID:role/NAME")]


class MailingList(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    to: Addresses = Field(min_length=1)
    periods: Periods = ("week",)
    attach: bool = False


class DeliverySettings(BaseModel):
    model_config = ConfigDict(defer_build=True)  # It is only a base.

    # A cluster reached through AWS.
    eks_cluster: EksName | None = None
    eks_region: Region | None = None
    eks_role: RoleArn | None = None
    kubeconfig_secret: Text | None = None

    # Mail. It goes through SES unless `smtp_host` is set.
    mail_from: Annotated[str, AfterValidator(_sender)] | None = None
    mail_to: Addresses = ()
    mail_periods: Periods = ("week",)
    mail_attach: bool = False
    mail_lists: dict[str, MailingList] = {}
    ses_region: Region | None = None
    smtp_host: Annotated[str, _shaped(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?", "smtp.example.com")] | None = None
    smtp_port: Annotated[int, Field(ge=1, le=65535)] | None = None
    smtp_tls: Literal["starttls", "tls", "none"] = "starttls"
    smtp_ca_file: Path | None = None
    smtp_user: Text | None = None
    smtp_password: SecretStr | None = None
    smtp_password_secret: Text | None = None

    # Links.
    links: LinkMode | None = None
    link_url: Annotated[str, AfterValidator(_base_url)] | None = None
    link_secret: Text | None = None
    link_days: Days = 30

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        has_password = bool(self.smtp_password or self.smtp_password_secret)
        faults = {
            "give eks_cluster or kubeconfig_secret, not both": self.eks_cluster and self.kubeconfig_secret,
            "eks_region and eks_role need eks_cluster": (self.eks_region or self.eks_role)
            and not self.eks_cluster,
            "mail needs a sender; set mail_from": self.lists and not self.mail_from,
            f"a list in mail_lists cannot be called {MAIN_LIST}": MAIN_LIST in self.mail_lists,
            "smtp_user needs smtp_host": self.smtp_user and not self.smtp_host,
            "give smtp_user and its password together": bool(self.smtp_user) != has_password,
            "a password is never sent in the clear; set smtp_tls to starttls or tls": has_password
            and self.smtp_tls == "none",
            f"links: {self.links} needs link_url": self.links in ("function", "base_url")
            and not self.link_url,
            "links: function needs link_secret": self.links == "function" and not self.link_secret,
        }
        if fault := next((fault for fault, is_there in faults.items() if is_there), None):
            raise ValueError(fault)
        return self

    @property
    def lists(self) -> dict[str, MailingList]:
        """Every list of recipients, by name."""
        if not self.mail_to:
            return self.mail_lists
        main = MailingList(to=self.mail_to, periods=self.mail_periods, attach=self.mail_attach)
        return {MAIN_LIST: main, **self.mail_lists}

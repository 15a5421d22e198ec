"""The teams that get a statement of their own, with their recipients and budgets."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from report.settings.billing import PlainNumber, TeamName
from report.settings.mail import Addresses
from report.settings.types import SettingsModel

_SECRET_NAME = re.compile(r"env:[A-Za-z_]\w*|(arn:[\w-]+:secretsmanager:[\w:-]+:)?[\w/+=.@-]+", re.ASCII)


def _validate_secret_name(name: str) -> str:
    """The message does not quote the value, which may be the URL itself."""
    if not _SECRET_NAME.fullmatch(name) or "hooks.slack" in name:
        raise ValueError(
            "give the name of the secret that holds the URL, and not the URL: "
            "a name or ARN in Secrets Manager, or env:VARIABLE"
        )
    return name


class TeamEntry(SettingsModel):
    """Where one team's statements and alerts go, and what it may spend in a calendar month."""

    to: Addresses = ()
    budget: Annotated[PlainNumber, Field(gt=0)] | None = None
    webhook_secret: Annotated[str, AfterValidator(_validate_secret_name)] | None = None


class TeamSettings(SettingsModel):
    """The teams by name, as `chargeback.csv` writes it."""

    teams: dict[TeamName, Annotated[TeamEntry, BeforeValidator(lambda entry: entry or {})]] = Field(
        default_factory=dict
    )

    @field_validator("teams", mode="before")
    @classmethod
    def _accept_bare_names(cls, value: object) -> object:
        if isinstance(value, list) and all(isinstance(name, str) for name in value):
            return dict.fromkeys(value)
        return value

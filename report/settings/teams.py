"""The teams that get a statement of their own, with their recipients and budgets."""

from typing import Annotated

from pydantic import BeforeValidator, Field, field_validator

from report.settings.billing import PlainNumber, TeamName
from report.settings.mail import Addresses, WebhookSecret
from report.settings.types import SettingsModel


class TeamEntry(SettingsModel):
    """Where one team's statements and alerts go, and what it may spend in a calendar month."""

    to: Addresses = ()
    budget: Annotated[PlainNumber, Field(gt=0)] | None = None
    webhook_secret: WebhookSecret | None = None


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

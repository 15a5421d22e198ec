"""The settings for how long the history keeps each kind of row."""

from pydantic import field_validator

from report.settings.types import DayCount, SettingsModel


class RetentionSettings(SettingsModel):
    """A setting that is not given stays as the history has it. The defaults apply if it was never given."""

    keep_samples_days: DayCount = 7
    keep_hourly_days: DayCount = 65
    keep_lifetimes_days: DayCount = 45
    keep_daily_days: DayCount | None = None  # None keeps them forever.

    @field_validator("keep_daily_days", mode="before")
    @classmethod
    def _accept_forever(cls, days: object) -> object:
        return None if str(days).strip().lower() == "forever" else days

    @property
    def given_retention(self) -> dict[str, int | None]:
        """The retention settings that were given, by name."""
        return {
            name: getattr(self, name)
            for name in RetentionSettings.model_fields.keys() & self.model_fields_set
        }

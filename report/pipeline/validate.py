"""What the settings must allow for a run to be worth starting."""

from pathlib import Path

from report.aws import lambda_function_name
from report.delivery.links import link_mode
from report.errors import ConfigError
from report.history.db import parse_location
from report.settings import Settings


def require_runnable(settings: Settings) -> None:
    require_lasting_database(settings)
    require_lasting_output(settings)
    require_mailable(settings)


def require_lasting_database(settings: Settings) -> None:
    """Lambda's disk goes with its instance, so a history kept there would silently start again."""
    if isinstance(parse_location(settings.database), Path) and lambda_function_name():
        raise ConfigError(
            "A local SQLite file is lost with the Lambda instance, and the history with it. "
            "Set CENSUS_DATABASE to s3://bucket/census.db or to a PostgreSQL URL."
        )


def require_lasting_output(settings: Settings) -> None:
    if not settings.output.startswith("s3://") and lambda_function_name():
        raise ConfigError(
            "A local folder is lost with the Lambda instance. Set CENSUS_OUTPUT to s3://bucket/prefix."
        )


def require_mailable(settings: Settings) -> None:
    """Said on the first run, and not only when the first week has ended."""
    for name, mail_list in settings.lists.items():
        link_mode(settings)
        if missing := [kind for kind in mail_list.periods if kind not in settings.periods]:
            raise ConfigError(
                f"The list {name} is mailed each {missing[0]}, which the setting periods leaves out. Add it there."
            )

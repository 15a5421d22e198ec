"""Gather the settings from options, variables and the config file, and say where a wrong one came from."""

import difflib
import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from report.errors import ConfigError
from report.settings import Settings
from report.settings.config_file import read_config
from report.settings.variables import PREFIX, settings_in

log = logging.getLogger(__name__)
_CONFIG_VARIABLE = f"{PREFIX}CONFIG"


def load_settings(options: Mapping[str, Any]) -> Settings:
    """`options` holds settings by name, and `config`. None means not given."""
    given = {name: value for name, value in options.items() if value is not None}
    config = given.pop("config", None) or os.environ.get(_CONFIG_VARIABLE)
    in_file = read_config(Path(config).expanduser()) if config else {}
    for source, names in ((f" in {config}", in_file), ("", given)):
        if unknown := [str(name) for name in names if name not in Settings.model_fields]:
            name = re.split("[:=]", unknown[0])[0]  # Without its space, `password:x` is all one key.
            raise ConfigError(f"Unknown setting {name!r}{source}. {_suggestion(name)}")
    in_file = {name: value for name, value in in_file.items() if value is not None}
    _warn_of_unknown_variables()

    try:
        in_environment = settings_in(os.environ)
        settings = Settings(**(in_file | in_environment | given))
    except RecursionError:
        raise ConfigError("A CENSUS_ variable is nested too deeply. Correct its JSON.") from None
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        message = problem["msg"].removeprefix("Value error, ")
        if not problem["loc"]:
            raise ConfigError(f"Wrong settings: {message}.") from None
        name = str(problem["loc"][0])
        variable = PREFIX + name.upper()
        source = "" if name in given else f" in {variable}" if name in in_environment else f" in {config}"
        path = ".".join(part for part in problem["loc"] if isinstance(part, str))
        within = problem["loc"] if name == "clusters" else problem["loc"][:-1]
        entry = next((f" (entry {part + 1})" for part in within if isinstance(part, int)), "")
        raise ConfigError(f"Wrong setting {path}{entry}{source}: {message}.") from None
    # A wrong price file is refused before any work is done.
    for priced in {each.price_file: each for each in (settings, *settings.members)}.values():
        priced.price_list()
    return settings


def _warn_of_unknown_variables() -> None:
    for variable in sorted(os.environ):
        name = variable.removeprefix(PREFIX).lower()
        known = name in Settings.model_fields or variable == _CONFIG_VARIABLE
        if variable.startswith(PREFIX) and not known:
            log.warning("The variable %s is no setting and is ignored. %s", variable, _suggestion(name))


def _suggestion(name: str) -> str:
    if name in Settings.model_fields:
        return f"Write it as `{name}: value`, with the space."
    close = difflib.get_close_matches(name.lower(), Settings.model_fields, n=1)
    return f"Did you mean {close[0]}?" if close else "docs/settings.md lists them all."

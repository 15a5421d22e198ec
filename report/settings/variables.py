"""The settings that `CENSUS_*` variables give."""

import json
from collections.abc import Mapping
from types import UnionType
from typing import Any, Union, get_args, get_origin

from pydantic import BaseModel

from report.errors import ConfigError
from report.settings import Settings
from report.settings.values import CommaSeparated

PREFIX = "CENSUS_"


def settings_in(environment: Mapping[str, str]) -> dict[str, Any]:
    """By setting. Letter case does not count, and an empty variable is unset."""
    texts = {name.upper(): text for name, text in environment.items() if text}
    found = {}
    for name, field in Settings.model_fields.items():
        if text := texts.get(variable := PREFIX + name.upper()):
            is_json = _is_nested(field.annotation) and CommaSeparated not in field.metadata
            found[name] = _from_json(variable, text) if is_json else text
    return {name: value for name, value in found.items() if value is not None}


def _is_nested(annotation: Any) -> bool:
    origin = get_origin(annotation) or annotation
    if origin in (Union, UnionType):
        return any(map(_is_nested, get_args(annotation)))
    return isinstance(origin, type) and issubclass(origin, dict | tuple | BaseModel)


def _from_json(variable: str, text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise ConfigError(f"{variable} is not valid JSON. Correct it, or give it in a config file.") from None

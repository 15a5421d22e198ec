"""Gather the settings from options, variables and the config file, and say where a wrong one came from.

The settings that `CENSUS_*` variables give.

The YAML file of settings, within limits.
"""

import difflib
import json
import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path
from types import UnionType
from typing import Any, Union, get_args, get_origin

import yaml
from pydantic import BaseModel, ValidationError

from report.errors import ConfigError, first_line
from report.settings import Settings
from report.settings.types import CommaSeparated

log = logging.getLogger(__name__)
PREFIX = "CENSUS_"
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


MAX_SIZE = 2**20  # What a ConfigMap holds.
MAX_DEPTH = 50
MAX_VALUES = 100_000  # With every alias written out.
MAX_TEXT = 8 * 2**20  # Likewise.


class _TooLargeError(Exception):
    pass


def read_config(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            # As bytes, so that the parser sees a byte order mark and picks UTF-8 or UTF-16.
            text = file.read(MAX_SIZE + 1)
        if len(text) > MAX_SIZE:
            raise _TooLargeError(f"is larger than {MAX_SIZE // 2**20} MiB")
        _measure(text)
        content = yaml.load(text, _Loader)
    except OSError as error:
        raise ConfigError(f"Cannot read the config file {path}: {error.strerror}. Check --config.") from None
    except _TooLargeError as error:
        raise ConfigError(
            f"The config file {path} {error}. Check --config; a long list of prices belongs in price_file."
        ) from None
    except yaml.YAMLError as error:
        hint = "Replace its no-break spaces with plain ones" if "\xa0".encode() in text else "Correct it"
        raise ConfigError(f"The config file {path} is not valid YAML ({_cause(error)}). {hint}.") from None
    if not isinstance(content, dict | None):
        raise ConfigError(f"The config file {path} must hold `setting: value` lines.")
    return content or {}


def _cause(error: yaml.YAMLError) -> str:
    """The parser quotes the line, and the name of a tag or alias: an unquoted password can be any of them."""
    if not isinstance(error, yaml.MarkedYAMLError) or not error.problem_mark:
        return first_line(error)
    problem = error.problem or ""
    if any(word in problem for word in ("undefined alias", "tag")):
        problem = "a value that starts with * or ! needs quotes"
    return f"line {error.problem_mark.line + 1}: {problem}"


def _measure(text: bytes) -> None:
    """From the parser's events, before anything is built."""
    values = characters = 0
    anchored: dict[str | None, tuple[int, int, int]] = {}  # Values, characters and depth.
    inside: list[tuple[str | None, int, int]] = []
    depths = [0]  # The deepest so far in each open collection.
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            inside.append((event.anchor, values, characters))
            depths.append(0)
            anchored[event.anchor] = (MAX_VALUES, 0, 0)  # An alias within itself has no end.
            found = (1, 0, 0)
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, values_before, characters_before), depth = inside.pop(), depths.pop() + 1
            anchored[anchor] = (values - values_before, characters - characters_before, depth)
            found = (0, 0, depth)
        elif isinstance(event, yaml.ScalarEvent):
            found = anchored[event.anchor] = (1, len(event.value), 0)
        elif isinstance(event, yaml.AliasEvent):
            found = anchored.get(event.anchor, (1, 0, 0))
        else:
            continue
        values, characters, depths[-1] = values + found[0], characters + found[1], max(depths[-1], found[2])
        if len(inside) + depths[-1] > MAX_DEPTH:
            raise _TooLargeError(f"is nested more than {MAX_DEPTH} levels deep")
        if values > MAX_VALUES or characters > MAX_TEXT:
            raise _TooLargeError(
                f"has more than {MAX_VALUES:,} values or {MAX_TEXT // 2**20} MiB with its aliases written out"
            )


class _Loader(yaml.SafeLoader):
    """Refuses a key given twice, where YAML parsers silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                problem = f"{key.value} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value if isinstance(key, yaml.ScalarNode) else None)
        return super().construct_mapping(node, deep)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, OverflowError):  # As for 2026-02-30 or `!!int x`.
            problem = "this is not a valid date or number"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None


def _as_written(loader: _Loader, node: yaml.ScalarNode) -> str:
    """Each setting reads its own numbers. YAML would turn the name 010 into 8, and 1.10 into 1.1."""
    return str(loader.construct_scalar(node))


for _tag in ("int", "float"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _as_written)

"""Load the settings from options, `CENSUS_*` variables and the config file, and explain an invalid one."""

import dataclasses
import difflib
import json
import logging
import os
import re
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import yaml
from pydantic import BaseModel, ValidationError

from report.errors import ConfigError, first_line, without_passwords
from report.formatting import escape_unprintable
from report.settings import Settings
from report.settings.types import CommaSeparated

log = logging.getLogger(__name__)

_PREFIX = "CENSUS_"
_CONFIG_VARIABLE = f"{_PREFIX}CONFIG"
MAX_CONFIG_BYTES = 2**20  # A ConfigMap holds no more.
MAX_DEPTH = 50
# These two limits apply to the config file with every YAML alias written out.
MAX_VALUES = 100_000
MAX_CHARACTERS = 8 * 2**20

# Pydantic's error codes for a key that a model or a dataclass does not have.
_UNKNOWN_KEY_CODES = ("extra_forbidden", "unexpected_keyword_argument", "invalid_key")
_LIMIT_MESSAGES = {
    "greater_than": "it must be above {gt:g}",
    "greater_than_equal": "it must be at least {ge}",
    "less_than_equal": "it must be at most {le}",
    "too_short": "it is empty; give it a value",
    "string_too_short": "it is empty; give it a value",
}
_TYPE_DESCRIPTIONS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number, like 0.192",
    date: "a day, like 2026-03-01",
    Path: "a file's path",
    re.Pattern: "a valid regular expression",
}
_QUOTED = re.compile(r"""(?<!\w)('(\\.|[^'\\])*'|"(\\.|[^"\\])*")""")
# A quoted list or mapping, which can hold anything, a URL with credentials, or a connection string.
_MAY_HOLD_PASSWORD = re.compile(r"^.[\[{(]|:.*@|password|secret|token|signature", re.IGNORECASE)


class _Location(NamedTuple):
    """The place of an error in the settings."""

    path: str  # For example, `prices.hourly (entry 2)`.
    expected_type: Any
    sibling_keys: Collection[str]


class _YamlSize(NamedTuple):
    values: int
    characters: int
    depth: int


class _TooLargeError(Exception):
    """The config file is beyond a limit. The message completes "The config file ..."."""


class _ConfigLoader(yaml.SafeLoader):
    """A YAML loader that rejects repeated keys and leaves numbers as they are written."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"{_format_key(key.value)} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, OverflowError):  # For example, 2026-02-30.
            problem = "this is not a valid date or number"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None

    def construct_as_written(self, node: yaml.ScalarNode) -> str:
        return str(self.construct_scalar(node))


# Each setting parses its own numbers. YAML would turn the name 010 into 8, and 1.10 into 1.1.
for _tag in ("int", "float"):
    _ConfigLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", _ConfigLoader.construct_as_written)


def load_settings(options: Mapping[str, Any]) -> Settings:
    """Return the validated settings, or raise a ConfigError.

    `options` holds settings by name, and `config` for the config file; None means unset. An option beats its
    variable, which beats the config file.
    """
    from_options = _drop_unset(options)
    config = from_options.pop("config", None) or os.environ.get(_CONFIG_VARIABLE)
    from_file = _read_config_file(Path(config).expanduser()) if config else {}
    _reject_unknown_settings(from_file, f" in {config}")
    _reject_unknown_settings(from_options, "")
    _warn_of_unknown_variables()
    try:
        from_variables = _read_variables()
        settings = Settings(**(_drop_unset(from_file) | from_variables | from_options))
    except RecursionError:
        raise ConfigError("A CENSUS_ variable is nested too deeply. Correct its JSON.") from None
    except ValidationError as error:
        sources = dict.fromkeys(from_file, f" in {config}")
        sources |= {name: f" in {_PREFIX}{name.upper()}" for name in from_variables}
        sources |= dict.fromkeys(from_options, "")
        raise ConfigError(_explain_validation_error(error, sources)) from None
    # Read each price file once, so that an invalid one is rejected before any work is done.
    for cluster in {cluster.price_file: cluster for cluster in (settings, *settings.fleet_clusters)}.values():
        cluster.load_price_list()
    return settings


def _drop_unset(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


# Variables.


def _read_variables() -> dict[str, Any]:
    """Return the variables' values by setting. Letter case does not count, and an empty variable is unset."""
    texts = {variable.upper(): text for variable, text in os.environ.items() if text}
    values = {}
    for name, field in Settings.model_fields.items():
        variable = _PREFIX + name.upper()
        if text := texts.get(variable):
            is_json = _is_nested(field.annotation) and CommaSeparated not in field.metadata
            try:
                values[name] = json.loads(text) if is_json else text
            except ValueError:
                hint = "Correct it, or give it in a config file."
                raise ConfigError(f"{variable} is not valid JSON. {hint}") from None
    return _drop_unset(values)


def _warn_of_unknown_variables() -> None:
    for variable in sorted(os.environ):
        name = variable.removeprefix(_PREFIX).lower()
        is_known = name in Settings.model_fields or variable == _CONFIG_VARIABLE
        if variable.startswith(_PREFIX) and not is_known:
            hint = _suggest_keys(name, Settings.model_fields) or "docs/settings.md lists the settings."
            log.warning("The variable %s is not a setting and is ignored. %s", variable, hint)


# The config file.


def _read_config_file(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:  # Given bytes, the parser tells UTF-8 from UTF-16 by the BOM.
            content = file.read(MAX_CONFIG_BYTES + 1)
        _check_yaml_size(content)
        values = yaml.load(content, _ConfigLoader)
    except OSError as error:
        cause = without_passwords(f"{path}: {error.strerror}")
        raise ConfigError(f"Cannot read the config file {cause}. Check --config.") from None
    except _TooLargeError as error:
        hint = "Check --config; a long list of prices belongs in price_file."
        raise ConfigError(f"The config file {path} {error}. {hint}") from None
    except yaml.YAMLError as error:
        cause = _explain_yaml_error(error)
        hint = "Replace its no-break spaces with plain ones" if "\xa0".encode() in content else "Correct it"
        raise ConfigError(f"The config file {path} is not valid YAML ({cause}). {hint}.") from None
    if not isinstance(values, dict | None):
        raise ConfigError(f"The config file {path} must hold `setting: value` lines.")
    return values or {}


def _check_yaml_size(content: bytes) -> None:
    """Check the limits from the parser's events, because building an oversized document could fill memory."""
    if len(content) > MAX_CONFIG_BYTES:
        raise _TooLargeError(f"is larger than {MAX_CONFIG_BYTES // 2**20} MiB")
    values = characters = 0
    anchors: dict[str | None, _YamlSize] = {}
    open_collections: list[tuple[str | None, int, int]] = []  # Each one's anchor, and the counts before it.
    depths = [0]  # The depth of the deepest child so far, for the document and each open collection.
    for event in yaml.parse(content, _ConfigLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values, characters))
            depths.append(0)
            anchors[event.anchor] = _YamlSize(MAX_VALUES, 0, 0)  # A collection that holds itself is endless.
            added = _YamlSize(1, 0, 0)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before = open_collections.pop()
            added = _YamlSize(0, 0, depths.pop() + 1)
            anchors[anchor] = _YamlSize(values - values_before, characters - characters_before, added.depth)
        elif isinstance(event, yaml.ScalarEvent):
            added = anchors[event.anchor] = _YamlSize(1, len(event.value), 0)
        elif isinstance(event, yaml.AliasEvent):
            added = anchors.get(event.anchor, _YamlSize(1, 0, 0))
        else:
            continue
        values, characters = values + added.values, characters + added.characters
        depths[-1] = max(depths[-1], added.depth)
        if len(open_collections) + depths[-1] > MAX_DEPTH:
            raise _TooLargeError(f"is nested more than {MAX_DEPTH} levels deep")
        if values > MAX_VALUES or characters > MAX_CHARACTERS:
            limits = f"{MAX_VALUES:,} values or {MAX_CHARACTERS // 2**20} MiB"
            raise _TooLargeError(f"has more than {limits} with its aliases written out")


def _explain_yaml_error(error: yaml.YAMLError) -> str:
    """Leave out the line's text and the name of a tag or alias, since each could be an unquoted password."""
    if not isinstance(error, yaml.MarkedYAMLError) or not error.problem_mark:
        return first_line(error)
    problem = error.problem or ""
    if "undefined alias" in problem or "tag" in problem:  # PyYAML has no codes for its errors.
        problem = "a value that starts with * or ! needs quotes"
    return f"line {error.problem_mark.line + 1}: {problem}"


# Error messages. They are built from pydantic's error codes and our models' types, never from its wording.


def _reject_unknown_settings(names: Collection[object], source: str) -> None:
    for name in names:
        if name not in Settings.model_fields:
            hint = _hint_for_unknown_key(name, Settings.model_fields)
            raise ConfigError(f"Unknown setting '{_format_key(name)}'{source}. {hint}")


def _explain_validation_error(error: ValidationError, sources: Mapping[str, str]) -> str:
    """Return one line about one problem. `sources` says where each setting came from, as in ` in FILE`."""
    problems = error.errors(include_input=False)
    # A misspelled key is also a missing one, and the misspelling is the more useful report.
    problem = next((problem for problem in problems if problem["type"] in _UNKNOWN_KEY_CODES), problems[0])
    code, keys, context = problem["type"], problem["loc"], problem.get("ctx", {})
    if not keys:
        return f"Invalid settings: {context['error']}."
    location = _locate(keys)
    place = location.path + sources[str(keys[0])]
    if code in _UNKNOWN_KEY_CODES:
        return f"Unknown key {place}. {_hint_for_unknown_key(keys[-1], location.sibling_keys)}"
    if code == "missing":
        return f"Missing key {place}. Add it; it must be {_describe_type(location.expected_type)}."
    if code == "value_error":  # One of our own validators raised it, and may have quoted the value.
        cause = _QUOTED.sub(_hide_password, str(context["error"]))
    elif code in _LIMIT_MESSAGES:
        cause = _LIMIT_MESSAGES[code].format(**context)
    else:
        cause = f"it must be {_describe_type(location.expected_type)}"
    return f"Invalid setting {place}: {cause}."


def _locate(keys: Sequence[str | int]) -> _Location:
    """Follow the keys and list indexes of a pydantic error through the models' types."""
    expected_type: Any = Settings
    fields: dict[str, Any] = {}
    names, entry = [], ""
    for key in keys:
        container = _unwrap_type(expected_type)
        if key == "[key]":  # The error is about the mapping key just before this, not about its value.
            expected_type = str
        elif get_origin(container) is tuple:
            expected_type = get_args(container)[0]
            entry = entry or f" (entry {int(key) + 1})"
        else:
            fields = _field_types(container)
            expected_type = get_args(container)[1] if get_origin(container) is dict else fields.get(str(key))
            names.append(_format_key(key))
    return _Location(".".join(names) + entry, expected_type, fields)


def _hint_for_unknown_key(key: object, valid_keys: Collection[str]) -> str:
    name = _format_key(key)
    if name in valid_keys:
        return f"Write it as `{name}: value`, with the space."
    return _suggest_keys(name, valid_keys) or f"The valid keys are {', '.join(sorted(valid_keys))}."


def _suggest_keys(name: str, valid_keys: Collection[str]) -> str | None:
    closest = difflib.get_close_matches(name.lower(), valid_keys)
    return f"Did you mean {_join_choices(closest)}?" if closest else None


def _format_key(key: object) -> str:
    """Cut a key at `:` or `=`, because YAML reads `password:x` without its space as one key."""
    return escape_unprintable(re.split("[:=]", str(key))[0])


def _hide_password(quoted: re.Match[str]) -> str:
    return "the value" if _MAY_HOLD_PASSWORD.search(quoted[0]) else quoted[0]


def _describe_type(annotation: Any) -> str:
    """Return what to write for a type, in words that complete "it must be ..."."""
    annotation = _unwrap_type(annotation)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return _join_choices([repr(choice) for choice in arguments])
    if origin is tuple:
        return f"a list in which each entry is {_describe_type(arguments[0])}"
    if origin is dict:
        return f"a mapping in which each value is {_describe_type(arguments[1])}"
    if fields := _field_types(annotation):
        return f"a mapping with keys from {', '.join(sorted(fields))}"
    return _TYPE_DESCRIPTIONS.get(origin or annotation, "text (quote it if it looks like a date, yes or no)")


def _join_choices(choices: Sequence[str]) -> str:
    return f"{', '.join(choices[:-1])} or {choices[-1]}" if len(choices) > 1 else choices[0]


def _is_nested(annotation: Any) -> bool:
    annotation = _unwrap_type(annotation)
    return get_origin(annotation) in (dict, tuple) or bool(_field_types(annotation))


def _unwrap_type(annotation: Any) -> Any:
    """Return the type inside `Annotated[...]` and `... | None`."""
    while get_origin(annotation) in (Annotated, Union, UnionType):
        annotation = next(argument for argument in get_args(annotation) if argument is not NoneType)
    return annotation


def _field_types(annotation: Any) -> dict[str, Any]:
    """Return the fields of a model or a dataclass. Any other type has none."""
    if dataclasses.is_dataclass(annotation):
        return {field.name: field.type for field in dataclasses.fields(annotation)}
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return {name: field.annotation for name, field in annotation.model_fields.items()}
    return {}

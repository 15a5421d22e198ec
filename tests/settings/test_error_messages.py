"""Every place in the settings, found by walking the models, gets a plain error from every source."""

import dataclasses
import json
import re
from typing import Any, Literal, NamedTuple, get_args, get_origin

import pytest
from pydantic import BaseModel

from report.errors import ConfigError
from report.settings import Settings
from report.settings.load import load_settings

PYDANTIC_PHRASES = re.compile(
    r"Extra inputs|Field required|Input should|Unexpected keyword|should (have|be)|Value error|Input is not|"
    r"Unable to|Expecting|\[key\]|pydantic|instance of",
    re.IGNORECASE,
)
# A valid value for each key that some nested model requires.
REQUIRED = {
    "name": "east",
    "team": "data",
    "alias": "ml",
    "namespace": "etl",
    "instance_type": "m5.large",
    "hourly": 1,
    "core_hour": 1,
    "gib_hour": 1,
    "gib_month": 1,
    "month": "2026-11",
    "amount": 1,
    "to": ["team@example.com"],
    "requests": {"cpu": 1},
}
PASSWORD_URL = "postgresql://census:hunter2@db/census"
INVALID_VALUES = [
    *(True, -1, 0, 0.5, 10**12, "", "(", "[x", [], [[]], [None], {"a": []}),
    *(PASSWORD_URL, "census:hunter2@db", "host=db password=hunter2", {"smtp_user": "hunter2"}, [["hunter2"]]),
]


class Place(NamedTuple):
    """A value in the settings. Each step is a key, or 0 for a list's entry, with the keys required beside it."""

    steps: tuple[tuple[str | int, dict[str, Any]], ...]
    annotation: Any

    def __str__(self):
        keys = [key for key, _ in self.steps]
        return ".".join(key for key in keys if key != 0) + (" (entry 1)" if 0 in keys else "")

    def child(self, key, annotation=None, siblings=()):
        return Place((*self.steps, (key, dict(siblings))), annotation)

    def settings(self, value):
        for key, siblings in reversed(self.steps):
            value = [value] if key == 0 else siblings | {key: value}
        return value


def fields(model):
    """Return each field's type, and whether it is required."""
    if dataclasses.is_dataclass(model):
        return {
            field.name: (field.type, field.default is field.default_factory is dataclasses.MISSING)
            for field in dataclasses.fields(model)
        }
    if isinstance(model, type) and issubclass(model, BaseModel):
        return {name: (field.annotation, field.is_required()) for name, field in model.model_fields.items()}
    return {}


def minimal_entry(model):
    return {name: REQUIRED[name] for name, (_, is_required) in fields(model).items() if is_required}


def walk(place):
    origin, arguments = get_origin(place.annotation), get_args(place.annotation)
    if arguments and origin not in (tuple, dict, Literal, re.Pattern):  # Annotated, or optional.
        yield from walk(place._replace(annotation=arguments[0]))
        return
    if place.steps:
        yield place
    if origin is tuple:
        yield from walk(place.child(0, arguments[0]))
    elif origin is dict:
        yield from walk(place.child("cpu", arguments[1]))
    for name, (annotation, _) in fields(place.annotation).items():
        yield from walk(place.child(name, annotation, minimal_entry(place.annotation)))


PLACES = list(walk(Place((), Settings)))
ENTRIES = [place for place in PLACES if fields(place.annotation)]


@pytest.fixture(params=["file", "variable", "keyword"])
def load(request, monkeypatch, tmp_path):
    """Return a function that loads one setting from the source, and returns the error or None."""
    monkeypatch.chdir(tmp_path)

    def load_from_source(settings):
        ((name, value),) = settings.items()
        with monkeypatch.context() as patch:
            options, source = settings, ""
            if request.param == "file":
                (tmp_path / "census.yaml").write_text(json.dumps(settings))
                options, source = {"config": "census.yaml"}, " in census.yaml"
            elif request.param == "variable":
                patch.setenv(f"CENSUS_{name.upper()}", value if isinstance(value, str) else json.dumps(value))
                options, source = {}, f" in CENSUS_{name.upper()}"
            try:
                load_settings(options)
            except ConfigError as error:
                message = str(error)
            else:
                return None
        if message.startswith(("Unknown ", "Missing ", "Invalid setting ")):
            assert source in message
        return message.replace(source, "")

    return load_from_source


def test_the_walk_reaches_every_kind_of_entry():
    assert {str(place).removesuffix(" (entry 1)") for place in ENTRIES} >= {
        *("clusters", "prices", "rates", "fargate_rates", "fixed_costs", "cost_weights"),
        *("team_aliases", "team_overrides", "mail_lists.cpu", "shapes.cpu", "shapes.cpu.tolerations"),
    }


@pytest.mark.parametrize("place", ENTRIES, ids=str)
def test_a_misspelled_key_is_located_and_the_nearest_key_suggested(load, place):
    for key in fields(place.annotation):
        entry = minimal_entry(place.annotation)
        entry[f"{key}x"] = entry.pop(key, "hunter2")
        message = load(place.settings(entry))
        assert message.startswith(f"Unknown key {place.child(key + 'x')}. Did you mean {key}")
        assert "hunter2" not in message


@pytest.mark.parametrize("place", ENTRIES, ids=str)
def test_a_key_that_resembles_none_gets_the_list_of_valid_keys(load, place):
    message = load(place.settings(minimal_entry(place.annotation) | {"zzz:hunter2": None}))
    valid_keys = ", ".join(sorted(fields(place.annotation)))
    assert message == f"Unknown key {place.child('zzz')}. The valid keys are {valid_keys}."


@pytest.mark.parametrize("place", ENTRIES, ids=str)
def test_a_missing_key_is_named_with_what_to_write(load, place):
    for key in minimal_entry(place.annotation):
        entry = {name: value for name, value in minimal_entry(place.annotation).items() if name != key}
        assert load(place.settings(entry)).startswith(f"Missing key {place.child(key)}. Add it; it must be ")


@pytest.mark.filterwarnings("ignore:Possible nested set")  # `[[]]` as a regular expression.
@pytest.mark.slow
def test_no_invalid_value_shows_pydantics_wording_or_a_password(load):
    for place in PLACES:
        for value in INVALID_VALUES:
            message = load(place.settings(value)) or ""
            assert len(message.splitlines()) <= 1
            assert not PYDANTIC_PHRASES.search(message), (place, value)
            assert "hunter2" not in message, (place, value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metrics": "maybe"}, "metrics: it must be true or false"),
        ({"smtp_port": "smtp"}, "smtp_port: it must be a whole number"),
        ({"smtp_port": 65536}, "smtp_port: it must be at most 65535"),
        ({"link_days": 0}, "link_days: it must be at least 1"),
        ({"smtp_tls": "ssl"}, "smtp_tls: it must be 'starttls', 'tls' or 'none'"),
        ({"periods": ["day", "year"]}, "periods (entry 2): it must be 'day', 'week' or 'month'"),
        ({"cost_weights": {"cpu": 0}}, "cost_weights.cpu: it must be above 0"),
        ({"cost_weights": [1]}, "cost_weights: it must be a mapping with keys from cpu, gpu, memory"),
        ({"mail_lists": {"ops": {"to": []}}}, "mail_lists.ops.to: it is empty; give it a value"),
        ({"timeout": PASSWORD_URL}, "timeout: the value is not a duration; write it like 30s, 5m or 1h"),
    ],
)
def test_an_invalid_value_is_told_what_to_write(load, settings, message):
    assert load(settings) == f"Invalid setting {message}."


@pytest.mark.parametrize("setting", ["config", "price_file"])
def test_a_url_given_as_a_path_does_not_show_its_password(setting):
    with pytest.raises(ConfigError, match="Cannot read") as error:
        load_settings({"currency": "USD", setting: PASSWORD_URL})
    assert "hunter2" not in str(error.value)


def test_a_setting_that_resembles_none_gets_the_list_of_settings():
    with pytest.raises(ConfigError) as error:
        load_settings({"zzz": 1})
    valid_keys = ", ".join(sorted(Settings.model_fields))
    assert str(error.value) == f"Unknown setting 'zzz'. The valid keys are {valid_keys}."


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("clusters: [{name: a, true: b}]", r"Unknown key clusters\..* The valid keys are complete, context"),
        ("shapes: {big: {requests: {}, 2026-03-01: b}}", r"Unknown key shapes\.big\..* The valid keys are"),
        ("namespace_teams: {no: data}", r"Invalid setting namespace_teams\..*: it must be text \(quote it"),
        ("clusters: [{name: a, context:b}]", "Write it as `context: value`, with the space"),
    ],
)
def test_a_key_that_yaml_does_not_read_as_meant_is_explained(tmp_path, text, message):
    (tmp_path / "census.yaml").write_text(text)
    with pytest.raises(ConfigError, match=message):
        load_settings({"config": tmp_path / "census.yaml"})

import logging
from datetime import timedelta
from pathlib import Path

import pytest

from report.errors import ConfigError
from report.settings import Settings
from report.settings.load import load_settings

CONFIG = "cluster: from-file\noutput: file-output\nmanagers: [spark]\ninterval: 1m\n"


@pytest.fixture
def config(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "census.yaml").write_text(text, encoding=encoding, newline="")
        return tmp_path / "census.yaml"

    return write


def test_an_option_beats_a_variable_which_beats_the_file(config, monkeypatch):
    monkeypatch.setenv("CENSUS_CONFIG", str(config(CONFIG)))
    monkeypatch.setenv("CENSUS_CLUSTER", "from-variable")
    monkeypatch.setenv("CENSUS_OUTPUT", "variable-output")
    settings = load_settings({"cluster": "from-option", "output": None})

    assert (settings.cluster, settings.output, settings.managers) == (
        "from-option",
        "variable-output",
        ("spark",),
    )


@pytest.mark.parametrize("value", ["day, week", '["day", "week"]'])
def test_a_list_in_a_variable_is_commas_or_json(monkeypatch, value):
    monkeypatch.setenv("CENSUS_PERIODS", value)

    assert load_settings({}).periods == ("day", "week")


def test_an_empty_variable_is_unset_and_none_is_the_empty_list(monkeypatch):
    monkeypatch.setenv("CENSUS_DATABASE", "")
    monkeypatch.setenv("CENSUS_PERIODS", "none")

    assert (load_settings({}).database, load_settings({}).periods) == ("census.db", ())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_means_the_same(config, encoding):
    settings = load_settings({"config": config(CONFIG.replace("\n", "\r\n"), encoding)})

    assert (settings.cluster, settings.interval) == ("from-file", timedelta(minutes=1))


def test_unquoted_numbers_are_text_where_text_is_meant(config):
    settings = load_settings(
        {"config": config("cluster: 7\nshapes:\n  big:\n    requests: {cpu: 4, memory: 8Gi}\n")}
    )

    assert (settings.cluster, settings.shapes["big"].requests) == ("7", {"cpu": "4", "memory": "8Gi"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("databse: x", r"Unknown setting 'databse' in .*census\.yaml\. Did you mean database\?"),
        ("interval: 5", r"interval in .*census\.yaml: '5' is not a duration; write it like 30s, 5m or 1h"),
        ("time_zone: Berlin", "use a name such as UTC or Europe/Berlin"),
        ("managers: [flink]", "no manager 'flink'; choose from general, "),
        ("periods: [year]", "'day', 'week' or 'month'"),
        ("keep_samples_days: 0", "keep_samples_days"),
        ("spark_run_suffix: '('", "regular expression"),
        ("cluster: a\ncluster: b", "line 2: cluster is given twice"),
        ("- a\n- b", "must hold `setting: value` lines"),
        ("cluster: a\n\toutput: b", "not valid YAML"),
    ],
)
def test_an_invalid_file_is_rejected_with_the_place_and_the_fix(config, text, message):
    with pytest.raises(ConfigError, match=message):
        load_settings({"config": config(text)})


def test_an_invalid_variable_is_named(monkeypatch):
    monkeypatch.setenv("CENSUS_TIMEOUT", "soon")

    with pytest.raises(ConfigError, match="timeout in CENSUS_TIMEOUT"):
        load_settings({})


def test_an_unknown_variable_is_only_a_warning(monkeypatch, caplog):
    monkeypatch.setenv("CENSUS_OUTPUTS", "secret-value")
    monkeypatch.setattr(logging.getLogger("report"), "handlers", [caplog.handler])

    assert load_settings({}).output == "reports"
    assert "CENSUS_OUTPUTS is not a setting and is ignored. Did you mean output?" in caplog.text
    assert "secret-value" not in caplog.text


def test_a_broken_file_does_not_show_its_password(config):
    with pytest.raises(ConfigError) as error:
        load_settings({"config": config('database: "postgresql://me:hunter2@db/census\n')})
    assert "hunter2" not in str(error.value)


def test_every_setting_is_documented():
    docs = " ".join(page.read_text() for page in (Path(__file__).parents[2] / "docs").rglob("*.md"))

    assert [name for name in Settings.model_fields if f"`{name}`" not in docs] == []


def test_anything_nested_in_a_variable_is_json_and_other_text_stays_as_it_is(monkeypatch):
    monkeypatch.setenv("CENSUS_NAMESPACE_TEAMS", '{"etl-*": "data"}')
    monkeypatch.setenv("CENSUS_RATES", '{"core_hour": 0.03, "gib_hour": 0.004}')
    monkeypatch.setenv("CENSUS_COST_WEIGHTS", '{"cpu": 2}')
    monkeypatch.setenv("CENSUS_PRICES", "null")
    monkeypatch.setenv("census_currency", "EUR")
    monkeypatch.setenv("CENSUS_CLUSTER", "null")
    settings = load_settings({})

    assert (settings.namespace_teams, settings.rates[0].core_hour) == ({"etl-*": "data"}, 0.03)
    assert (settings.cost_weights.cpu, settings.prices) == (2, None)
    assert (settings.currency, settings.cluster) == ("EUR", "null")


def test_a_variable_that_is_not_json_is_named_and_not_quoted(monkeypatch):
    monkeypatch.setenv("CENSUS_MAIL_LISTS", "{hunter2")
    with pytest.raises(ConfigError, match=r"^CENSUS_MAIL_LISTS is not valid JSON\. Correct it") as error:
        load_settings({})
    assert "hunter2" not in str(error.value)

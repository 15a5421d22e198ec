import sys

import jinja2
import pytest

from report.template_cache import TemplateCache


class EnvironmentThatCannotCompile(jinja2.Environment):
    def compile(self, *arguments, **options):
        raise AssertionError("The template was compiled again.")


@pytest.fixture(autouse=True)
def allow_bytecode(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)


def render(folder, source="{{ text }}", *, autoescape=True, environment_type=jinja2.Environment):
    options = {"autoescape": autoescape}
    loader = jinja2.DictLoader({"page": source})
    environment = environment_type(loader=loader, bytecode_cache=TemplateCache(folder, options), **options)
    return environment.get_template("page").render(text="<")


def test_a_cached_template_is_not_compiled_again_and_any_user_can_read_it(tmp_path):
    render(tmp_path)
    assert render(tmp_path, environment_type=EnvironmentThatCannotCompile) == "&lt;"
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o644]


def test_the_cache_is_not_used_for_other_text_or_other_options(tmp_path):
    assert render(tmp_path, autoescape=False) == "<"
    assert render(tmp_path) == "&lt;"
    assert render(tmp_path, "{{ text }}!") == "&lt;!"


def test_a_damaged_file_or_a_missing_folder_only_costs_time(tmp_path):
    render(tmp_path)
    [path] = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:20])
    assert render(tmp_path) == render(tmp_path / "absent") == "&lt;"


def test_nothing_is_written_where_python_writes_no_bytecode(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    render(tmp_path)
    assert list(tmp_path.iterdir()) == []

import sys

import jinja2
import pytest

from report.render.html import CompiledTemplates


@pytest.fixture
def rendered(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)

    def render(source, *, autoescape=True, folder=tmp_path):
        cache = CompiledTemplates(f"autoescape={autoescape}")
        cache.directory = str(folder)
        loader = jinja2.DictLoader({"page": source})
        environment = jinja2.Environment(loader=loader, bytecode_cache=cache, autoescape=autoescape)
        return environment.get_template("page").render(text="<")

    return render


def test_a_kept_template_is_not_compiled_again(rendered, tmp_path, monkeypatch):
    rendered("{{ text }}")
    monkeypatch.delattr(jinja2.Environment, "compile")
    assert rendered("{{ text }}") == "&lt;"
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o644]


def test_it_is_not_used_for_other_text_or_other_options(rendered):
    assert rendered("{{ text }}", autoescape=False) == "<"
    assert rendered("{{ text }}") == "&lt;"
    assert rendered("{{ text }}!") == "&lt;!"


def test_a_damaged_file_or_a_missing_folder_only_costs_time(rendered, tmp_path):
    rendered("{{ text }}")
    [path] = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:20])
    assert rendered("{{ text }}") == rendered("{{ text }}", folder=tmp_path / "absent") == "&lt;"


def test_nothing_is_written_where_python_writes_no_bytecode(rendered, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    rendered("{{ text }}")
    assert list(tmp_path.iterdir()) == []

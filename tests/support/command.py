"""Running `kube-census` in this process, and reading what it wrote."""

import csv
import io
import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from report.cli import main
from tests.support.builders import listing, minutes, stamp


@dataclass
class Result:
    status: int
    out: str
    logs: list

    def messages(self, level=None):
        return [line["message"] for line in self.logs if level in (None, line["level"])]

    @property
    def error(self):
        """A failure is one line."""
        [message] = self.messages("error")
        return message

    @property
    def json(self):
        return json.loads(self.out)


class Command:
    def __init__(self, capture):
        self._capture = capture

    def __call__(self, *arguments):
        status = main([str(argument) for argument in arguments])
        out, err = self._capture.readouterr()
        return Result(status, out, [json.loads(line) for line in err.splitlines()])

    def dump(self, objects, name="dump.json"):
        Path(name).write_text(json.dumps(listing(objects)))
        return name

    def run_at(self, minute, objects, *arguments):
        """`run` on a whole cluster, so many minutes after noon on 2 March."""
        return self(
            "run", "--from-file", self.dump(objects), "--complete", "--at", stamp(minutes(minute)), *arguments
        )


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """The working directory is an empty folder."""
    monkeypatch.chdir(tmp_path)
    return Command(capsys)


def config(**settings):
    """Write a config file, and return the options that name it."""
    Path("census.yaml").write_text(json.dumps(settings))
    return "--config", "census.yaml"


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def csv_file(path, key=None):
    """Its rows, by the `key` column if one is named."""
    rows = rows_of(Path(path).read_bytes().decode())
    return {row[key]: row for row in rows} if key else rows


def json_file(path):
    return json.loads(Path(path).read_text())


def files_under(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }

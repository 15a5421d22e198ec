"""From the paths that a user gives to the parts of each file, in JSON or YAML."""

import io
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from report.cluster.dump_json import json_parts
from report.cluster.dump_parts import Part
from report.cluster.dump_text import DumpText
from report.errors import ConfigError, DumpError

STDIN = "-"

_DUMP_NAME = re.compile(r"[^.].*\.(json|jsonl|ndjson|yaml|yml)(\.gz)?", re.IGNORECASE)
_JSON_START = re.compile(r'\s*((\[\s*)?\{\s*["}]|//|/\*)')
_SCRIPT_COMMENT = re.compile(r"(^|[\s,{\[])(//|/\*)")


def find_files(paths: Sequence[str]) -> list[str]:
    """A folder stands for the JSON and YAML files in and below it, hidden ones aside."""
    files = []
    for path in paths:
        with _explained(path):
            if path != STDIN and not (path and Path(path).exists()):
                raise ConfigError(f"{path}: there is no such file or folder. Correct the path.")
            found = list(_files_below(path)) if path != STDIN and Path(path).is_dir() else [path]
        if not found:
            raise DumpError(f"{path}: the folder has no .json or .yaml file. Name the dump's own file.")
        files += found
    return list(dict.fromkeys(files))


def saved_at(file: str) -> datetime:
    is_saved = file != STDIN and Path(file).is_file()
    moment = datetime.fromtimestamp(Path(file).stat().st_mtime, UTC) if is_saved else datetime.now(UTC)
    return moment.replace(microsecond=0)


@contextmanager
def open_dump(file: str) -> Iterator[DumpText]:
    if file == STDIN:
        yield DumpText(sys.stdin.buffer, "standard input")
        return
    with _explained(file), Path(file).open("rb") as stream:
        yield DumpText(stream, file)


def parts_of(text: DumpText) -> Iterator[Part]:
    """The content decides the format, not the name."""
    start, is_all = text.peek()
    if not _JSON_START.match(start):
        return _yaml_parts(text)
    if not is_all:
        return json_parts(text)
    try:
        return iter(list(json_parts(text)))
    except DumpError as json_error:
        # YAML in flow style can start like JSON. It would take a /* comment */ for part of a key, though.
        if _SCRIPT_COMMENT.search(start):
            raise
        try:
            return iter(list(_yaml_parts(DumpText(io.BytesIO(start.encode()), text.name))))
        except DumpError:
            raise json_error from None


def _yaml_parts(text: DumpText) -> Iterator[Part]:
    from report.cluster.dump_yaml import yaml_parts

    return yaml_parts(text)


def _files_below(folder: str) -> Iterator[str]:
    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (str(Path(parent, name)) for name in sorted(names) if _DUMP_NAME.fullmatch(name))


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        place = error.filename or path
        raise DumpError(f"{place}: {error.strerror}. Check its permissions and the disk.") from None

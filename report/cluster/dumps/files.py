"""The text of a dump, piece by piece, however it was packed, encoded and saved.

From the paths that a user gives to the parts of each file, in JSON or YAML.
"""

import codecs
import gzip
import io
import json
import os
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

from report.cluster.decoding import MAX_DUMP_SIZE, MAX_GZIP_GROWTH, MAX_OBJECT_SIZE, MIB
from report.errors import ConfigError, DumpError, first_line

PIECE_SIZE = MIB
SAVE_AGAIN = "Save it again with `kubectl get nodes,pods,namespaces,resourcequotas -A -o json`"

# What `kubectl cluster-info dump` prints around each container's log. A log may lack its last line break.
_LOG_START = re.compile(r"^==== START (logs for [^\n]* ====)$", re.MULTILINE)


class DumpText:
    """Lines keep their numbers, so that an error can say where it is."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self.name = name
        self._pieces = self._without_logs(self._decoded(stream))
        self._ahead: list[str] = []
        self._since_object = 0

    def error(self, cause: str, *, line: int | None = None, hint: str = SAVE_AGAIN) -> DumpError:
        place = f"{self.name}, line {line}" if line else self.name
        return DumpError(f"{place}: {cause}. {hint}.")

    def peek(self) -> tuple[str, bool]:
        """The first piece, and whether that is all. Call it once, before `read`."""
        self._ahead = [next(self._pieces, ""), next(self._pieces, "")]
        return self._ahead[0], not self._ahead[1]

    def read(self, _size: int = -1) -> str:
        """The next piece; empty at the end."""
        if self._since_object > MAX_OBJECT_SIZE + PIECE_SIZE:
            raise self.too_large()
        piece = self._ahead.pop(0) if self._ahead else next(self._pieces, "")
        self._since_object += len(piece)
        return piece

    def object_ended(self) -> None:
        self._since_object = 0

    def too_large(self, line: int | None = None) -> DumpError:
        return self.error(f"one object is larger than {MAX_OBJECT_SIZE // MIB} MiB", line=line)

    def _decoded(self, stream: IO[bytes]) -> Iterator[str]:
        size = 0
        try:
            head, content = _peeked(stream)
            stored = content.raw
            if head.startswith(b"\x1f\x8b"):
                head, content = _peeked(gzip.GzipFile(fileobj=content))
            encoding = codecs.lookup(json.detect_encoding(head)).name
            text = io.TextIOWrapper(content, encoding=encoding, errors="replace")
            while piece := text.read(PIECE_SIZE):
                piece += text.readline(PIECE_SIZE)  # So that a log's marker is not split.
                if (size := size + len(piece)) > MAX_DUMP_SIZE:
                    cause = f"it is larger than {MAX_DUMP_SIZE // MIB:,} MiB when unpacked"
                    raise self.error(cause, hint="Save only the kinds that are read, or split it")
                if size > max(2 * MAX_OBJECT_SIZE, MAX_GZIP_GROWTH * stored.bytes_read):
                    cause = f"it unpacks to more than {MAX_GZIP_GROWTH} times its size"
                    raise self.error(cause, hint="If it really is a dump, unpack it first")
                # Files that were joined keep their byte-order marks.
                yield piece.replace("\ufeff", "")
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise self.error("the gzip data is cut off or damaged", hint="Copy or save it again") from None
        except OSError as error:
            raise self.error(
                error.strerror or first_line(error), hint="Check the file and its disk"
            ) from None

    def _without_logs(self, pieces: Iterator[str]) -> Iterator[str]:
        logs = _LogFilter()
        for piece in pieces:
            if logs.end_marker or "==== START " in piece:
                piece = logs.blank(piece)
                self.object_ended()
            if piece:
                yield piece
        if logs.end_marker:
            raise self.error("it is cut off inside a container's log")


class _LogFilter:
    """Leaves only the line breaks of each container's log."""

    def __init__(self) -> None:
        self.end_marker = ""  # Set while inside a log.
        self._tail = ""  # Of the last piece, in case the marker began there.

    def blank(self, piece: str) -> str:
        piece, self._tail = self._tail + piece, ""
        kept: list[str] = []
        position = 0
        while True:
            if self.end_marker:
                if (end := piece.find(self.end_marker, position)) < 0:
                    self._tail = piece[position:][-len(self.end_marker) :].rpartition("\n")[2]
                    return "".join(kept) + "\n" * piece.count("\n", position)
                kept.append("\n" * piece.count("\n", position, end))
                position, self.end_marker = end + len(self.end_marker), ""
            if not (start := _LOG_START.search(piece, position)):
                return "".join(kept) + piece[position:]
            kept.append(piece[position : start.start()])
            position, self.end_marker = start.end(), f"==== END {start[1]}"


class _Rewound(io.RawIOBase):
    """A stream with its first bytes put back; a pipe cannot seek."""

    def __init__(self, head: bytes, rest: IO[bytes] | gzip.GzipFile) -> None:
        self._head, self._rest = io.BytesIO(head), rest
        self.bytes_read = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        self.bytes_read += len(data)
        return len(data)


def _peeked(stream: IO[bytes] | gzip.GzipFile) -> tuple[bytes, "io.BufferedReader[_Rewound]"]:
    head = stream.read(4)
    return head, io.BufferedReader(_Rewound(head, stream))


STDIN = "-"

_DUMP_NAME = re.compile(r"[^.].*\.(json|jsonl|ndjson|yaml|yml)(\.gz)?", re.IGNORECASE)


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

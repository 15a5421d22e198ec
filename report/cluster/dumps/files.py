"""Find dump files, and read each as text in chunks, whatever its compression and encoding."""

import gzip
import io
import json
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import IO, Any

from report.cluster.decoding import MAX_OBJECTS, MIB
from report.errors import ConfigError, DumpError, first_line

STDIN = "-"
MAX_GZIP_RATIO = 500  # Text up to twice `max_object_size` is exempt. gzip itself cannot exceed about 1,030.

_SAVE_AGAIN = "Save it again with `kubectl get nodes,pods,namespaces,resourcequotas -A -o json`"
_SAVE_LESS = "Save only the kinds that are read, or split it"
_DECOMPRESS = "If it really is a dump, decompress it first"
GZIP_MAGIC = b"\x1f\x8b"
_DUMP_NAME = re.compile(r"[^.].*\.(json|jsonl|ndjson|yaml|yml)(\.gz)?", re.IGNORECASE)
# `kubectl cluster-info dump` prints this before each container's log, and a matching END line after it.
_LOG_START = re.compile(r"^==== START (logs for [^\n]* ====)$", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class DumpLimits:
    """How much of a dump is read at a time, and how much is accepted. Sizes are in characters of text."""

    chunk_size: int = MIB
    max_file_size: int = 8192 * MIB  # 150,000 pods take about 2 GiB in kubectl's JSON.
    max_object_size: int = 8 * MIB  # etcd stores at most 1.5 MiB.
    max_objects: int = MAX_OBJECTS
    max_archive_files: int = 100_000

    def find_excess(self, size: int, *, compressed_size: int) -> str | None:
        """Return why content that has reached this size is refused, or None if it is within the limits."""
        if size > self.max_file_size:
            return f"it is larger than {self.max_file_size // MIB:,} MiB when decompressed"
        if size > max(2 * self.max_object_size, MAX_GZIP_RATIO * compressed_size):
            return f"it decompresses to more than {MAX_GZIP_RATIO} times its size"
        return None


DEFAULT_LIMITS = DumpLimits()


class DumpText:
    """The text of one dump, without container logs. Lines keep their numbers, so that errors can name them.

    `default_hint` says what to do about an error that has no better hint. `on_text` receives each chunk's size.
    """

    def __init__(
        self,
        stream: IO[bytes],
        name: str,
        *,
        limits: DumpLimits,
        default_hint: str = _SAVE_AGAIN,
        on_text: Callable[[int], None] = lambda _size: None,
    ) -> None:
        self.name, self.limits, self.default_hint = name, limits, default_hint
        self.start: str | None = None  # The first chunk, once that has been read.
        self._on_text = on_text
        self._chunks = self._skip_logs(self._decode(stream))
        self._peeked: list[str] = []
        self._object_size = 0

    def peek(self) -> tuple[str, bool]:
        """Return the first chunk, and whether it is the only one. Call this once, before `read`."""
        self.start = next(self._chunks, "")
        self._peeked = [self.start, next(self._chunks, "")]
        return self._peeked[0], not self._peeked[1]

    def read(self, _size: int = -1) -> str:
        """Return the next chunk, or "" at the end. The YAML parser passes a size, which is ignored."""
        if self._object_size > self.limits.max_object_size + self.limits.chunk_size:
            raise self.error(f"one object is larger than {self.limits.max_object_size // MIB} MiB")
        chunk = self._peeked.pop(0) if self._peeked else next(self._chunks, "")
        self._object_size += len(chunk)
        return chunk

    def end_object(self) -> None:
        """Note that an object has ended, so that further text counts toward the size of the next."""
        self._object_size = 0

    def error(self, cause: str, *, line: int | None = None, hint: str | None = None) -> DumpError:
        """Return an error that names this file, and the line if it is known."""
        location = f"{self.name}, line {line}" if line else self.name
        return DumpError(f"{location}: {cause}. {hint or self.default_hint}.")

    def _decode(self, stream: IO[bytes]) -> Iterator[str]:
        limits, source, size = self.limits, CountingReader(stream), 0
        try:
            text = _open_text(source)
            while chunk := text.read(limits.chunk_size):
                chunk += text.readline(limits.chunk_size)  # This keeps a log's marker in one chunk.
                size += len(chunk)
                self._on_text(len(chunk))
                if cause := limits.find_excess(size, compressed_size=source.bytes_read):
                    is_too_large = size > limits.max_file_size
                    raise self.error(cause, hint=_SAVE_LESS if is_too_large else _DECOMPRESS)
                yield chunk.replace("\ufeff", "")  # Files that were concatenated keep their byte-order marks.
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise self.error("the gzip data is cut off or damaged", hint="Copy or save it again") from None
        except OSError as error:
            cause = error.strerror or first_line(error)
            raise self.error(cause, hint="Check the file and its disk") from None

    def _skip_logs(self, chunks: Iterator[str]) -> Iterator[str]:
        log_filter = _LogFilter()
        for chunk in chunks:
            if log_filter.end_marker or "==== START " in chunk:
                chunk = log_filter.blank_logs(chunk)
                self.end_object()
            if chunk:
                yield chunk
        if log_filter.end_marker:
            raise self.error("it is cut off inside a container's log")


@dataclass(frozen=True)
class DumpFile:
    """An open file. `found_at` is its path if it was found in a folder or an archive, and not named by the user."""

    text: DumpText
    saved_at: datetime
    found_at: PurePosixPath | None


def is_dump_name(name: str) -> bool:
    """Return whether a file in a folder or an archive is read, going by its name."""
    return bool(_DUMP_NAME.fullmatch(name))


def find_files(paths: Sequence[str]) -> list[str]:
    """Return the files to read. A folder stands for the JSON and YAML files below it, except hidden ones."""
    files = []
    for path in paths:
        with _file_errors(path):
            if path != STDIN and not (path and Path(path).exists()):
                raise ConfigError(f"{path}: there is no such file or folder. Correct the path.")
            matches = list(_walk_folder(path)) if path != STDIN and Path(path).is_dir() else [path]
        if not matches:
            raise DumpError(f"{path}: the folder has no .json or .yaml file. Name the dump's own file.")
        files += matches
    return list(dict.fromkeys(files))


def saved_at(file: str) -> datetime:
    """Return a file's modification time in whole seconds, or the current time for a pipe."""
    is_regular_file = file != STDIN and Path(file).is_file()
    time = datetime.fromtimestamp(Path(file).stat().st_mtime, UTC) if is_regular_file else datetime.now(UTC)
    return time.replace(microsecond=0)


@contextmanager
def open_bytes(file: str) -> Iterator[tuple[io.BufferedReader, str]]:
    """Open a file or standard input, and yield it with its name for messages."""
    if file == STDIN:
        yield io.BufferedReader(CountingReader(sys.stdin.buffer)), "standard input"
        return
    with _file_errors(file), Path(file).open("rb") as stream:
        yield stream, file


@contextmanager
def open_dump(file: str, *, default_hint: str) -> Iterator[DumpText]:
    """Open a file or standard input as text."""
    with open_bytes(file) as (stream, name):
        yield DumpText(stream, name, limits=DEFAULT_LIMITS, default_hint=default_hint)


class CountingReader(io.RawIOBase):
    """Counts the bytes that are read from a stream, because a pipe cannot tell its position."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.bytes_read = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        self.bytes_read += len(data)
        return len(data)


class _LogFilter:
    """Reduces each container's log to its line breaks, across chunks."""

    def __init__(self) -> None:
        self.end_marker = ""  # This is set while inside a log. The marker may start in the middle of a line.
        self._tail = ""  # The end of the previous chunk, in case the marker started there.

    def blank_logs(self, chunk: str) -> str:
        chunk, self._tail = self._tail + chunk, ""
        output: list[str] = []
        position = 0
        while True:
            if self.end_marker:
                if (end := chunk.find(self.end_marker, position)) < 0:
                    self._tail = chunk[position:][-len(self.end_marker) :].rpartition("\n")[2]
                    return "".join(output) + "\n" * chunk.count("\n", position)
                output.append("\n" * chunk.count("\n", position, end))
                position, self.end_marker = end + len(self.end_marker), ""
            if not (start := _LOG_START.search(chunk, position)):
                return "".join(output) + chunk[position:]
            output.append(chunk[position : start.start()])
            position, self.end_marker = start.end(), f"==== END {start[1]}"


def _open_text(source: io.RawIOBase) -> io.TextIOWrapper:
    """Detect gzip and the encoding from the first bytes, and return the decoded stream."""
    content: io.BufferedReader[Any] = io.BufferedReader(source)
    if content.peek(2).startswith(GZIP_MAGIC):
        content = io.BufferedReader(gzip.GzipFile(fileobj=content))
    encoding = json.detect_encoding(content.peek(4)[:4])  # This is what `json.loads` applies to bytes.
    return io.TextIOWrapper(content, encoding=encoding, errors="replace")


def _walk_folder(folder: str) -> Iterator[str]:
    def reraise(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=reraise):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (str(Path(parent, name)) for name in sorted(names) if is_dump_name(name))


@contextmanager
def _file_errors(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        file = error.filename or path
        raise DumpError(f"{file}: {error.strerror}. Check its permissions and the disk.") from None

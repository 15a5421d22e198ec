"""Read some columns of a bill's file, in batches, from CSV, gzip, zip or Parquet.

A damaged file raises a ValueError with the cause. Memory does not grow with the size of a file.
"""

import csv
import errno
import io
import json
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from gzip import BadGzipFile
from itertools import chain, islice
from operator import itemgetter
from typing import IO, Any, NamedTuple

from isal import igzip, igzip_lib

from report.errors import BillError, first_line

_CUT_SHORT = "Copy it again, or wait for the next delivery"
_PARQUET = b"PAR1"  # A Parquet file starts and ends with this.
_BATCH_ROWS = 4096
_MAX_TITLE_ROWS = 10
_MAX_LINE_CHARACTERS = 2**20
_SURE_HEADINGS = re.compile(r"usage_?start_?date|charge_?period_?start", re.IGNORECASE)

Cells = Sequence[str | None]
# Given a file's headings, this returns the index of each column to read, or None for one that it lacks.
ChooseColumns = Callable[[Sequence[str]], Sequence[int | None]]


class Batch(NamedTuple):
    rows: Sequence[Cells]
    position: int  # Reading can be resumed from here, after these rows.


def read_batches(file: IO[bytes], choose_columns: ChooseColumns, position: int = 0) -> Iterator[Batch]:
    """Yield the rows after `position`. The first bytes tell the kind of file, whatever its name."""
    try:
        with ExitStack() as stack:
            stream = io.BufferedReader(file)  # type: ignore[type-var]
            signature = stream.peek(4)[:4]
            if signature == _PARQUET:
                yield from _read_parquet(stack.enter_context(_on_disk(stream)), choose_columns, position)
                return
            if signature.startswith(b"\x1f\x8b"):
                stream = io.BufferedReader(igzip.open(stream, "rb"))  # type: ignore[no-untyped-call]
            elif signature.startswith(b"PK"):
                archive = zipfile.ZipFile(stack.enter_context(_on_disk(stream)))
                stream = io.BufferedReader(archive.open(_only_member(archive)))  # type: ignore[type-var]
            yield from _read_csv(stream, choose_columns, position)
    except (EOFError, BadGzipFile, zipfile.BadZipFile, zlib.error, igzip_lib.IsalError):  # type: ignore[misc]
        raise ValueError(f"it is cut short or damaged. {_CUT_SHORT}") from None


@contextmanager
def _on_disk(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """Parquet and zip have their index at the end, so a download must go to the disk first."""
    if stream.seekable():
        yield stream
        return
    with tempfile.NamedTemporaryFile(prefix="kube-census-") as copy:
        try:
            shutil.copyfileobj(stream, copy)
            copy.seek(0)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            raise BillError(
                "A file of the bill does not fit on the temporary disk. Give it more space."
            ) from None
        yield copy


def _only_member(archive: zipfile.ZipFile) -> str:
    names = [name for name in archive.namelist() if name.endswith(".csv") and not name.startswith("__MACOSX")]
    if len(names) != 1:
        raise ValueError(
            "it is a workbook, or a zip without exactly one CSV file. Give the file that AWS delivered"
        )
    return names[0]


def _read_csv(
    stream: "io.BufferedReader[Any]", choose_columns: ChooseColumns, position: int
) -> Iterator[Batch]:
    encoding = json.detect_encoding(stream.peek(4)[:4])
    text = io.TextIOWrapper(stream, encoding=encoding, errors="replace", newline="")
    lines = iter(lambda: text.readline(_MAX_LINE_CHARACTERS), "")
    first_lines = list(islice(lines, _MAX_TITLE_ROWS))
    if not first_lines:
        return  # An export that is overwritten empties the files that it no longer needs.
    titles = next((index for index, line in enumerate(first_lines) if _SURE_HEADINGS.search(line)), 0)
    delimiter = max(",;\t|", key=first_lines[titles].count)
    position = max(position, titles + 1)
    reader = csv.reader(
        islice(chain(first_lines, lines), position, None),
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
    )
    try:
        headings = next(csv.reader([first_lines[titles]], delimiter=delimiter))
        pick = itemgetter(*(-1 if index is None else index for index in choose_columns(headings)))
        rows = []
        for row in reader:
            if len(row) == len(headings):
                row.append("")  # This stands in for the columns that the file lacks.
                rows.append(pick(row))
            elif any(cell.strip(" \x1a") for cell in row):
                raise csv.Error(f"{len(row)} values under {len(headings)} headings")
            if len(rows) == _BATCH_ROWS:
                yield Batch(rows, position + reader.line_num)
                rows = []
    except csv.Error as error:
        line = position + reader.line_num
        raise ValueError(f"it is cut short or damaged at line {line:,} ({error}). {_CUT_SHORT}") from None
    yield Batch(rows, position + reader.line_num)


def _read_parquet(file: IO[bytes], choose_columns: ChooseColumns, position: int) -> Iterator[Batch]:
    from arro3.core import DataType  # Only Parquet needs these 30 MB.
    from arro3.io import read_parquet

    file.seek(-len(_PARQUET), io.SEEK_END)
    if file.read() != _PARQUET:
        raise EOFError
    with _parquet_errors():
        reader = read_parquet(file.name, batch_size=_BATCH_ROWS)
    indexes = choose_columns(reader.schema.names)
    done = 0
    with _parquet_errors():
        for batch in reader:
            done += batch.num_rows
            if done > position:
                nulls = [None] * batch.num_rows
                columns = (
                    nulls if index is None else batch.column(index).cast(DataType.string()).to_pylist()
                    for index in indexes
                )
                yield Batch(list(zip(*columns, strict=True)), done)


@contextmanager
def _parquet_errors() -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # The library has no error type of its own, and a damaged index makes it panic, with a type that has no import.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise ValueError(f"it is cut short or damaged ({first_line(error, 100)}). {_CUT_SHORT}") from None

"""Read the dump files in a tar archive as one stream. Nothing is extracted, and no link is followed."""

import gzip
import io
import tarfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import IO, Any

from report.cluster.decoding import MIB
from report.cluster.dumps.files import (
    GZIP_MAGIC,
    CountingReader,
    DumpFile,
    DumpLimits,
    DumpText,
    is_dump_name,
)
from report.errors import DumpError
from report.formatting import escape_unprintable

_TAR_MAGIC, _TAR_MAGIC_OFFSET = b"ustar", 257
_EXTRACT = "If it really is a bundle, extract it and give its folder"


class ArchiveError(DumpError):
    """The archive as a whole cannot be read, whichever of its files was being read at the time."""


def is_archive(stream: io.BufferedReader) -> bool:
    """Return whether a stream is a tar archive, plain or in gzip, without consuming any of it."""
    head = stream.peek(tarfile.BLOCKSIZE)
    if head.startswith(GZIP_MAGIC):
        with suppress(zlib.error):
            head = zlib.decompressobj(wbits=16 + zlib.MAX_WBITS).decompress(head, tarfile.BLOCKSIZE)
    return head.startswith(_TAR_MAGIC, _TAR_MAGIC_OFFSET) and b"\0" in head[:_TAR_MAGIC_OFFSET]


class Archive:
    """A tar archive. The limits on a dump file apply to all of its content together."""

    def __init__(self, stream: io.BufferedReader, name: str, saved_at: datetime, limits: DumpLimits) -> None:
        self._name, self._saved_at, self._limits = name, saved_at, limits
        self._source = CountingReader(stream)
        is_gzip = stream.peek(len(GZIP_MAGIC)).startswith(GZIP_MAGIC)
        self._tar_stream = gzip.GzipFile(fileobj=self._source) if is_gzip else self._source
        self._tar_size = self._text_size = 0
        self._padding_start = 0  # Every byte from here to `_tar_size` is zero.

    def read_files(self, consume: Callable[[DumpFile], None]) -> None:
        """Pass each JSON or YAML file to `consume`, and then make sure that none was lost."""
        stream: Any = self  # In stream mode, tarfile needs only `read`.
        try:
            with tarfile.open(fileobj=stream, mode="r|") as tar:
                for count, member in enumerate(tar, start=1):
                    self._check_member(member, count)
                    path = PurePosixPath(member.name)
                    if member.isfile() and _is_dump_path(path) and (content := tar.extractfile(member)):
                        consume(self._as_dump_file(member, content))
                end = tar.offset
        except (tarfile.TarError, RecursionError):
            raise self._damage_error() from None
        # tarfile takes a cut or a damaged header for the end. A real end is followed by zeros only.
        while self.read(MIB):
            pass
        if self._padding_start > end or self._tar_size < end + tarfile.BLOCKSIZE:
            raise self._damage_error()

    def read(self, size: int) -> bytes:
        """Return the next bytes of the decompressed archive."""
        try:
            data = self._tar_stream.read(size) or b""
        except (EOFError, zlib.error, OSError):
            raise self._damage_error() from None
        if content := data.rstrip(b"\0"):
            self._padding_start = self._tar_size + len(content)
        self._tar_size += len(data)
        self._check_size(self._tar_size)
        return data

    def _as_dump_file(self, member: tarfile.TarInfo, content: IO[bytes]) -> DumpFile:
        name = f"{self._name}: {escape_unprintable(member.name)}"
        text = DumpText(content, name, limits=self._limits, on_text=self._count_text)
        # Some tools write no times, and no file can be newer than the archive that holds it.
        has_time = 0 < member.mtime < self._saved_at.timestamp()
        saved_at = datetime.fromtimestamp(int(member.mtime), UTC) if has_time else self._saved_at
        return DumpFile(text, saved_at, found_at=PurePosixPath(member.name))

    def _check_member(self, member: tarfile.TarInfo, count: int) -> None:
        if count > self._limits.max_archive_files:
            cause = f"it has more than {self._limits.max_archive_files:,} files"
            raise ArchiveError(f"{self._name}: {cause}. {_EXTRACT}.")
        if member.size > self._limits.max_file_size:
            self._check_size(member.size)

    def _count_text(self, size: int) -> None:
        """Count the text of the files too, since each may be compressed once more."""
        self._text_size += size
        self._check_size(self._text_size)

    def _check_size(self, size: int) -> None:
        if cause := self._limits.find_excess(size, compressed_size=self._source.bytes_read):
            raise ArchiveError(f"{self._name}: {cause}. {_EXTRACT}.")

    def _damage_error(self) -> ArchiveError:
        return ArchiveError(f"{self._name}: the archive is cut off or damaged. Copy or save it again.")


def _is_dump_path(path: PurePosixPath) -> bool:
    is_hidden = any(part.startswith(".") and part != ".." for part in path.parts)
    return is_dump_name(path.name) and not is_hidden

"""The body of an answer as it came, and unpacked."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from report import zipping
from report.cluster.limits import MIB

_GZIP = 16 + zipping.MAX_WBITS
_PIECE = 8 * MIB
_MAX_MEMBERS = 100  # Servers send one. Each costs a copy of all that follows it.


@dataclass(frozen=True)
class CompressedBody:
    content: bytes
    is_gzip: bool

    def start(self, length: int) -> bytes:
        """As much of the unpacked start as can be made out; the content may be a part."""
        try:
            return (
                zipping.decompressobj(_GZIP).decompress(self.content, length)
                if self.is_gzip
                else self.content[:length]
            )
        except zipping.ZipError:
            return b""

    def unpacked(self, most: int) -> bytes:
        """Stops soon after `most` bytes. Raises ValueError for content that is broken or cut off."""
        if not self.is_gzip:
            return self.content
        pieces = self._pieces()
        first = next(pieces)
        if (second := next(pieces, None)) is None:
            return first
        body = io.BytesIO()  # Joining a list would hold a large answer twice.
        for piece in chain((first, second), pieces):
            if body.write(piece) and body.tell() > most:
                break
        return body.getvalue()

    def _pieces(self) -> Iterator[bytes]:
        unpacker, rest = zipping.decompressobj(_GZIP), self.content
        members = 1
        while rest or not unpacker.eof:
            if unpacker.eof:  # A further gzip member follows.
                if (members := members + 1) > _MAX_MEMBERS:
                    raise ValueError("too many members")
                unpacker = zipping.decompressobj(_GZIP)
            try:
                piece = unpacker.decompress(rest, _PIECE)
            except zipping.ZipError:
                raise ValueError("not gzip") from None
            if not (piece or unpacker.eof):
                raise ValueError("cut off")
            yield piece
            rest = unpacker.unused_data if unpacker.eof else unpacker.unconsumed_tail

"""zlib's interface from ISA-L, which is some three times as fast as the standard library's."""

from typing import cast

from isal import isal_zlib
from isal.isal_zlib import MAX_WBITS, compressobj, decompress, decompressobj

__all__ = ["MAX_WBITS", "ZipError", "compressobj", "decompress", "decompressobj"]

ZipError = cast(type[Exception], isal_zlib.error)  # Its stub has it as an instance.

"""Keep compiled Jinja templates beside Python's own bytecode."""

import sys
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import jinja2
from jinja2.bccache import Bucket


class TemplateCache(jinja2.FileSystemBytecodeCache):
    """Keeps compiled templates on disk, because compiling takes as long as rendering. A failure only costs time."""

    def __init__(self, folder: Path, options: dict[str, Any]) -> None:
        # Jinja notices a change of the template or of Python, but not one of its own version or options.
        variant = zlib.crc32(f"{jinja2.__version__} {options}".encode())
        super().__init__(str(folder), f"template-%s-{variant:x}.jinja")

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(Exception):  # A damaged file can raise anything.
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        if not sys.dont_write_bytecode:
            with suppress(OSError):
                super().dump_bytecode(bucket)
                # The image is built by one user and run by another.
                Path(self.directory, self.pattern % bucket.key).chmod(0o644)

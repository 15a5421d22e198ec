"""Compiled templates, kept beside Python's own bytecode and on its terms. Compiling takes as long as rendering."""

import sys
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket, FileSystemBytecodeCache


class CompiledTemplates(FileSystemBytecodeCache):
    """Jinja2 checks the template's text and the Python version. `options` stands for all else that counts."""

    def __init__(self, options: str) -> None:
        self._options = f"{jinja2.__version__} {options}"
        super().__init__(str(Path(cache_from_source(__file__)).parent), "template-%s.jinja")

    def get_cache_key(self, name: str, filename: str | None = None) -> str:
        """Without the file's path, since a package is built in one place and run in another."""
        return super().get_cache_key(f"{name} {sys.implementation.cache_tag} {self._options}")

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(Exception):  # A damaged file can raise anything; the template is then compiled.
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        if not sys.dont_write_bytecode:
            with suppress(OSError):
                super().dump_bytecode(bucket)
                # An image is built by one user and run by another.
                Path(self.directory, self.pattern % bucket.key).chmod(0o644)

"""Where reports go. Each file is replaced atomically, in the order given."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, Protocol

from report.aws import s3_client, s3_errors, split_url
from report.errors import ConfigError, DeliveryError

Files = Iterable[tuple[str, bytes]]
CONTENT_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".csv": "text/csv; charset=utf-8",
    ".json": "application/json",
}


class Storage(Protocol):
    def publish(self, folder: str, files: Files) -> None: ...

    def read(self, path: str) -> bytes | None:
        """None if there is no such file."""

    def address(self, path: str) -> str: ...


def open_storage(output: str) -> Storage:
    if output.startswith("s3://"):
        return Bucket(*split_url(output))
    if "://" in output or output.startswith("s3:"):
        raise ConfigError("The output must be a folder or s3://bucket/prefix. Correct --output.")
    root = Path(output).expanduser().absolute()
    if any(os.path.isfile(path) for path in (root, *root.parents)):  # noqa: PTH113 - this one never raises
        raise ConfigError(f"The output {output} is a file, or inside one. Give --output a folder.")
    return Folder(root)


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root

    def publish(self, folder: str, files: Files) -> None:
        """All are written before any is replaced, so a full disk leaves the last report whole."""
        target = self.root / folder
        try:
            target.mkdir(parents=True, exist_ok=True)
            with _only_writer(target):
                try:
                    drafts = [(_draft(target / name, content), target / name) for name, content in files]
                    for draft, path in drafts:
                        draft.replace(path)
                finally:
                    for leftover in target.glob(".*.draft"):  # A killed run's too.
                        leftover.unlink()
        except OSError as error:
            raise DeliveryError(
                f"Cannot write the report to {target}: {error.strerror}. Mend that or change --output."
            ) from None

    def read(self, path: str) -> bytes | None:
        try:
            return (self.root / path).read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise DeliveryError(f"Cannot read {self.address(path)}: {error.strerror}.") from None

    def address(self, path: str) -> str:
        return str(self.root / path)


def _draft(path: Path, content: bytes) -> Path:
    draft = path.with_name(f".{path.name}.draft")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    return draft


@contextmanager
def _only_writer(folder: Path) -> Iterator[None]:
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # Some network file systems cannot lock a folder.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


class Bucket:
    def __init__(self, name: str, prefix: str) -> None:
        self.name = name
        self.prefix = prefix

    @cached_property
    def client(self) -> Any:
        return s3_client()

    def publish(self, folder: str, files: Files) -> None:
        for name, content in files:
            path = f"{folder}/{name}"
            with s3_errors(DeliveryError, f"write {self.address(path)}"):
                self.client.put_object(
                    Bucket=self.name,
                    Key=self.key(path),
                    Body=content,
                    ContentType=CONTENT_TYPES[PurePosixPath(name).suffix],
                    CacheControl="no-cache",
                )

    def read(self, path: str) -> bytes | None:
        with s3_errors(DeliveryError, f"read {self.address(path)}"):
            try:
                return bytes(self.client.get_object(Bucket=self.name, Key=self.key(path))["Body"].read())
            except self.client.exceptions.NoSuchKey:
                return None

    def presigned(self, path: str, seconds: int) -> str:
        """It ends sooner if the credentials that sign it do."""
        with s3_errors(DeliveryError, f"sign a link to {self.address(path)}"):
            target = {"Bucket": self.name, "Key": self.key(path)}
            return str(self.client.generate_presigned_url("get_object", Params=target, ExpiresIn=seconds))

    def key(self, path: str) -> str:
        return f"{self.prefix}/{path}" if self.prefix else path

    def address(self, path: str) -> str:
        return f"s3://{self.name}/{self.key(path)}"

"""The output, which is a folder or a bucket. Each file is replaced atomically."""

import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, Protocol
from urllib.parse import quote

from report.aws import s3_client, s3_errors, split_url
from report.errors import ConfigError, DeliveryError
from report.navigation import download_name

File = tuple[str, bytes]  # A name and its content.
CONTENT_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".csv": "text/csv; charset=utf-8",
    ".json": "application/json",
}


class Storage(Protocol):
    """Where reports are published. Paths are relative to the output's root."""

    def publish(self, folder: str, files: Iterable[File]) -> None:
        """Write the files into the folder, in the given order."""

    def read(self, path: str) -> bytes | None:
        """Return a file's content, or None if there is no such file."""

    def find(self, folder: str, name: str) -> dict[str, str]:
        """Return each folder at or under this one that has such a file, with a stamp that changes with that file."""

    def move(self, folder: str, target: str) -> None:
        """Move a folder, with all that is in it, to a path that is free."""

    def address(self, path: str) -> str:
        """Return the full path or S3 URL, for a person to read."""


def open_storage(output: str) -> Storage:
    """Return the storage that the setting `output` names, without touching it yet."""
    if output.startswith("s3://"):
        return Bucket(*split_url(output))
    if "://" in output or output.startswith("s3:"):
        raise ConfigError("The output must be a folder or s3://bucket/prefix. Correct --output.")
    root = Path(output).expanduser().absolute()
    if any(os.path.isfile(path) for path in (root, *root.parents)):  # noqa: PTH113 - Path.is_file can raise
        raise ConfigError(f"The output {output} is a file, or inside one. Give --output a folder.")
    return Folder(root)


class Folder:
    """A `Storage` on a file system."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def publish(self, folder: str, files: Iterable[File]) -> None:
        """Write all files before replacing any, so that a full disk leaves the last report intact."""
        target = self.root / folder
        try:
            target.mkdir(parents=True, exist_ok=True)
            with _lock_folder(target):
                try:
                    drafts = [
                        (_write_draft(target / name, content), target / name) for name, content in files
                    ]
                    for draft, path in drafts:
                        draft.replace(path)
                finally:
                    for leftover in target.glob(".*.draft"):  # This includes those of a killed run.
                        leftover.unlink()
        except OSError as error:
            raise DeliveryError(
                f"Cannot write the report to {target}: {error.strerror}. Fix that or change --output."
            ) from None

    def read(self, path: str) -> bytes | None:
        try:
            return (self.root / path).read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise DeliveryError(f"Cannot read {self.address(path)}: {error.strerror}.") from None

    def find(self, folder: str, name: str) -> dict[str, str]:
        try:
            return {
                path.parent.relative_to(self.root).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
                for path in (self.root / folder).rglob(name)
            }
        except OSError as error:
            raise DeliveryError(f"Cannot list {self.address(folder)}: {error.strerror}.") from None

    def move(self, folder: str, target: str) -> None:
        try:
            (self.root / target).parent.mkdir(parents=True, exist_ok=True)
            (self.root / folder).rename(self.root / target)
        except OSError as error:
            raise DeliveryError(f"Cannot move {self.address(folder)}: {error.strerror}.") from None

    def address(self, path: str) -> str:
        return str(self.root / path)


def _write_draft(path: Path, content: bytes) -> Path:
    draft = path.with_name(f".{path.name}.draft")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    return draft


@contextmanager
def _lock_folder(folder: Path) -> Iterator[None]:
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
    """A `Storage` in S3."""

    def __init__(self, name: str, prefix: str) -> None:
        self.name = name
        self.prefix = prefix

    @cached_property
    def client(self) -> Any:
        return s3_client()

    def publish(self, folder: str, files: Iterable[File]) -> None:
        for name, content in files:
            path = str(PurePosixPath(folder, name))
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

    def find(self, folder: str, name: str) -> dict[str, str]:
        with s3_errors(DeliveryError, f"list {self.address(folder)}"):
            paths = {PurePosixPath(folder, path): etag for path, etag in self._list(folder)}
        return {str(path.parent): etag for path, etag in paths.items() if path.name == name}

    def move(self, folder: str, target: str) -> None:
        """Move `report.json` last, since it is what shows that there is a report left to move."""
        with s3_errors(DeliveryError, f"move {self.address(folder)}"):
            prefix = self.key(f"{folder}/")
            names = [name for name, _ in self._list(folder)]
            for name in sorted(names, key=lambda name: name == "report.json"):
                source = {"Bucket": self.name, "Key": prefix + name}
                self.client.copy_object(Bucket=self.name, Key=self.key(f"{target}/{name}"), CopySource=source)
                self.client.delete_object(**source)

    def presign(self, path: str, seconds: int) -> str:
        """Return a URL that works for so many seconds, or until the credentials that sign it expire."""
        with s3_errors(DeliveryError, f"sign a link to {self.address(path)}"):
            target = {"Bucket": self.name, "Key": self.key(path)}
            if path.endswith(".csv"):
                target["ResponseContentDisposition"] = f"attachment; filename={quote(download_name(path))}"
            return str(self.client.generate_presigned_url("get_object", Params=target, ExpiresIn=seconds))

    def key(self, path: str) -> str:
        return f"{self.prefix}/{path}" if self.prefix else path

    def address(self, path: str) -> str:
        return f"s3://{self.name}/{self.key(path)}"

    def _list(self, folder: str) -> Iterator[tuple[str, str]]:
        """Yield the path, relative to the folder, and the ETag of each file in it or under it."""
        prefix = self.key(f"{folder}/")
        for page in self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix):
            yield from ((item["Key"].removeprefix(prefix), item["ETag"]) for item in page.get("Contents", ()))

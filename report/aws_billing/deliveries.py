"""Find the deliveries of a bill, in a file, a folder or S3.

AWS delivers the whole month so far each time, and may leave the earlier deliveries beside it. Only the month's
manifest says which files are current.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

import msgspec

from report.aws import aws_errors, s3_client, split_url
from report.errors import BillError

ONLY_AWS = "Only AWS's bills are matched. For another cloud, give each month's total in `invoices`."
_DATA_SUFFIXES = (".csv", ".gz", ".zip", ".parquet")
_MAX_MANIFEST_BYTES = 16 * 2**20
# Data Exports name a month's folder BILLING_PERIOD=2026-03, and the legacy CUR names it 20260301-20260401.
_MONTH_FOLDER = re.compile(r"billing_period=(\d{4})-(\d\d)|(\d{4})(\d\d)01-\d{6}01", re.IGNORECASE)


class _Listing(NamedTuple):
    files: dict[PurePosixPath, str]  # Each file's stamp, which changes when the file does.
    folders: list[PurePosixPath]


class _Manifest(msgspec.Struct, rename="camel"):
    data_files: list[str] | None = None  # Data Exports give s3:// addresses.
    report_keys: list[str] | None = None  # The legacy CUR gives keys in the bucket.


class _Disk:
    """A bill on the local disk."""

    def __init__(self, location: str) -> None:
        self.root = PurePosixPath(Path(location).expanduser().absolute())

    def address(self, path: PurePosixPath) -> str:
        return str(path)

    def stamp(self, path: PurePosixPath) -> str:
        with self._errors(path):
            status = Path(path).stat()
        return f"{status.st_size} {status.st_mtime_ns}"

    def list(self, path: PurePosixPath) -> _Listing:
        with self._errors(path):
            entries = [Path(path)] if Path(path).is_file() else sorted(Path(path).iterdir())
            files = [PurePosixPath(entry) for entry in entries if entry.is_file()]
            folders = [PurePosixPath(entry) for entry in entries if entry.is_dir()]
        return _Listing({file: self.stamp(file) for file in files}, folders)

    @contextmanager
    def open(self, path: PurePosixPath) -> Iterator[IO[bytes]]:
        with self._errors(path), Path(path).open("rb") as file:
            yield file

    @contextmanager
    def _errors(self, path: PurePosixPath) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            hint = "Check the setting `bill`, and that all of the export was copied."
            raise BillError(f"Cannot read the bill {path}: {error.strerror}. {hint}") from None


class _Bucket:
    """A bill in S3."""

    def __init__(self, location: str) -> None:
        self._bucket, prefix = split_url(location)
        self._client = s3_client()
        self.root = PurePosixPath("/", prefix)

    def address(self, path: PurePosixPath) -> str:
        return f"s3://{self._bucket}{path}"

    def list(self, path: PurePosixPath) -> _Listing:
        key = str(path)[1:]
        listing = self._list(f"{key}/" if key else "")
        if not any(listing) and (stamp := self._list(key).files.get(path)):
            return _Listing({path: stamp}, [])
        return listing

    @contextmanager
    def open(self, path: PurePosixPath) -> Iterator[IO[bytes]]:
        with self._errors(path):
            body = self._client.get_object(Bucket=self._bucket, Key=str(path)[1:])["Body"]
            with closing(body):
                yield body

    def _list(self, prefix: str) -> _Listing:
        listing = _Listing({}, [])
        paginator = self._client.get_paginator("list_objects_v2")
        with self._errors(PurePosixPath("/", prefix)):
            for page in paginator.paginate(Bucket=self._bucket, Prefix=prefix, Delimiter="/"):
                for item in page.get("Contents", ()):
                    listing.files[PurePosixPath("/", item["Key"])] = f"{item['ETag']} {item['LastModified']}"
                names = (item["Prefix"] for item in page.get("CommonPrefixes", ()))
                # A folder with an empty name would be taken for its parent, and be listed without end.
                listing.folders.extend(PurePosixPath("/", name) for name in names if name != f"{prefix}/")
        return listing

    def _errors(self, path: PurePosixPath) -> AbstractContextManager[None]:
        hints = {
            "NoSuchBucket": "Correct the setting `bill`.",
            "NoSuchKey": "The manifest names this file, so the delivery is incomplete. Wait for the next one.",
        }
        needs = "s3:GetObject on it, s3:ListBucket on the bucket, and kms:Decrypt if it has a key of yours"
        return aws_errors(BillError, f"read the bill {self.address(path)}", needs=needs, hints=hints)


@dataclass(frozen=True, kw_only=True)
class Delivery:
    """Files that together hold one or more whole months, as far as AWS has billed them."""

    store: _Disk | _Bucket
    name: str  # The address of its manifest, folder or only file. A later delivery has the same one.
    version: str
    month: date | None  # The month that its folder is named after.
    files: Sequence[PurePosixPath]
    has_manifest: bool

    @property
    def has_plain_file(self) -> bool:
        return any(path.suffix.lower() == ".csv" for path in self.files)


def find_deliveries(location: str, *, since: date = date.min) -> list[Delivery]:
    """Return the current deliveries, but not those in the folder of a month before `since`."""
    store = _Bucket(location) if location.startswith("s3://") else _Disk(location)
    found = dict(_walk(store, store.root, since))
    if not found:
        raise BillError(
            f"There is no bill in {location}. Point `bill` at an export's folder, or at a CSV or Parquet file. "
            "A new export takes up to a day to arrive."
        )
    if manifests := [path for path in found if _is_manifest(path)]:
        _reject_two_exports(store, manifests)
        return [_from_manifest(store, path, found[path]) for path in manifests]
    groups: dict[PurePosixPath, dict[PurePosixPath, str]] = {}
    for path, stamp in found.items():
        if stamp:
            groups.setdefault(_month_folder(path) or store.root, {})[path] = stamp
    return [
        Delivery(
            store=store,
            name=store.address(folder),
            version=_digest(files),
            month=_month_of(folder),
            files=list(files),
            has_manifest=False,
        )
        for folder, files in groups.items()
    ]


def _walk(store: _Disk | _Bucket, path: PurePosixPath, since: date) -> Iterator[tuple[PurePosixPath, str]]:
    """Yield manifests and data files with their stamps. The folder of a month that is too old has no stamp."""
    if (_month_of(path) or since) < since:
        yield path, ""
        return
    files, folders = store.list(path)
    files = {file: stamp for file, stamp in files.items() if file == store.root or file.name[:1] not in "._"}
    if manifests := [item for item in files.items() if _is_manifest(item[0])]:
        yield from manifests  # The folders beside a manifest hold the earlier deliveries too.
        return
    yield from (item for item in files.items() if item[0] == path or item[0].suffix.lower() in _DATA_SUFFIXES)
    for folder in folders:
        has_manifests_elsewhere = folder.name == "data" and path / "metadata" in folders
        if not has_manifests_elsewhere and not folder.name.startswith("."):
            yield from _walk(store, folder, since)


def _reject_two_exports(store: _Disk | _Bucket, manifests: Sequence[PurePosixPath]) -> None:
    by_month: dict[date, PurePosixPath] = {}
    for path in manifests:
        if (month := _month_of(path)) and by_month.setdefault(month, path) != path:
            raise BillError(
                f"The bill has two manifests for {month:%Y-%m}: {store.address(by_month[month])} and "
                f"{store.address(path)}. Point `bill` at the folder of one export."
            )


def _from_manifest(store: _Disk | _Bucket, path: PurePosixPath, stamp: str) -> Delivery:
    name = store.address(path)
    with store.open(path) as file:
        content = file.read(_MAX_MANIFEST_BYTES)
    try:
        manifest = msgspec.json.decode(content, type=_Manifest)
    except msgspec.DecodeError:
        raise BillError(f"The manifest {name} is cut short or damaged. Copy it again.") from None
    keys = manifest.report_keys if manifest.data_files is None else manifest.data_files
    if keys is None:
        raise BillError(f"The manifest {name} has neither dataFiles nor reportKeys. {ONLY_AWS}")
    files = list(dict.fromkeys(_locate(store, path, key) for key in keys))
    # AWS writes the manifest last, so files that change before it are half of a delivery. A copy has no such order.
    stamps = [stamp, *map(store.stamp, files)] if isinstance(store, _Disk) else [stamp]
    version = _digest(stamps)
    return Delivery(
        store=store, name=name, version=version, month=_month_of(path), files=files, has_manifest=True
    )


def _locate(store: _Disk | _Bucket, manifest: PurePosixPath, key: str) -> PurePosixPath:
    """Find a manifest's file. In a copy of the export, only the end of its key is still right."""
    named = PurePosixPath("/", split_url(key)[1] if key.startswith("s3://") else key)
    if ".." in named.parts:
        raise BillError(
            f"The manifest {store.address(manifest)} names a file outside its export. Copy it again."
        )
    if len(store.root.parts) > 1 and named.is_relative_to(store.root):
        return named
    for folder in manifest.parents:
        if folder.name in named.parent.parts and folder.parent.name != "metadata":
            return folder.joinpath(*named.parts[named.parts.index(folder.name) + 1 :])
        if folder.name == "metadata" and "data" in named.parent.parts:
            return folder.parent.joinpath(*named.parts[-named.parts[::-1].index("data") - 1 :])
    return manifest.parent / named.name


def _is_manifest(path: PurePosixPath) -> bool:
    """The legacy CUR also has manifests for Redshift and QuickSight, whose names have no hyphen there."""
    return f"-{path.name.lower()}".endswith("-manifest.json")


def _month_folder(path: PurePosixPath) -> PurePosixPath | None:
    return next((folder for folder in path.parents if _MONTH_FOLDER.fullmatch(folder.name)), None)


def _month_of(path: PurePosixPath) -> date | None:
    for part in reversed(path.parts):
        if match := _MONTH_FOLDER.fullmatch(part):
            year, month = map(int, filter(None, match.groups()))
            return date(year, month, 1) if year and 1 <= month <= 12 else None
    return None


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()

"""Collect an inventory from saved dumps. A dump may be filtered, so only the user can promise that it is whole.

`files` turns a path into text, `parsers` turns the text into plain data, and `documents` takes the objects out of
their lists. `archives` opens a tar file, and `bundles` decides which files of a folder or an archive may be skipped.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from report.cluster.decoding import convert_object, describe_unreadable, text_at
from report.cluster.dumps.archives import Archive, ArchiveError, is_archive
from report.cluster.dumps.bundles import BundleFile, resembles_node_or_pod
from report.cluster.dumps.documents import DumpObject, ListEnd, NoObjectsError, read_objects
from report.cluster.dumps.files import (
    DEFAULT_LIMITS,
    DumpFile,
    DumpLimits,
    DumpText,
    find_files,
    open_bytes,
    saved_at,
)
from report.cluster.dumps.parsers import REDACTED
from report.cluster.interning import Interner
from report.cluster.inventory import NODES, PODS, Inventory, Kind, Listing, Unreadable
from report.errors import DumpError
from report.formatting import count_text, escape_unprintable, join_names
from report.notices import Notice

# What identifies an object: a pod's UID, a namespace and name, or the position of an object without a name.
_ObjectKey = str | tuple[str, str] | int


class _Versioned(NamedTuple):
    resource_version: int
    item: Any


@dataclass
class _FileFindings:
    """What one file has shown so far."""

    has_kinds: bool = False  # It has an object or a list that names its kind.
    is_needed: bool = False  # It has something of a kind that the report reads.
    has_pods: bool = False
    kindless_lines: list[int] = field(default_factory=list)


def read_dumps(
    paths: Sequence[str],
    kinds: Sequence[Kind[Any]],
    *,
    at: datetime | None,
    complete: bool,
    limits: DumpLimits = DEFAULT_LIMITS,
) -> Inventory:
    """Read each path: a file, an archive, a folder or `-`. `complete` promises that no node or pod is left out."""
    contents = _DumpContents(kinds)
    for file in find_files(paths):
        with open_bytes(file) as (stream, name):
            if is_archive(stream):
                Archive(stream, name, saved_at(file), limits).read_files(contents.read)
            else:
                found_at = None if file in paths else PurePosixPath(Path(file).as_posix())
                contents.read(DumpFile(DumpText(stream, name, limits=limits), saved_at(file), found_at))
    if not contents.file_times:
        raise DumpError(
            f"{', '.join(paths)}: no .json or .yaml file in it has Kubernetes objects. "
            "Name the dump's own file to see why."
        )

    nodes_and_pods: set[Kind[Any]] = {NODES, PODS}
    present = set(contents.objects)
    if complete or contents.is_empty_cluster:
        present |= nodes_and_pods
    failed_exports = contents.failed_exports() if complete else []
    # An object without a kind could be any pod.
    may_be_whole = complete and not (contents.kindless_count or failed_exports)
    whole = nodes_and_pods - {*contents.cut_off_files, *contents.error_files} if may_be_whole else set()
    objects = {kind: contents.distinct_objects(kind) for kind in kinds if kind in present}
    absent = [kind for kind in kinds if kind not in present and not kind.optional]
    return Inventory(
        taken_at=at or max(contents.file_times),
        has_file_date=at is None,
        listings={
            kind: Listing([item for item in items if not isinstance(item, Unreadable)], whole=kind in whole)
            for kind, items in objects.items()
        },
        unreadable=[item for items in objects.values() for item in items if isinstance(item, Unreadable)],
        notices=[*map(_failed_export_notice, failed_exports), *_build_notices(contents, absent=absent)],
    )


class _DumpContents:
    """The newest version of each object in the files read so far, and any sign that objects are missing."""

    def __init__(self, kinds: Sequence[Kind[Any]]) -> None:
        self.objects: dict[Kind[Any], dict[_ObjectKey, _Versioned]] = {}
        # The file in which a list of the kind has a `continue` token.
        self.cut_off_files: dict[Kind[Any], str] = {}
        # The file in which a bundle's collector says that it failed to list the kind.
        self.error_files: dict[Kind[Any], str] = {}
        self.skipped_files: list[str] = []
        self.file_times: list[datetime] = []  # Those of the files that were not skipped.
        self.kindless_count = 0
        self.first_kindless_location = ""
        self.is_empty_cluster = True  # This holds while there has been nothing but an empty `List`.
        self._empty_files: dict[str, PurePosixPath] = {}  # Each has its folder.
        self._export_folders: set[PurePosixPath] = (
            set()
        )  # Their pods are in files with names such as ml.json.
        self._kinds = kinds
        self._kinds_by_group_and_name = {(kind.group, kind.name.lower()): kind for kind in kinds}
        self._kinds_by_name = {kind.name.lower(): kind for kind in reversed(kinds)}
        self._interner = Interner()

    def read(self, file: DumpFile) -> None:
        text, findings = file.text, _FileFindings()
        if file.found_at is None:
            self._add_entries(read_objects(text), text, findings)
        elif not self._read_bundle_file(BundleFile(file.found_at, text, self._kinds), text, findings):
            self.skipped_files.append(escape_unprintable("/".join(file.found_at.parts[-2:])))
            self.is_empty_cluster = False
            if not (text.start or "").strip():
                self._empty_files[text.name] = file.found_at.parent
            return
        elif findings.has_pods and not file.found_at.name.startswith("pods."):
            self._export_folders.add(file.found_at.parent)
        self.file_times.append(file.saved_at)
        if findings.kindless_lines and not self.kindless_count:
            self.first_kindless_location = f"{text.name}, line {findings.kindless_lines[0]}"
        self.kindless_count += len(findings.kindless_lines)

    def failed_exports(self) -> list[str]:
        """Return the empty files that lie among files of pods. `kubectl get > FILE` leaves one when it fails."""
        return [name for name, folder in self._empty_files.items() if folder in self._export_folders]

    def _read_bundle_file(self, file: BundleFile, text: DumpText, findings: _FileFindings) -> bool:
        """Read a file of a folder or an archive. Return False if it is skipped, as none of the report's concern."""
        try:
            self._add_entries(read_objects(text, infer_kind=file.infer_kind), text, findings)
        except ArchiveError:
            raise
        except DumpError as error:
            is_fault = file.should_have_objects if isinstance(error, NoObjectsError) else file.may_be_needed
            if findings.is_needed or is_fault():
                raise
            if kind := file.failed_kind():
                self.error_files[kind] = text.name
            return False
        if findings.is_needed or not findings.kindless_lines or file.should_have_objects():
            return True
        findings.kindless_lines.clear()  # They are of other kinds, or are not Kubernetes objects at all.
        return findings.has_kinds

    def _add_entries(
        self, entries: Iterator[DumpObject | ListEnd], text: DumpText, findings: _FileFindings
    ) -> None:
        kinds_in_list: set[Kind[Any]] = set()
        for entry in entries:
            if entry.kind:
                findings.has_kinds = True
            if entry.kind or isinstance(entry, DumpObject):
                self.is_empty_cluster = False
            if kind := self._find_kind(entry):
                findings.is_needed = True
                findings.has_pods |= kind is PODS
                kinds_in_list.add(kind)
                self.objects.setdefault(kind, {})
            if isinstance(entry, ListEnd):
                if entry.is_cut_off and kind:
                    self.cut_off_files[kind] = text.name
                elif entry.is_cut_off and not entry.kind:  # A mixed `List` may lack any of its kinds.
                    self.cut_off_files |= dict.fromkeys(kinds_in_list, text.name)
                kinds_in_list = set()
            elif kind:
                self._add(kind, entry, text)
            elif not entry.kind:
                findings.kindless_lines.append(entry.line)
                findings.is_needed |= resembles_node_or_pod(entry.data)

    def distinct_objects(self, kind: Kind[Any]) -> list[Any]:
        by_key = self.objects.get(kind, {})
        if kind is PODS and any(isinstance(key, tuple) for key in by_key):
            # A manifest without a UID is the same pod as the saved one of that name.
            for pod in [versioned.item for key, versioned in by_key.items() if isinstance(key, str)]:
                metadata = pod if isinstance(pod, Unreadable) else pod.metadata
                by_key.pop((metadata.namespace, metadata.name), None)
        return [versioned.item for versioned in by_key.values()]

    def _find_kind(self, entry: DumpObject | ListEnd) -> Kind[Any] | None:
        name = entry.kind.strip().lower()  # Ignoring a hand-written `kind: pod` would lose it unnoticed.
        if not entry.api_version:
            return self._kinds_by_name.get(name)
        return self._kinds_by_group_and_name.get((entry.api_version.rpartition("/")[0], name))

    def _add(self, kind: Kind[Any], entry: DumpObject, text: DumpText) -> None:
        if kind.group and entry.api_version.rpartition("/")[2] not in kind.versions:
            supported = " or ".join(f"{kind.group}/{version}" for version in kind.versions)
            item = describe_unreadable(entry.data, kind, cause=f"its apiVersion is not {supported}")
        elif kind is NODES and REDACTED in text_at(entry.data, "metadata", "name"):
            item = describe_unreadable(
                entry.data, kind, cause="its name is redacted, so it may be several nodes"
            )
        else:
            item = self._interner.intern(convert_object(entry.data, kind))

        by_key = self.objects[kind]
        metadata = item if isinstance(item, Unreadable) else item.metadata
        key: _ObjectKey = (metadata.namespace if kind.namespaced else "", metadata.name)
        if kind is PODS and metadata.uid:
            key = metadata.uid
        elif not metadata.name:
            key = len(by_key)
        version_text = text_at(entry.data, "metadata", "resourceVersion")
        version = int(version_text) if version_text.isdecimal() else 0
        if key not in by_key or version >= by_key[key].resource_version:
            by_key[key] = _Versioned(version, item)
        if len(by_key) > text.limits.max_objects:
            cause = f"it has more than {text.limits.max_objects:,} {kind.plural}"
            raise text.error(cause, hint="Give one cluster's dump")


def _failed_export_notice(file: str) -> Notice:
    message = (
        f"{file} is empty, and lies among files of pods, so some may be missing. Save it again, or delete it."
    )
    return Notice("missing", "unread_kind", message)


def _build_notices(contents: _DumpContents, *, absent: Sequence[Kind[Any]]) -> Iterator[Notice]:
    for kind, file in contents.cut_off_files.items():
        yield Notice(
            kind.failure_level,
            "cut_off_list",
            f"{file} has a page of {kind.resource} with a `continue` token, so some may be missing. "
            "Save the list with `kubectl get`, which fetches every page.",
        )
    for kind, file in contents.error_files.items():
        yield Notice(
            "missing",
            "unread_kind",
            f"{file} says that some {kind.plural} could not be listed for the bundle. "
            "Correct the cause that it names, and collect the bundle again.",
        )
    if contents.skipped_files:
        count, names = count_text(len(contents.skipped_files), "file"), join_names(contents.skipped_files, 3)
        yield Notice("note", "skipped_files", f"Skipped {count} with nothing that the report reads: {names}.")
    if contents.kindless_count:
        yield Notice(
            "missing",
            "unreadable_object",
            f"Left out of the figures: {count_text(contents.kindless_count, 'object')} without a `kind`, "
            f"the first at {contents.first_kindless_location}. Add it, or save the dump again.",
        )
    if absent:
        names = ", ".join(kind.resource for kind in absent)
        yield Notice("note", "not_in_dump", f"Not in the dump, and so unknown: {names}.")

"""A reading of saved dumps. A dump may be filtered, so only its maker can vouch that it is whole."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from report.cluster.decoding import MAX_OBJECTS, convert_object, text_at, unreadable
from report.cluster.dumps.documents import DumpObject, ListEnd, read_objects
from report.cluster.dumps.files import DumpText, find_files, open_dump, saved_at
from report.cluster.interning import Interner
from report.cluster.inventory import NODES, PODS, Inventory, Kind, Listing, Unreadable
from report.formatting import count_text
from report.notices import Notice

_Identity = str | tuple[str, str] | int  # A UID, a namespace and name, or the place of a nameless object.


def read_dumps(
    paths: Sequence[str], kinds: Sequence[Kind[Any]], *, at: datetime | None, complete: bool
) -> Inventory:
    """Each path is a file, a folder or `-`. `complete` vouches that no node or pod is left out."""
    files, found = find_files(paths), _Found(kinds)
    for file in files:
        with open_dump(file) as text:
            found.read(text)

    vouched = [kind for kind in (NODES, PODS) if kind in kinds]
    present = set(found.objects) | set(vouched if complete or found.is_empty_cluster else ())
    whole = set(vouched) - set(found.cut_off) if complete and not found.kindless else set()
    objects = {kind: found.distinct(kind) for kind in kinds if kind in present}
    return Inventory(
        taken_at=at or max(map(saved_at, files)),
        listings={
            kind: Listing([item for item in items if not isinstance(item, Unreadable)], whole=kind in whole)
            for kind, items in objects.items()
        },
        unreadable=[item for items in objects.values() for item in items if isinstance(item, Unreadable)],
        notices=list(_notices(found, absent=[kind for kind in kinds if kind not in present])),
    )


class _Found:
    """The newest version of each object, and what casts doubt on the lists."""

    def __init__(self, kinds: Sequence[Kind[Any]]) -> None:
        self.objects: dict[Kind[Any], dict[_Identity, tuple[int, Any]]] = {}
        self.cut_off: dict[Kind[Any], str] = {}  # With the file.
        self.kindless, self.first_kindless = 0, ""
        self.is_empty_cluster = True  # While there was nothing but an empty `List`.
        self._by_group = {(kind.group, kind.name.lower()): kind for kind in kinds}
        self._by_name = {kind.name.lower(): kind for kind in reversed(kinds)}
        self._parts = Interner()

    def read(self, text: DumpText) -> None:
        in_list: set[Kind[Any]] = set()
        for entry in read_objects(text):
            self.is_empty_cluster = self.is_empty_cluster and isinstance(entry, ListEnd) and not entry.kind
            if kind := self._kind_of(entry):
                in_list.add(kind)
                self.objects.setdefault(kind, {})
            if isinstance(entry, ListEnd):
                if entry.is_cut_off:
                    self.cut_off |= dict.fromkeys(
                        [kind] if kind else () if entry.kind else in_list, text.name
                    )
                in_list = set()
            elif kind:
                self._add(kind, entry, text)
            elif not entry.kind:
                self.kindless += 1
                self.first_kindless = self.first_kindless or f"{text.name}, line {entry.line}"

    def distinct(self, kind: Kind[Any]) -> list[Any]:
        kept = self.objects.get(kind, {})
        if kind is PODS and any(isinstance(identity, tuple) for identity in kept):
            # A manifest without a UID is the same pod as the saved one of that name.
            for _, item in [kept[identity] for identity in kept if isinstance(identity, str)]:
                named = item if isinstance(item, Unreadable) else item.metadata
                kept.pop((named.namespace, named.name), None)
        return [item for _, item in kept.values()]

    def _kind_of(self, entry: DumpObject | ListEnd) -> Kind[Any] | None:
        name = entry.kind.strip().lower()  # To ignore a hand-written `kind: pod` would lose it unnoticed.
        if not entry.api_version:
            return self._by_name.get(name)
        return self._by_group.get((entry.api_version.rpartition("/")[0], name))

    def _add(self, kind: Kind[Any], entry: DumpObject, text: DumpText) -> None:
        if kind.group and entry.api_version.rpartition("/")[2] not in kind.versions:
            cause = f"its apiVersion is not {' or '.join(f'{kind.group}/{each}' for each in kind.versions)}"
            item = unreadable(entry.data, kind, cause=cause)
        else:
            item = convert_object(entry.data, kind)
        self._parts.intern(item)

        kept, named = self.objects[kind], item if isinstance(item, Unreadable) else item.metadata
        identity: _Identity = (named.namespace if kind.namespaced else "", named.name)
        if kind is PODS and named.uid:
            identity = named.uid
        elif not named.name:
            identity = len(kept)
        written = text_at(entry.data, "metadata", "resourceVersion")
        version = int(written) if written.isdecimal() else 0
        if identity not in kept or version >= kept[identity][0]:
            kept[identity] = (version, item)
        if len(kept) > MAX_OBJECTS:
            raise text.error(
                f"it has more than {MAX_OBJECTS:,} {kind.plural}", hint="Give one cluster's dump"
            )


def _notices(found: _Found, *, absent: Sequence[Kind[Any]]) -> Iterator[Notice]:
    for kind, file in found.cut_off.items():
        yield Notice(
            "missing",
            "cut_off_list",
            f"{file} has a page of {kind.resource} with a `continue` token, so some may be missing. "
            "Save the list with `kubectl get`, which fetches every page.",
        )
    if found.kindless:
        yield Notice(
            "missing",
            "unreadable_object",
            f"Left out of the figures: {count_text(found.kindless, 'object')} without a `kind`, "
            f"the first at {found.first_kindless}. Add it, or save the dump again.",
        )
    if absent:
        names = ", ".join(kind.resource for kind in absent)
        yield Notice("note", "not_in_dump", f"Not in the dump, and so unknown: {names}.")

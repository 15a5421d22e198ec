"""Tell the files of a folder or an archive that the report needs from the others that a support bundle has.

A file that can be read shows what it holds. One that cannot is judged by its path and its first lines, and in
doubt it is needed: to skip a file of pods would give wrong figures that look right.
"""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from report.cluster.dumps.documents import has_metadata
from report.cluster.dumps.files import DumpText
from report.cluster.inventory import NODES, PODS, Kind

_EXTENSION = re.compile(r"\.\w+(\.gz)?$")
_KIND_FIELD = re.compile(r"""\bkind["']?\s*:\s*["']?(\w+)""")
_ITEMS_FIELD = re.compile(r"""\bitems["']?\s*:""")
_API_VERSION_FIELD = re.compile(r"\bapiV")
_EMPTY_VALUE = re.compile(r"\s*(null|\[\s*\]|\{\s*\})\s*")
_JSON_START = re.compile(r"\s*[\[{]")
# These are troubleshoot.sh's folders of objects, and its own names for some kinds.
_TROUBLESHOOT_FOLDER = "cluster-resources"
_CUSTOM_RESOURCES_FOLDER = "custom-resources"
_SHORT_NAMES = {
    "pvs": "persistentvolumes",
    "pvcs": "persistentvolumeclaims",
    "resource-quota": "resourcequotas",
}


class BundleFile:
    """A file that was found in a folder or an archive. `kinds` are those that the report needs."""

    def __init__(self, path: PurePosixPath, text: DumpText, kinds: Sequence[Kind[Any]]) -> None:
        self._text, self._kinds = text, kinds
        self._is_from_troubleshoot = _TROUBLESHOOT_FOLDER in path.parts[-3:]
        self._is_custom_resource = _CUSTOM_RESOURCES_FOLDER in path.parts[-3:]
        self._stem = _EXTENSION.sub("", path.name.lower())
        # must-gather gives some objects a folder of their own, as in pods/NAME/NAME.yaml.
        folder = path.parent.parent if path.parent.name.lower() == self._stem else path.parent
        self._folder = folder.name.lower()
        self._kind_by_name = self._find_kind(self._stem)
        self._kind_by_path = self._kind_by_name or self._find_kind(self._folder)

    def infer_kind(self, data: Any) -> str:
        """Return the kind of an object that names none. Early versions of troubleshoot.sh left it to the path."""
        kind = self._kind_by_path
        is_known = self._is_from_troubleshoot and has_metadata(data)
        return kind.name if kind and not kind.group and is_known else ""

    def failed_kind(self) -> Kind[Any] | None:
        """Return nodes or pods if this is troubleshoot.sh's record of the errors that it got in listing them."""
        start = self._text.start or ""
        if not start.strip() or _EMPTY_VALUE.fullmatch(start):
            return None
        return next((kind for kind in (NODES, PODS) if self._stem == f"{kind.plural}-errors"), None)

    def should_have_objects(self) -> bool:
        """Return whether it is a fault that this file, which is well-formed, has no Kubernetes objects."""
        start = self._text.start or ""
        if _EMPTY_VALUE.fullmatch(start):
            return False
        return bool(self._kind_by_name if _JSON_START.match(start) else self._path_suggests_needed_kind())

    def may_be_needed(self) -> bool:
        """Return whether this file, which is broken, may have held objects of a needed kind."""
        start = self._text.start
        if start is None or self._path_suggests_needed_kind():
            return True
        if self._is_custom_resource:  # Its path names its kind. Redaction often breaks the YAML of these.
            return False
        needed = {kind.name for kind in self._kinds}
        mentioned = set(_KIND_FIELD.findall(start))
        if listed := {name.removesuffix("List") for name in mentioned if name.endswith("List")} - {""}:
            return bool(listed & needed)
        # An event mentions the pod or the node that it is about.
        unrelated = mentioned - needed - {"List"} if "Event" in mentioned or not mentioned & needed else set()
        if any(f"{name.lower()}s" in (self._stem, self._folder) for name in unrelated):
            return False
        # Anything may follow in a mixed list, and a Status may be the server's refusal of any list.
        is_mixed_list = _ITEMS_FIELD.search(start) and _API_VERSION_FIELD.search(start)
        return bool(is_mixed_list or mentioned & (needed | {"List", "Status"}))

    def _path_suggests_needed_kind(self) -> bool:
        words = re.split(r"[-_ ]", self._stem)  # As in spark-pods.json.
        return words[-1] != "errors" and bool(self._kind_by_path or any(map(self._find_kind, words)))

    def _find_kind(self, name: str) -> Kind[Any] | None:
        name = _SHORT_NAMES.get(name, name)
        return next((kind for kind in self._kinds if name in (kind.plural, kind.resource)), None)


def resembles_node_or_pod(data: Any) -> bool:
    """Return whether a value without a kind has the fields of a node or a pod."""
    match data:
        case {"spec": {"containers": _}} | {"status": {"allocatable": _}}:
            return has_metadata(data)
    return False

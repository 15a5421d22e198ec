"""The Kubernetes objects in a file, as plain data, with the lists around them taken off."""

import io
import pickle
import re
from collections.abc import Iterator
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from report.cluster.decoding import MAX_OBJECTS, MIB, text_at
from report.cluster.dumps.files import DumpText
from report.cluster.dumps.parsers import Item, Part, json_parts, yaml_parts
from report.errors import DumpError, first_line


@dataclass(frozen=True, slots=True)
class DumpObject:
    """An object. Its kind and API version are its own or its list's, and empty if neither tells."""

    data: Any
    kind: str
    api_version: str
    line: int


@dataclass(frozen=True, slots=True)
class ListEnd:
    """Follows a list's entries. `kind` is that of its items, and empty for a mixed `List`."""

    kind: str
    api_version: str
    is_cut_off: bool


def read_objects(text: DumpText) -> Iterator[DumpObject | ListEnd]:
    has_objects = False
    try:
        for entry in _entries(text):
            has_objects = has_objects or isinstance(entry, ListEnd) or bool(entry.kind)
            yield entry
    except RecursionError:
        raise text.error("it is nested too deeply") from None
    except MemoryError:
        hint = "Give the job more memory, or save only the kinds that are read"
        raise text.error("reading it takes more memory than there is", hint=hint) from None
    except OSError as error:
        cause = f"its items cannot wait in the temporary folder ({error.strerror or first_line(error)})"
        raise text.error(cause, hint="Free some space, or point TMPDIR elsewhere") from None
    if not has_objects:
        raise text.error("it is empty, or has no Kubernetes objects in JSON or YAML")


def _entries(text: DumpText) -> Iterator[DumpObject | ListEnd]:
    # Items of a raw list have no kind, and with sorted keys the list's own comes after them.
    kindless = 0  # In a row.
    with SpooledTemporaryFile(max_size=16 * MIB) as waiting:
        for part in parts_of(text):
            kindless = 0 if text_at(part.value, "kind") else kindless + 1
            if kindless > MAX_OBJECTS:
                raise text.error(f"more than {MAX_OBJECTS:,} values in a row have no `kind`", line=part.line)
            if not isinstance(part, Item):
                for line, value in _drained(waiting):
                    yield from _unpacked(value, line, text, within=part.value)
                yield from _unpacked(part.value, part.line, text, within={})
            elif text_at(part.value, "kind") or part.fields.keys() >= {"kind", "apiVersion"}:
                yield from _unpacked(part.value, part.line, text, within=part.fields)
            else:
                pickle.dump((part.line, part.value), waiting)


def _drained(waiting: IO[bytes]) -> Iterator[tuple[int, Any]]:
    if size := waiting.tell():
        waiting.seek(0)
        while waiting.tell() < size:
            yield pickle.load(waiting)
        waiting.seek(0)


def _unpacked(
    value: Any, line: int, text: DumpText, *, within: dict[str, Any]
) -> Iterator[DumpObject | ListEnd]:
    """`within` is the list that the value is an item of, if any."""
    kind, api_version, outer = text_at(value, "kind"), text_at(value, "apiVersion"), text_at(within, "kind")
    if value is None or (outer and not outer.endswith("List") and not kind):
        return
    if kind == "Status" and text_at(value, "status") == "Failure":
        code = text_at(value, "code")
        cause = f"it holds the API server's error {code if code.isdecimal() else 'message'}, not objects"
        raise text.error(cause, line=line, hint="Check the credentials and the path, and save it again")
    if _is_list(value, kind, api_version):
        if api_version and not kind.endswith("List"):  # kubectl writes the kind last.
            raise text.error("the list is cut off before its `kind`, or that is not List", line=line)
        if not isinstance(value.get("items", "none"), list | None):
            raise text.error("the list has no array of `items`", line=line)
        for item in value.get("items") or ():
            yield from _unpacked(item, line, text, within=value)
        yield ListEnd(kind.removesuffix("List"), api_version, bool(text_at(value, "metadata", "continue")))
        return
    if (typed := outer.removesuffix("List")) and kind in ("", typed):
        kind, api_version = typed, api_version or text_at(within, "apiVersion")
    yield DumpObject(value, kind, api_version, line)


def _is_list(value: Any, kind: str, api_version: str) -> bool:
    has_items = isinstance(value, dict) and "items" in value
    if kind.endswith("List"):  # A custom kind's own name may end so, as in AccessList.
        return has_items or api_version in ("v1", "")
    return has_items and (not kind or api_version == "v1")


_JSON_START = re.compile(r'\s*((\[\s*)?\{\s*["}]|//|/\*)')
_SCRIPT_COMMENT = re.compile(r"(^|[\s,{\[])(//|/\*)")


def parts_of(text: DumpText) -> Iterator[Part]:
    """The content decides the format, not the name."""
    start, is_all = text.peek()
    if not _JSON_START.match(start):
        return yaml_parts(text)
    if not is_all:
        return json_parts(text)
    try:
        return iter(list(json_parts(text)))
    except DumpError as json_error:
        # YAML in flow style can start like JSON. It would take a /* comment */ for part of a key, though.
        if _SCRIPT_COMMENT.search(start):
            raise
        try:
            return iter(list(yaml_parts(DumpText(io.BytesIO(start.encode()), text.name))))
        except DumpError:
            raise json_error from None

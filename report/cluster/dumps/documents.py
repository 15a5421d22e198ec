"""Read the Kubernetes objects in a dump as plain data, taken out of the lists around them."""

import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from report.cluster.decoding import MIB, text_at
from report.cluster.dumps.files import DumpText
from report.cluster.dumps.parsers import ParsedItem, parse_dump
from report.errors import DumpError, first_line


class NoObjectsError(DumpError):
    """The text is well-formed, but has no Kubernetes objects."""


@dataclass(frozen=True, slots=True)
class DumpObject:
    """One object. Its kind and API version come from itself or its list, and are empty if neither has them."""

    data: Any
    kind: str
    api_version: str
    line: int


@dataclass(frozen=True, slots=True)
class ListEnd:
    """The end of a list. `kind` is that of its items, and is empty for a mixed `List`."""

    kind: str
    api_version: str
    is_cut_off: bool  # The list has a `continue` token.


def read_objects(
    text: DumpText, *, infer_kind: Callable[[Any], str] | None = None
) -> Iterator[DumpObject | ListEnd]:
    """Yield each object and the end of each list. Raise DumpError if the text is invalid or has no objects.

    `infer_kind` may supply the kind of an object that has none, from its data.
    """
    has_objects, kindless_line = False, None
    try:
        for entry in _read_entries(text):
            if infer_kind and isinstance(entry, DumpObject) and not entry.kind:
                entry = replace(entry, kind=infer_kind(entry.data))
            has_objects = has_objects or isinstance(entry, ListEnd) or bool(entry.kind)
            if isinstance(entry, DumpObject) and not has_objects and has_metadata(entry.data):
                kindless_line = kindless_line or entry.line
            yield entry
    except RecursionError:
        raise text.error("it is nested too deeply") from None
    except MemoryError:
        hint = "Give the job more memory, or save only the kinds that are read"
        raise text.error("there is not enough memory to read it", hint=hint) from None
    except OSError as error:
        cause = f"its items cannot be put in the temporary folder ({error.strerror or first_line(error)})"
        raise text.error(cause, hint="Free some space, or point TMPDIR elsewhere") from None
    if has_objects:
        return
    if kindless_line:
        hint = "Add it, as in `kind: Node`, or save the dump again"
        raise NoObjectsError(str(text.error("the object has no `kind`", line=kindless_line, hint=hint)))
    raise NoObjectsError(str(text.error("it is empty, or has no Kubernetes objects in JSON or YAML")))


def has_metadata(data: Any) -> bool:
    """Return whether a value has a name where every Kubernetes object has it."""
    return bool(text_at(data, "metadata", "name"))


def _read_entries(text: DumpText) -> Iterator[DumpObject | ListEnd]:
    kindless_in_a_row, max_objects = 0, text.limits.max_objects
    # The items of a raw API list have no kind. If keys are sorted, the list's kind follows them, so they must wait.
    with SpooledTemporaryFile(max_size=16 * MIB) as spool:
        for parsed in parse_dump(text):
            has_kind = bool(text_at(parsed.value, "kind"))
            kindless_in_a_row = 0 if has_kind else kindless_in_a_row + 1
            if kindless_in_a_row > max_objects:
                cause = f"more than {max_objects:,} values in a row have no `kind`"
                raise text.error(cause, line=parsed.line)
            if not isinstance(parsed, ParsedItem):
                for line, item in _drain(spool):
                    yield from _flatten(item, line, text, parent=parsed.value)
                yield from _flatten(parsed.value, parsed.line, text, parent={})
            elif has_kind or parsed.list_fields.keys() >= {"kind", "apiVersion"}:
                yield from _flatten(parsed.value, parsed.line, text, parent=parsed.list_fields)
            else:
                pickle.dump((parsed.line, parsed.value), spool)


def _drain(spool: IO[bytes]) -> Iterator[tuple[int, Any]]:
    """Yield what was pickled into the spool, and rewind it for reuse."""
    if size := spool.tell():
        spool.seek(0)
        while spool.tell() < size:
            yield pickle.load(spool)
        spool.seek(0)


def _flatten(
    value: Any, line: int, text: DumpText, *, parent: dict[str, Any]
) -> Iterator[DumpObject | ListEnd]:
    """Yield the value, or its items if it is a list. `parent` is the document that has it among its `items`."""
    kind, api_version = text_at(value, "kind"), text_at(value, "apiVersion")
    parent_kind = text_at(parent, "kind")
    if value is None or (not kind and parent_kind and not parent_kind.endswith("List")):
        return  # An ordinary object can have `items` too, which are not Kubernetes objects.
    if kind == "Status" and text_at(value, "status") == "Failure":
        code = text_at(value, "code")
        cause = f"it holds the API server's error {code if code.isdecimal() else 'message'}, not objects"
        raise text.error(cause, line=line, hint="Check the credentials and the path, and save it again")
    if _is_list(value, kind, api_version):
        if api_version and not kind.endswith("List"):  # kubectl writes the kind last.
            raise text.error("the list is cut off before its `kind`, or that is not List", line=line)
        if "items" not in value or not isinstance(value["items"], list | None):
            raise text.error("the list has no array of `items`", line=line)
        for item in value["items"] or ():
            yield from _flatten(item, line, text, parent=value)
        yield ListEnd(kind.removesuffix("List"), api_version, bool(text_at(value, "metadata", "continue")))
        return
    item_kind = parent_kind.removesuffix("List")
    if item_kind and kind in ("", item_kind):
        kind, api_version = item_kind, api_version or text_at(parent, "apiVersion")
    yield DumpObject(value, kind, api_version, line)


def _is_list(value: Any, kind: str, api_version: str) -> bool:
    has_items = isinstance(value, dict) and "items" in value
    if kind.endswith("List"):  # The name of a custom kind may also end in List, as AccessList does.
        return has_items or api_version in ("v1", "")
    return has_items and (not kind or api_version == "v1")

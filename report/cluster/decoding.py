"""One API object, from JSON or plain data to its typed form. One that cannot be is an `Unreadable`."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import msgspec

from report.cluster.leniency import coerce, storable
from report.cluster.limits import MAX_ANNOTATIONS_SIZE, MIB
from report.cluster.objects import ApiObject
from report.cluster.reading import Kind, Unreadable
from report.errors import first_line

S = TypeVar("S")
T = TypeVar("T", bound=ApiObject)

_MAX_NAME_LENGTH = 253  # As in Kubernetes. PostgreSQL cannot index much longer text.
_TOO_DEEP = "it is nested too deeply"
# In the first or the last year, or without a zone. Starting at the T makes the search fast.
_ODD_TIME = re.compile(rb'T(?:(?<="0001-..-..T)|(?<="9999-..-..T)|\d\d:\d\d:\d\d(?:\.\d+)?")')
_encode = msgspec.json.Encoder().encode
_decoder_for = cache(msgspec.json.Decoder)


def convert(data: Any, target: type[S]) -> S:
    """Plain data as any struct, leniently. A `msgspec.ValidationError` names the field but not its value."""
    with suppress(msgspec.ValidationError, UnicodeError, RecursionError):
        if _is_clean(found := msgspec.convert(data, target)):
            return found
    try:
        return msgspec.convert(coerce(data, target), target)
    except RecursionError:
        raise msgspec.ValidationError(_TOO_DEEP) from None


def convert_object(data: Any, kind: Kind[T]) -> T | Unreadable:
    try:
        found = convert(data, kind.type)
    except msgspec.ValidationError as error:
        return unreadable(data, kind, cause=first_line(error))
    return unreadable(data, kind, cause=cause) if (cause := validation_error(found)) else found


def decode_object(raw: msgspec.Raw, kind: Kind[T]) -> T | Unreadable:
    """As `convert_object`, but several times faster for the well-formed JSON of an API server."""
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        found: T = _decoder_for(kind.type).decode(raw)
        if are_valid((found,)):
            return found
    try:
        data = json.loads(bytes(raw).decode(errors="replace"), parse_int=whole_number)
    except RecursionError:
        return unreadable(None, kind, cause=_TOO_DEEP)
    return convert_object(data, kind)


def are_valid(objects: Sequence[ApiObject]) -> bool:
    """Whether they can be used as a strict decoder gave them."""
    return _is_clean(objects) and not any(map(validation_error, objects))


def whole_number(digits: str) -> int | str:
    """An absurdly long number stays text, so that it fails its own object and not the whole document."""
    return int(digits) if len(digits) <= 64 else digits


def unreadable(data: Any, kind: Kind[Any], *, cause: str) -> Unreadable:
    return Unreadable(
        kind=kind,
        name=text_at(data, "metadata", "name"),
        cause=cause,
        namespace=(text_at(data, "metadata", "namespace") or "default") if kind.namespaced else "",
        uid=text_at(data, "metadata", "uid"),
        node=text_at(data, "spec", "nodeName"),
    )


def text_at(data: Any, *keys: str) -> str:
    """A name inside data of any shape; empty if there is none."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return storable(str(data)[:_MAX_NAME_LENGTH]) if isinstance(data, str | int) else ""


def _is_clean(found: object) -> bool:
    """Whether `coerce` has nothing to mend. Searching the JSON is far cheaper than a walk over the fields."""
    text = _encode(found)
    has_nul = b"\\" in text and b"\\u0000" in text  # One byte is found ten times as fast.
    return not (has_nul or _ODD_TIME.search(text))


def validation_error(found: ApiObject) -> str | None:
    metadata = found.metadata
    if not metadata.name:
        return "it has no metadata.name"
    if max(len(metadata.name), len(metadata.namespace), len(metadata.uid)) > _MAX_NAME_LENGTH:
        return f"its name, namespace or UID is longer than {_MAX_NAME_LENGTH} characters"
    if metadata.annotations and sum(map(len, metadata.annotations.values())) > MAX_ANNOTATIONS_SIZE:
        return f"its annotations are larger than {MAX_ANNOTATIONS_SIZE // MIB} MiB"
    return None

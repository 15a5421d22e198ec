"""Turn an API object, as JSON or as plain data, into its typed form or into an `Unreadable`.

A strict decoder is tried first, because it is fast. Data that it rejects is coerced to what its writer probably
meant, such as the label `7` to "7", and is then converted again.
"""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from report.cluster.inventory import Kind, Unreadable
from report.cluster.objects import ApiObject
from report.errors import first_line

S = TypeVar("S")
T = TypeVar("T", bound=ApiObject)

MIB = 2**20
MAX_OBJECTS = 1_000_000  # This is per kind. Kubernetes supports 150,000 pods.
MAX_ANNOTATIONS_SIZE = 1 * MIB  # This is per object. The API server allows 256 KiB.
MAX_NAME_LENGTH = 253  # Kubernetes has the same limit, and PostgreSQL cannot index much longer text.

_TOO_DEEP = "it is nested too deeply"
# This matches a time in the year 1 or 9999, or without a zone. Starting at the T makes the search fast.
_ODD_TIME = re.compile(rb'T(?:(?<="0001-..-..T)|(?<="9999-..-..T)|\d\d:\d\d:\d\d(?:\.\d+)?")')
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")  # PostgreSQL refuses NUL and lone surrogates.
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_SEQUENCE_TYPES = (inspect.ListType, inspect.VarTupleType, inspect.SetType, inspect.FrozenSetType)
_TYPES_THAT_ACCEPT: dict[type, Any] = {
    dict: (inspect.StructType, inspect.DictType),
    list: _SEQUENCE_TYPES,
    str: inspect.StrType,
    bool: inspect.BoolType,
    int: (inspect.IntType, inspect.FloatType),
    float: inspect.FloatType,
}

_encode = msgspec.json.Encoder().encode
_json_decoder = cache(msgspec.json.Decoder)
_type_info: Callable[[type], inspect.Type] = cache(inspect.type_info)


def convert(data: Any, target: type[S]) -> S:
    """Convert plain data to any struct, leniently. A `msgspec.ValidationError` names the field, not its value."""
    with suppress(msgspec.ValidationError, UnicodeError, RecursionError):
        converted = msgspec.convert(data, target)
        if not _needs_coercion(converted):
            return converted
    try:
        return msgspec.convert(_coerce(data, _type_info(target)), target)
    except RecursionError:
        raise msgspec.ValidationError(_TOO_DEEP) from None


def convert_object(data: Any, kind: Kind[T]) -> T | Unreadable:
    """Convert plain data to an object of the kind, or describe why that is impossible."""
    try:
        item = convert(data, kind.type)
    except msgspec.ValidationError as error:
        return describe_unreadable(data, kind, cause=first_line(error))
    cause = validation_error(item)
    return describe_unreadable(data, kind, cause=cause) if cause else item


def decode_object(raw: msgspec.Raw, kind: Kind[T]) -> T | Unreadable:
    """Do what `convert_object` does, but from JSON. It is several times faster if that is well-formed."""
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        item: T = _json_decoder(kind.type).decode(raw)
        if are_valid((item,)):
            return item
    try:
        data = json.loads(bytes(raw).decode(errors="replace"), parse_int=parse_int)
    except RecursionError:
        return describe_unreadable(None, kind, cause=_TOO_DEEP)
    return convert_object(data, kind)


def are_valid(items: Sequence[ApiObject]) -> bool:
    """Return whether objects from a strict decoder can be used as they are."""
    return not _needs_coercion(items) and not any(map(validation_error, items))


def validation_error(item: ApiObject) -> str | None:
    """Return the reason why an object's metadata is unacceptable, if there is one."""
    metadata = item.metadata
    if not metadata.name:
        return "it has no metadata.name"
    if max(len(metadata.name), len(metadata.namespace), len(metadata.uid)) > MAX_NAME_LENGTH:
        return f"its name, namespace or UID is longer than {MAX_NAME_LENGTH} characters"
    if metadata.annotations and sum(map(len, metadata.annotations.values())) > MAX_ANNOTATIONS_SIZE:
        return f"its annotations are larger than {MAX_ANNOTATIONS_SIZE // MIB} MiB"
    return None


def describe_unreadable(data: Any, kind: Kind[Any], *, cause: str) -> Unreadable:
    """Return an `Unreadable` with whichever of its names can be found in the data."""
    return Unreadable(
        kind=kind,
        name=text_at(data, "metadata", "name"),
        cause=cause,
        namespace=(text_at(data, "metadata", "namespace") or "default") if kind.namespaced else "",
        uid=text_at(data, "metadata", "uid"),
        node=text_at(data, "spec", "nodeName"),
    )


def text_at(data: Any, *keys: str) -> str:
    """Return the text under a path of keys in data of any shape, cut to a name's length, or "" if there is none."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return _replace_unstorable(str(data)[:MAX_NAME_LENGTH]) if isinstance(data, str | int) else ""


def parse_int(digits: str) -> int | str:
    """Parse a JSON integer. An absurdly long one stays text, so that it fails its object and not the document."""
    return int(digits) if len(digits) <= 64 else digits


def _needs_coercion(converted: object) -> bool:
    """Return whether a value has a NUL or an odd time. Searching its JSON is far cheaper than walking its fields."""
    text = _encode(converted)
    has_nul = b"\\" in text and b"\\u0000" in text  # The search for a single byte is ten times as fast.
    return has_nul or _ODD_TIME.search(text) is not None


def _coerce(value: Any, target: inspect.Type) -> Any:
    """Drop nulls, give scalars the type of their field, and put times in UTC. msgspec rejects what is left."""
    if value is None:
        return None
    if isinstance(target, inspect.Metadata):
        return _coerce(value, target.type)
    if isinstance(target, inspect.UnionType):
        return _coerce(value, _choose_union_member(value, target))
    if isinstance(value, dict):
        return _coerce_mapping(value, target)
    if isinstance(value, list | tuple):
        item_type = target.item_type if isinstance(target, _SEQUENCE_TYPES) else inspect.AnyType()
        return [_coerce(item, item_type) for item in value if item is not None]
    return _coerce_scalar(value, target)


def _choose_union_member(value: Any, union: inspect.UnionType) -> inspect.Type:
    """Return the member that accepts the value as it is, or else the first member."""
    accepting = _TYPES_THAT_ACCEPT.get(type(value), ())
    members = [member for member in union.types if not isinstance(member, inspect.NoneType)]
    return next((member for member in members if isinstance(member, accepting)), members[0])


def _coerce_mapping(mapping: dict[Any, Any], target: inspect.Type) -> dict[str, Any]:
    if isinstance(target, inspect.StructType):
        fields = (field for field in target.fields if field.encode_name in mapping)
        pairs = [(field.encode_name, _coerce(mapping[field.encode_name], field.type)) for field in fields]
    else:
        value_type = target.value_type if isinstance(target, inspect.DictType) else inspect.AnyType()
        pairs = [(_coerce_text(key), _coerce(value, value_type)) for key, value in mapping.items()]
    return {key: value for key, value in pairs if value is not None}


def _coerce_scalar(value: Any, target: inspect.Type) -> Any:
    match target, value:
        case inspect.StrType(), _:
            return _coerce_text(value)
        case inspect.DateTimeType(), str() | date():
            return _coerce_time(str(value))
        case inspect.BoolType(), str():
            return _BOOLEANS.get(value.lower(), _replace_unstorable(value))
        case inspect.IntType(), str() if _INTEGER.fullmatch(value):
            return int(value)
        case inspect.IntType(), float() if value.is_integer():
            return int(value)
        case inspect.FloatType(), str() if _NUMBER.fullmatch(value):
            return float(value)
    return _replace_unstorable(value) if isinstance(value, str) else value


def _coerce_text(value: Any) -> str:
    return json.dumps(value) if isinstance(value, bool) else _replace_unstorable(str(value))


def _coerce_time(text: str) -> datetime | str | None:
    if not text or text.startswith("0001-01-01"):  # This is how Go writes a time that is not set.
        return None
    try:
        time = datetime.fromisoformat(text.upper())
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return "not a time"  # msgspec rejects this, and names the field.


def _replace_unstorable(text: str) -> str:
    return _UNSTORABLE.sub("\ufffd", text)

"""One API object, from JSON or plain data to its typed form. One that cannot be is an `Unreadable`.

What is refused as input. Each limit is well above what a real cluster brings (docs/reading.md).

Plain data, fitted to a type as its writer meant it. What cannot fit is left for msgspec to refuse.
"""

import json
import re
from collections.abc import Sequence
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
        data = json.loads(bytes(raw).decode(errors="replace"), parse_int=parse_int)
    except RecursionError:
        return unreadable(None, kind, cause=_TOO_DEEP)
    return convert_object(data, kind)


def are_valid(objects: Sequence[ApiObject]) -> bool:
    """Whether they can be used as a strict decoder gave them."""
    return _is_clean(objects) and not any(map(validation_error, objects))


def parse_int(digits: str) -> int | str:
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


MIB = 2**20

MAX_DUMP_SIZE = 8192 * MIB  # One file, unpacked. 150,000 pods take about 2 GiB in kubectl's JSON.
MAX_GZIP_GROWTH = 500  # Times its packed size, past two objects' worth. gzip itself stops at about 1,030.
MAX_OBJECT_SIZE = 8 * MIB  # As text. etcd stores at most 1.5 MiB.
MAX_OBJECTS = 1_000_000  # Of one kind. Kubernetes supports 150,000 pods.
MAX_ANNOTATIONS_SIZE = 1 * MIB  # Of one object. The API server allows 256 KiB.
MAX_YAML_DEPTH = 200
MAX_ALIAS_GROWTH = 20  # How many times its own size a YAML file may grow to, beyond one object's size.


_UNSTORABLE = re.compile("[\0\ud800-\udfff]")  # PostgreSQL refuses these.
_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]{1,19}")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_SEQUENCES = (inspect.ListType, inspect.VarTupleType, inspect.SetType, inspect.FrozenSetType)

_shape_of = cache(inspect.type_info)


def coerce(data: Any, target: type) -> Any:
    """Null is absent, scalars take the type of their field, and a time without a zone is in UTC."""
    return _fit(data, _shape_of(target))


def storable(text: str) -> str:
    return _UNSTORABLE.sub("\ufffd", text)


def _fit(value: Any, shape: inspect.Type) -> Any:
    if value is None:
        return None
    if isinstance(shape, inspect.Metadata):
        return _fit(value, shape.type)
    if isinstance(shape, inspect.UnionType):
        return _fit(value, _member_for(value, shape))
    if isinstance(value, dict):
        return _fit_mapping(value, shape)
    if isinstance(value, list | tuple):
        item_shape = shape.item_type if isinstance(shape, _SEQUENCES) else inspect.AnyType()
        return [_fit(item, item_shape) for item in value if item is not None]
    return _fit_scalar(value, shape)


def _fit_mapping(mapping: dict[Any, Any], shape: inspect.Type) -> dict[str, Any]:
    if isinstance(shape, inspect.StructType):
        fields = (field for field in shape.fields if field.encode_name in mapping)
        pairs = [(field.encode_name, _fit(mapping[field.encode_name], field.type)) for field in fields]
    else:
        value_shape = shape.value_type if isinstance(shape, inspect.DictType) else inspect.AnyType()
        pairs = [(_text(key), _fit(value, value_shape)) for key, value in mapping.items()]
    return {key: value for key, value in pairs if value is not None}


def _member_for(value: Any, union: inspect.UnionType) -> inspect.Type:
    """The member that takes the value as it is, or else the first."""
    takers: dict[type, Any] = {
        dict: (inspect.StructType, inspect.DictType),
        list: _SEQUENCES,
        str: inspect.StrType,
        bool: inspect.BoolType,
        int: (inspect.IntType, inspect.FloatType),
        float: inspect.FloatType,
    }
    members = [member for member in union.types if not isinstance(member, inspect.NoneType)]
    return next((member for member in members if isinstance(member, takers.get(type(value), ()))), members[0])


def _fit_scalar(value: Any, shape: inspect.Type) -> Any:
    match shape, value:
        case inspect.StrType(), _:
            return _text(value)
        case inspect.DateTimeType(), str() | date():
            return _moment(str(value))
        case inspect.BoolType(), str():
            return _BOOLEANS.get(value.lower(), storable(value))
        case inspect.IntType(), str() if _WHOLE_NUMBER.fullmatch(value):
            return int(value)
        case inspect.IntType(), float() if value.is_integer():
            return int(value)
        case inspect.FloatType(), str() if _NUMBER.fullmatch(value):
            return float(value)
    return storable(value) if isinstance(value, str) else value


def _text(value: Any) -> str:
    return json.dumps(value) if isinstance(value, bool) else storable(str(value))


def _moment(text: str) -> datetime | str | None:
    if not text or text.startswith("0001-01-01"):  # How Go writes a time that is not set.
        return None
    try:
        moment = datetime.fromisoformat(text.upper())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return "not a time"

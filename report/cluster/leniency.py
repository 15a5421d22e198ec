"""Plain data, fitted to a type as its writer meant it. What cannot fit is left for msgspec to refuse."""

import json
import re
from datetime import UTC, date, datetime
from functools import cache
from typing import Any

from msgspec import inspect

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

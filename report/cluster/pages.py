"""One page of a list, from its JSON to typed objects."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

import msgspec

from report.cluster.decoding import are_sound, decode_object, whole_number
from report.cluster.limits import MIB
from report.cluster.reading import Kind

T = TypeVar("T")

# A server that ignores `limit` sends more. Its objects are decoded one by one, so that they can share parts.
_MAX_AT_ONCE = 16 * MIB


@dataclass(frozen=True)
class Page:
    objects: Iterable[Any]  # Each of its kind's type, or an `Unreadable`.
    token: str | None  # For the next page.


class _ListMetadata(msgspec.Struct):
    token: str | None = msgspec.field(default=None, name="continue")


class _List(msgspec.Struct, Generic[T]):
    items: list[T] | None  # Required, so that other JSON never passes for an empty list.
    metadata: _ListMetadata | None = None

    @property
    def token(self) -> str | None:
        return self.metadata.token if self.metadata else None


def decode_page(body: bytes, kind: Kind[Any]) -> Page:
    """Raises ValueError for a body that is cut off or is no list."""
    item_type: type = kind.type
    if len(body) <= _MAX_AT_ONCE:
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            whole = _decoder_of_lists(item_type).decode(body)
            if are_sound(whole.items or ()):
                return Page(whole.items or (), whole.token)
    split = _split(body)
    return Page((decode_object(raw, kind) for raw in split.items or ()), split.token)


@cache
def _decoder_of_lists(item_type: Any) -> msgspec.json.Decoder[_List[Any]]:
    return msgspec.json.Decoder(_List[item_type])


def _split(body: bytes) -> _List[msgspec.Raw]:
    try:
        return _decoder_of_lists(msgspec.Raw).decode(body)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        # msgspec refuses a whole page for one lone surrogate, which the slower parser lets through.
        page = json.loads(body.decode(errors="replace"), parse_int=whole_number)
    if not isinstance(page, dict) or not isinstance(items := page.get("items"), list):
        raise ValueError("not a list")
    return _List(
        items=[msgspec.Raw(json.dumps(item)) for item in items],
        metadata=msgspec.convert(page.get("metadata") or {}, _ListMetadata),
    )

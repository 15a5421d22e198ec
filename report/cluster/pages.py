"""One page of a list, from JSON or protobuf to typed objects."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import msgspec

from report.cluster.connection import JSON
from report.cluster.decoding import are_valid, decode_object, whole_number
from report.cluster.limits import MIB
from report.cluster.reading import PODS, Kind
from report.cluster.sharing import Interner

if TYPE_CHECKING:
    from report.cluster.protobuf_pods import ProtobufPods

T = TypeVar("T")

# A server that ignores `limit` sends more. Its objects are decoded one by one, so that they can share parts.
_MAX_AT_ONCE = 16 * MIB
_PROTOBUF, _PROTOBUF_PREFIX = "application/vnd.kubernetes.protobuf", b"k8s\0"
_TOKEN_IN_JSON = re.compile(rb'[^\[]{0,200}"continue":"([\w=-]+)"')
# Field 2 is the list's version, and field 3, after its length, the token.
_TOKEN_IN_PROTOBUF = re.compile(rb"k8s\0.{0,60}?\x12.\d+\x1a[\x80-\xff]?.([\w=-]+)", re.DOTALL)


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


class PageDecoder:
    """For the pages of one list, whose objects share their equal parts."""

    def __init__(self, kind: Kind[Any]) -> None:
        self._kind = kind
        self._parts = Interner()
        self._protobuf: ProtobufPods | None = None
        # Only pods are many enough to matter. The server answers in JSON if it knows no better.
        self.accepted = f"{_PROTOBUF}, {JSON}" if kind is PODS else JSON

    def decode(self, body: bytes) -> Page:
        """Raises ValueError for a body that is cut off or is no list. Another try should ask for JSON."""
        if self._kind is PODS and body.startswith(_PROTOBUF_PREFIX):
            try:
                return self._from_protobuf(memoryview(body)[len(_PROTOBUF_PREFIX) :])
            except ValueError:
                self.accepted = JSON  # What one pod has, its replicas on later pages have too.
                raise
        page = _from_json(body, self._kind)
        return Page(self._sharing(page.objects), page.token)

    def close(self) -> None:
        """Frees what it remembers now: it is in a cycle, and collections are rare."""
        self._parts = Interner()
        if self._protobuf:
            self._protobuf.forget()

    def _from_protobuf(self, content: memoryview) -> Page:
        from report.cluster.protobuf_pods import ProtobufPods

        self._protobuf = self._protobuf or ProtobufPods()
        return Page(*self._protobuf.decode(content))

    def _sharing(self, objects: Iterable[Any]) -> Iterator[Any]:
        for found in objects:
            self._parts.share(found)
            yield found


def likely_token(start: bytes) -> str | None:
    """Of the next page, from a page's first bytes, if it comes before the items."""
    found = _TOKEN_IN_JSON.match(start) or _TOKEN_IN_PROTOBUF.match(start)
    return found[1].decode() if found else None


def _from_json(body: bytes, kind: Kind[Any]) -> Page:
    item_type: type = kind.type
    if len(body) <= _MAX_AT_ONCE:
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            whole = _decoder_of_lists(item_type).decode(body)
            if are_valid(whole.items or ()):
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

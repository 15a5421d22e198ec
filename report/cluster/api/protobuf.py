"""A page of pods from protobuf, which takes the API server far less work than JSON. The pods are the same.

What is a pod's own is taken out of its message. The rest is the same in every replica, so it is converted once
and shared. Anything odd is a ValueError: the JSON reader knows how to be lenient.
"""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeVar

from google.protobuf.message import DecodeError
from msgspec import inspect
from msgspec.structs import replace

from report.cluster.api.protobuf_schema import NUMBERS, EnvelopeMessage, TextEntryMessage, fields_of
from report.cluster.decoding import validation_error
from report.cluster.objects import LAST_APPLIED, NEEDED_CONDITIONS, Pod, PodCondition, Volume

K = TypeVar("K")
V = TypeVar("V")
Convert = Callable[[Any], Any]

_MAX_PODS_REMEMBERED = 5000  # Without a bound, parts that never repeat would be held twice.
_DROPPED = TextEntryMessage(key=LAST_APPLIED).SerializeToString()  # How that annotation's entry starts.
_LAST_SECOND = int(datetime(9999, 1, 1, tzinfo=UTC).timestamp())


class _Memo(dict[K, V]):
    """Looking a key up costs no call of Python's, unless it is new."""

    def __init__(self, make: Callable[[K], V]) -> None:
        self._make = make

    def __missing__(self, key: K) -> V:
        value = self[key] = self._make(key)
        return value


class ProtobufPods:
    def __init__(self) -> None:
        self._kept: dict[type, dict[bytes, Any]] = {struct: {} for struct in NUMBERS}
        self._words = _Memo(_text)  # Not `intern`, which in Python 3.12 never lets a text go.
        self._entries = _Memo(self._entry)
        self._mappings = _Memo[tuple[bytes, ...], dict[str, str]](
            lambda raw: dict(map(self._entries.__getitem__, raw))
        )
        self._times = _Memo(_moment)
        self._pods_since_clearing = 0
        self._converters = {
            struct: {name: self._converter(shape) for name, shape in fields_of(struct).items()}
            for struct in NUMBERS
        }

    def decode(self, content: bytes | memoryview) -> tuple[list[Pod], str | None]:
        """The pods, and the next page's token. `content` is what follows the format's prefix."""
        if self._pods_since_clearing > _MAX_PODS_REMEMBERED:
            self.forget()
        try:
            envelope = EnvelopeMessage.FromString(content)
            if envelope.type_metadata.kind != "PodList" or not envelope.HasField("content"):
                raise ValueError("not a list of pods")
            envelope.DiscardUnknownFields()
            pods = list(map(self._pod, envelope.content.items))
        except DecodeError:
            raise ValueError("not protobuf") from None
        self._pods_since_clearing += len(pods)
        if any(map(validation_error, pods)):
            raise ValueError("an unreadable pod")
        return pods, _text(envelope.content.metadata.token) or None

    def forget(self) -> None:
        """Call it after the last page: the memos are in a cycle, which a collection may not reach for long."""
        self._pods_since_clearing = 0
        memos: list[dict[Any, Any]] = [self._words, self._entries, self._mappings, self._times]
        for kept in (*self._kept.values(), *memos):
            kept.clear()

    def _pod(self, message: Any) -> Pod:
        metadata, spec, status = message.metadata, message.spec, message.status
        words, time = self._words, self._time
        name, uid, node = _text(metadata.name), _text(metadata.uid), words[spec.node_name]
        created, started = time(metadata.creation_timestamp), time(status.start_time)
        labels = self._mappings[tuple(metadata.labels)]
        annotations = self._mappings[
            tuple([raw for raw in metadata.annotations if not raw.startswith(_DROPPED)])
        ]
        conditions = [
            PodCondition(
                type=words[kind],
                status=words[found.status],
                reason=words[found.reason],
                message=words[found.message],
                last_transition_time=time(found.last_transition_time),
            )
            for found in status.conditions
            if (kind := found.type) in NEEDED_CONDITIONS
        ]
        for own in ("name", "uid", "creation_timestamp", "labels", "annotations"):
            metadata.ClearField(own)
        spec.ClearField("node_name")
        status.ClearField("start_time")
        status.ClearField("conditions")
        alike: Pod = self._shared(Pod, message)
        return Pod(
            metadata=replace(
                alike.metadata,
                name=name,
                uid=uid,
                creation_timestamp=created,
                labels=labels,
                annotations=annotations,
            ),
            spec=replace(alike.spec, node_name=node),
            status=replace(alike.status, start_time=started, conditions=tuple(conditions)),
        )

    def _shared(self, struct: type, message: Any) -> Any:
        kept, key = self._kept[struct], message.SerializeToString()
        if (found := kept.get(key)) is None:
            convert = self._converters[struct]
            # The server writes empty text where its JSON has no field, and the struct's default counts.
            values = {
                field.name: convert[field.name](value) for field, value in message.ListFields() if value != ""
            }
            found = kept[key] = struct(**values)
        return found

    def _converter(self, shape: inspect.Type) -> Convert:
        word = self._words.__getitem__
        match shape:
            case inspect.StructType(cls=struct) if struct is Volume:
                return lambda entry: self._shared(Volume, entry.source)
            case inspect.StructType(cls=struct):
                return partial(self._shared, struct)
            case inspect.VarTupleType(item_type=item_type):
                convert = self._converter(item_type)
                return lambda items: tuple(map(convert, items))
            case inspect.DictType(value_type=inspect.StrType()):
                return lambda entries: self._mappings[tuple(entries)]
            case inspect.DictType():
                return lambda entries: {word(each.key): word(each.value.text) for each in entries}
            case inspect.DateTimeType():
                return self._time
            case inspect.StrType():
                return word
        return lambda plain: plain

    def _entry(self, raw: bytes) -> tuple[str, str]:
        entry = TextEntryMessage.FromString(raw)
        return self._words[entry.key], self._words[entry.value]

    def _time(self, message: Any) -> datetime | None:
        """A time that is not set is an empty message."""
        seconds = message.seconds
        return self._times[seconds] if seconds or message.HasField("seconds") else None


def _moment(seconds: int) -> datetime:
    if not 0 <= seconds < _LAST_SECOND:
        raise ValueError("an odd time")
    return datetime.fromtimestamp(seconds, UTC)


def _text(value: str | bytes) -> str:
    """The library gives bytes for what is not UTF-8."""
    if type(value) is not str or "\0" in value:
        raise ValueError("text that cannot be stored")
    return value

"""Decode pods from protobuf, which costs the API server far less than JSON and yields the same objects.

The fields that differ from pod to pod are taken out of each message. The rest is equal among replicas, so it is
converted once and shared. Anything unusual raises ValueError, and the caller falls back to the lenient JSON decoder.
"""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import cache
from typing import Any

from google.protobuf.message import DecodeError
from msgspec import inspect
from msgspec.structs import replace

from report.cluster.api.protobuf_schema import EnvelopeMessage, PodMessage, TextEntryMessage, field_types
from report.cluster.decoding import validation_error
from report.cluster.objects import LAST_APPLIED, NEEDED_CONDITIONS, Pod, PodCondition, Volume

PROTOBUF = "application/vnd.kubernetes.protobuf"
PROTOBUF_PREFIX = b"k8s\0"

_MAX_CACHED_PODS = 5000  # Without a bound, parts that never repeat would be held twice.
_LAST_APPLIED_PREFIX = TextEntryMessage(key=LAST_APPLIED).SerializeToString()
_MAX_TIMESTAMP = int(datetime(9999, 1, 1, tzinfo=UTC).timestamp())

_Converter = Callable[[Any], Any]


def split_pod_list(body: bytes) -> tuple[Iterable[bytes], str | None]:
    """Return a page's pods, still serialized, and the token of the next page."""
    try:
        envelope = EnvelopeMessage.FromString(memoryview(body)[len(PROTOBUF_PREFIX) :])
    except DecodeError:
        raise ValueError("not protobuf") from None
    if envelope.type_metadata.kind != "PodList" or not envelope.HasField("content"):
        raise ValueError("not a list of pods")
    return envelope.content.items, _check_text(envelope.content.metadata.token) or None


class PodDecoder:
    """Decodes the pages of one list, so that its pods share their equal parts."""

    def __init__(self) -> None:
        self._converters = _CachingConverters()
        self._cached_pods = 0

    def decode(self, serialized_pods: Iterable[bytes]) -> list[Pod]:
        """Return the typed pods of one page. Raise ValueError if any of them is unusual."""
        if self._cached_pods > _MAX_CACHED_PODS:
            self._converters, self._cached_pods = _CachingConverters(), 0
        try:
            pods = list(map(self._decode_pod, serialized_pods))
        except DecodeError:
            raise ValueError("not protobuf") from None
        if any(map(validation_error, pods)):
            raise ValueError("an unreadable pod")
        self._cached_pods += len(pods)
        return pods

    def _decode_pod(self, serialized: bytes) -> Pod:
        message = PodMessage.FromString(serialized)
        message.DiscardUnknownFields()
        metadata, spec, status = message.metadata, message.spec, message.status
        text, time, text_map = self._converters.text, self._converters.time, self._converters.text_map

        name, uid = _check_text(metadata.name), _check_text(metadata.uid)
        created, started = time(metadata.creation_timestamp), time(status.start_time)
        node_name = text(spec.node_name)
        labels = text_map(tuple(metadata.labels))
        annotations = text_map(
            tuple([entry for entry in metadata.annotations if not entry.startswith(_LAST_APPLIED_PREFIX)])
        )
        conditions = [
            PodCondition(
                type=text(condition_type),
                status=text(condition.status),
                reason=text(condition.reason),
                message=text(condition.message),
                last_transition_time=time(condition.last_transition_time),
            )
            for condition in status.conditions
            if (condition_type := condition.type) in NEEDED_CONDITIONS
        ]

        for field_name in ("name", "uid", "creation_timestamp", "labels", "annotations"):
            metadata.ClearField(field_name)
        spec.ClearField("node_name")
        status.ClearField("start_time")
        status.ClearField("conditions")
        shared: Pod = self._converters.pod(message)

        return Pod(
            metadata=replace(
                shared.metadata,
                name=name,
                uid=uid,
                creation_timestamp=created,
                labels=labels,
                annotations=annotations,
            ),
            spec=replace(shared.spec, node_name=node_name),
            status=replace(shared.status, start_time=started, conditions=tuple(conditions)),
        )


class _CachingConverters:
    """Functions from protobuf values to ours. Each returns the same object whenever its input is equal."""

    def __init__(self) -> None:
        text = cache(_check_text)  # Unlike `sys.intern` in Python 3.12, a cache frees its strings.
        to_datetime = cache(_to_datetime)

        @cache
        def text_entry(serialized: bytes) -> tuple[str, str]:
            entry = TextEntryMessage.FromString(serialized)
            return text(entry.key), text(entry.value)

        @cache
        def text_map(entries: tuple[bytes, ...]) -> dict[str, str]:
            return dict(map(text_entry, entries))

        def time(message: Any) -> datetime | None:
            seconds = message.seconds  # A time that is not set is an empty message.
            return to_datetime(seconds) if seconds or message.HasField("seconds") else None

        self.text, self.text_map, self.time = text, text_map, time
        self._by_struct: dict[type, _Converter] = {}
        self.pod = self._for_struct(Pod)

    def _for_struct(self, struct: type) -> _Converter:
        if struct in self._by_struct:
            return self._by_struct[struct]
        converters = {name: self._for_type(field_type) for name, field_type in field_types(struct).items()}
        converted: dict[bytes, Any] = {}

        def convert(message: Any) -> Any:
            key = message.SerializeToString()
            if (instance := converted.get(key)) is None:
                # The server writes an empty string where its JSON has no field, so the default must apply.
                fields = {
                    field.name: converters[field.name](value)
                    for field, value in message.ListFields()
                    if value != ""
                }
                instance = converted[key] = struct(**fields)
            return instance

        self._by_struct[struct] = convert
        return convert

    def _for_type(self, field_type: inspect.Type) -> _Converter:
        text, text_map = self.text, self.text_map
        match field_type:
            case inspect.StructType(cls=struct) if struct is Volume:
                convert_source = self._for_struct(Volume)
                return lambda volume: convert_source(volume.source)
            case inspect.StructType(cls=struct):
                return self._for_struct(struct)
            case inspect.VarTupleType(item_type=item_type):
                convert_item = self._for_type(item_type)
                return lambda items: tuple(map(convert_item, items))
            case inspect.DictType(value_type=inspect.StrType()):
                return lambda entries: text_map(tuple(entries))
            case inspect.DictType():
                return lambda quantities: {text(entry.key): text(entry.value.text) for entry in quantities}
            case inspect.UnionType():
                return lambda quantity: text(quantity.text)
            case inspect.DateTimeType():
                return self.time
            case inspect.StrType():
                return text
        return lambda scalar: scalar


def _to_datetime(seconds: int) -> datetime:
    if not 0 <= seconds < _MAX_TIMESTAMP:
        raise ValueError("a time out of range")
    return datetime.fromtimestamp(seconds, UTC)


def _check_text(value: str | bytes) -> str:
    """Return the value if it can be stored. The protobuf library returns bytes for invalid UTF-8."""
    if type(value) is not str or "\0" in value:
        raise ValueError("text that cannot be stored")
    return value

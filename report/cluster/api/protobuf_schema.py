"""Build protobuf message classes for the typed subset of a pod.

Field types come from the structs in `objects`, so only the field numbers are listed here. They are those of
k8s.io/api (core/v1) and k8s.io/apimachinery (meta/v1), which never change or reuse a number.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from msgspec import Struct, inspect

from report.cluster import objects as api

_Field = descriptor_pb2.FieldDescriptorProto


class TypeMetadata(Struct):
    kind: str


class ListMetadata(Struct):
    token: str


class PodList(Struct):
    """A page of pods. They stay serialized, so that the token can be read without parsing them."""

    metadata: ListMetadata
    items: tuple[bytes, ...]


class Envelope(Struct):
    """The wrapper around every protobuf response, which Kubernetes calls `runtime.Unknown`."""

    type_metadata: TypeMetadata
    content: PodList


# The following messages stand for values that are plain strings or maps in JSON.
class Time(Struct):
    seconds: int


class QuantityText(Struct):
    text: str


class TextEntry(Struct):
    key: str
    value: str


class QuantityEntry(Struct):
    key: str
    value: QuantityText


class VolumeEntry(Struct):
    """A volume, whose source is nested one level deeper than in JSON. Its name is dropped, as in `Pod`."""

    source: api.Volume


FIELD_NUMBERS: dict[type, dict[str, int]] = {
    Envelope: {"type_metadata": 1, "content": 2},
    TypeMetadata: {"kind": 2},
    PodList: {"metadata": 1, "items": 2},
    ListMetadata: {"token": 3},
    Time: {"seconds": 1},
    QuantityText: {"text": 1},
    TextEntry: {"key": 1, "value": 2},
    QuantityEntry: {"key": 1, "value": 2},
    VolumeEntry: {"source": 2},
    api.Pod: {"metadata": 1, "spec": 2, "status": 3},
    api.Metadata: {
        "name": 1, "generate_name": 2, "namespace": 3, "uid": 5, "creation_timestamp": 8,
        "deletion_timestamp": 9, "deletion_grace_period_seconds": 10, "labels": 11, "annotations": 12,
        "owner_references": 13,
    },
    api.OwnerReference: {"kind": 1, "name": 3, "uid": 4, "api_version": 5, "controller": 6},
    api.PodSpec: {
        "volumes": 1, "containers": 2, "active_deadline_seconds": 5, "node_selector": 7, "node_name": 10,
        "host_network": 11, "affinity": 18, "scheduler_name": 19, "init_containers": 20, "tolerations": 22,
        "priority_class_name": 24, "priority": 25, "overhead": 32, "topology_spread_constraints": 33,
        "scheduling_gates": 38, "resource_claims": 39, "resources": 40,
    },
    api.Volume: {
        "gce_persistent_disk": 3, "aws_elastic_block_store": 4, "iscsi": 8, "persistent_volume_claim": 10,
        "rbd": 11, "cinder": 13, "azure_file": 18, "vsphere_volume": 20, "azure_disk": 22,
        "portworx_volume": 24, "ephemeral": 29,
    },
    api.Marker: {},
    api.ClaimSource: {"claim_name": 1},
    api.NamedReference: {"name": 1},
    api.Container: {"name": 1, "ports": 6, "resources": 8, "restart_policy": 24},
    api.ContainerPort: {"host_port": 2, "container_port": 3, "protocol": 4, "host_ip": 5},
    api.Resources: {"limits": 1, "requests": 2},
    api.Affinity: {"node_affinity": 1, "pod_affinity": 2, "pod_anti_affinity": 3},
    api.NodeAffinity: {"required": 1},
    api.NodeSelector: {"node_selector_terms": 1},
    api.NodeSelectorTerm: {"match_expressions": 1, "match_fields": 2},
    api.Requirement: {"key": 1, "operator": 2, "values": 3},
    api.PodAffinity: {"required": 1},
    api.PodAffinityTerm: {
        "label_selector": 1, "namespaces": 2, "topology_key": 3, "namespace_selector": 4,
        "match_label_keys": 5, "mismatch_label_keys": 6,
    },
    api.LabelSelector: {"match_labels": 1, "match_expressions": 2},
    api.Toleration: {"key": 1, "operator": 2, "value": 3, "effect": 4},
    api.SpreadConstraint: {
        "max_skew": 1, "topology_key": 2, "when_unsatisfiable": 3, "label_selector": 4, "min_domains": 5,
        "node_affinity_policy": 6, "node_taints_policy": 7, "match_label_keys": 8,
    },
    api.PodStatus: {
        "phase": 1, "conditions": 2, "reason": 4, "start_time": 7, "container_statuses": 8,
        "init_container_statuses": 10, "nominated_node_name": 11, "allocated_resources": 19, "resources": 20,
        "claims": 21,
    },
    api.NodeAllocatableClaim: {"containers": 2, "resources": 3, "mapping": 4, "overhead": 5},
    api.ClaimedAmount: {"name": 1, "quantity": 2},
    api.ClaimOverhead: {"name": 1, "per_pod": 2, "per_container": 3},
    api.PodCondition: {"type": 1, "status": 2, "last_transition_time": 4, "reason": 5, "message": 6},
    api.ContainerStatus: {
        "name": 1, "state": 2, "last_state": 3, "restart_count": 5, "allocated_resources": 10, "resources": 11,
    },
    api.ContainerState: {"waiting": 1, "terminated": 3},
    api.Waiting: {"reason": 1},
    api.Terminated: {"exit_code": 1, "reason": 3, "started_at": 5, "finished_at": 6},
}  # fmt: skip

_SCALAR_TYPES = {
    inspect.StrType: _Field.TYPE_STRING,
    inspect.BytesType: _Field.TYPE_BYTES,
    inspect.IntType: _Field.TYPE_INT64,  # An int32 has the same encoding.
    inspect.BoolType: _Field.TYPE_BOOL,
}
_TEXT_MAP = inspect.type_info(dict[str, str])
_QUANTITY = inspect.type_info(api.Quantity)
_STRUCT_INFO: dict[type, Any] = dict(zip(FIELD_NUMBERS, inspect.multi_type_info(FIELD_NUMBERS), strict=True))


def field_types(struct: type) -> dict[str, inspect.Type]:
    """Return the type of each field that has a number. An optional field's type is returned without None."""
    return {
        field.name: field.type.types[0]
        if isinstance(field.type, inspect.UnionType) and field.type != _QUANTITY
        else field.type
        for field in _STRUCT_INFO[struct].fields
        if field.name in FIELD_NUMBERS[struct]
    }


def _build_message_classes(*structs: type) -> list[Any]:
    file = descriptor_pb2.FileDescriptorProto(name="pods.proto", syntax="proto2")
    for struct, numbers in FIELD_NUMBERS.items():
        message = file.message_type.add(name=struct.__name__)
        for name, field_type in field_types(struct).items():
            is_repeated = isinstance(field_type, inspect.VarTupleType | inspect.DictType)
            label = _Field.LABEL_REPEATED if is_repeated else _Field.LABEL_OPTIONAL
            field = message.field.add(name=name, number=numbers[name], label=label)
            item_type = field_type.item_type if isinstance(field_type, inspect.VarTupleType) else field_type
            if type(item_type) in _SCALAR_TYPES:
                field.type = _SCALAR_TYPES[type(item_type)]
            elif item_type == _TEXT_MAP:
                field.type = _Field.TYPE_BYTES  # Each is a TextEntry. Most repeat, and are parsed only once.
            else:
                field.type_name = f".{_message_struct(item_type, parent=struct).__name__}"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return [
        message_factory.GetMessageClass(pool.FindMessageTypeByName(struct.__name__)) for struct in structs
    ]


def _message_struct(field_type: inspect.Type, *, parent: type) -> type:
    """Return the struct that describes the message in a field of `parent`."""
    if isinstance(field_type, inspect.StructType):
        return VolumeEntry if field_type.cls is api.Volume and parent is not VolumeEntry else field_type.cls
    if isinstance(field_type, inspect.DictType):
        return QuantityEntry
    if field_type == _QUANTITY:
        return QuantityText
    assert isinstance(field_type, inspect.DateTimeType)
    return Time


EnvelopeMessage, PodMessage, TextEntryMessage = _build_message_classes(Envelope, api.Pod, TextEntry)

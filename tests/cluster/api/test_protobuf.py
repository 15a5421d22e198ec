"""A real API server's pods are the same whether they are decoded from protobuf or from JSON."""

import json
import tracemalloc
from collections import defaultdict

import msgspec
import pytest
import urllib3
from hypothesis import given
from hypothesis import strategies as st

from report.cluster import objects
from report.cluster.api.client import JSON
from report.cluster.api.paging import accept_header, parse_page
from report.cluster.api.protobuf import PodDecoder, split_pod_list
from report.cluster.api.protobuf_schema import FIELD_NUMBERS
from report.cluster.inventory import PODS
from tests.support.builders import pod
from tests.support.inventories import case

ACCEPT = accept_header(PODS)
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
RULE = {"key": "tier", "operator": "In", "values": ["web", "batch"]}
SELECTOR = {"matchLabels": {"app": "a"}, "matchExpressions": [RULE]}
TERM = {
    "labelSelector": SELECTOR,
    "namespaces": ["other"],
    "namespaceSelector": {},
    "topologyKey": "zone",
    "matchLabelKeys": ["same"],
    "mismatchLabelKeys": ["differs"],
}
RESOURCES = {"requests": {"cpu": "250m", "memory": "1.5Gi"}, "limits": {"memory": "2Gi"}}
VOLUMES = {
    "persistentVolumeClaim": {"claimName": "c"},
    "ephemeral": {
        "volumeClaimTemplate": {
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        }
    },
    "awsElasticBlockStore": {"volumeID": "v"},
    "azureDisk": {"diskName": "d", "diskURI": "https://disk.example/d"},
    "azureFile": {"secretName": "s", "shareName": "s"},
    "cinder": {"volumeID": "v"},
    "gcePersistentDisk": {"pdName": "p"},
    "iscsi": {"targetPortal": "127.0.0.1", "iqn": "iqn.2026-01.example:a", "lun": 0},
    "portworxVolume": {"volumeID": "v"},
    "rbd": {"monitors": ["m"], "image": "i"},
    "vsphereVolume": {"volumePath": "p"},
    "emptyDir": {},
}
ENDED = {"exitCode": 0, "startedAt": "2026-03-02T12:00:01Z", "finishedAt": "1970-01-01T00:00:00Z"}
STATUS = {"image": "i", "imageID": "", "ready": False, "restartCount": 0, "state": {"terminated": ENDED}}
CRASHING = {
    "restartCount": 3,
    "state": {"waiting": {"reason": "CrashLoopBackOff"}},
    "lastState": {"terminated": ENDED | {"exitCode": 137, "reason": "OOMKilled"}},
}
PORT = {"containerPort": 80, "hostPort": 80, "hostIP": "127.0.0.1", "protocol": "UDP"}
EVERYTHING = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {
        "name": "everything",
        "generateName": "every-",
        "namespace": "full",
        "labels": {"app": "a", "empty": ""},
        "annotations": {"note": "ünï\ncode", "kubectl.kubernetes.io/last-applied-configuration": "{}"},
        "ownerReferences": [{"apiVersion": "v1", "kind": "Job", "name": "j", "uid": "u", "controller": True}],
    },
    "spec": {
        "nodeName": "node",
        "containers": [{"name": "main", "image": "i", "resources": RESOURCES, "ports": [PORT]}],
        "initContainers": [{"name": "side", "image": "i", "restartPolicy": "Always"}],
        "resources": {"requests": {"cpu": "1"}},
        "overhead": {"cpu": "10m"},
        "schedulerName": "yunikorn",
        "priority": -5,
        "priorityClassName": "low",
        "activeDeadlineSeconds": 60,
        "hostNetwork": True,
        "nodeSelector": {"pool": "a"},
        "affinity": {
            "nodeAffinity": {
                REQUIRED: {
                    "nodeSelectorTerms": [
                        {"matchExpressions": [RULE]},
                        {"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["n"]}]},
                    ]
                }
            },
            "podAffinity": {REQUIRED: [TERM]},
            "podAntiAffinity": {REQUIRED: [TERM | {"topologyKey": "rack"}]},
        },
        "tolerations": [{"key": "k", "operator": "Equal", "value": "v", "effect": "NoSchedule"}],
        "topologySpreadConstraints": [
            {
                "maxSkew": 2,
                "topologyKey": "zone",
                "whenUnsatisfiable": "DoNotSchedule",
                "labelSelector": SELECTOR,
                "minDomains": 3,
                "nodeAffinityPolicy": "Ignore",
                "nodeTaintsPolicy": "Honor",
                "matchLabelKeys": ["same"],
            }
        ],
        "volumes": [{"name": source.lower(), source: value} for source, value in VOLUMES.items()],
        "resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}],
    },
    "status": {
        "phase": "Running",
        "reason": "NodeLost",
        "startTime": "2026-03-02T12:00:00Z",
        "conditions": [
            {"type": "Initialized", "status": "True"},
            {"type": "PodScheduled", "status": "True"},
            {"type": "Ready", "status": "False", "reason": "r", "message": "m"}
            | {"lastTransitionTime": "2026-03-02T12:00:02Z"},
        ],
        "containerStatuses": [
            STATUS | {"name": "main", "resources": RESOURCES, "allocatedResources": {"cpu": "1"}}
        ],
        "initContainerStatuses": [STATUS | CRASHING | {"name": "side"}],
    },
}
GATED = pod(
    "gated", node=None, spec={"schedulingGates": [{"name": "wait"}]}, status={"nominatedNodeName": "n"}
)


def get_pods(apiserver, accept=ACCEPT, **query):
    headers = {"Authorization": f"Bearer {apiserver.token}", "Accept": accept}
    with urllib3.connection_from_url(apiserver.url, ca_certs=str(apiserver.ca_file)) as pool:
        return pool.request("GET", "/api/v1/pods", fields=query, headers=headers).data


def decode_protobuf(body):
    serialized_pods, _ = split_pod_list(body)
    return PodDecoder().decode(serialized_pods)


def in_both_formats(apiserver):
    protobuf_body, json_body = get_pods(apiserver), get_pods(apiserver, JSON)
    assert (protobuf_body[:1], json_body[:1]) == (b"k", b"{")
    return decode_protobuf(protobuf_body), list(parse_page(json_body, PODS, accept=JSON).items)


def collect_set_fields(value, set_fields):
    if isinstance(value, tuple | list):
        for item in value:
            collect_set_fields(item, set_fields)
    elif isinstance(value, msgspec.Struct):
        blank = type(value)()
        for name in value.__struct_fields__:
            if getattr(value, name) != getattr(blank, name):
                set_fields[type(value)].add(name)
                collect_set_fields(getattr(value, name), set_fields)


def test_every_field_of_a_pod_is_the_same(apiserver):
    for item in (EVERYTHING, GATED):
        apiserver.create(item)
    apiserver.request("DELETE", apiserver.path_of(EVERYTHING), {"gracePeriodSeconds": 600})

    from_protobuf, from_json = in_both_formats(apiserver)
    assert from_protobuf == from_json

    # A field that is added to the structs must get a number, and a value above.
    set_fields = defaultdict(set)
    collect_set_fields(from_protobuf, set_fields)
    set_fields[objects.Volume].add("name")
    # This server is too old to store these. The next test has them.
    set_fields[objects.PodStatus] |= {"resources", "allocated_resources", "claims"}
    too_new = (objects.NodeAllocatableClaim, objects.ClaimedAmount, objects.ClaimOverhead)
    structs = [
        struct
        for struct in FIELD_NUMBERS
        if struct.__module__ == objects.__name__ and struct.__struct_fields__ and struct not in too_new
    ]
    assert set_fields == {struct: set(struct.__struct_fields__) for struct in structs}


def test_the_status_fields_of_newer_servers_are_read():
    def field(number, *parts):  # The numbers are those of core/v1/generated.proto in 1.36 and 1.37.
        content, tag = b"".join(parts), number << 3 | 2
        return bytes([tag] if tag < 128 else [tag & 127 | 128, tag >> 7]) + bytes([len(content)]) + content

    def cpu(number, *amounts):
        quantities = (field(position, field(1, text)) for position, text in enumerate(amounts, start=2))
        return field(number, field(1, b"cpu"), *quantities)

    claim = field(21, field(2, b"app"), cpu(3, b"3"), cpu(4, b"4"), cpu(5, b"5", b"6"))
    status = field(3, cpu(19, b"1"), field(20, cpu(2, b"2")), claim)

    [decoded] = PodDecoder().decode([field(1, field(1, b"web")) + status])

    assert decoded.status == objects.PodStatus(
        allocated_resources={"cpu": "1"},
        resources=objects.Resources(requests={"cpu": "2"}),
        claims=(
            objects.NodeAllocatableClaim(
                containers=("app",),
                resources={"cpu": "3"},
                mapping=(objects.ClaimedAmount(name="cpu", quantity="4"),),
                overhead=(objects.ClaimOverhead(name="cpu", per_pod="5", per_container="6"),),
            ),
        ),
    )


def test_the_pods_of_the_cases_are_the_same_and_share_their_parts(apiserver):
    items = [item for item in case("pending.json")["items"] if item["kind"] == "Pod"]
    for item in items:
        apiserver.create(item)
    from_protobuf, from_json = in_both_formats(apiserver)
    assert from_protobuf == from_json
    assert len(from_protobuf) == len(items)
    assert len({id(item.spec.containers) for item in from_protobuf}) < len(items)


def test_a_manifest_in_an_annotation_is_not_kept_even_for_the_next_page(apiserver):
    for number in range(5):
        annotations = {objects.LAST_APPLIED: str(number) * 200_000}
        apiserver.create(pod(f"pod-{number}", metadata={"annotations": annotations}))
    decoder, body = PodDecoder(), get_pods(apiserver)
    tracemalloc.start()
    try:
        pods = decoder.decode(split_pod_list(body)[0])
        allocated, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert [item.metadata.annotations for item in pods] == [{}] * 5
    assert allocated < 200_000


def test_the_next_token_is_read_without_decoding_the_pods(apiserver):
    for name in ("a" * 200, "b"):  # The token's length takes two bytes.
        apiserver.create(pod(name))
    page = parse_page(get_pods(apiserver, limit=1), PODS, accept=ACCEPT)
    json_token = json.loads(get_pods(apiserver, JSON, limit=1))["metadata"]["continue"]
    assert page.next_token[-200:] == json_token[-200:]
    assert [type(item) for item in page.items] == [bytes]


def test_a_damaged_page_is_rejected_or_yields_storable_pods(apiserver):
    apiserver.create(EVERYTHING)
    body = get_pods(apiserver)
    for length in range(4, len(body) - 4, 97):  # The envelope ends with two empty fields.
        with pytest.raises(ValueError, match="not "):
            decode_protobuf(body[:length])

    @given(st.integers(4, len(body) - 1), st.sampled_from([b"\0", b"\xff", b"\x7f", b"\x01"]))
    def check(position, byte):
        try:
            pods = decode_protobuf(body[:position] + byte + body[position + 1 :])
        except ValueError:
            return
        assert b"\\u0000" not in msgspec.json.encode(pods)

    check()

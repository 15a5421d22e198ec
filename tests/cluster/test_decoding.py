"""An object decodes the same from a live page's JSON as from a dump's plain data."""

import json

import msgspec
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from report.cluster.decoding import convert_object, decode_object
from report.cluster.interning import Interner
from report.cluster.inventory import NODES, PODS, Unreadable
from report.cluster.objects import ClaimSource, Volume
from tests.support.builders import T0, node, pod
from tests.support.inventories import case


def decoded(data, kind=PODS):
    result = convert_object(data, kind)
    assert decode_object(msgspec.Raw(json.dumps(data)), kind) == result
    return result


def test_null_means_absent():
    nulls = {"labels": None, "ownerReferences": [None], "namespace": None, "annotations": {"a": None}}
    data = {
        "metadata": {"name": "a", **nulls},
        "spec": {"containers": None, "priority": None},
        "status": None,
    }
    assert decoded(data) == decoded({"metadata": {"name": "a"}})


def test_numbers_and_booleans_are_text_where_text_belongs():
    result = decoded(pod(2026, metadata={"labels": {"shard": 7, "spot": True, "version": 1.5}})).metadata
    assert (result.name, result.labels) == ("2026", {"shard": "7", "spot": "true", "version": "1.5"})


def test_text_is_a_number_or_boolean_where_those_belong():
    spec = decoded(
        pod("a", spec={"priority": "007", "hostNetwork": "Yes", "activeDeadlineSeconds": 6.0})
    ).spec
    assert (spec.priority, spec.host_network, spec.active_deadline_seconds) == (7, True, 6)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("2026-03-02T12:00:00Z", T0),
        ("2026-03-02T13:00:00+01:00", T0),
        ("2026-03-02T12:00:00", T0),
        ("2026-03-02 12:00:00.000", T0),
        ("2026-03-02 12:00:00+00:00", T0),
        ("2026-03-02", T0.replace(hour=0)),
        ("0001-01-01T00:00:00Z", None),
        ("", None),
    ],
)
def test_a_time_has_a_zone_or_is_unknown(written, expected):
    assert decoded(pod("a", status={"startTime": written})).status.start_time == expected


@pytest.mark.parametrize("bad", ["\0", "\ud800"])
def test_characters_that_postgresql_refuses_are_replaced(bad):
    result = decoded(pod(f"a{bad}", metadata={"labels": {f"k{bad}": f"v{bad}"}})).metadata
    assert (result.name, result.labels) == ("a\ufffd", {"k\ufffd": "v\ufffd"})


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"spec": {"priority": "hunter2"}}, "spec.priority"),
        ({"spec": {"containers": {"env": "hunter2"}}}, "spec.containers"),
        ({"status": {"startTime": "hunter2"}}, "status.startTime"),
        ({"status": {"startTime": "9999-12-31T23:59:59-05:00"}}, "status.startTime"),
        ({"metadata": {"labels": {"a": ["hunter2"]}}}, "metadata.labels"),
        ({"metadata": {"annotations": {"a": "hunter2" * 200_000}}}, "annotations are larger than 1 MiB"),
    ],
)
def test_an_unreadable_pod_is_named_and_its_values_are_not_quoted(fields, cause):
    result = decoded(pod("a", namespace="team", **fields))
    assert (result.name, result.namespace, result.uid, result.node) == ("a", "team", "uid-team-a", "node-a")
    assert cause in result.cause
    assert "hunter2" not in result.cause


@pytest.mark.parametrize(
    "data", [{}, {"metadata": {"name": None}}, {"metadata": []}, "text", node("n" * 254)]
)
def test_an_object_without_a_usable_name_is_unreadable(data):
    result = decoded(data, NODES)
    assert isinstance(result, Unreadable)
    assert result.namespace == ""


def test_interning_changes_no_pod():
    items = [item for name in ("pods.json", "pending.json") for item in case(name)["items"]]
    plain, shared = (
        [convert_object(item, PODS) for item in items if item["kind"] == "Pod"] for _ in range(2)
    )
    interner = Interner()
    for item in shared:
        interner.intern(item)
    assert shared == plain
    assert len({id(item.spec.tolerations) for item in shared}) < len(shared) / 4


ANY_VALUE = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(max_codepoint=0xDFFF)),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)
FIELDS = {
    "metadata": ("name", "namespace", "uid", "labels", "annotations", "creationTimestamp", "ownerReferences"),
    "spec": ("nodeName", "containers", "overhead", "priority", "hostNetwork", "affinity"),
    "status": ("phase", "conditions"),
}


@given(st.sampled_from([(part, key) for part in FIELDS for key in FIELDS[part]]), ANY_VALUE)
@example(("spec", "hostNetwork"), "\ud800")
def test_any_value_in_any_field_gives_a_storable_pod_or_an_unreadable(path, value):
    data = pod("a")
    data[path[0]][path[1]] = value
    for result in (convert_object(data, PODS), decode_object(msgspec.Raw(json.dumps(data)), PODS)):
        stored = (result.notice, result.uid, result.node) if isinstance(result, Unreadable) else result
        assert b"\\u0000" not in msgspec.json.encode(stored)


def test_a_pod_keeps_only_the_conditions_and_volumes_that_count():
    kinds = ["Initialized", "PodScheduled", "ContainersReady", "Ready", "DisruptionTarget"]
    volumes = [{"name": "token", "projected": {}}, {"name": "data", "persistentVolumeClaim": {}}]
    status = {"conditions": [{"type": kind} for kind in kinds]}
    result = decoded({"metadata": {"name": "a"}, "spec": {"volumes": volumes}, "status": status})

    assert [condition.type for condition in result.status.conditions] == [
        "PodScheduled",
        "Ready",
        "DisruptionTarget",
    ]
    assert result.spec.volumes == (Volume(persistent_volume_claim=ClaimSource()),)

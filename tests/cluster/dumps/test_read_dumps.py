"""The inventory of a dump: which kinds were read, which are whole, and which copy of an object counts."""

import json
import os
from datetime import UTC, datetime

import pytest

from report.cluster.dumps import read_dumps
from report.cluster.inventory import CORE_KINDS, NODES, PODS, QUOTAS
from tests.support.builders import T0, listing, minutes, namespace, node, pod, quota
from tests.support.widgets import WIDGETS, names, widget

KINDS = (*CORE_KINDS, WIDGETS)


@pytest.fixture
def read(tmp_path):
    def read_files(*documents, complete=False):
        paths = [tmp_path / f"{number}.json" for number in range(len(documents))]
        for path, document in zip(paths, documents, strict=True):
            path.write_text(json.dumps(document))
        return read_dumps(list(map(str, paths)), KINDS, at=T0, complete=complete)

    return read_files


def wholeness(inventory):
    return {kind: kind_listing.whole for kind, kind_listing in inventory.listings.items()}


def pod_list(items, **metadata):
    return {"kind": "PodList", "apiVersion": "v1", "metadata": metadata, "items": items}


def test_a_kind_that_the_dump_lacks_is_unread_with_one_note(read):
    inventory = read(pod("a"))
    assert wholeness(inventory) == {PODS: False}
    [notice] = inventory.notices
    assert notice.level == "note"
    assert "namespaces, nodes, resourcequotas, widgets.toys.example" in notice.message


@pytest.mark.parametrize("items", [[], None])
def test_a_typed_empty_list_is_read_and_empty(read, items):
    assert wholeness(read(pod_list(items))) == {PODS: False}


def test_an_empty_list_alone_is_an_empty_cluster(read):
    assert wholeness(read(listing([]))) == {NODES: False, PODS: False}
    assert wholeness(read(listing([]), pod("a"))) == {PODS: False}


def test_complete_makes_only_nodes_and_pods_whole_even_if_there_are_none(read):
    inventory = read(listing([namespace("a"), quota("q", hard={}), widget("w")]), complete=True)
    assert wholeness(inventory) == {kind: kind in (NODES, PODS) for kind in KINDS}


def test_a_page_with_a_continue_token_is_never_whole(read):
    inventory = read(node(), pod_list([pod("a")], **{"continue": "more"}), complete=True)
    assert wholeness(inventory) == {NODES: True, PODS: False}
    assert (inventory.notices[0].level, inventory.notices[0].code) == ("missing", "cut_off_list")
    assert "1.json" in inventory.notices[0].message


def test_an_object_without_a_kind_could_be_any_pod_so_nothing_is_whole(read):
    inventory = read(listing([node(), pod("a"), {"metadata": {"name": "b"}}]), complete=True)
    assert wholeness(inventory) == {NODES: False, PODS: False}
    assert inventory.notices[0].level == "missing"
    assert "0.json, line 1" in inventory.notices[0].message


def test_an_unreadable_object_leaves_the_rest_whole(read):
    inventory = read(pod_list([pod("a", spec={"priority": []}), {}, 5, pod("b")]), complete=True)
    assert (names(inventory, PODS), inventory.is_whole(PODS)) == (["b"], True)
    assert [item.uid for item in inventory.unreadable] == ["uid-default-a", "", ""]


def test_unknown_kinds_and_same_named_kinds_of_other_groups_are_ignored(read):
    others = [
        node("storage") | {"apiVersion": "longhorn.io/v1beta2"},
        widget("theirs", api_version="other.example/v1"),
        {"apiVersion": "other.example/v1", "kind": "AccessList", "metadata": {"name": "a"}},
        {"apiVersion": "v1", "kind": "Secret", "metadata": 5},
    ]
    inventory = read(listing([*others, widget("ours")]))
    assert list(inventory.listings) == [WIDGETS]
    assert (names(inventory, WIDGETS), inventory.unreadable) == (["ours"], [])


def test_a_custom_object_in_an_unknown_version_is_unreadable(read):
    [item] = read(widget("w", api_version="toys.example/v9")).unreadable
    assert (item.name, item.cause) == ("w", "its apiVersion is not toys.example/v1 or toys.example/v1beta1")


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_copies_the_newer_counts(read, order):
    def copies(version, phase, uid):
        metadata = {"resourceVersion": version}
        return listing([pod("a", phase=phase, metadata=metadata), node(metadata=metadata | {"uid": uid})])

    inventory = read(*[copies("9", "Running", "old"), copies("10", "Succeeded", "new")][::order])
    assert [item.status.phase for item in inventory.items(PODS)] == ["Succeeded"]
    assert [item.metadata.uid for item in inventory.items(NODES)] == ["new"]


@pytest.mark.parametrize(
    ("uids", "count"), [(("1", "1"), 1), (("1", "2"), 2), (("", ""), 1), (("", "1"), 1), (("1", ""), 1)]
)
def test_pods_of_one_name_are_told_apart_by_uid(read, uids, count):
    assert len(read(*(pod("a", metadata={"uid": uid}) for uid in uids)).items(PODS)) == count


def test_one_name_in_two_namespaces_is_two_objects(read):
    pods = [pod("a", namespace=name, metadata={"uid": ""}) for name in "xy"]
    inventory = read(listing([*pods, *(quota("q", hard={}, namespace=name) for name in "xy")]))
    assert (names(inventory, PODS), names(inventory, QUOTAS)) == (["a", "a"], ["q", "q"])


def test_the_time_is_the_newest_files_in_whole_seconds(tmp_path):
    for name, modified in (("a.json", minutes(5)), ("b.json", T0), ("notes.txt", datetime.now(UTC))):
        (tmp_path / name).write_text(json.dumps(node()))
        os.utime(tmp_path / name, (0, modified.timestamp() + 0.75))
    assert read_dumps([str(tmp_path)], KINDS, at=None, complete=False).taken_at == minutes(5)

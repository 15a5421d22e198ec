"""A support bundle, as a folder or an archive, has many files that are none of the report's concern."""

import gzip
import io
import json
import sys
import tarfile

import pytest
import yaml

from report.cluster.decoding import MIB
from report.cluster.dumps import read_dumps
from report.cluster.dumps.files import DumpLimits
from report.cluster.inventory import CORE_KINDS, NODES, PODS
from report.errors import DumpError
from tests.support.builders import T0, listing, node, pod
from tests.support.widgets import names


def as_json(value):
    return json.dumps(value).encode()


def without_kind(item):
    return {key: value for key, value in item.items() if key not in ("kind", "apiVersion")}


PODS_JSON = as_json(listing([pod("a"), pod("b")]))
EVENT = {"kind": "Event", "apiVersion": "v1", "involvedObject": {"kind": "Pod"}}
LAYOUTS = {
    "troubleshoot.sh": {
        "cluster-resources/nodes.json": as_json(listing([node()])),
        "cluster-resources/pods/default.json": PODS_JSON,
    },
    "early troubleshoot.sh": {
        "cluster-resources/nodes.json": as_json([without_kind(node())]),
        "cluster-resources/pods/default.json": as_json([without_kind(pod("a")), without_kind(pod("b"))]),
        "cluster-resources/pods/idle.json": b"null",
        "cluster-resources/pods-errors.json": b"{}",
        "cluster-resources/services/default.json": as_json([{"metadata": {"name": "web"}, "spec": {}}]),
    },
    "must-gather": {
        "cluster-scoped-resources/core/nodes/n1.yaml": yaml.safe_dump(node()).encode(),
        "namespaces/default/core/pods.yaml.gz": gzip.compress(PODS_JSON),
        "namespaces/default/pods/a/a.yaml": yaml.safe_dump(pod("a")).encode(),
    },
}
UNRELATED = {
    "groups.json": b'[{"name": "apps"}]',
    "resources.json": b'[{"kind": "APIResourceList", "resources": [{"name": "pods", "kind": "Pod"}]}]',
    "analysis.json": b'{"items": [{"name": "disk", "severity": "warn"}]}',
    "custom-resource-definitions.json": b'{"items": [{"metadata": {"name": "a.example.com"}}]}',
    "empty.json": b"",
    "cut.json": b'{"health": [1, ',
    "template.yaml": b"name: {{ .Name }}",
    "binary.json": b"\1\2\3",
    "events/default.json": as_json(listing([EVENT, EVENT]))[:-30],
    "custom-resources/nodes.longhorn.io/storage.yaml": b"- kind: Node\n  ip: '10.",
    "pods/logs/default/a/main-errors.json": b'["no such container"]',
}
BUNDLE = LAYOUTS["troubleshoot.sh"] | UNRELATED


def tar_of(files):
    with io.BytesIO() as archive:
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for name, content in files.items():
                member = tarfile.TarInfo(f"./bundle/{name}")
                member.size, member.mtime = len(content), int(T0.timestamp())
                tar.addfile(member, io.BytesIO(content))
        return archive.getvalue()


def read(path, **options):
    return read_dumps([str(path)], CORE_KINDS, at=None, complete=True, **options)


def read_archive(tmp_path, content, **options):
    (tmp_path / "bundle.tar.gz").write_bytes(content)
    return read(tmp_path / "bundle.tar.gz", **options)


@pytest.fixture(params=["folder", "archive"])
def read_bundle(request, tmp_path):
    def read_folder(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content)
        return read(tmp_path)

    if request.param == "folder":
        return read_folder
    return lambda files: read_archive(tmp_path, gzip.compress(tar_of(files)))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_unrelated_files_are_skipped_with_one_note(read_bundle, layout):
    inventory = read_bundle(LAYOUTS[layout] | UNRELATED)
    assert (len(inventory.items(NODES)), names(inventory, PODS)) == (1, ["a", "b"])
    assert inventory.is_whole(PODS)
    notices = [(notice.level, notice.code) for notice in inventory.notices]
    assert notices == [("note", "skipped_files"), ("note", "not_in_dump")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("pods/web.json", b""),
        ("pods/web.json", b"Error from server (Forbidden): pods is forbidden"),
        ("pods/web/web.yaml", b"a: [1"),
        ("pods.json", b'{"error": "forbidden"}'),
        ("spark-pods.json", b""),
        ("more.json", PODS_JSON[:-20]),
        ("more.json", b'{"apiVersion": "v1", "items": [{"apiV'),
        ("more.json.gz", gzip.compress(PODS_JSON)[:-20]),
        ("more.json", as_json(without_kind(pod("c")))),
        ("jobs/c.json", as_json({"kind": "Pod", "ownerReferences": [{"kind": "Job"}]})[:-1]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_that_may_hold_a_needed_kind_is_an_error(read_bundle, name, content):
    with pytest.raises(DumpError, match=name):
        read_bundle(BUNDLE | {name: content})


def test_redacted_yaml_is_read_but_nodes_with_redacted_names_do_not_pass_for_one(read_bundle):
    redacted = yaml.safe_dump(pod("c", status={"podIP": "x.x"})).replace("x.x", "***HIDDEN***")
    nodes = as_json(listing([node("***HIDDEN***")] * 2))
    inventory = read_bundle(BUNDLE | {"pods/c.yaml": redacted.encode(), "more.json": nodes})
    assert (len(inventory.items(NODES)), names(inventory, PODS)) == (1, ["a", "b", "c"])
    assert [item.kind for item in inventory.unreadable] == [NODES]


def test_a_bundle_needs_some_kubernetes_object(read_bundle):
    with pytest.raises(DumpError, match="has Kubernetes objects"):
        read_bundle(UNRELATED)


def test_a_bundle_that_failed_to_list_some_pods_is_not_whole(read_bundle):
    inventory = read_bundle(BUNDLE | {"cluster-resources/pods-errors.json": b'{"ml": "forbidden"}'})
    assert (inventory.is_whole(NODES), inventory.is_whole(PODS)) == (True, False)
    assert (inventory.notices[0].level, inventory.notices[0].code) == ("missing", "unread_kind")


def test_an_empty_file_among_files_of_pods_may_be_a_failed_export(read_bundle):
    inventory = read_bundle({"web.json": PODS_JSON, "ml.json": b""})
    assert not inventory.is_whole(PODS)
    assert "ml.json is empty" in inventory.notices[0].message


def test_a_named_file_without_a_kind_is_told_so(tmp_path):
    (tmp_path / "node.json").write_bytes(as_json(without_kind(node())))
    with pytest.raises(DumpError, match="line 1: the object has no `kind`"):
        read(tmp_path / "node.json")


def test_an_archive_may_be_plain_and_piped_and_has_the_time_of_its_files(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(tar_of(BUNDLE))))
    inventory = read("-")
    assert (names(inventory, PODS), inventory.taken_at) == (["a", "b"], T0)


@pytest.mark.parametrize(
    "damage",
    [
        lambda tar: gzip.compress(tar)[:-6],
        lambda tar: tar[:600],
        lambda tar: tar[:1024],
        lambda tar: tar[:1024] + b"x" * 512 + tar[1536:],
    ],
    ids=["cut gzip", "cut in a file", "cut between files", "damaged header"],
)
def test_a_damaged_archive_is_never_read_in_part(tmp_path, damage):
    with pytest.raises(DumpError, match="the archive is cut off or damaged"):
        read_archive(tmp_path, damage(tar_of({"groups.json": b" " * 300} | BUNDLE)))


@pytest.mark.parametrize(
    ("extra", "limits", "words"),
    [
        ({}, {"max_archive_files": 3}, "more than 3 files"),
        ({"a.log": bytes(2 * MIB)}, {"max_file_size": MIB}, "larger than 1 MiB"),
        ({"a.log": bytes(MIB), "b.log": bytes(MIB)}, {"max_file_size": MIB}, "larger than 1 MiB"),
        ({"a.log": bytes(8 * MIB)}, {"max_object_size": MIB}, "more than 500 times"),
        (
            {f"{n}.json.gz": gzip.compress(b" " * MIB) for n in range(8)},
            {"max_object_size": MIB},
            "500 times",
        ),
    ],
)
def test_the_limits_apply_to_an_archive_as_a_whole(tmp_path, extra, limits, words):
    with pytest.raises(DumpError, match=words):
        read_archive(tmp_path, gzip.compress(tar_of(BUNDLE | extra)), limits=DumpLimits(**limits))

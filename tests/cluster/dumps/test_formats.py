"""The same objects, saved in the ways that people save them, yield the same inventory."""

import gzip
import io
import json
import sys

import pytest
import yaml

from report.cluster.api import list_cluster
from report.cluster.auth.kubeconfig import find_credentials
from report.cluster.dumps import read_dumps
from report.cluster.dumps.files import DumpLimits
from report.cluster.inventory import CORE_KINDS, NODES, PODS
from tests.support.builders import T0, listing, node, pod
from tests.support.inventories import inventory_of

NODE = node(labels={"shard": "007", "version": "1.10", "country": "no", "día": "2026-03-02"})
TWO_PODS = [pod("a", requests={"cpu": "0.5", "memory": "129e6"}, started=T0), pod("b", node=None)]
OBJECTS = [NODE, *TWO_PODS]
JSON = json.dumps(listing(OBJECTS), indent=4, sort_keys=True, ensure_ascii=False) + "\n"
YAML = yaml.safe_dump(listing(OBJECTS), allow_unicode=True)


def raw_list(items):
    bare = [{key: item[key] for key in item if key not in ("kind", "apiVersion")} for item in items]
    return {"kind": f"{items[0]['kind']}List", "apiVersion": "v1", "metadata": {}, "items": bare}


def log(text):
    marker = "logs for container app of pod default/a ===="
    return f"==== START {marker}\n{text}==== END {marker}\n"


RAW = [raw_list([NODE]), raw_list(TWO_PODS)]
LOGS = log("") + log("a: [\n\0\x1b[0m\n" * 40 + json.dumps(pod("only-in-a-log")))
FORMS = {
    "kubectl's JSON": JSON,
    "kubectl's YAML": YAML,
    "one line": json.dumps(listing(OBJECTS)),
    "raw lists": "".join(map(json.dumps, RAW)),
    "raw lists with the kind last": "\n".join(json.dumps(item, sort_keys=True) for item in RAW),
    "raw lists in YAML": yaml.safe_dump_all(RAW),
    "YAML appended without a separator": "".join(map(yaml.safe_dump, RAW)),
    "YAML documents, some empty": "# saved\n---\n---\n" + yaml.safe_dump_all(OBJECTS) + "---\n...\n",
    "kinds in lower case": YAML.replace("kind: Pod", "kind: pod"),
    "a YAML sequence": yaml.safe_dump(OBJECTS),
    "YAML in flow style": yaml.safe_dump(listing(OBJECTS), default_flow_style=True),
    "JSON lines": "".join(json.dumps(item) + "\n" for item in OBJECTS),
    "JSON documents with separators": "\n---\n".join(map(json.dumps, OBJECTS)),
    "an array": json.dumps(OBJECTS, indent=1),
    "an array of lists": json.dumps(RAW),
    "lists in a list": json.dumps(listing(RAW)),
    "JSON with logs": json.dumps(RAW[0]) + "\n" + LOGS + json.dumps(RAW[1]) + "\n" + LOGS,
    "YAML with logs": yaml.safe_dump(RAW[0]) + LOGS + "---\n" + yaml.safe_dump(RAW[1]) + LOGS,
    "joined files, each with a BOM": "".join("\ufeff" + json.dumps(item) for item in RAW),
}
ENCODINGS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a BOM": lambda text: text.encode("utf-16-be"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip of UTF-16": lambda text: gzip.compress(text.encode("utf-16")),
    "gzip of UTF-32, with one byte in the first member": lambda text: b"".join(
        map(gzip.compress, (text.encode("utf-32")[:1], text.encode("utf-32")[1:]))
    ),
    "gzip in two members": lambda text: gzip.compress(text[:99].encode()) + gzip.compress(text[99:].encode()),
}


def nodes_and_pods(inventory):
    assert not inventory.unreadable
    return [inventory.items(NODES), inventory.items(PODS)]


def read(path, **limits):
    return nodes_and_pods(
        read_dumps([str(path)], CORE_KINDS, at=T0, complete=False, limits=DumpLimits(**limits))
    )


def read_bytes(tmp_path, content, **limits):
    (tmp_path / "dump").write_bytes(content)
    return read(tmp_path / "dump", **limits)


@pytest.fixture(scope="module")
def expected():
    return nodes_and_pods(inventory_of(OBJECTS))


@pytest.mark.parametrize("form", FORMS)
def test_the_form_makes_no_difference(tmp_path, form, expected):
    assert read_bytes(tmp_path, FORMS[form].encode()) == expected


@pytest.mark.parametrize("form", FORMS)
def test_chunk_boundaries_make_no_difference(tmp_path, form, expected):
    for size in (64, 71, 97, 256):
        assert read_bytes(tmp_path, FORMS[form].encode(), chunk_size=size) == expected


@pytest.mark.parametrize("text", [JSON, YAML], ids=["json", "yaml"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_encoding_makes_no_difference_in_a_file_or_on_stdin(
    tmp_path, monkeypatch, text, encoding, expected
):
    content = ENCODINGS[encoding](text)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert read_bytes(tmp_path, content) == read("-") == expected


def test_a_folder_stands_for_the_dumps_in_it(tmp_path, expected):
    (tmp_path / "default/a").mkdir(parents=True)
    (tmp_path / "nodes.yaml").write_text(yaml.safe_dump(NODE))
    (tmp_path / "default/pods.json.gz").write_bytes(gzip.compress(json.dumps(RAW[1]).encode()))
    (tmp_path / "default/a/logs.txt").write_text(LOGS)
    (tmp_path / "._nodes.yaml").write_bytes(b"\0\5\26\7")
    assert read(tmp_path) == expected


@pytest.mark.parametrize("start", ["kind", '"kind"'])
def test_plain_yaml_scalars_keep_their_meaning(tmp_path, start):
    text = (
        f"{{{start}: Pod, metadata: {{name: 0x1F, creationTimestamp: 2026-03-02 12:00:00,\n"
        "  labels: {a: 007, b: 1.10, c: no, d: true, e: 2026-03-02, f: 12:30, 1e3: 5, g: !!str null}},\n"
        "  spec: {hostNetwork: yes, priority: 10, overhead: {cpu: 0.5, memory: 129e6, pods: 007}}}"
    )
    _, [decoded] = read_bytes(tmp_path, text.encode())
    labels = {"a": "007", "b": "1.10", "c": "no", "d": "true", "e": "2026-03-02", "f": "12:30", "1e3": "5"}
    assert (decoded.metadata.name, decoded.metadata.labels) == ("0x1F", labels | {"g": "null"})
    assert (decoded.metadata.creation_timestamp, decoded.spec.host_network, decoded.spec.priority) == (
        T0,
        True,
        10,
    )
    assert decoded.spec.overhead == {"cpu": 0.5, "memory": "129e6", "pods": "007"}


def test_aliases_and_merge_keys_are_followed(tmp_path):
    text = (
        "kind: List\nitems:\n"
        "- &first {kind: Pod, metadata: {name: a, labels: &labels {team: data}}, spec: {nodeName: n}}\n"
        "- {metadata: {name: b, labels: *labels}, <<: *first}\n"
    )
    _, pods = read_bytes(tmp_path, text.encode())
    actual = [(item.metadata.name, item.metadata.labels, item.spec.node_name) for item in pods]
    assert actual == [("a", {"team": "data"}, "n"), ("b", {"team": "data"}, "n")]


def test_what_the_real_kubectl_saves_equals_the_live_inventory(apiserver, tmp_path):
    for item in (node(labels={"shard": "007", "size": "1e3", "on": "no"}), *TWO_PODS):
        # With no node, asking for a pod's log makes the server look for no kubelet.
        apiserver.create(
            item | {"spec": {key: value for key, value in item["spec"].items() if key != "nodeName"}}
        )
    live = nodes_and_pods(list_cluster(find_credentials(apiserver.kubeconfig, None), CORE_KINDS))
    assert list(map(len, live)) == [1, 2]

    for output in ("json", "yaml"):
        for command in (["get", "nodes,pods"], ["cluster-info", "dump"]):
            assert read_bytes(tmp_path, apiserver.kubectl(*command, "-A", "-o", output).encode()) == live
        apiserver.kubectl("cluster-info", "dump", "-A", "-o", output, "--output-directory", tmp_path / output)
        assert (tmp_path / output / "default/a/logs.txt").exists()
        assert read(tmp_path / output) == live
    raw = "".join(apiserver.kubectl("get", "--raw", f"/api/v1/{plural}") for plural in ("nodes", "pods"))
    assert read_bytes(tmp_path, raw.encode()) == live

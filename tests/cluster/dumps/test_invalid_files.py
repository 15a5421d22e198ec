"""A dump that cannot be read is rejected in one line that names the file, the line and the fix."""

import gzip
import json
import tracemalloc

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from report.cluster.decoding import MIB
from report.cluster.dumps import read_dumps
from report.cluster.dumps.files import DumpLimits
from report.cluster.inventory import CORE_KINDS, PODS
from report.errors import ConfigError, DumpError
from tests.support.builders import T0, listing, node, pod

pytestmark = pytest.mark.slow

CLUSTER = listing([node(), pod("a", requests={"cpu": 1.5}, started=T0), pod("b")])
JSON = json.dumps(CLUSTER, indent=1, sort_keys=True).encode()
YAML = yaml.safe_dump(CLUSTER).encode()
STATUS = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": 403, "message": "hunter2"}
ALIAS_BOMB = "a0: &a0 [hunter2]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
ALIAS_CHAIN = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(300))
ALIAS_FLOOD = f"kind: List\nitems:\n- &a {{kind: Pod, note: {'x' * MIB}}}\n" + "- *a\n" * 100

BROKEN = {
    "empty": (b"", "is empty"),
    "blank": (b" \n# nothing\n", "is empty"),
    "kubectl's table": (b"NAME   READY   STATUS\nweb    1/1     Running\n", "no Kubernetes objects"),
    "kubectl's complaint": (b"error: You must be logged in to the server", "no Kubernetes objects"),
    "other JSON": (b'{"name": "hunter2"}', "no Kubernetes objects"),
    "an error body": (json.dumps(STATUS).encode(), "line 1: it holds the API server's error 403"),
    "an error after a list": (JSON + b"\n" + json.dumps(STATUS).encode(), "error 403"),
    "half of the JSON": (JSON[: len(JSON) // 2], "the JSON is cut off"),
    "half of the YAML": (YAML[: YAML.rindex(b"- apiVersion")], "cut off before its `kind`"),
    "half of the gzip": (gzip.compress(JSON)[:-9], "gzip data is cut off"),
    "half of a log": (JSON + b"\n==== START logs for container a of pod a/a ====\n", "cut off inside"),
    "a missing comma": (
        b'{"kind": "List",\n"items": [\n{"a": "hunter2" "b": 1}]}',
        "line 3: the JSON is broken",
    ),
    "a comment in JSON": (b'{"kind": "Pod", /* a */ "spec": {}}', "line 1: the JSON is broken"),
    "a comment before JSON": (b"// saved\n" + JSON, "line 1: the JSON is broken"),
    "a wrong indent": (b"kind: Pod\nspec:\n  a: hunter2\n b: 2\n", "line 4: the YAML is broken"),
    "a key twice": (b"apiVersion: v1\nkind: Pod\nkind: Node\n", "line 3: a document has a key twice"),
    "a template": (b"kind: Pod\nmetadata:\n  name: {{ .Name }}\n", "line 3: a key is not text"),
    "a list without items": (b'{"kind": "PodList", "apiVersion": "v1"}', "no array of `items`"),
    "items that are no array": (b'{"kind": "List", "items": {"a": 1}}', "no array of `items`"),
    "a zip archive": (b"PK\3\4\24\0\0\0", "not text"),
    "deep JSON": (b'{"kind": "Pod", "a": ' + b"[" * 200_000, "nested too deeply"),
    "deep YAML": (b"a: " + b"[" * 300 + b"]" * 300, "nested too deeply"),
    "YAML too deep for its parser": (b"a: " + b"[" * 200_000, "nest"),
    "deep aliases": (ALIAS_CHAIN.encode(), "nested too deeply"),
    "an alias bomb": (ALIAS_BOMB.encode(), "aliases expand"),
    "many large aliases": (ALIAS_FLOOD.encode(), "aliases expand"),
    "an alias of itself": (b"a: &a [*a]", "no finished anchor"),
}


def read(path, **limits):
    return read_dumps([str(path)], CORE_KINDS, at=T0, complete=True, limits=DumpLimits(**limits))


def error_message(tmp_path, content, **limits):
    (tmp_path / "dump").write_bytes(content)
    with pytest.raises(DumpError) as caught:
        read(tmp_path / "dump", **limits)
    message = str(caught.value)
    assert message.startswith(str(tmp_path / "dump"))
    assert "\n" not in message
    assert "hunter2" not in message
    return message


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_dump_is_rejected_with_its_cause(tmp_path, case):
    content, expected = BROKEN[case]
    assert expected in error_message(tmp_path, content)


def test_the_line_is_right_far_into_a_file(tmp_path):
    line = JSON[: JSON.index(b'"uid-default-b"')].count(b"\n") + 1
    assert f"line {line}:" in error_message(tmp_path, JSON.replace(b'"uid-default-b"', b"?"), chunk_size=64)


@pytest.mark.parametrize("content", [JSON, YAML.strip()], ids=["json", "yaml"])
def test_kubectls_list_is_rejected_wherever_it_is_cut_off(tmp_path, content):
    for length in range(len(content)):
        error_message(tmp_path, content[:length])


@pytest.mark.parametrize(
    ("start", "filler"),
    [(b'{"a": "', b"x"), (b'{"items": [', b" "), (b"a: ", b"x"), (b"a: 1\n", b"\n")],
    ids=["a JSON string", "JSON space", "a YAML scalar", "YAML space"],
)
def test_a_gzip_bomb_is_rejected_before_it_fills_memory(tmp_path, start, filler):
    bomb = gzip.compress(start) + gzip.compress(filler * MIB) * 4000
    assert "one object is larger than 8 MiB" in error_message(tmp_path, bomb)


def test_the_size_and_the_number_of_objects_are_limited(tmp_path):
    assert "more than 1 pods" in error_message(tmp_path, JSON, max_objects=1)
    padded = gzip.compress(JSON + b" " * MIB)
    assert "larger than 1 MiB when decompressed" in error_message(tmp_path, padded, max_file_size=MIB)


@pytest.mark.parametrize("content", [b"{}" * 4, b"---\n" * 4, b'{"items": [{}, {}, {}, {}]}'])
def test_values_that_are_not_objects_are_limited_too(tmp_path, content):
    assert "more than 3 values in a row" in error_message(tmp_path, content, max_objects=3)


def test_replicas_that_differ_only_in_name_stay_under_the_gzip_ratio(tmp_path):
    pods = [{"kind": "Pod", "metadata": {"name": f"p{n}"}, "unread": [{"a": "b"}] * 200} for n in range(200)]
    (tmp_path / "dump").write_bytes(gzip.compress(json.dumps(pods, indent=4).encode()))
    assert len(read(tmp_path / "dump", max_object_size=MIB // 4, chunk_size=MIB // 4).items(PODS)) == 200


@pytest.mark.parametrize(
    "opening", ['{"items": [', '{"kind": "PodList", "apiVersion": "v1", "items": [', "#\n{items: ["]
)
def test_a_list_is_never_held_whole(tmp_path, opening):
    item = json.dumps({"metadata": {"name": "a"}, "unread": "x" * 100_000})
    content = (
        opening + ",\n".join([item] * 600) + "]" + ("}" if "kind" in opening else ', "kind": "PodList"}')
    )
    (tmp_path / "dump").write_text(content)
    tracemalloc.start()
    try:
        assert len(read(tmp_path / "dump").items(PODS)) == 1
        assert tracemalloc.get_traced_memory()[1] < len(content) / 2
    finally:
        tracemalloc.stop()


def test_a_missing_path_is_a_config_error_and_a_folder_needs_a_dump(tmp_path):
    with pytest.raises(ConfigError, match="absent: there is no such file"):
        read(tmp_path / "absent")
    with pytest.raises(DumpError, match="the folder has no"):
        read(tmp_path)


EDITS = st.lists(
    st.tuples(
        st.integers(0, len(YAML)), st.integers(0, 20), st.text('{}[]":,-&*!|#\\ \n\t\0é1e', max_size=4)
    ),
    min_size=1,
    max_size=3,
)


@given(st.sampled_from([JSON, YAML]), EDITS)
def test_any_damage_yields_an_inventory_or_a_one_line_error(tmp_path_factory, content, edits):
    for position, removed, added in edits:
        content = content[:position] + added.encode() + content[position + removed :]
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(content)
    try:
        lines = [notice.message for notice in read(path).notices]
    except DumpError as error:
        lines = [str(error)]
    assert not any("\n" in line for line in lines)

"""Each stated limit, through the whole job and under a memory cap; and secrets in what goes wrong."""

import gzip
import json
import random
from pathlib import Path

import pytest

from report.errors import first_line
from tests.support.builders import container, listing, node, pod
from tests.support.command import csv_file, files_under
from tests.support.fleets import query
from tests.support.forks import forked
from tests.support.mail import configure
from tests.workloads.objects import application, owner

MIB = 2**20
CAP = 200 * MIB  # Beyond the loaded libraries.
DOUBLING = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
MERGING = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))
CHAIN = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(300))


def bomb(start, filler):
    """One GiB, unpacked."""
    return gzip.compress(start) + gzip.compress(filler * MIB) * 1024


REFUSED = {
    "a dump that unpacks to one huge text": ("--from-file", lambda: bomb(b'{"a": "', b"x"), "8 MiB"),
    "the same in YAML": ("--from-file", lambda: bomb(b"a: ", b"x"), "8 MiB"),
    "a dump of one endless log": (
        "--from-file",
        lambda: bomb(b"==== START logs for a pod ====\n", b"x"),
        "more than 500 times",
    ),
    "a deep dump": ("--from-file", lambda: b'{"kind": "Pod", "a": ' + b"[" * MIB, "nested too deeply"),
    "a dump of aliases": ("--from-file", DOUBLING.encode, "aliases expand"),
    "large settings": ("--config", lambda: b"#" * (MIB + 1), "larger than 1 MiB"),
    "deep settings": ("--config", lambda: b"shapes: " + b"[" * 500_000, "more than 50 levels"),
    "settings deep by aliases": ("--config", CHAIN.encode, "more than 50 levels"),
    "settings of aliases": ("--config", DOUBLING.encode, "aliases written out"),
    "settings of merges": ("--config", MERGING.encode, "aliases written out"),
    "settings that hold themselves": ("--config", lambda: b"shapes: &a {x: *a}", "aliases written out"),
    "one long text, often": (
        "--config",
        lambda: b"a: &a " + b"x" * 99_999 + b"\nb: [" + b"*a," * 999,
        "8 MiB",
    ),
    "too many clusters": ("--config", lambda: f"clusters: {list(range(501))}".encode(), "more than 500"),
}


@pytest.mark.parametrize(("option", "content", "mention"), REFUSED.values(), ids=REFUSED)
def test_input_beyond_a_limit_is_refused_in_little_memory(command, option, content, mention):
    Path("input").write_bytes(content())
    result = forked("run", option, "input", more_memory=CAP)
    assert (result.status, list(files_under("."))) == (2 if option == "--config" else 1, ["input"])
    assert mention in result.error


def test_a_dump_within_the_limits_that_outgrows_memory_or_the_temporary_folder_says_so(command):
    Path("wide.json").write_text('{"a": [' + "[]," * 2 * MIB + "[]]}")
    assert (
        "not enough memory to read it"
        in forked("run", "--from-file", "wide.json", more_memory=30 * MIB).error
    )
    Path("raw.json").write_text(json.dumps({"items": [{"a": "x" * MIB}] * 17, "kind": "PodList"}))
    assert "point TMPDIR elsewhere" in forked("run", "--from-file", "raw.json", file_bytes=MIB).error


def test_settings_and_prices_without_end_are_refused(command, monkeypatch):
    assert "larger than 1 MiB" in forked("run", "--config", "/dev/zero", more_memory=CAP).error
    configure(monkeypatch, currency="USD", price_file="/dev/zero")
    assert "8 MiB" in forked("run", more_memory=CAP).error


@pytest.mark.parametrize("variable", ["shapes", "clusters"])
def test_a_deep_variable_is_refused(command, monkeypatch, variable):
    configure(monkeypatch, **{variable: "[" * 100_000})
    assert "nested too deeply" in command("run").error


def test_a_value_beyond_a_limit_loses_its_object_and_not_the_snapshot(command, database_url):
    lost = [
        pod("long", requests={"cpu": "1" * MIB}),
        pod("exponent", requests={"cpu": "1e999999999"}),
        pod("tiny", requests={"cpu": "1e-999999999"}),
        pod("wide", requests={"memory": "1e19"}),
        pod("annotated", metadata={"annotations": {"note": "x" * (MIB + 1)}}),
    ]
    Path("dump.json").write_text(json.dumps(listing([node(), pod("sound", requests={"cpu": "1"}), *lost])))
    result = forked("run", "--from-file", "dump.json", "--database", database_url, more_memory=CAP)
    assert (result.status, list(csv_file("reports/latest/pods.csv", "pod"))) == (3, ["sound"])
    assert all(f"default/{found['metadata']['name']}" in str(result.logs) for found in lost)
    assert max(map(len, result.messages())) < 500


def test_amounts_that_fit_64_bits_only_one_by_one(command, database_url, monkeypatch):
    """Within a pod, their sum loses the pod. Across pods, it is stored as unknown."""
    configure(monkeypatch, database=database_url)
    half = {"memory": "5Ei"}
    both = pod("both", spec={"containers": [container(name, requests=half) for name in "ab"]})
    large = [pod(name, namespace="large", requests=half) for name in "ab"]
    for minute in (0, 5):
        result = command.run_at(minute, [node(), both, *large, pod("sound", requests={"memory": "1Gi"})])
        assert (result.status, "default/both" in str(result.logs)) == (3, True)
    held = "SELECT DISTINCT namespace, memory_request_bytes FROM namespace_history ORDER BY 1"
    assert query(command, held) == [("default", 2**30), ("large", None)]
    hours = dict(query(command, "SELECT namespace, SUM(memory_gib_hours) FROM daily_usage GROUP BY 1"))
    assert hours == pytest.approx({"default": 1 / 12, "large": 10 * 2**30 / 12})


def test_names_too_long_to_index_are_shortened_and_their_pods_still_count(command, database_url, monkeypatch):
    configure(monkeypatch, database=database_url)
    long, cores = random.Random(1).randbytes(5000).hex(), {"cpu": "12"}
    owners = {end: {"ownerReferences": [owner("StatefulSet", long + end)]} for end in "ab"}
    objects = [
        *(pod(name, requests=cores, metadata=metadata) for name, metadata in owners.items()),
        pod("c", requests=cores, node=long),
        application(status={"submissionID": long}),
    ]
    assert [command.run_at(minute, [node(), *objects]).status for minute in (0, 5)] == [0, 0]
    hours = dict(query(command, "SELECT workload, cpu_core_hours FROM daily_usage"))
    assert hours == {row["workload"]: 1 for row in csv_file("reports/latest/pods.csv")}
    assert sorted(map(len, hours)) == [1, 219, 219]
    assert query(command, "SELECT name FROM spark_runs") == [("etl",)]


LEAKS = [
    {"database": "postgresql://census:hunter2@127.0.0.1:1/census"},
    {"database": "postgresql://census@127.0.0.1:1/census?password=hunter2"},
    {"database": "postgresql://census:hunter2@127.0.0.1:port/census"},
    {"database": "postgresql://census:a@hunter2@127.0.0.1:1/census"},
    {"database": "postgresql://census:hunter2/x@127.0.0.1:1/census"},
    {"database": "postgresql://census:hunter2@127.0.0.1:1/census?nonsense=1"},
    {"database": "postgresql://census:hunter2@127.0.0.1:1/census?port=x"},
    {"database": "mysql://census:hunter2@127.0.0.1:1/census"},
    {"database": "postgresql:/census:hunter2@127.0.0.1:1/census"},
    {"database": "host=127.0.0.1 port=1 password=hunter2"},
    {"database": "user=census password=hunter2 host=127.0.0.1 port=1"},
    {"database": "postgresql://census:a@127.0.0.1:1/hunter2?b@127.0.0.1:1/census"},
    {"database": "postgresql//census:hunter2@127.0.0.1:1/census"},
    {"database": "census:hunter2@127.0.0.1:1/census"},
    {"database": "Server=127.0.0.1;Port=1;Password=hunter2"},
    {"database": "postgresql://census@127.0.0.1:1/census&password=hunter2"},
    {"database": "s3://key:hunter2@bucket/census.db"},
    {"output": "https://me:hunter2@127.0.0.1:1/reports"},
    {"link_url": "https://me:hunter2@127.0.0.1:1/reports"},
    {"smtp_password": "hunter2"},
    {"config": "smtp_password: *hunter2"},
    {"config": "smtp_password: !hunter2"},
    {"config": "smtp_password: !!int hunter2: ["},
    {"config": "smtp_password: !!bool hunter2"},
    {"config": "smtp_password:hunter2\n  more: 1"},
    {"config": "{smtp_password:hunter2}"},
    {"config": "smtp_password: [hunter2]"},
]


@pytest.mark.parametrize("settings", LEAKS, ids=lambda settings: str(*settings.values()))
def test_a_wrong_setting_never_shows_its_password(command, monkeypatch, settings):
    if "config" in settings:
        Path("census.yaml").write_text(settings["config"])
        settings = {"config": "census.yaml"}
    configure(monkeypatch, from_file=command.dump([node()]), **settings)
    for name in ("run", "check"):
        result = command(name)
        assert result.status in (1, 2)
        assert "hunter2" not in str(result)


@pytest.mark.parametrize("words", [(), ("--format",), ("--from-file",), ("--at",), ("--config",)], ids=str)
def test_a_url_in_the_wrong_place_does_not_show_its_password(command, words):
    result = command("nodes", *words, "postgresql://census:a/hunter2@127.0.0.1:1/census")
    assert (result.status, "hunter2" in str(result)) == (2, False)


def test_an_endpoints_password_is_not_shown(command, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://me:hunter2@127.0.0.1:1")
    result = command.run_at(0, [node()], "--output", "s3://bucket/reports")
    assert (result.status, "127.0.0.1:1" in result.error, "hunter2" in str(result)) == (1, True, False)


def test_a_signed_link_in_another_librarys_error_is_blanked():
    quoted = 'No answer from "https://b.example/k?X-Amz-Security-Token=hunter2&X-Amz-Signature=hunter2" today'
    assert first_line(quoted) == quoted.replace("hunter2", "***")

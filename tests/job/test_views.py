"""The commands that print a table."""

import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.builders import node, pod
from tests.support.command import csv_file, rows_of
from tests.support.inventories import CASES, case
from tests.support.spark import application, driver

CLUSTER = [
    node("a", labels={"pool": "general"}),
    node("b", labels={"pool": "spark"}),
    node("c", labels={"pool": "spark"}, allocatable={}),
    pod("small", node="a", requests={"cpu": "1"}),
    pod("big", node="b", requests={"cpu": "3"}),
]


@pytest.mark.parametrize("name", ["nodes", "namespaces", "spark", "pending"])
def test_a_command_prints_its_files_rows_and_stores_nothing(command, name):
    source = [
        "--from-file",
        command.dump([*case("pending.json")["items"], application(submitted=0)]),
        "--at",
        "2026-12-26",
    ]
    printed = {form: command(name, *source, "--format", form) for form in ("csv", "json", "table")}
    assert [path.name for path in Path().iterdir()] == ["dump.json"]

    command("run", *source)
    rows = csv_file(f"reports/latest/{name}.csv")
    assert rows_of(printed["csv"].out) == rows != []
    assert [list(row) for row in printed["json"].json] == [list(row) for row in rows]
    assert printed["table"].out.startswith(("NODE", "NAMESPACE"))


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ([], "abc"),
        (["--reverse"], "cba"),
        (["--sort", "cpu_request_fraction"], "bac"),
        (["--sort", "cpu_request_fraction", "--reverse"], "abc"),
        (["--filter", "SPARK"], "bc"),
        (["--filter", "pool=gen*"], "a"),
        (["--filter", "spark", "--filter", "cpu_request_cores=3"], "b"),
        (["--filter", "virtual=true"], ""),
    ],
)
def test_sorting_and_filtering(command, options, names):
    result = command("nodes", "--from-file", command.dump(CLUSTER), "--format", "json", *options)

    assert "".join(row["node"] for row in result.json) == names


def test_an_invalid_column_is_rejected_before_the_read(command):
    result = command("nodes", "--from-file", "missing.json", "--sort", "cpu_request")

    assert result.status == 2
    assert "Try cpu_request_cores, cpu_request_fraction" in result.error


def test_a_partial_read_prints_what_there_is_and_exits_with_3(command):
    result = command(
        "namespaces",
        "--from-file",
        command.dump([*CLUSTER, pod("bad", requests={"cpu": "x"})]),
        "--format",
        "json",
    )

    assert result.status == 3
    assert [(row["cpu_request_cores"], row["unreadable_pod_count"]) for row in result.json] == [(4, 1)]


def test_the_managers_setting_leaves_pods_to_their_plain_owners(command, monkeypatch):
    command.dump([node(), application(submitted=0), driver(started=0)])
    assert [row["name"] for row in command("spark", "--from-file", "dump.json", "--format", "json").json] == [
        "etl"
    ]

    monkeypatch.setenv("CENSUS_MANAGERS", "general")
    assert command("spark", "--from-file", "dump.json", "--format", "json").json == []


def test_a_dump_on_stdin_and_a_reader_that_stops_early():
    dump = (CASES / "pods.json").read_bytes()
    closed, pipe = os.pipe()
    os.close(closed)
    process = subprocess.run(
        [sys.executable, "-m", "report", "nodes", "--from-file", "-"],
        input=dump,
        stdout=pipe,
        stderr=subprocess.PIPE,
    )
    os.close(pipe)

    assert b"virtual_nodes" in process.stderr
    assert b"BrokenPipe" not in process.stderr


def test_a_terminal_gets_progress_and_plain_lines(apiserver):
    apiserver.create(node())
    screen, terminal = pty.openpty()
    arguments = [sys.executable, "-m", "report", "nodes", "--kubeconfig", apiserver.kubeconfig]
    process = subprocess.run(arguments, stdout=subprocess.PIPE, stderr=terminal, text=True)
    shown = os.read(screen, 65536).decode()
    os.close(terminal)
    os.close(screen)

    assert process.stdout.splitlines()[1].startswith("node-a")
    assert "Reading nodes: 1" in shown
    assert '"level"' not in shown

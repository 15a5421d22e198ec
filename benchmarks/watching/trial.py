"""Watch short Spark runs on a real API server and scheduler, and compare the history with what truly ran."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path

from benchmarks.watching.spark_platform import Application, Truth, prepare
from tests.servers.control_plane import running_control_plane

MAX_MISPLACED = 0.005


@dataclass(frozen=True, kw_only=True)
class Comparison:
    wrong_pods: set  # Those that are lost, invented, counted twice or given another reason for ending.
    wrong_runs: set
    wrong_nodes: set
    misplaced: float  # The sum of the namespaces' absolute errors, as a share of all core-hours.
    estimated: float
    node_hours_error: float


def play(server, census, truth, *, numbers, run_seconds, start_every, watch_every, watches_per_snapshot):
    """Start an application for each number while calling `census`, the command, on schedule. End on a snapshot."""

    def run(index, number):
        time.sleep(max(began + index * start_every - time.monotonic(), 0))
        Application(server, truth, number, seconds=run_seconds).run()

    began = time.monotonic()
    with ThreadPoolExecutor(32) as threads:
        runs = [threads.submit(run, index, number) for index, number in enumerate(numbers)]
        for call in count(1):
            time.sleep(max(began + call * watch_every - time.monotonic(), 0))
            if all(future.done() for future in runs):
                break
            census("watch" if call % watches_per_snapshot else "snapshot")
        for future in runs:
            future.result()
    census("snapshot")


def compare(census, truth):
    def query(sql):
        return json.loads(census("query", sql, "--format", "json"))

    def differences(rows, expected):
        found, wanted = Counter(tuple(row.values()) for row in rows), Counter(expected)
        return set((found - wanted) + (wanted - found))

    def seconds(row):
        return (
            datetime.fromisoformat(row["ended_at"]) - datetime.fromisoformat(row["started_at"])
        ).total_seconds()

    usage = query("SELECT namespace, cpu_core_hours, cpu_core_hours_estimated FROM pod_lifetimes")
    errors = truth.core_hours()
    total = errors.total()
    for row in usage:
        errors[row["namespace"]] -= row["cpu_core_hours"]
    node_seconds = sum(map(seconds, query("SELECT started_at, ended_at FROM node_lifetimes")))
    return Comparison(
        wrong_pods=differences(
            query("SELECT pod_uid, team, end_reason FROM pod_lifetimes"),
            [(uid, namespace, reason) for uid, (namespace, *_, reason) in truth.pods.items()],
        ),
        wrong_runs=differences(query("SELECT run_id, state FROM spark_runs"), truth.runs.items()),
        wrong_nodes=differences(
            query("SELECT node_uid, instance_type FROM node_lifetimes"),
            [(uid, "m6i.4xlarge") for uid in truth.nodes],
        ),
        misplaced=sum(map(abs, errors.values())) / total,
        estimated=sum(row["cpu_core_hours_estimated"] for row in usage) / total,
        node_hours_error=node_seconds / sum(end - start for start, end in truth.nodes.values()) - 1,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=10)
    minutes = parser.parse_args().minutes
    with tempfile.TemporaryDirectory() as folder, running_control_plane(Path(folder)) as server:

        def census(*arguments):
            places = ["--kubeconfig", server.kubeconfig, "--database", f"{folder}/census.db"]
            command = [sys.executable, "-m", "report", *arguments, *places]
            return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout

        truth = Truth()
        prepare(server)
        with server.scheduler():
            census("snapshot")
            pace = {"run_seconds": (10, 50), "start_every": 5, "watch_every": 60, "watches_per_snapshot": 5}
            play(server, census, truth, numbers=range(minutes * 12), **pace)
        result = compare(census, truth)
    print(f"{len(truth.pods)} pods, {len(truth.runs)} runs and {len(truth.nodes)} nodes came and went.")
    print(
        f"Lost or wrong: {len(result.wrong_pods)} pods, {len(result.wrong_runs)} runs, {len(result.wrong_nodes)} nodes."
    )
    print(f"Core-hours: {result.misplaced:.3%} misplaced, {result.estimated:.3%} estimated.")
    print(f"Node-hours: off by {result.node_hours_error:+.2%}.")
    if result.wrong_pods or result.wrong_runs or result.wrong_nodes or result.misplaced >= MAX_MISPLACED:
        sys.exit(f"The trial failed: {result}")


if __name__ == "__main__":
    main()

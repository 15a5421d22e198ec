"""Entire runs up to Kubernetes' supported maximum, 5,000 nodes and 150,000 pods, from pages and from a dump."""

import json
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.speed.cluster import PODS_PER_NODE, Cluster
from benchmarks.speed.manifests import time_text
from benchmarks.speed.measuring import census_run, machine, require
from benchmarks.speed.recorded import record, replaying, write_dump

MAX_CPU_SECONDS, MAX_MEGABYTES = 60, 700
# Ten minutes before a day, a week and a month all end, so that the third run owes a report of each.
START = int(datetime(2026, 5, 31, 23, 50, tzinfo=UTC).timestamp())
# By step. After two days every node and pod is new, and the three periods are sealed and published again.
RUNS = {"first run": 0, "later run": 1, "three periods end": 2, "two days later": 580}
_NOISE = 1.15


def scale(work, sizes):
    """Return the targets that were missed."""
    list(_runs(work, 10))  # Writes the bytecode.
    costs, missed = {}, []
    for size in sorted(sizes):
        print(f"{size} nodes, {size * PODS_PER_NODE} pods")
        for label, cost in _runs(work, size):
            print(f"  {label:22}{cost}   ({machine()})", flush=True)
            costs[label, size] = cost
            if cost.megabytes >= MAX_MEGABYTES:
                missed.append(f"{label}, {size} nodes: not under {MAX_MEGABYTES} MB")
            if label in RUNS and cost.cpu_seconds >= MAX_CPU_SECONDS:
                missed.append(f"{label}, {size} nodes: not under {MAX_CPU_SECONDS} s of CPU")
            smallest, allowed = costs[label, min(sizes)], _NOISE * size / min(sizes)
            if max(cost.cpu_seconds / smallest.cpu_seconds, cost.megabytes / smallest.megabytes) > allowed:
                missed.append(f"{label}, {size} nodes: grows faster than the cluster")
    return missed


def _runs(work, size):
    with tempfile.TemporaryDirectory(dir=work) as name:
        live, totals = Path(name, "live"), []
        for label, step in RUNS.items():
            record(Cluster(size, start=START, step=step), pages := work / f"pages-{size}-{step}")
            with replaying(pages) as kubeconfig:
                cost, found = census_run("--kubeconfig", kubeconfig, into=live, work=work)
            require(found["node_count"], size, "nodes")
            require(found["measured_pod_count"], found["pod_count"], "pods with metrics")
            totals.append(found)
            yield label, cost
        reports = [json.loads(path.read_bytes()) for path in live.glob("reports/*/2026-05-*/report.json")]
        require([report["final"] for report in reports], [True] * 3, "as the periods' `final`")

        write_dump(Cluster(size, start=START), dump := work / f"dump-{size}.json")
        options = ["--from-file", dump, "--complete", "--at", time_text(START)]
        cost, found = census_run(*options, into=Path(name, "dump"), work=work)
        for figure in ("pod_count", "cpu_request_cores"):
            require(found[figure], totals[0][figure], f"as the dump's {figure}, as from the pages")
        yield "from a dump", cost

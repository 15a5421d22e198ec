"""Our entire run beside kube-resource-report's, on one real API server with 500 nodes and 15,000 pods."""

import csv
import gzip
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import product
from pathlib import Path
from statistics import median

import urllib3

from benchmarks.speed.cluster import PODS_PER_NODE
from benchmarks.speed.manifests import SPARK_API
from benchmarks.speed.measuring import census_run, machine, measure, require, typical
from benchmarks.speed.real_server import filled_server
from report.cluster.api.client import JSON, PAGE_SIZE
from report.cluster.api.paging import accept_header
from report.cluster.api.protobuf import PROTOBUF_PREFIX, split_pod_list
from report.cluster.inventory import PODS

RIVAL = "kube-resource-report==21.2.1"
NODES = 500
# The runs of each sort in a round. They are short, so a shared host's noise does not even out within one.
OUR_RUNS = 3
TIMES_FASTER, MAX_MEGABYTES = 7, 200
PODS_PATH = "/api/v1/pods"
_LISTS = {
    **{f"/api/v1/{plural}": JSON for plural in ("namespaces", "nodes", "resourcequotas")},
    PODS_PATH: accept_header(PODS),
    f"/apis/{SPARK_API}/sparkapplications": JSON,
}


def compare(work, rounds):
    """Return the targets that were missed. The contenders take turns, so that noise falls on all alike."""
    rival = _installed_rival(work)
    with filled_server(work, NODES) as server:
        _, size = page_through(server, PODS_PATH, JSON)  # Also waits until the server's cache is full.
        print(f"{NODES} nodes, {NODES * PODS_PER_NODE} pods of {size / NODES / PODS_PER_NODE / 1000:.1f} kB")
        with tempfile.TemporaryDirectory(dir=work) as name:
            census_run("--kubeconfig", server.kubeconfig, into=Path(name), work=work)  # Writes the bytecode.
        costs, paging = defaultdict(list), []
        for _ in range(rounds):
            paging.append(sum(page_through(server, *each)[0] for each in _LISTS.items()))
            with tempfile.TemporaryDirectory(dir=work) as name:
                for label, cost in _round(server, rival, Path(name), work):
                    costs[label].append(cost)
                    print(f"  {label:22}{cost}   ({machine()})", flush=True)

    print(f"Medians of {rounds} rounds:\n  {'the server alone':22}{median(paging):6.1f} s")
    theirs = typical(costs.pop(RIVAL.partition("=")[0]))
    print(f"  {'kube-resource-report':22}{theirs}")
    missed = []
    for label, cost in ((label, typical(each)) for label, each in costs.items()):
        print(f"  {label:22}{cost}   {theirs.seconds / cost.seconds:.1f} times as fast")
        if theirs.seconds < TIMES_FASTER * cost.seconds:
            missed.append(f"the {label} is not {TIMES_FASTER} times as fast")
        if cost.megabytes >= MAX_MEGABYTES:
            missed.append(f"the {label} is not under {MAX_MEGABYTES} MB")
    return missed


def _round(server, rival, folder, work):
    for number, label in product(range(OUR_RUNS), ("first run", "later run")):
        cost, totals = census_run(
            "--kubeconfig", server.kubeconfig, into=folder / f"ours-{number}", work=work
        )
        require(totals["node_count"], NODES, "nodes")
        yield label, cost
    # It would call each Ingress's host. Its other ways out, two registries, are off unless named.
    options = ["--kubeconfig-path", server.kubeconfig, "--no-ingress-status"]
    (output := folder / "theirs").mkdir()
    cost = measure([rival, "-m", "kube_resource_report", *options, output])
    with (output / "pods.tsv").open() as file:  # It exits with 0 even if it could not read the cluster.
        pods = {(row["Namespace"], row["Name"]) for row in csv.DictReader(file, delimiter="\t")}
    require(len(pods), totals["pod_count"], "running pods in kube-resource-report's list, as in ours")
    yield "kube-resource-report", cost


def page_through(server, path, accept):
    """Return the seconds spent waiting for the pages that a run requests, and their decompressed size."""
    headers = {"Authorization": f"Bearer {server.token}", "Accept": accept, "Accept-Encoding": "gzip"}
    seconds, size, query = 0, 0, {"limit": PAGE_SIZE}
    with urllib3.connection_from_url(server.url, ca_certs=str(server.ca_file), headers=headers) as pool:
        while True:
            start = time.perf_counter()
            answer = pool.request("GET", path, fields=query, decode_content=False)
            seconds += time.perf_counter() - start
            require(answer.status, 200, f"as the status of {path}")
            body = gzip.decompress(answer.data) if "Content-Encoding" in answer.headers else answer.data
            size += len(body)
            if body.startswith(PROTOBUF_PREFIX):
                _, token = split_pod_list(body)
            else:
                token = json.loads(body)["metadata"].get("continue")
            if not token:
                return seconds, size
            query["continue"] = token


def _installed_rival(work):
    folder = work / "kube-resource-report"
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", RIVAL], check=True)
        (folder / "installed").touch()
    return folder / "bin/python"

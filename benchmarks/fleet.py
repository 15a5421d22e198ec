"""Entire runs over a fleet of equal clusters, from recorded pages: how time and memory grow with their number."""

import argparse
import json
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.speed.cluster import PODS_PER_NODE, Cluster
from benchmarks.speed.largest import START
from benchmarks.speed.manifests import uid_of
from benchmarks.speed.measuring import census_run, machine, require
from benchmarks.speed.recorded import record, replaying

RUNS = {"first run": 0, "three periods end": 2}  # By step.


class Member(Cluster):
    """Only its kube-system UID tells it from the others."""

    def __init__(self, name, node_count, step):
        super().__init__(node_count, start=START, step=step)
        self.name = name

    def namespaces(self):
        system, *others = super().namespaces()
        system["metadata"]["uid"] = uid_of(self.name)
        return iter([system, *others])


def runs(work, *, clusters, nodes, at_once):
    with tempfile.TemporaryDirectory(dir=work) as folder:
        config = Path(folder, "fleet.yaml")
        for label, step in RUNS.items():
            with ExitStack() as servers:
                members = []
                for name in (f"c{number:03}" for number in range(clusters)):
                    record(Member(name, nodes, step), pages := work / f"{name}-{nodes}-{step}")
                    members.append({"name": name, "kubeconfig": str(servers.enter_context(replaying(pages)))})
                config.write_text(json.dumps({"clusters": members, "clusters_at_once": at_once}))
                cost, totals = census_run("--config", config, into=Path(folder), work=work)
            require(totals["node_count"], clusters * nodes, "nodes")
            yield label, cost
        require(len(list(Path(folder).glob("reports/*/2026-05-*/report.json"))), 3, "period reports")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fleet", description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("build/fleet"), help="keeps the generated clusters")
    parser.add_argument("--clusters", type=int, nargs="+", default=[1, 10, 20])
    parser.add_argument("--nodes", type=int, default=200, help="in each cluster")
    parser.add_argument("--at-once", type=int, default=4)
    given = parser.parse_args()
    work = given.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    list(runs(work, clusters=1, nodes=10, at_once=1))  # Writes the bytecode.
    for count in given.clusters:
        print(f"{count} x {given.nodes} nodes, {count * given.nodes * PODS_PER_NODE} pods")
        for label, cost in runs(work, clusters=count, nodes=given.nodes, at_once=given.at_once):
            print(f"  {label:22}{cost}   ({machine()})", flush=True)


if __name__ == "__main__":
    main()

"""The CPU time that pending causes and headroom add to a census of the largest supported cluster."""

import argparse
import random
import sys
import time
from datetime import UTC, datetime

import msgspec

from report.census import CensusOptions, take_census
from report.cluster.inventory import NAMESPACES, NODES, PODS, QUOTAS, Inventory, Listing
from report.cluster.objects import Namespace, Node, Pod
from report.scheduling.pod_shape import NamedShape
from report.tables.snapshot.headroom import build_scheduling_tables

BUDGET_SECONDS = 10
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
NAMESPACE_COUNT, APPLICATION_COUNT, POOL_COUNT = 50, 3000, 10


def node(number):
    name, pool = f"node-{number}", number % POOL_COUNT
    taints = [{"key": "dedicated", "value": f"pool-{pool}", "effect": "NoSchedule"}] if pool >= 8 else []
    return {
        "metadata": {
            "name": name,
            "labels": {HOST: name, ZONE: f"zone-{number % 3}", "pool": f"pool-{pool}"},
        },
        "spec": {"taints": taints, "unschedulable": number % 97 == 0},
        "status": {"allocatable": {"cpu": "32", "memory": "128Gi", "pods": "110"}},
    }


def rules(kind, labels):
    """Return a shape's scheduling rules. Seven of every eight shapes have one."""
    selector = {"labelSelector": {"matchLabels": labels}}
    spread = selector | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    everywhere = {"labelSelector": {"matchLabels": {"tier": "cache"}}, "namespaceSelector": {}}
    return [
        {},
        {"nodeSelector": {"pool": "pool-9"}, "tolerations": [{"key": "dedicated", "operator": "Exists"}]},
        {"topologySpreadConstraints": [spread | {"topologyKey": ZONE}]},
        {"topologySpreadConstraints": [spread | {"topologyKey": ZONE}, spread | {"topologyKey": HOST}]},
        {"affinity": {"podAntiAffinity": {REQUIRED: [selector | {"topologyKey": HOST}]}}},
        {"affinity": {"podAffinity": {REQUIRED: [everywhere | {"topologyKey": ZONE}]}}},
        {"topologySpreadConstraints": [spread | {"topologyKey": HOST}]},
        {"hostNetwork": True},
    ][kind % 8]


def pod(number, application, *, millis, node_name="", spark=False, nominated=""):
    app_label = {"app": f"app-{application}"}
    labels = app_label | {"tier": "cache" if application % 20 == 0 else "web", "replica": str(number)}
    if spark:
        labels |= {"spark-role": "executor", "spark-app-selector": f"spark-{application}"}
    requests = {"cpu": f"{millis}m", "memory": f"{millis * 4}Mi"}
    container = {"resources": {"requests": requests}, "ports": [{"containerPort": 8000 + application % 500}]}
    return {
        "metadata": {
            "name": f"pod-{number}",
            "namespace": f"team-{application % NAMESPACE_COUNT}",
            "uid": str(number),
            "labels": labels,
        },
        "spec": {"nodeName": node_name, "containers": [container], **rules(application, app_label)},
        "status": {"phase": "Running" if node_name else "Pending", "nominatedNodeName": nominated},
    }


def pods(size):
    """Yield pods that nearly fill the nodes, then pending Spark executors, whose copies are counted too."""
    rng = random.Random(1)
    for number in range(size.pods):
        application = rng.randrange(APPLICATION_COUNT)
        yield pod(
            number, application, millis=500 + application % 10 * 100, node_name=f"node-{number % size.nodes}"
        )
    for number in range(size.pods, size.pods + size.pending):
        shape = number % size.shapes
        # One pod of each shape is nominated, which makes it a shape of its own that all others leave room for.
        nominated = f"node-{rng.randrange(size.nodes)}" if number < size.pods + size.shapes else ""
        yield pod(number, shape, millis=1000 + shape % 100 * 120, spark=True, nominated=nominated)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("nodes", 5000), ("pods", 150_000), ("pending", 5000), ("shapes", 100)):
        parser.add_argument(f"--{name}", type=int, default=default)
    size = parser.parse_args()
    namespaces = ({"metadata": {"name": f"team-{number}"}} for number in range(NAMESPACE_COUNT))
    listings = {
        NODES: Listing([msgspec.convert(node(number), Node) for number in range(size.nodes)], whole=True),
        PODS: Listing([msgspec.convert(item, Pod) for item in pods(size)], whole=True),
        NAMESPACES: Listing([msgspec.convert(item, Namespace) for item in namespaces], whole=True),
        QUOTAS: Listing([], whole=True),
    }
    inventory = Inventory(taken_at=datetime.now(UTC), listings=listings)
    census = take_census(inventory, cluster="benchmark", options=CensusOptions())

    started = time.process_time()
    tables = build_scheduling_tables(census, shapes={"small": NamedShape(requests={"cpu": "100m"})})
    seconds = time.process_time() - started

    causes = {row.pod: row.cause for row in tables.pending}
    print(f"{size.nodes:,} nodes, {size.pods:,} bound pods, {len(causes):,} pending of {size.shapes} shapes")
    print("Causes:", {cause: [*causes.values()].count(cause) for cause in sorted(set(causes.values()))})
    print(f"Copies counted for {len({row.name for row in tables.fits})} applications and shapes")
    print(f"{seconds:.1f} s of CPU; the budget is {BUDGET_SECONDS} s")
    return int(seconds > BUDGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main())

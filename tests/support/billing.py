"""Build priced nodes, pods that belong to teams, and their metrics."""

from itertools import product

from sqlalchemy import select

from report.history import schema
from report.history.sql import insert_all
from tests.support.builders import node, pod, stamp


def machine(name="node-a", kind="m5.xlarge", *, cpu=4, gib=16, gpus=0, capacity=None, labels=(), **fields):
    labels = {"node.kubernetes.io/instance-type": kind, **dict(labels)}
    labels |= {"karpenter.sh/capacity-type": capacity} if capacity else {}
    offered = {"cpu": str(cpu), "memory": f"{gib}Gi"} | ({"nvidia.com/gpu": str(gpus)} if gpus else {})
    return node(name, allocatable=offered, labels=labels, **fields)


def team_pod(name, team=None, *, cpu=1, gib=4, gpus=0, **fields):
    requests = {"cpu": str(cpu), "memory": f"{gib}Gi"} | ({"nvidia.com/gpu": str(gpus)} if gpus else {})
    return labelled(pod(name, requests=requests, **fields), team)


def labelled(item, team):
    labels = item["metadata"].get("labels", {}) | ({"team": team} if team else {})
    return item | {"metadata": item["metadata"] | {"labels": labels}}


def fargate(name, team, *, provisioned="0.25vCPU 0.5GB"):
    """Return a Fargate node and its pod."""
    host = node(f"fargate-{name}", labels={"eks.amazonaws.com/compute-type": "fargate"})
    metadata = {"annotations": {"CapacityProvisioned": provisioned}}
    return host, team_pod(name, team, cpu=0.1, gib=0.25, node=f"fargate-{name}", metadata=metadata)


def priced(hourly=1, kind="m5.xlarge", **settings):
    """Return settings with a price for one instance type."""
    return {"currency": "USD", "prices": [{"instance_type": kind, "hourly": hourly}], **settings}


def pod_metrics(name, *containers, namespace="default", at=None):
    """Return a PodMetrics object. Each container is a pair of its CPU and memory usage."""
    return {
        "apiVersion": "metrics.k8s.io/v1beta1",
        "kind": "PodMetrics",
        "metadata": {"name": name, "namespace": namespace, "labels": {"app": name}},
        "timestamp": at and stamp(at),
        "containers": [
            {"name": f"unlisted-{index}", "usage": {"cpu": cpu, "memory": memory}}
            for index, (cpu, memory) in enumerate(containers)
        ],
    }


def node_metrics(name, cpu, memory):
    head = {"apiVersion": "metrics.k8s.io/v1beta1", "kind": "NodeMetrics", "metadata": {"name": name}}
    return head | {"usage": {"cpu": cpu, "memory": memory}}


def store_cloud_costs(
    history, *, list_price, billed, billed_volume=lambda _day: None, item=lambda _day: None
):
    """Replace what the history has from the cloud. Each function returns None where there is nothing.

    `list_price` and `billed` take a date and a node class. `billed` returns the cost and the unbilled seconds,
    `billed_volume` the same for the storage class gp3, and `item` the cost of a shared item.
    """

    def store(connection):
        days = connection.execute(select(schema.days)).all()
        pairs = list(product(days, connection.execute(select(schema.node_classes))))
        amounts = {
            schema.list_prices: {(day.id, kind.id): [list_price(day.day, kind)] for day, kind in pairs},
            schema.billed_nodes: {(day.id, kind.id): billed(day.day, kind) for day, kind in pairs},
            schema.billed_volumes: {(day.id, "gp3"): billed_volume(day.day) for day in days},
            schema.billed_items: {(day.id, "Data transfer"): [item(day.day)] for day in days},
        }
        for table, by_key in amounts.items():
            connection.execute(table.delete())
            rows = [(*key, *values, "USD") for key, values in by_key.items() if values and None not in values]
            insert_all(connection, table, (dict(zip(table.c.keys(), row, strict=True)) for row in rows))

    history.database.write_transaction(store)

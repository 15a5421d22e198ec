"""A node for the demo whose CPU is all taken while its memory is both stranded and overcommitted."""

from report.simulator.api import Manifest


def lopsided_node(*, pool: str, namespace: str, name: str) -> list[Manifest]:
    """The node and its one pod. They stand outside the simulation, and so outside its true hours."""
    node = f"{pool}-0"
    labels = {"karpenter.sh/nodepool": pool, "node.kubernetes.io/instance-type": "m6i.2xlarge"}
    resources = {"requests": {"cpu": "8", "memory": "4Gi"}, "limits": {"memory": "96Gi"}}
    return [
        {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": node, "uid": node, "labels": labels},
            "status": {
                "allocatable": {"cpu": "8", "memory": "30Gi", "pods": "58"},
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        },
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "namespace": namespace, "uid": name},
            "spec": {"nodeName": node, "containers": [{"name": "main", "resources": resources}]},
            "status": {"phase": "Running"},
        },
    ]

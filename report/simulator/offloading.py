"""Work that Admiralty has sent to another cluster. It holds nothing here, so the true hours are the same."""

import json

from report.simulator.api import Manifest

_PREFIX = "multicluster.admiralty.io"


def offloaded(*, target: str, namespace: str, job: str, pods: int) -> list[Manifest]:
    """The target's virtual node, and the proxies of one Job on it."""
    node = f"admiralty-{target}"
    marks = {"virtual-kubelet.io/provider": "admiralty", f"{_PREFIX}/cluster-target-name": target}
    containers = [{"name": "main", "resources": {"requests": {"cpu": "4", "memory": "16Gi"}}}]
    source = json.dumps({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": containers}})
    virtual_node: Manifest = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": node, "uid": node, "labels": marks},
        "spec": {
            "taints": [{"key": "virtual-kubelet.io/provider", "value": "admiralty", "effect": "NoSchedule"}]
        },
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    }
    proxies: list[Manifest] = [
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "name": f"{job}-{number}",
                "namespace": namespace,
                "uid": f"{job}-{number}",
                "annotations": {f"{_PREFIX}/sourcepod-manifest": source},
                "ownerReferences": [
                    {"apiVersion": "batch/v1", "kind": "Job", "name": job, "controller": True}
                ],
            },
            "spec": {"schedulerName": "admiralty-proxy", "nodeName": node, "containers": containers},
            "status": {"phase": "Running"},
        }
        for number in range(pods)
    ]
    return [virtual_node, *proxies]

"""API objects as plain dicts, with only what a test cares about."""

from datetime import UTC, datetime, timedelta

T0 = datetime(2026, 3, 2, 12, 0, tzinfo=UTC)  # A Monday.


def minutes(count):
    return T0 + timedelta(minutes=count)


def stamp(moment):
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def container(name="app", *, requests=None, limits=None, **fields):
    resources = {key: value for key, value in (("requests", requests), ("limits", limits)) if value}
    return {"name": name, "image": "registry.example/app:1", "resources": resources, **fields}


def pod(
    name,
    *,
    namespace="default",
    node="node-a",
    requests=None,
    limits=None,
    phase=None,
    started=None,
    finished=None,
    metadata=None,
    spec=None,
    status=None,
):
    """`node=None` leaves it pending; `finished` makes it Succeeded. The last three override the rest."""
    found = {"phase": phase or ("Succeeded" if finished else "Running" if node else "Pending")}
    if started:
        found["conditions"] = [
            {"type": "PodScheduled", "status": "True", "lastTransitionTime": stamp(started)}
        ]
    if finished:
        found["containerStatuses"] = [
            {"name": "app", "state": {"terminated": {"finishedAt": stamp(finished)}}}
        ]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "uid": f"uid-{namespace}-{name}",
            **(metadata or {}),
        },
        "spec": {
            "containers": [container(requests=requests, limits=limits)],
            **({"nodeName": node} if node else {}),
            **(spec or {}),
        },
        "status": found | (status or {}),
    }


def node(name="node-a", *, allocatable=None, labels=None, metadata=None, spec=None, status=None):
    offered = {"cpu": "4", "memory": "16Gi", "pods": "110"} if allocatable is None else allocatable
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "uid": f"uid-{name}", "labels": labels or {}, **(metadata or {})},
        "spec": spec or {},
        "status": {
            "capacity": offered,
            "allocatable": offered,
            "conditions": [{"type": "Ready", "status": "True"}],
            **(status or {}),
        },
    }


def namespace(name, *, uid=None, labels=None):
    metadata = {"name": name, "uid": uid or f"uid-{name}", "labels": labels or {}}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def quota(name, *, hard, namespace="default", used=None, spec=None):
    return {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": name, "namespace": namespace, "uid": f"uid-{namespace}-{name}"},
        "spec": {"hard": hard, **(spec or {})},
        "status": {"hard": hard, "used": used} if used else {},
    }


def node_pool(name="spark", *, limits=None, used=None, labels=None, status=None, **node_spec):
    """A Karpenter NodePool. `node_spec` has the requirements and taints of its nodes."""
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": name},
        "spec": {"template": {"metadata": {"labels": labels}, "spec": node_spec}, "limits": limits},
        "status": {"resources": used, **(status or {})},
    }


def listing(objects):
    return {"apiVersion": "v1", "kind": "List", "items": list(objects)}

"""Build workloads' pods with their metrics, and a history of them from which advice can be read."""

from report.demo import replay
from report.history.db import open_database
from report.pipeline.plan import store_options
from report.settings import Settings
from tests.support.builders import container, minutes, namespace, pod, stamp
from tests.support.inventories import census_of

DAY = 24 * 60
STEP = 6 * 60  # In minutes, like every time here.


def deployment_pod(
    name, number=0, *, cpu="2", memory="4Gi", limits=None, revision="5d9c", started=-DAY, **options
):
    """Build a pod whose container is `app`. `sidecars` adds containers, and `annotations` and `spec` add fields."""
    finished = options.pop("finished", None)
    options |= {"started": minutes(started), "finished": finished and minutes(finished)}
    kind = options.pop("kind", "ReplicaSet")
    owner = f"{name}-{revision}" if kind in ("ReplicaSet", "Job") else name
    api_version = "batch/v1" if kind == "Job" else "apps/v1"
    metadata = {
        "labels": {"app": name, "pod-template-hash": revision, "team": options.pop("team", "shop")},
        "annotations": options.pop("annotations", {}),
        "creationTimestamp": stamp(minutes(started)),
        "ownerReferences": [{"apiVersion": api_version, "kind": kind, "name": owner, "controller": True}],
    }
    main = container(requests={"cpu": cpu, "memory": memory}, limits=limits)
    spec = {"containers": [main, *options.pop("sidecars", ())], **options.pop("spec", {})}
    return pod(f"{name}-{revision}-{number}", metadata=metadata, spec=spec, **options)


def usage(item, **containers):
    """Return a pod's metrics. Each container has a pair of millicores and MiB, and `_` in its name stands for `-`."""
    return {
        "apiVersion": "metrics.k8s.io/v1beta1",
        "kind": "PodMetrics",
        "metadata": {key: item["metadata"][key] for key in ("name", "namespace")},
        "containers": [
            {"name": name.replace("_", "-"), "usage": {"cpu": f"{cpu}m", "memory": f"{mib}Mi"}}
            for name, (cpu, mib) in containers.items()
        ],
    }


def record(database, objects_at, *, days, step=STEP, unread=(), **settings):
    """Store what `objects_at` returns for each minute that has a snapshot."""
    options = store_options(Settings(cluster="test", interval=f"{step}m", **settings))
    censuses = (
        census_of([namespace("kube-system"), *objects_at(minute)], at=minutes(minute), unread=unread)
        for minute in range(0, int(days * DAY) + 1, step)
    )
    with open_database(str(database), create=True) as history:
        replay(history, censuses, options)

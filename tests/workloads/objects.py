"""Spark, YuniKorn and Admiralty objects as those tools write them, and shortcuts into a census."""

import copy

import yaml

from tests.support.builders import container, minutes, node, pod, stamp

OPERATOR = "sparkoperator.k8s.io/"
ADMIRALTY = "multicluster.admiralty.io/"
YUNIKORN = "yunikorn.apache.org/"
MIB = 2**20
SPARK_POD = {"cpu": "1", "memory": "1408Mi"}  # What Spark requests when nothing is set.


def owner(kind, name, *, api_version="v1", uid=None, controller=True):
    reference = {"apiVersion": api_version, "kind": kind, "name": name, "uid": uid or f"uid-default-{name}"}
    return reference | ({"controller": True} if controller else {})


def application(name="etl", state="RUNNING", *, run="1", instances=3, metadata=None, status=None, **spec):
    """Build a SparkApplication. With `state=None` it has no status."""
    defaults = {
        "applicationState": {"state": state},
        "submissionID": f"sub-{name}-{run}",
        "sparkApplicationId": f"spark-{name}-{run}",
        "lastSubmissionAttemptTime": stamp(minutes(-30)),
    }
    return {
        "apiVersion": OPERATOR + "v1beta2",
        "kind": "SparkApplication",
        "metadata": {"name": name, "namespace": "default", "uid": f"uid-cr-{name}", **(metadata or {})},
        "spec": {"sparkVersion": "3.5.10", "executor": {"instances": instances} if instances else {}, **spec},
        **({"status": defaults | (status or {})} if state else {}),
    }


def schedule(name="nightly", cron="0 2 * * *", *, template=None, status=None, **spec):
    return {
        "apiVersion": OPERATOR + "v1beta2",
        "kind": "ScheduledSparkApplication",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"schedule": cron, "template": template or {"executor": {"instances": 3}}, **spec},
        "status": status or {},
    }


def connect(name="sql", state="Ready", **spec):
    return {
        "apiVersion": OPERATOR + "v1alpha1",
        "kind": "SparkConnect",
        "metadata": {"name": name, "namespace": "default"},
        "spec": spec,
        "status": {"state": state},
    }


def labelled(name, labels, *, annotations=None, owners=(), metadata=None, **fields):
    """Build a pod with these labels, leaving out those that are None."""
    defaults = {
        "labels": {key: value for key, value in labels.items() if value is not None},
        "annotations": annotations or {},
        "ownerReferences": list(owners),
    }
    return pod(name, metadata=defaults | (metadata or {}), **{"requests": SPARK_POD, **fields})


def spark_labels(role, name, run):
    return {
        "spark-role": role,
        "spark-app-selector": f"spark-{name}-{run}",
        "spark-app-name": name,
        OPERATOR + "app-name": name,
        OPERATOR + "submission-id": f"sub-{name}-{run}",
        OPERATOR + "launched-by-spark-operator": "true",
    }


def driver(name="etl", *, run="1", labels=None, **fields):
    owners = [owner("SparkApplication", name, api_version=OPERATOR + "v1beta2", uid=f"uid-cr-{name}")]
    labels = spark_labels("driver", name, run) | (labels or {})
    return labelled(f"{name}-driver", labels, **{"owners": owners, **fields})


def executor(number, name="etl", *, run="1", labels=None, **fields):
    labels = spark_labels("executor", name, run) | (labels or {})
    owners = [owner("Pod", f"{name}-driver")]
    return labelled(f"{name}-{run}-exec-{number}", labels, **{"owners": owners, **fields})


def under_yunikorn(manifest):
    return manifest | {"spec": manifest["spec"] | {"schedulerName": "yunikorn"}}


def placeholder(number, application_id="spark-etl-1", *, group="spark-executor", labels=None, **fields):
    annotations = {f"internal.{YUNIKORN}placeholder": "true", YUNIKORN + "task-group-name": group}
    labels = {YUNIKORN + "app-id": application_id, **(labels or {})}
    name = f"tg-{application_id}-{group}-{number:0>10}"
    return under_yunikorn(labelled(name, labels, annotations=annotations, **fields))


def virtual_node(target="east"):
    labels = {"virtual-kubelet.io/provider": "admiralty", ADMIRALTY + "cluster-target-name": target}
    return node(f"admiralty-{target}", labels=labels, allocatable={"cpu": "1000", "memory": "4Ti"})


def proxy(source, target="east"):
    """Build the Admiralty proxy of a pod. With `target=None` it is still waiting for a target."""
    manifest = copy.deepcopy(source)
    manifest["metadata"].setdefault("annotations", {})[ADMIRALTY + "sourcepod-manifest"] = yaml.safe_dump(
        source
    )
    manifest["spec"] |= {
        "schedulerName": "admiralty-proxy",
        "nodeName": f"admiralty-{target}" if target else "",
    }
    return manifest | {"status": {"phase": "Running" if target else "Pending"}}


def delegate(source, suffix="x7k2p", *, node="node-a"):
    """Build the Admiralty delegate of a pod. With `node=None` it is a waiting candidate."""
    origin = source["metadata"]
    name = f"{origin['name']}-{suffix}"
    labels = {ADMIRALTY + key.rpartition("/")[2]: value for key, value in origin.get("labels", {}).items()}
    return labelled(
        name,
        labels | {ADMIRALTY + "parent-uid": origin["uid"]},
        annotations={ADMIRALTY + "parent-name": origin["name"]},
        owners=[owner("PodChaperon", name, api_version=ADMIRALTY + "v1alpha1")],
        namespace=origin["namespace"],
        node=node,
        spec={"schedulerName": "admiralty-candidate", "containers": source["spec"]["containers"]},
    )


def driver_with_ended_spark(ended, **fields):
    """Build a driver whose Spark container has ended, while a sidecar keeps the pod running."""
    statuses = [
        {"name": "spark-kubernetes-driver", "state": {"terminated": {"finishedAt": stamp(ended)}}},
        {"name": "logs", "state": {"running": {}}},
    ]
    containers = [container("spark-kubernetes-driver", requests=SPARK_POD), container("logs")]
    return driver(spec={"containers": containers}, status={"containerStatuses": statuses}, **fields)


def attributions(census):
    """Return each pod's attribution by the pod's name."""
    return {sized.name: attribution for sized, attribution in census.attribution.by_pod.items()}


def pod_workload(census, pod_name):
    workload = attributions(census)[pod_name].workload
    return workload.kind, workload.name


def notice_codes(census):
    return [notice.code for notice in census.attribution.notices]

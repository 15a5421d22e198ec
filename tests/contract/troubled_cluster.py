"""A small cluster with one of each kind of trouble, so that its report has as many codes as it can."""

from tests.support.builders import minutes, namespace, node, pod, quota, stamp

SPARK_API = "sparkoperator.k8s.io/v1beta2"
EARLIER = stamp(minutes(-60))
SMALL = {"cpu": "100m", "memory": "64Mi"}
HOST_PORT = {"containers": [{"name": "app", "ports": [{"containerPort": 80, "hostPort": 80}]}]}


def objects():
    return [*_nodes_and_held_pods(), *_pending_pods(), *_spark_objects()]


def _nodes_and_held_pods():
    gpu_size = {"cpu": "4", "memory": "16Gi", "pods": "110", "nvidia.com/gpu": "1"}
    return [
        namespace("default"),
        quota("compute", namespace="full", hard={"pods": "1"}, used={"pods": "1"}),
        node("node-a", labels={"pool": "general", "node.kubernetes.io/instance-type": "small"}),
        node("node-b", labels={"pool": "gpu"}, allocatable=gpu_size),
        node("node-c", status={"conditions": [{"type": "Ready", "status": "False"}]}),
        pod("no-requests", spec=HOST_PORT),
        pod("oversized", node="node-b", requests={"cpu": "4", "memory": "4Gi"}, limits={"memory": "40Gi"}),
        pod("stray", node="unlisted", requests=SMALL),
        {
            "apiVersion": "metrics.k8s.io/v1beta1",
            "kind": "PodMetrics",
            "metadata": {"name": "oversized", "namespace": "default"},
            "containers": [{"name": "app", "usage": SMALL}],
        },
    ]


def _pending_pods():
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
    return [
        pod("never-fits", node=None, requests={"cpu": "64"}, metadata={"creationTimestamp": EARLIER}),
        pod("port-taken", node=None, spec=HOST_PORT | {"nodeSelector": {"pool": "general"}}),
        pod("fits-now", node=None, requests=SMALL),
        pod("no-room", node=None, requests=SMALL, spec={"nodeSelector": {"pool": "gpu"}}),
        pod("gated", node=None, spec={"schedulingGates": [{"name": "example.com/wait"}]}),
        pod("with-volume", node=None, spec={"volumes": [volume]}),
        pod("deleted", node=None, metadata={"deletionTimestamp": EARLIER}),
    ]


def _spark_objects():
    return [
        _application("refused", driver={"memory": "1.5g"}),
        _application("fatal", driver={"memory": "2048"}),
        _application("finished", applicationState={"state": "COMPLETED"}, terminationTime=EARLIER),
        _application("waiting", applicationState={"state": "RUNNING"}),
        _driver("finished"),
        _driver("waiting"),
        {
            "apiVersion": SPARK_API,
            "kind": "ScheduledSparkApplication",
            "metadata": {"name": "never", "namespace": "default"},
            "spec": {"schedule": "soon", "template": {}},
        },
    ]


def _application(name, *, driver=None, **status):
    return {
        "apiVersion": SPARK_API,
        "kind": "SparkApplication",
        "metadata": {"name": name, "namespace": "default", "uid": f"uid-{name}"},
        "spec": {"mode": "cluster", "driver": driver or {}, "executor": {"instances": 1}},
        "status": status | {"submissionID": name} if status else {},
    }


def _driver(name):
    labels = {
        "spark-role": "driver",
        "spark-app-selector": f"spark-{name}",
        "sparkoperator.k8s.io/app-name": name,
        "sparkoperator.k8s.io/launched-by-spark-operator": "true",
        "sparkoperator.k8s.io/submission-id": name,
    }
    return pod(f"{name}-driver", requests=SMALL, metadata={"labels": labels}, status={"startTime": EARLIER})

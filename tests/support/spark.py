"""A Kubeflow SparkApplication and its pods for history tests. A driver has one core, an executor two."""

from tests.support.builders import minutes, pod, stamp


def application(
    name="etl", *, run="s1", submitted, ended=None, state=None, executors=2, states=None, spec=None
):
    """Build the CR. Times are in minutes, and `states` maps executor numbers to their recorded states."""
    status = {
        "applicationState": {"state": state or ("RUNNING" if ended is None else "COMPLETED")},
        "submissionID": run,
        "sparkApplicationId": f"spark-{run}",
        "lastSubmissionAttemptTime": stamp(minutes(submitted)),
        "terminationTime": None if ended is None else stamp(minutes(ended)),
        "executorState": {
            f"{name}-{run}-exec-{number}": recorded for number, recorded in (states or {}).items()
        },
    }
    return {
        "apiVersion": "sparkoperator.k8s.io/v1beta2",
        "kind": "SparkApplication",
        "metadata": {"name": name, "namespace": "spark", "uid": f"uid-{name}"},
        "spec": {
            "mode": "cluster",
            "mainApplicationFile": "local:///app.jar",
            "driver": {"cores": 1},
            "executor": {"cores": 2, "instances": executors},
            **(spec or {}),
        },
        "status": status,
    }


def driver(name="etl", *, run="s1", started, finished=None):
    return _pod(f"{name}-driver", name, run, "driver", "1", started, finished)


def executor(number, name="etl", *, run="s1", started, finished=None):
    return _pod(f"{name}-{run}-exec-{number}", name, run, "executor", "2", started, finished)


def _pod(pod_name, name, run, role, cpu, started, finished):
    labels = {
        "spark-role": role,
        "spark-app-selector": f"spark-{run}",
        "sparkoperator.k8s.io/app-name": name,
        "sparkoperator.k8s.io/launched-by-spark-operator": "true",
        "sparkoperator.k8s.io/submission-id": run,
    }
    return pod(
        pod_name,
        namespace="spark",
        requests={"cpu": cpu, "memory": "1408Mi"},
        started=minutes(started),
        finished=None if finished is None else minutes(finished),
        metadata={"labels": labels, "uid": f"uid-{pod_name}-{run}"},
    )

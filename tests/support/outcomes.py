"""Pods that failed in some way, and Spark runs to compare. Times are in minutes."""

from report.tables.runs import RecordedRun
from tests.support.builders import minutes, pod, stamp


def terminated(at, code=1, reason="Error"):
    return {"terminated": {"exitCode": code, "reason": reason, "finishedAt": stamp(minutes(at))}}


def crashing(restarts, *, at=-2, started=-600, reason="Error", backing_off=False, name="web"):
    """Return a running pod whose container last ended at `at`."""
    state = {"waiting": {"reason": "CrashLoopBackOff"}} if backing_off else {"running": {}}
    status = {
        "name": "app",
        "restartCount": restarts,
        "state": state,
        "lastState": terminated(at, 137, reason),
    }
    size = {"requests": {"cpu": "1", "memory": "1Gi"}, "limits": {"memory": "1Gi"}}
    return pod(name, **size, started=minutes(started), status={"containerStatuses": [status]})


def ended(item, at, code=1, reason="Error", *, disruption=None, **status):
    """Return the pod as it is after its container has exited."""
    conditions = list(item["status"].get("conditions", ()))
    if disruption:
        conditions.append({"type": "DisruptionTarget", "status": "True", "reason": disruption})
    containers = [{"name": "app", "state": terminated(at, code, reason)}]
    phase = "Failed" if code else "Succeeded"
    return item | {
        "status": {"phase": phase, "conditions": conditions, "containerStatuses": containers, **status}
    }


def with_metadata(item, **fields):
    return item | {"metadata": item["metadata"] | fields}


def created(item, at):
    return with_metadata(item, creationTimestamp=stamp(minutes(at)))


def deleted(item, at, grace=30):
    """Return the pod as it is after a request to delete it."""
    deadline = stamp(minutes(at + grace / 60))
    return with_metadata(item, deletionTimestamp=deadline, deletionGracePeriodSeconds=grace)


def recorded_run(number, *, state="COMPLETED", seconds=600, core_hours=1, **fields):
    times = {"started_at": number * 3600, "ended_at": number * 3600 + seconds, "seconds": seconds}
    names = {"namespace": "shop", "workload": "etl", "name": "etl", "run_id": f"s{number}"}
    return RecordedRun(id=number, state=state, core_hours=core_hours, **names, **times, **fields)

"""The Kueue and Volcano managers, which find each pod's queue and application in its labels and annotations."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from report.cluster.objects import Pod
from report.workloads.model import Attribution, Manager, ManagerInput, replace_cached


class _Membership(NamedTuple):
    queue: str | None
    application: str | None


def _kueue_membership(pod: Pod) -> _Membership | None:
    """Kueue labels the pods that it admits with their LocalQueue. Users label those that it manages directly."""
    labels = pod.metadata.labels
    queue = labels.get("kueue.x-k8s.io/local-queue-name") or labels.get("kueue.x-k8s.io/queue-name")
    if not queue:
        return None
    workload = pod.metadata.annotations.get("kueue.x-k8s.io/workload")
    return _Membership(queue, labels.get("kueue.x-k8s.io/pod-group-name") or workload)


def _volcano_membership(pod: Pod) -> _Membership | None:
    if pod.spec.scheduler_name != "volcano":
        return None
    labels, annotations = pod.metadata.labels, pod.metadata.annotations
    queue = (
        annotations.get("scheduling.volcano.sh/queue-name")
        or labels.get("volcano.sh/queue-name")
        or annotations.get("volcano.sh/queue-name")
    )
    return _Membership(queue or None, annotations.get("scheduling.k8s.io/group-name"))


def _attribute(
    scheduler: str, read_membership: Callable[[Pod], _Membership | None], inputs: ManagerInput
) -> Attribution:
    """Add the queue and application to the scheduler's pods, unless an earlier manager has given them a queue."""
    members = {
        pod: membership
        for pod in inputs.pods
        if (membership := read_membership(pod.pod)) and not inputs.by_pod[pod].queue_application
    }
    by_pod, applications, queues = {}, {}, {}
    for pod, (queue, named) in members.items():
        run, owners = inputs.by_pod[pod].run, pod.pod.metadata.owner_references
        application = named or (run.run_id if run else owners[0].name if owners else pod.name)
        applications[pod] = f"{pod.namespace}/{application}"
        if queue:
            queues[applications[pod]] = queue
    for pod, application in applications.items():
        queue = members[pod].queue or queues.get(application)
        by_pod[pod] = replace_cached(
            inputs.by_pod[pod], queue=queue, queue_application=application, queue_scheduler=scheduler
        )
    return Attribution(by_pod=by_pod)


KUEUE = Manager(
    name="kueue", attribute=partial(_attribute, "kueue", _kueue_membership), kinds=(), declares_intent=False
)
VOLCANO = Manager(
    name="volcano",
    attribute=partial(_attribute, "volcano", _volcano_membership),
    kinds=(),
    declares_intent=False,
)

"""YuniKorn: each pod's application, queue and user, and the placeholders of gang scheduling.

The keys and their order are those of pkg/common/utils/utils.go in apache/yunikorn-k8shim v1.9.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import msgspec

from report.accounting.pods import SizedPod
from report.cluster.inventory import Kind
from report.cluster.objects import Pod
from report.workloads.delegates import labels_of
from report.workloads.model import Attribution, ManagerInput, Workload, replace_cached
from report.workloads.names import strip_run_suffix

NAME = "yunikorn"
KINDS: tuple[Kind[Any], ...] = ()

PREFIX = "yunikorn.apache.org/"
NOBODY = "nobody"
_GO_TRUE = ("1", "t", "T", "true", "True", "TRUE")


class _UserInfo(msgspec.Struct):
    user: str = ""


def examine(scene: ManagerInput) -> Attribution:
    applications = {pod: found for pod in scene.pods if (found := application_id(pod.pod))}
    queues: dict[tuple[str, str], str] = {}
    workloads: dict[tuple[str, str], Workload] = {}
    for pod, application in applications.items():
        if is_shared_id(application):
            continue
        if queue := _queue(pod.pod):
            queues.setdefault((pod.namespace, application), queue)
        if not is_placeholder(pod.pod):
            workloads.setdefault((pod.namespace, application), scene.by_pod[pod].workload)

    by_uid = {pod.pod.metadata.uid: pod for pod in applications if pod.pod.metadata.uid}
    repeats = repeated_demand(applications)
    claims = {}
    for pod, application in applications.items():
        claim, placeholder = scene.by_pod[pod], is_placeholder(pod.pod)
        workload = claim.workload
        if placeholder and claim.role is None:
            # It holds room for the gang's real pods, so it is theirs. The pod that asked for it owns it.
            owners = (by_uid[owner.uid] for owner in pod.pod.metadata.owner_references if owner.uid in by_uid)
            known = next((scene.by_pod[owner].workload for owner in owners), None)
            workload = known or workloads.get((pod.namespace, application)) or _unowned(workload, application)
        claims[pod] = replace_cached(
            claim,
            workload=workload,
            # A queue belongs to the application, so a pod that names none is in that of its fellows.
            queue=_queue(pod.pod) or queues.get((pod.namespace, application)),
            queue_application=application,
            queue_user=_user(pod.pod),
            placeholder=placeholder,
            is_demand=claim.is_demand and pod not in repeats,
        )
    return Attribution(by_pod=claims)


def repeated_demand(pods: Iterable[SizedPod]) -> set[SizedPod]:
    """A waiting member will take a placeholder's room, so the two are one pod: of each pair, the one too many.

    That is the member if the placeholder is held, else the placeholder.
    """
    members, placeholders = defaultdict(list), defaultdict(list)
    for pod in pods:
        if pod.state in ("held", "pending") and (group := task_group(pod.pod)):
            key = (pod.namespace, application_id(pod.pod), group)
            if is_placeholder(pod.pod):
                placeholders[key].append(pod)
            elif pod.state == "pending":
                members[key].append(pod)
    repeats = set()
    for key, rooms in placeholders.items():
        rooms.sort(key=lambda pod: pod.state != "held")
        # A group's placeholders are alike. YuniKorn gives a member that is larger a place of its own.
        room = rooms[0].size.requests
        fitting = (
            pod
            for pod in members[key]
            if all(need <= room.get(name, 0) for name, need in pod.size.requests.items())
        )
        pairs = zip(fitting, rooms, strict=False)
        repeats |= {member if placeholder.state == "held" else placeholder for member, placeholder in pairs}
    return repeats


def application_id(pod: Pod) -> str | None:
    if pod.spec.scheduler_name != "yunikorn":
        return None
    found, label = pod.metadata, labels_of(pod)
    chosen = (
        label(PREFIX + "app-id")
        or found.annotations.get(PREFIX + "app-id")
        or label("applicationId")
        or label("spark-app-selector")
    )
    if not chosen:
        return f"yunikorn-{found.namespace}-autogen"[:63]
    if chosen.endswith("-uniqueautogen"):
        return f"{chosen.removesuffix('-uniqueautogen')}-{found.uid}"
    return chosen


def is_shared_id(application: str) -> bool:
    """A generated id lumps together the unrelated pods of a namespace."""
    return application.startswith("yunikorn-") and (
        application.endswith("-autogen") or len(application) == 63
    )


def is_placeholder(pod: Pod) -> bool:
    if pod.spec.scheduler_name != "yunikorn":
        return False
    found = pod.metadata
    return (
        found.annotations.get(f"internal.{PREFIX}placeholder")
        or found.annotations.get(PREFIX + "placeholder")
        or found.labels.get("placeholder")
    ) in _GO_TRUE


def task_group(pod: Pod) -> str:
    return pod.metadata.annotations.get(PREFIX + "task-group-name", "")


def _queue(pod: Pod) -> str | None:
    label = labels_of(pod)
    return label(PREFIX + "queue") or pod.metadata.annotations.get(PREFIX + "queue") or label("queue") or None


def _user(pod: Pod) -> str:
    if info := pod.metadata.annotations.get(PREFIX + "user.info"):
        return _user_in(info)
    return labels_of(pod)(PREFIX + "username") or NOBODY


@lru_cache(maxsize=1024)
def _user_in(info: str) -> str:
    try:
        return msgspec.json.decode(info, type=_UserInfo).user or NOBODY
    except (msgspec.DecodeError, ValueError, RecursionError):
        return NOBODY


def _unowned(workload: Workload, application: str) -> Workload:
    """A placeholder's own name is random, and would make a workload of each one."""
    return Workload("Placeholder", strip_run_suffix(application)) if workload.kind == "Pod" else workload

"""The YuniKorn manager, which finds each pod's application, queue and user, and the placeholders of gangs.

The keys and their precedence follow pkg/common/utils/utils.go in apache/yunikorn-k8shim v1.9.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

import msgspec

from report.accounting.pods import SizedPod
from report.accounting.size import Size
from report.cluster.objects import Pod
from report.workloads.delegates import label_lookup
from report.workloads.model import (
    Attribution,
    Manager,
    ManagerInput,
    PodAttribution,
    Workload,
    replace_cached,
)
from report.workloads.names import strip_run_suffix

_PREFIX = "yunikorn.apache.org/"
_DEFAULT_USER = "nobody"
_MAX_GENERATED_ID_LENGTH = 63
_GO_TRUE = ("1", "t", "T", "true", "True", "TRUE")  # What Go's strconv.ParseBool accepts as true.


class _UserInfo(msgspec.Struct):
    user: str = ""


def attribute(inputs: ManagerInput) -> Attribution:
    """Add the application, queue and user to YuniKorn's pods, and give placeholders their gang's workload."""
    app_ids = {pod: app_id for pod in inputs.pods if (app_id := application_id(pod.pod))}
    app_queues: dict[tuple[str, str], str] = {}
    app_members: dict[tuple[str, str], PodAttribution] = {}
    for pod, app_id in app_ids.items():
        if is_shared_id(app_id):
            continue
        if queue := _queue(pod.pod):
            app_queues.setdefault((pod.namespace, app_id), queue)
        if not is_placeholder(pod.pod):
            app_members.setdefault((pod.namespace, app_id), inputs.by_pod[pod])

    by_uid = {pod.pod.metadata.uid: inputs.by_pod[pod] for pod in app_ids if pod.pod.metadata.uid}
    duplicates = duplicate_demand(app_ids)
    by_pod = {}
    for pod, app_id in app_ids.items():
        earlier, placeholder = inputs.by_pod[pod], is_placeholder(pod.pod)
        workload, former = earlier.workload, earlier.former
        if placeholder and earlier.role is None:  # Spark has already attributed those that have a role.
            owners = [by_uid[owner.uid] for owner in pod.pod.metadata.owner_references if owner.uid in by_uid]
            if member := owners[0] if owners else app_members.get((pod.namespace, app_id)):
                workload, former = member.workload, member.former
            else:
                workload = _lone_placeholder_workload(workload, app_id)
        by_pod[pod] = replace_cached(
            earlier,
            workload=workload,
            former=former,
            # A queue belongs to the application, so a pod that names none is in the same queue as the others.
            queue=_queue(pod.pod) or app_queues.get((pod.namespace, app_id)),
            queue_application=app_id,
            queue_user=_user(pod.pod),
            queue_scheduler="yunikorn",
            placeholder=placeholder,
            is_demand=earlier.is_demand and pod not in duplicates,
        )
    return Attribution(by_pod=by_pod)


YUNIKORN = Manager(name="yunikorn", attribute=attribute, kinds=(), declares_intent=False)


def duplicate_demand(pods: Iterable[SizedPod]) -> set[SizedPod]:
    """Pair pending gang members with the placeholders that they will replace, and return one of each pair.

    The duplicate is the member if the placeholder is held, and the placeholder otherwise.
    """
    members, placeholders_by_group = defaultdict(list), defaultdict(list)
    for pod in pods:
        if pod.state in ("held", "pending") and (group := task_group(pod.pod)):
            key = (pod.namespace, application_id(pod.pod), group)
            if is_placeholder(pod.pod):
                placeholders_by_group[key].append(pod)
            elif pod.state == "pending":
                members[key].append(pod)
    duplicates = set()
    for key, placeholders in placeholders_by_group.items():
        placeholders.sort(key=lambda pod: pod.state != "held")
        # A group's placeholders have one size. YuniKorn places a larger member separately.
        fitting = (pod for pod in members[key] if _fits(pod.size, placeholders[0].size))
        for member, placeholder in zip(fitting, placeholders, strict=False):
            duplicates.add(member if placeholder.state == "held" else placeholder)
    return duplicates


def application_id(pod: Pod) -> str | None:
    """Return the pod's YuniKorn application id, or None if it has another scheduler."""
    if pod.spec.scheduler_name != "yunikorn":
        return None
    label = label_lookup(pod)
    app_id = (
        label(_PREFIX + "app-id")
        or pod.metadata.annotations.get(_PREFIX + "app-id")
        or label("applicationId")
        or label("spark-app-selector")
    )
    if not app_id:
        return f"yunikorn-{pod.metadata.namespace}-autogen"[:_MAX_GENERATED_ID_LENGTH]
    if app_id.endswith("-uniqueautogen"):
        return f"{app_id.removesuffix('-uniqueautogen')}-{pod.metadata.uid}"
    return app_id


def is_shared_id(app_id: str) -> bool:
    """Return whether this is the generated id that the unrelated pods of a namespace share."""
    may_be_truncated = len(app_id) == _MAX_GENERATED_ID_LENGTH
    return app_id.startswith("yunikorn-") and (app_id.endswith("-autogen") or may_be_truncated)


def is_placeholder(pod: Pod) -> bool:
    """Return whether the pod only reserves room for a member of a gang."""
    if pod.spec.scheduler_name != "yunikorn":
        return False
    annotations = pod.metadata.annotations
    flag = annotations.get(f"internal.{_PREFIX}placeholder") or annotations.get(_PREFIX + "placeholder")
    return (flag or pod.metadata.labels.get("placeholder")) in _GO_TRUE


def task_group(pod: Pod) -> str:
    """Return the name of the pod's task group, or an empty string if it is in no gang."""
    return pod.metadata.annotations.get(_PREFIX + "task-group-name", "")


def _fits(member: Size, placeholder: Size) -> bool:
    reserved = placeholder.requests
    return all(amount <= reserved.get(resource, 0) for resource, amount in member.requests.items())


def _queue(pod: Pod) -> str | None:
    label, key = label_lookup(pod), _PREFIX + "queue"
    return label(key) or pod.metadata.annotations.get(key) or label("queue") or None


def _user(pod: Pod) -> str:
    if user_info := pod.metadata.annotations.get(_PREFIX + "user.info"):
        return _parse_user_info(user_info)
    return label_lookup(pod)(_PREFIX + "username") or _DEFAULT_USER


@lru_cache(maxsize=1024)
def _parse_user_info(text: str) -> str:
    try:
        return msgspec.json.decode(text, type=_UserInfo).user or _DEFAULT_USER
    except (msgspec.DecodeError, ValueError, RecursionError):
        return _DEFAULT_USER


def _lone_placeholder_workload(workload: Workload, app_id: str) -> Workload:
    """Name a placeholder after its application. Its own name is random, and would make a workload of each."""
    return Workload("Placeholder", strip_run_suffix(app_id)) if workload.kind == "Pod" else workload

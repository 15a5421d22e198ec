"""See through the renaming that Admiralty applies to the pods that it creates for a proxy.

Such pods are candidates while they wait, and the chosen one is the delegate. "Delegate" covers both here.
This follows pkg/model/delegatepod/model.go in admiraltyio/admiralty.
"""

from collections.abc import Callable, Sequence

from report.accounting.pods import SizedPod, is_proxy
from report.cluster.objects import Pod

ADMIRALTY_PREFIX = "multicluster.admiralty.io/"
PARENT_UID_LABEL = ADMIRALTY_PREFIX + "parent-uid"
_PARENT_NAME_ANNOTATION = ADMIRALTY_PREFIX + "parent-name"

LabelLookup = Callable[[str], str | None]


def is_delegate(pod: Pod) -> bool:
    """Return whether Admiralty created the pod. With `no-reservation`, the scheduler name does not show it."""
    owners = pod.metadata.owner_references
    return (
        PARENT_UID_LABEL in pod.metadata.labels
        or pod.spec.scheduler_name == "admiralty-candidate"
        or (bool(owners) and owners[0].kind == "PodChaperon")
    )


def label_lookup(pod: Pod) -> LabelLookup:
    """Return a function that finds a label by its original key. Admiralty replaces the key's prefix."""
    labels = pod.metadata.labels
    if not is_delegate(pod):
        return labels.get
    return lambda key: labels.get(key) or labels.get(ADMIRALTY_PREFIX + key.rpartition("/")[2])


def origin_name(pod: Pod) -> str:
    """Return the name of the original pod."""
    name = pod.metadata.name
    if not is_delegate(pod):
        return name
    return pod.metadata.annotations.get(_PARENT_NAME_ANNOTATION) or name.rpartition("-")[0] or name


def origin_uid(pod: Pod) -> str:
    """Return the UID of the original pod, or an empty string if it is unknown."""
    return pod.metadata.labels.get(PARENT_UID_LABEL, "") if is_delegate(pod) else pod.metadata.uid


def origin_ids(pods: Sequence[SizedPod]) -> dict[SizedPod, str]:
    """Give a proxy and its delegates the same id within a namespace. Names stand in for missing UIDs."""
    proxies = {(pod.namespace, pod.name): pod.pod for pod in pods if is_proxy(pod.pod)}
    ids = {}
    for pod in pods:
        uid, name = origin_uid(pod.pod), origin_name(pod.pod)
        proxy = proxies.get((pod.namespace, name))
        if proxy and not (uid and origin_uid(proxy)):
            uid, name = origin_uid(proxy), origin_name(proxy)
        ids[pod] = uid or name
    return ids

"""See through vcluster, which runs a virtual cluster's pods under other names, all owned by one Service.

This follows pkg/controllers/resources/pods/translate/translator.go in loft-sh/vcluster.
"""

import re
from functools import lru_cache
from typing import NamedTuple

import msgspec

from report.cluster.objects import Metadata, OwnerReference, Pod
from report.workloads.names import GENERATED

_PREFIX = "vcluster.loft.sh/"
VCLUSTER_LABEL = _PREFIX + "managed-by"
_NAME, _NAMESPACE, _LABELS, _OWNERS = VCLUSTER_ANNOTATIONS = tuple(
    _PREFIX + key for key in ("name", "namespace", "labels", "owner-references")
)

_LABEL_LINE = re.compile(r'^([^=\n]+)="(.*)"$', re.MULTILINE)
_TEMPLATE_HASH = "[bcdfghjklmnpqrstvwxz2456789]{6,10}"
# Where the annotations do not tell a pod's owner, the form of its name does.
_OWNER_BY_NAME = {
    "Job": re.compile(rf"(.+-[0-9]{{8}})-{GENERATED}"),
    "ReplicaSet": re.compile(rf"(.+-({_TEMPLATE_HASH}))-{GENERATED}"),
    "StatefulSet": re.compile(r"(.+)-[0-9]{1,3}"),
}


class VirtualPod(NamedTuple):
    """A pod as its virtual cluster has it."""

    cluster: str
    pod: Pod


def find_virtual_pod(pod: Pod) -> VirtualPod | None:
    """Return the pod that this one is vcluster's copy of, with only its metadata, or None if it is no copy."""
    labels, annotations = pod.metadata.labels, pod.metadata.annotations
    if not (cluster := labels.get(VCLUSTER_LABEL)):
        return None
    host_name, _, host_suffix = pod.metadata.name.removesuffix(f"-x-{cluster}").rpartition("-x-")
    namespace = annotations.get(_NAMESPACE) or labels.get(_NAMESPACE) or host_suffix
    name = annotations.get(_NAME) or host_name
    if not name:  # A long name is cut and hashed, so only the annotation can tell it.
        return None
    labels = labels | dict(_LABEL_LINE.findall(annotations.get(_LABELS, "")))
    del labels[VCLUSTER_LABEL]  # A virtual cluster inside another one is not taken apart.
    owners = _parse_owners(annotations.get(_OWNERS, ""))
    for kind, pattern in _OWNER_BY_NAME.items():
        if not owners and (match := pattern.fullmatch(name)):
            owners = (OwnerReference(kind=kind, name=match[1], controller=True),)
            labels |= {"pod-template-hash": match[2]} if kind == "ReplicaSet" else {}
    metadata = Metadata(
        name=name, namespace=namespace, labels=labels, annotations=annotations, owner_references=owners
    )
    return VirtualPod(cluster, Pod(metadata=metadata))


@lru_cache(maxsize=1024)
def _parse_owners(text: str) -> tuple[OwnerReference, ...]:
    try:
        owners = msgspec.json.decode(text, type=tuple[OwnerReference, ...])
    except (msgspec.DecodeError, ValueError, RecursionError):
        return ()
    # JSON can escape characters that no database stores.
    return owners if all((owner.kind + owner.name).isprintable() for owner in owners) else ()

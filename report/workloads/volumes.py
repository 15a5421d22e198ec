"""Find the provisioned volumes, and the pods that each of them belongs to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Literal

from msgspec import Struct

from report.accounting.pods import SizedPod
from report.accounting.quantity import QuantityError, parse_amount, to_scheduler_units
from report.cluster.inventory import Inventory, Unreadable
from report.cluster.objects import Metadata, ResourceList
from report.cluster.storage import VOLUME_CLAIMS, VOLUMES, PersistentVolume, PersistentVolumeClaim
from report.notices import Notice
from report.workloads.model import Workload

VolumeState = Literal["in_use", "unused", "released"]

_OLD_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"


class ClaimedVolume(Struct, frozen=True, kw_only=True, gc=False):
    """The volume of a bound claim, or a released one, which its claim has left behind."""

    name: str  # The PersistentVolume's name, which outlasts the claim.
    namespace: str
    claim: str
    storage_class: str  # It is empty for a volume without a class.
    size_bytes: int
    handle: str | None
    created_at: datetime | None
    state: VolumeState
    pods: Sequence[SizedPod] = ()  # Those that mount or own it. They have finished, unless it is in use.
    labels: Mapping[str, str]

    @property
    def own_workload(self) -> Workload:
        """The workload that it counts under if no pod mounts or owns it."""
        return Workload("PersistentVolumeClaim", self.claim)


def find_volumes(
    inventory: Inventory, pods: Iterable[SizedPod]
) -> tuple[list[ClaimedVolume], list[Unreadable]]:
    """Return the readable volumes, sorted by namespace and claim, and the objects with an unreadable size."""
    claims = [claim for claim in inventory.items(VOLUME_CLAIMS) if claim.status.phase == "Bound"]
    disks = {disk.metadata.name: disk for disk in inventory.items(VOLUMES)}
    users = _pods_by_claim(claims, pods) if claims else {}
    volumes, unreadable = [], []
    for claim in claims:
        try:
            disk = disks.pop(claim.spec.volume_name, None)
            volumes.append(_bound_volume(claim, disk, users.get(_key(claim.metadata), ())))
        except QuantityError as error:
            unreadable.append(Unreadable.from_object(VOLUME_CLAIMS, claim, cause=str(error)))
    for disk in disks.values():
        try:
            volumes += _released_volume(disk)
        except QuantityError as error:
            unreadable.append(Unreadable.from_object(VOLUMES, disk, cause=str(error)))
    return sorted(volumes, key=lambda volume: (volume.namespace, volume.claim, volume.name)), unreadable


def unread_claims_notices(inventory: Inventory, pods: Iterable[SizedPod]) -> Iterator[Notice]:
    """Say so if pods mount claims that were not read, since their volumes would otherwise seem not to exist."""
    if inventory.was_read(VOLUME_CLAIMS):
        return
    if any(
        volume.persistent_volume_claim or volume.ephemeral for pod in pods for volume in pod.pod.spec.volumes
    ):
        message = (
            "Pods mount volumes, but persistentvolumeclaims were not read, so no volume is counted or priced. "
            "Let the job list them, or add them to the dump."
        )
        yield Notice("note", "volumes_unknown", message)


def _pods_by_claim(
    claims: Sequence[PersistentVolumeClaim], pods: Iterable[SizedPod]
) -> dict[tuple[str, str], list[SizedPod]]:
    """Return the pods that mount each claim, or else the pod that owns it.

    A pod owns the claim of its ephemeral volume, and a Spark driver those that it makes for its executors.
    """
    owned = defaultdict(list)
    for claim in claims:
        for owner in claim.metadata.owner_references:
            if owner.kind == "Pod":
                owned[claim.metadata.namespace, owner.name].append(_key(claim.metadata))
    mounting, owning = defaultdict(list), {}
    for pod in pods:
        for volume in pod.pod.spec.volumes:
            if volume.persistent_volume_claim:
                mounting[pod.namespace, volume.persistent_volume_claim.claim_name].append(pod)
        if owned:
            owning.update({key: [pod] for key in owned.get((pod.namespace, pod.name), ())})
    return {
        key: _unfinished(mounting[key]) or _unfinished(owning.get(key, ())) or mounting[key] or owning[key]
        for key in mounting.keys() | owning.keys()
    }


def _bound_volume(
    claim: PersistentVolumeClaim, disk: PersistentVolume | None, pods: Sequence[SizedPod]
) -> ClaimedVolume:
    metadata = claim.metadata
    storage_class = metadata.annotations.get(_OLD_CLASS_ANNOTATION) or claim.spec.storage_class_name
    # A claim that waited for its first pod is older than its disk, and one for a retained disk is younger.
    created = (metadata.creation_timestamp, disk.metadata.creation_timestamp if disk else None)
    return ClaimedVolume(
        name=claim.spec.volume_name or metadata.uid or "/".join(_key(metadata)),
        namespace=metadata.namespace,
        claim=metadata.name,
        storage_class=storage_class or (disk.spec.storage_class_name if disk else ""),
        size_bytes=_size(
            claim.status.capacity or (disk.spec.capacity if disk else claim.spec.resources.requests)
        ),
        handle=disk.handle if disk else None,
        created_at=max(filter(None, created), key=datetime.timestamp, default=None),
        state="in_use" if _unfinished(pods) else "unused",
        pods=pods,
        labels=metadata.labels,
    )


def _released_volume(disk: PersistentVolume) -> list[ClaimedVolume]:
    """Return the disk if it has outlived its claim. It is still paid for, by that claim's namespace."""
    former = disk.spec.claim_ref
    if disk.status.phase not in ("Released", "Failed") or former is None:
        return []
    volume = ClaimedVolume(
        name=disk.metadata.name,
        namespace=former.namespace or "default",
        claim=former.name,
        storage_class=disk.spec.storage_class_name,
        size_bytes=_size(disk.spec.capacity),
        handle=disk.handle,
        created_at=disk.metadata.creation_timestamp,
        state="released",
        labels=disk.metadata.labels,
    )
    return [volume]


def _size(amounts: ResourceList) -> int:
    if "storage" not in amounts:
        raise QuantityError("it states no amount of storage")
    return to_scheduler_units("storage", parse_amount("storage", amounts["storage"]))


def _unfinished(pods: Iterable[SizedPod]) -> list[SizedPod]:
    return [pod for pod in pods if pod.state != "finished"]


def _key(metadata: Metadata) -> tuple[str, str]:
    return metadata.namespace, metadata.name

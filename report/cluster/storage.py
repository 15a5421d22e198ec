"""The typed subset of PersistentVolumeClaims and PersistentVolumes."""

from typing import Any

from msgspec import field

from report.cluster.inventory import Kind
from report.cluster.objects import ApiObject, ApiStruct, ResourceList, Resources


class ClaimSpec(ApiStruct):
    storage_class_name: str | None = None
    volume_name: str = ""
    resources: Resources = field(default_factory=Resources)


class ClaimStatus(ApiStruct):
    phase: str = ""
    capacity: ResourceList = field(default_factory=dict)


class PersistentVolumeClaim(ApiObject):
    spec: ClaimSpec = field(default_factory=ClaimSpec)
    status: ClaimStatus = field(default_factory=ClaimStatus)


class ClaimReference(ApiStruct):
    namespace: str = ""
    name: str = ""


class CsiSource(ApiStruct):
    volume_handle: str = ""


class EbsSource(ApiStruct):
    volume_id: str = field(default="", name="volumeID")


class PersistentVolumeSpec(ApiStruct):
    storage_class_name: str = ""
    capacity: ResourceList = field(default_factory=dict)
    claim_ref: ClaimReference | None = None
    csi: CsiSource | None = None
    aws_elastic_block_store: EbsSource | None = None


class PersistentVolumeStatus(ApiStruct):
    phase: str = ""


class PersistentVolume(ApiObject):
    spec: PersistentVolumeSpec = field(default_factory=PersistentVolumeSpec)
    status: PersistentVolumeStatus = field(default_factory=PersistentVolumeStatus)

    @property
    def handle(self) -> str | None:
        """The provider's id of the disk, such as `vol-0abc`. An in-tree EBS id has its zone in front."""
        if in_tree := self.spec.aws_elastic_block_store:
            return in_tree.volume_id.rpartition("/")[2] or None
        return self.spec.csi.volume_handle or None if self.spec.csi else None


VOLUME_CLAIMS = Kind(
    name="PersistentVolumeClaim",
    plural="persistentvolumeclaims",
    type=PersistentVolumeClaim,
    optional=True,
    if_absent="volumes are not counted",
)
VOLUMES = Kind(
    name="PersistentVolume",
    plural="persistentvolumes",
    type=PersistentVolume,
    namespaced=False,
    optional=True,
    if_absent="released volumes are not counted, and no volume can be matched to a bill",
)
STORAGE_KINDS: tuple[Kind[Any], ...] = (VOLUME_CLAIMS, VOLUMES)

"""The typed subset of dynamic resource allocation's objects, in the API group resource.k8s.io."""

from typing import Any

from msgspec import field

from report.cluster.inventory import Kind
from report.cluster.objects import ApiObject, ApiStruct, Quantity, ResourceList


class AllocatedDevice(ApiStruct):
    """A device that a claim was given. Its driver, pool and name identify it in a ResourceSlice."""

    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool | None = None  # It is for monitoring, and takes nothing from other claims.
    consumed_capacity: ResourceList = field(default_factory=dict)  # Set if only a part is taken.


class DeviceAllocation(ApiStruct):
    results: tuple[AllocatedDevice, ...] = ()


class Allocation(ApiStruct):
    devices: DeviceAllocation = field(default_factory=DeviceAllocation)


class ClaimConsumer(ApiStruct):
    resource: str = "pods"
    name: str = ""


class ResourceClaimStatus(ApiStruct):
    allocation: Allocation | None = None
    reserved_for: tuple[ClaimConsumer, ...] = ()


class ResourceClaim(ApiObject):
    status: ResourceClaimStatus = field(default_factory=ResourceClaimStatus)


class DeviceAttribute(ApiStruct):
    string: str = ""


class DeviceCapacity(ApiStruct):
    value: Quantity = 0


class DeviceDetails(ApiStruct):
    attributes: dict[str, DeviceAttribute] = field(default_factory=dict)
    capacity: dict[str, DeviceCapacity] = field(default_factory=dict)


class Device(DeviceDetails):
    name: str = ""
    basic: DeviceDetails | None = None  # v1beta1 nests the details here.

    @property
    def details(self) -> DeviceDetails:
        return self.basic or self


class ResourcePool(ApiStruct):
    name: str = ""


class ResourceSliceSpec(ApiStruct):
    driver: str = ""
    node_name: str = ""
    pool: ResourcePool = field(default_factory=ResourcePool)
    devices: tuple[Device, ...] = ()


class ResourceSlice(ApiObject):
    spec: ResourceSliceSpec = field(default_factory=ResourceSliceSpec)


_DRA_API: dict[str, Any] = {
    "group": "resource.k8s.io",
    "versions": ("v1", "v1beta2", "v1beta1"),
    "optional": True,
    "if_absent": "the accelerators that pods claim are unknown",
}
RESOURCE_CLAIMS = Kind(name="ResourceClaim", plural="resourceclaims", type=ResourceClaim, **_DRA_API)
RESOURCE_SLICES = Kind(
    name="ResourceSlice", plural="resourceslices", type=ResourceSlice, namespaced=False, **_DRA_API
)
DRA_KINDS: tuple[Kind[Any], ...] = (RESOURCE_CLAIMS, RESOURCE_SLICES)

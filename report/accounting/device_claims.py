"""Join what dynamic resource allocation (DRA) knows: the devices that nodes publish, and those that pods claim."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from report.accounting.accelerators import Labels, mig_share
from report.accounting.pods import SizedPod
from report.accounting.quantity import QuantityError, parse_amount
from report.cluster.dra import AllocatedDevice, DeviceDetails, ResourceClaim, ResourceSlice

# Such as gpu.nvidia.com, gaudi.intel.com and neuron.aws.com. Other drivers give network cards, CPUs and the like.
_ACCELERATOR_DRIVER = re.compile(r"(gpu|tpu|gaudi|neuron)\.")
_MIG_INFIX = "-mig-"  # NVIDIA's driver names a slice after its GPU, as in gpu-0-mig-1g10gb-19-0.


class DeviceId(NamedTuple):
    driver: str
    pool: str
    device: str


class ClaimedDevice(NamedTuple):
    """A device, of any driver, that is allocated to a pod."""

    allocation: AllocatedDevice
    details: DeviceDetails | None  # It is None if no listed ResourceSlice has the device.
    holder_count: int  # The number of pods that share this allocation, or that each hold all of this device.


def claimed_devices(
    pods: Iterable[SizedPod], claims: Iterable[ResourceClaim], slices: Iterable[ResourceSlice]
) -> dict[SizedPod, list[ClaimedDevice] | None]:
    """Return the devices of each held pod that has claims, or None for one whose claims are not all listed."""
    claims_by_pod = _claims_by_pod([pod for pod in pods if pod.state == "held"], claims)
    details = {
        DeviceId(spec.driver, spec.pool.name, device.name): device.details
        for spec in (resource_slice.spec for resource_slice in slices)
        for device in spec.devices
    }
    holdings = {pod: list(_holdings(own)) for pod, own in claims_by_pod.items()}
    holders = Counter(key for own in holdings.values() for key, _ in own)
    return {
        pod: [ClaimedDevice(device, details.get(_device_id(device)), holders[key]) for key, device in own]
        if len(claims_by_pod[pod]) >= len(pod.pod.spec.resource_claims)
        else None
        for pod, own in holdings.items()
    }


def claimed_accelerators(devices: Iterable[ClaimedDevice], labels: Labels) -> float | None:
    """Return how many accelerators the devices come to on a node with these labels, or None if that is unknown."""
    total = 0.0
    for device in devices:
        if _ACCELERATOR_DRIVER.match(device.allocation.driver):
            if (share := _share(device, labels)) is None:
                return None
            total += share / device.holder_count
    return total


def count_published_accelerators(slices: Iterable[ResourceSlice]) -> dict[str, int]:
    """Return the physical accelerators by node name. All the MIG slices of one GPU count as one."""
    by_node: dict[str, set[DeviceId]] = defaultdict(set)
    for spec in (resource_slice.spec for resource_slice in slices):
        if _ACCELERATOR_DRIVER.match(spec.driver):
            names = (device.name.partition(_MIG_INFIX)[0] for device in spec.devices)
            by_node[spec.node_name] |= {DeviceId(spec.driver, spec.pool.name, name) for name in names}
    return {node: len(devices) for node, devices in by_node.items()}


def _claims_by_pod(
    pods: Sequence[SizedPod], claims: Iterable[ResourceClaim]
) -> dict[SizedPod, list[ResourceClaim]]:
    """A claim names the pods that it is reserved for. One that was made from a template is also owned by its pod."""
    by_pod_name = defaultdict(list)
    for claim in claims:
        if claim.status.allocation:
            names = {consumer.name for consumer in claim.status.reserved_for if consumer.resource == "pods"}
            names |= {owner.name for owner in claim.metadata.owner_references if owner.kind == "Pod"}
            for name in names:
                by_pod_name[claim.metadata.namespace, name].append(claim)
    return {pod: by_pod_name[pod.namespace, pod.name] for pod in pods if pod.pod.spec.resource_claims}


def _holdings(claims: Iterable[ResourceClaim]) -> Iterator[tuple[object, AllocatedDevice]]:
    """Yield each device with a key that is equal for the pods that hold the same thing."""
    for claim in claims:
        for device in claim.status.allocation.devices.results if claim.status.allocation else ():
            if not device.admin_access:
                part = (claim.metadata.namespace, claim.metadata.name) if device.consumed_capacity else None
                yield (_device_id(device), part), device


def _device_id(device: AllocatedDevice) -> DeviceId:
    return DeviceId(device.driver, device.pool, device.device)


def _share(device: ClaimedDevice, labels: Labels) -> float | None:
    """Return the part of a physical device that is allocated. Only its ResourceSlice can size less than all."""
    is_slice, consumed = _MIG_INFIX in device.allocation.device, device.allocation.consumed_capacity
    if not is_slice and not consumed:
        return 1
    if device.details is None:
        return None
    profile = device.details.attributes.get("profile")
    partition = mig_share(profile.string if profile else "", labels) if is_slice else 1
    fraction = _largest_fraction(consumed, device.details) if consumed else 1
    return partition * fraction if partition and fraction else None


def _largest_fraction(consumed: Mapping[str, str | int | float], details: DeviceDetails) -> float | None:
    try:
        return max(
            parse_amount(name, amount) / parse_amount(name, details.capacity[name].value)
            for name, amount in consumed.items()
        )
    except (KeyError, QuantityError, ZeroDivisionError):
        return None

"""Count accelerators as physical devices, whatever names and shares a node advertises them under.

The scheduler counts units of a resource, and a unit may be a device, a MIG slice or a time-sliced replica. Hours and
cost count devices, so this works out how many a node has, and which part of one each unit is.
"""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from report.accounting.size import is_whole_device

Labels = Mapping[str, str]

# These give a node's physical devices even while its device plugin is down.
_PROVIDER_COUNT_LABELS = (
    "karpenter.k8s.aws/instance-gpu-count",
    "karpenter.k8s.aws/instance-accelerator-count",
    "eks.amazonaws.com/instance-gpu-count",
    "karpenter.azure.com/sku-gpu-count",
    "cloud.google.com/gke-accelerator-count",
)
# These say that a node has accelerators, but not how many.
_PRESENCE_LABELS = (
    "nvidia.com/gpu.present",
    "cloud.google.com/gke-accelerator",
    "cloud.google.com/gke-tpu-accelerator",
    "k8s.amazonaws.com/accelerator",
    "kubernetes.azure.com/accelerator",
)
_NVIDIA_GPU = "nvidia.com/gpu"
_NEURON_CORE = "aws.amazon.com/neuroncore"
_MIG_PROFILE = re.compile(r"(?:^|[-.])([1-7])g\.[0-9]+gb", re.IGNORECASE)
_FOUR_SLICE_MODELS = re.compile(r"\bA30\b|RTX-PRO-6000", re.IGNORECASE)  # Every other MIG GPU has seven.
# Other vendors' and schedulers' names for an accelerator or a part of one, such as aliyun.com/gpu-mem.
_OTHER_ACCELERATOR = re.compile(r"/.*(?i:gpu|vcuda|ascend|\bnpu|\btpu)|^nvidia\.com/[A-Z]|^amd\.com/.px_")


@dataclass(frozen=True, kw_only=True)
class Accelerators:
    """One node's accelerators."""

    count: int = 0  # The physical devices, as far as they are known.
    is_sized: bool = True  # It is False if their number is unknown, or the part that one of its pods holds.
    shares: Mapping[str, float] = field(default_factory=dict)  # The part of a device in each resource's unit.

    def held_by(self, requests: Iterable[tuple[str, int]]) -> float | None:
        """Return the devices that a pod's extended requests come to, or None if that is unknown."""
        wanted = {resource: amount for resource, amount in requests if is_accelerator(resource)}
        sized = [
            amount * self.shares[resource] for resource, amount in wanted.items() if resource in self.shares
        ]
        # Beside a sized request, one such as nvidia.com/gpumem only says more about the same device.
        return math.fsum(sized) if sized or not wanted else None


@lru_cache(maxsize=1024)
def is_accelerator(resource: str) -> bool:
    """Return whether the resource stands for an accelerator or a part of one."""
    return _is_known(resource) or bool(_OTHER_ACCELERATOR.search(resource))


def find_accelerators(labels: Labels, advertised: Mapping[str, int], *, published: int = 0) -> Accelerators:
    """Work out a node's accelerators.

    `advertised` is its capacity, which unlike allocatable includes unhealthy devices, with 0 for what only its pods
    still name. `published` is the number of devices that DRA drivers publish for it.
    """
    units = {resource: amount for resource, amount in advertised.items() if is_accelerator(resource)}
    stated = published or _labelled_count(labels)
    shares = {
        resource: share
        for resource in filter(_is_known, units)
        if (share := _unit_share(resource, units, labels, stated)) is not None
    }
    if count := max(stated, _advertised_count(units, shares, labels)):
        return Accelerators(count=count, shares=shares)
    is_labelled = any(labels.get(label, "false") != "false" for label in _PRESENCE_LABELS)
    return Accelerators(is_sized=not is_labelled and not any(units.values()), shares=shares)


def mig_share(profile: str, labels: Labels) -> float | None:
    """Return the part of a GPU's compute slices in a MIG profile such as `3g.20gb`, if the text names one."""
    match = _MIG_PROFILE.search(profile)
    model = labels.get("nvidia.com/gpu.product") or labels.get("cloud.google.com/gke-accelerator", "")
    return int(match[1]) / (4 if _FOUR_SLICE_MODELS.search(model) else 7) if match else None


def _is_known(resource: str) -> bool:
    name = resource.removesuffix(".shared")
    return is_whole_device(name) or name == _NEURON_CORE or name.startswith("nvidia.com/mig-")


def _unit_share(resource: str, units: Mapping[str, int], labels: Labels, stated: int) -> float | None:
    """Return the part of a device that one unit of the resource is, or None if nothing tells."""
    amount = units[resource]
    if resource == _NEURON_CORE:
        devices = _neuron_devices(units) or stated
        return devices / amount if devices and amount else None
    part = _partition(resource, labels) or 1
    if replicas := _replicas(resource, units, labels):
        return part / replicas
    if part == 1 and 0 < stated < amount:  # It is shared by something that does not label the node.
        return stated / amount
    return None if _is_shared(resource, units, labels) else part


def _partition(resource: str, labels: Labels) -> float | None:
    """Return a MIG slice's share. NVIDIA's `single` strategy and GKE advertise slices as whole GPUs."""
    if resource.removesuffix(".shared") != _NVIDIA_GPU:
        return mig_share(resource, labels)
    profile = labels.get("cloud.google.com/gke-gpu-partition-size") or labels.get(
        "nvidia.com/gpu.product", ""
    )
    return mig_share(profile, labels)


def _replicas(resource: str, units: Mapping[str, int], labels: Labels) -> int | None:
    """Return how often each device or slice is advertised, if it is shared and a label says so."""
    # The replicas go by that name, so these are the devices that are not shared.
    if f"{resource}.shared" in units:
        return None
    own_label = f"{resource.removesuffix('.shared')}.replicas"
    replicas = _number(labels, own_label) or _number(
        labels, "cloud.google.com/gke-max-shared-clients-per-gpu"
    )
    # Labels change before the plugin has restarted with its new settings.
    return replicas if replicas > 1 and units[resource] % replicas == 0 else None


def _is_shared(resource: str, units: Mapping[str, int], labels: Labels) -> bool:
    if resource.endswith(".shared"):
        return True
    if f"{resource}.shared" in units or f"{resource}.replicas" in labels:
        return False
    strategy = labels.get(f"{resource}.sharing-strategy", "none")
    return strategy != "none" or labels.get(f"{resource}.product", "").endswith("-SHARED")


def _labelled_count(labels: Labels) -> int:
    """Return the physical devices that the node's labels state, or 0."""
    if count := max(_number(labels, label) for label in _PROVIDER_COUNT_LABELS):
        return count
    if cards := labels.get("gpu.intel.com/gpu-numbers") or labels.get("gpu.intel.com/cards"):
        return len(cards.split("."))
    count = _number(labels, "nvidia.com/gpu.count")
    # Under the `single` strategy, that label counts slices.
    slice_share = mig_share(labels.get("nvidia.com/gpu.product", ""), labels)
    return _devices_for_slices(count, slice_share) if slice_share else count


def _advertised_count(units: Mapping[str, int], shares: Mapping[str, float], labels: Labels) -> int:
    """Return the fewest devices that can give the advertised units."""
    # Neuron's plugin advertises the same devices under each of its names.
    devices = {name: units[name] * share for name, share in shares.items() if "/neuron" not in name}
    if len(devices) == 1 and (slice_share := _partition(next(iter(devices)), labels)):
        return _devices_for_slices(round(sum(devices.values()) / slice_share), slice_share)
    return math.ceil(round(sum(devices.values()), 6)) + _neuron_devices(units)


def _devices_for_slices(slices: int, slice_share: float) -> int:
    """Equal slices may leave a part of each GPU over: it holds only two of three sevenths."""
    return math.ceil(slices / max(int(round(1 / slice_share, 6)), 1))


def _neuron_devices(units: Mapping[str, int]) -> int:
    return max(units.get("aws.amazon.com/neuron", 0), units.get("aws.amazon.com/neurondevice", 0))


def _number(labels: Labels, key: str) -> int:
    text = labels.get(key, "")
    return int(text) if re.fullmatch("[0-9]{1,6}", text) else 0

"""The requests and limits of a pod or a group of pods."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

STANDARD_RESOURCES = ("cpu", "memory", "ephemeral-storage")
# Beside `<vendor>/gpu`, one unit of these is one accelerator, unless its node shares or partitions them.
_DEVICE_RESOURCES = (
    "aws.amazon.com/neuron",
    "aws.amazon.com/neurondevice",
    "google.com/tpu",
    "habana.ai/gaudi",
    "gpu.intel.com/i915",
    "gpu.intel.com/xe",
)


class Size(Struct, frozen=True, gc=False, cache_hash=True):
    """Requests and limits in the scheduler's units. A limit of 0 means that none is set."""

    cpu_request_millis: int = 0
    cpu_limit_millis: int = 0
    memory_request_bytes: int = 0
    memory_limit_bytes: int = 0
    ephemeral_request_bytes: int = 0
    ephemeral_limit_bytes: int = 0
    # GPUs, huge pages and the like, sorted by name. Kubernetes makes their limits equal their requests.
    extended_requests: tuple[tuple[str, int], ...] = ()
    # The physical accelerators that it holds on its node, where that is not one for each unit requested.
    device_share: float | None = None
    has_unknown_devices: bool = False  # It may have claimed accelerators, and has released its claims since.

    @classmethod
    def from_amounts(cls, *, requests: Mapping[str, int], limits: Mapping[str, int]) -> "Size":
        """Build a size from amounts that are keyed by Kubernetes resource name."""
        extended = (name for name, amount in requests.items() if amount and name not in STANDARD_RESOURCES)
        return cls(
            cpu_request_millis=requests.get("cpu", 0),
            cpu_limit_millis=limits.get("cpu", 0),
            memory_request_bytes=requests.get("memory", 0),
            memory_limit_bytes=limits.get("memory", 0),
            ephemeral_request_bytes=requests.get("ephemeral-storage", 0),
            ephemeral_limit_bytes=limits.get("ephemeral-storage", 0),
            extended_requests=tuple((name, requests[name]) for name in sorted(extended)),
        )

    @property
    def gpu_request(self) -> int:
        return count_gpus(self.extended_requests)

    @property
    def devices(self) -> float:
        """The physical accelerators of any kind, which GPU-hours and cost count."""
        if self.device_share is not None:
            return self.device_share
        return sum(amount for resource, amount in self.extended_requests if is_whole_device(resource))

    @property
    def requests(self) -> dict[str, int]:
        """The requests by Kubernetes resource name."""
        return {
            "cpu": self.cpu_request_millis,
            "memory": self.memory_request_bytes,
            "ephemeral-storage": self.ephemeral_request_bytes,
            **dict(self.extended_requests),
        }

    @property
    def limits(self) -> dict[str, int]:
        return {
            "cpu": self.cpu_limit_millis,
            "memory": self.memory_limit_bytes,
            "ephemeral-storage": self.ephemeral_limit_bytes,
            **dict(self.extended_requests),
        }


def is_gpu(resource: str) -> bool:
    """Return whether the resource counts as a GPU. Slices such as `nvidia.com/mig-1g.5gb` do not."""
    return resource.endswith("/gpu")


def is_whole_device(resource: str) -> bool:
    """Return whether one unit of the resource normally is one physical accelerator."""
    return is_gpu(resource) or resource in _DEVICE_RESOURCES


def count_gpus(amounts: Iterable[tuple[str, int]]) -> int:
    """Add up the GPUs among pairs of a resource and its amount."""
    return sum(amount for resource, amount in amounts if is_gpu(resource))


def sum_sizes(sizes: Iterable[Size]) -> Size:
    """Add up the sizes."""
    counts: dict[Size, int] = {}  # Creating a Counter takes longer than adding the usual few sizes.
    for size in sizes:
        counts[size] = counts.get(size, 0) + 1
    return sum_counted_sizes(counts.items())


def sum_counted_sizes(counts: Iterable[tuple[Size, int]]) -> Size:
    """Add up pairs of a size and the number of pods that have it."""
    cpu = cpu_limit = memory = memory_limit = ephemeral = ephemeral_limit = 0
    devices, has_shares = 0.0, False
    extended: dict[str, int] = {}
    for size, count in counts:
        cpu += size.cpu_request_millis * count
        cpu_limit += size.cpu_limit_millis * count
        memory += size.memory_request_bytes * count
        memory_limit += size.memory_limit_bytes * count
        ephemeral += size.ephemeral_request_bytes * count
        ephemeral_limit += size.ephemeral_limit_bytes * count
        if size.extended_requests or size.device_share:
            devices += size.devices * count
            has_shares |= size.device_share is not None
        for resource, amount in size.extended_requests:
            extended[resource] = extended.get(resource, 0) + amount * count
    nonzero = tuple(sorted(item for item in extended.items() if item[1])) if extended else ()
    device_share = devices if has_shares else None
    return Size(cpu, cpu_limit, memory, memory_limit, ephemeral, ephemeral_limit, nonzero, device_share)


def fraction_or_none(numerator: float | None, denominator: float | None) -> float | None:
    """Divide, or return None if either side is unknown or the denominator is 0. The result can exceed 1."""
    return numerator / denominator if numerator is not None and denominator else None

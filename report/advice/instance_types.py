"""Estimate what a node would offer if it were of an instance type that has a price, but has never run.

Only a node shows its allocatable resources. But the names of the clouds' common families give their cores and
memory, and one of the pool's own nodes shows how much of those the system reserves.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from report.advice.packing import NodeShape

_AWS = re.compile(r"(?P<family>[cmr])[5-8](?:(?P<arm>g)|[ai])?d?n?(?:-flex)?\.(?P<size>\d{0,2}x)?large")
_GOOGLE = re.compile(
    r"(?:(?P<arm>t2a)|e2|n2d?|n4|c2d?|c3d?|t2d)-(?P<family>standard|highmem|highcpu)-(?P<cores>\d{1,3})"
)
_AZURE = re.compile(r"standard_(?P<family>[de])(?P<cores>2|4|8|16|32|48)(?:(?P<arm>p)|a)?d?s?_v[3-6]")
# Where the members of a family differ, this is the least.
_GIB_PER_CORE = {"c": 2, "m": 4, "r": 8, "highcpu": 1, "standard": 4, "highmem": 8, "d": 4, "e": 8}


class _Machine(NamedTuple):
    cpu_millis: int
    memory_bytes: int
    is_arm: bool
    pod_slots: int | None  # On AWS, the addresses of its network interfaces limit its pods.


def estimate_shapes(node: NodeShape, prices: Mapping[str, float]) -> Iterator[NodeShape]:
    """Yield the priced types that could replace a node. `prices` are hourly, by instance type in lower case."""
    own_type, room = (node.instance_type or "").lower(), node.room
    own = _read_name(own_type)
    if not own or not node.hourly or not prices.get(own_type):
        return
    # A bill or an invoice may have changed what the node cost, and would change the other's price alike.
    discount = node.hourly / prices[own_type]
    for instance_type, price in prices.items():
        other = _read_name(instance_type)
        if other and price and other.is_arm == own.is_arm and instance_type != own_type:
            estimate = room._replace(
                cpu_millis=_allocatable(other.cpu_millis, own.cpu_millis, room.cpu_millis),
                memory_bytes=_allocatable(other.memory_bytes, own.memory_bytes, room.memory_bytes),
                gpus=0,
                pods=min(room.pods, other.pod_slots or room.pods),
            )
            yield NodeShape(instance_type, node.capacity_type, estimate, price * discount, is_estimate=True)


def _allocatable(capacity: int, own_capacity: int, own_allocatable: int) -> int:
    """Reserve the same amount on a smaller machine and the same share on a larger one, which errs on the safe side."""
    reserved = max(own_capacity - own_allocatable, 0)
    return max(capacity - reserved * max(capacity, own_capacity) // own_capacity, 0)


def _read_name(instance_type: str) -> _Machine | None:
    if match := _AWS.fullmatch(instance_type):
        cores = 4 * int(match["size"][:-1] or 1) if match["size"] else 2
        pod_slots = 29 if cores <= 2 else 58 if cores <= 8 else 234
    elif match := _GOOGLE.fullmatch(instance_type) or _AZURE.fullmatch(instance_type):
        cores, pod_slots = int(match["cores"]), None
    else:
        return None
    memory_bytes = cores * _GIB_PER_CORE[match["family"]] * 2**30
    return _Machine(cores * 1000, memory_bytes, bool(match["arm"]), pod_slots) if cores else None

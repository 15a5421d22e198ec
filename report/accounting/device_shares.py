"""Give each pod its part of its node's accelerators, whether it requests them as resources or claims them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from msgspec import structs

from report.accounting.accelerators import Accelerators, find_accelerators, is_accelerator
from report.accounting.device_claims import (
    claimed_accelerators,
    claimed_devices,
    count_published_accelerators,
)
from report.accounting.pods import SizedPod
from report.accounting.quantity import QuantityError, parse_amount, to_scheduler_units
from report.accounting.size import Size
from report.cluster.dra import RESOURCE_CLAIMS, RESOURCE_SLICES
from report.cluster.inventory import NODES, Inventory
from report.cluster.objects import Node


def share_accelerators(
    inventory: Inventory, pods: Sequence[SizedPod]
) -> tuple[list[SizedPod], dict[str, Accelerators]]:
    """Return the pods with their sizes in physical devices, and each node's accelerators by its name."""
    candidates = [pod for pod in pods if pod.size.extended_requests or pod.pod.spec.resource_claims]
    by_node = defaultdict(list)
    for pod in candidates:
        by_node[pod.node].append(pod)
    slices = inventory.items(RESOURCE_SLICES)
    claimed = claimed_devices(candidates, inventory.items(RESOURCE_CLAIMS), slices)
    published = count_published_accelerators(slices)

    resized, accelerators = {}, {}
    for node in inventory.items(NODES):
        name, labels = node.metadata.name, node.metadata.labels
        advertised = _advertised(node, by_node[name])
        found = find_accelerators(labels, advertised, published=published.get(name, 0))
        # A claim that was not read can be for accelerators only if the node has some that no plugin hands out.
        # One that a whole list lacks belonged to a pod that has just ended.
        is_claimable = (found.count or not found.is_sized) and not any(advertised.values())
        if_unlisted = None if is_claimable and not inventory.is_whole(RESOURCE_CLAIMS) else 0
        for pod in by_node[name]:
            requested, devices = found.held_by(pod.size.extended_requests), claimed.get(pod, ())
            parts = (requested, if_unlisted if devices is None else claimed_accelerators(devices, labels))
            total = sum(part for part in parts if part)
            if pod.state == "held" and (None in parts or (total and not found.count)):
                found = replace(found, is_sized=False)
            if is_claimable and _has_released_claims(pod):
                resized[pod] = _with_unknown_devices(pod)
            elif total != pod.size.devices:
                resized[pod] = structs.replace(pod, size=structs.replace(pod.size, device_share=total))
        accelerators[name] = found
    unplaced = [pod for pod in candidates if pod.node and pod.node not in accelerators]
    sizes = {
        size: size_on_unknown_node(size, accelerators.values()) for size in {pod.size for pod in unplaced}
    }
    resized |= {pod: structs.replace(pod, size=sizes[pod.size]) for pod in unplaced}
    resized |= {pod: _with_unknown_devices(pod) for pod in unplaced if _has_released_claims(pod)}
    return [resized.get(pod, pod) for pod in pods] if resized else list(pods), accelerators


def size_on_unknown_node(size: Size, nodes: Iterable[Accelerators]) -> Size:
    """Return the size with the share that it has on every node that can run it, if they all agree."""
    if not size.extended_requests:
        return size
    shares = {node.held_by(size.extended_requests) for node in nodes if node.shares} - {None}
    return (
        structs.replace(size, device_share=shares.pop())
        if len(shares) == 1 and size.devices not in shares
        else size
    )


def _has_released_claims(pod: SizedPod) -> bool:
    return pod.state == "finished" and bool(pod.pod.spec.resource_claims)


def _with_unknown_devices(pod: SizedPod) -> SizedPod:
    """This matters only for a pod that no snapshot saw running, since any other keeps its stored size."""
    return structs.replace(pod, size=structs.replace(pod.size, has_unknown_devices=True))


def _advertised(node: Node, pods: Sequence[SizedPod]) -> Mapping[str, int]:
    """Return the node's accelerator resources. One that only its pods still name, as the plugin is down, has 0."""
    units = {name: 0 for pod in pods for name, _ in pod.size.extended_requests if is_accelerator(name)}
    for name, amount in _listed_amounts(node):
        units[name] = max(units.get(name, 0), amount)
    return units


def _listed_amounts(node: Node) -> Iterator[tuple[str, int]]:
    # Capacity includes the devices that are unhealthy, which allocatable leaves out. They are still paid for.
    for name, quantity in (*node.status.capacity.items(), *node.status.allocatable.items()):
        if is_accelerator(name):
            with suppress(QuantityError):  # `account_nodes` reports a node whose allocatable is unreadable.
                yield name, to_scheduler_units(name, parse_amount(name, quantity))

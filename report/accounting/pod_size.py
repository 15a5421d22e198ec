"""Compute a pod's size as the scheduler does (resource/helpers.go in component-helpers v0.34 to v0.37)."""

import re
from collections.abc import Callable
from functools import reduce

from report.accounting.quantity import parse_amount, to_scheduler_units
from report.accounting.size import Size
from report.cluster.inventory import NODES, Inventory
from report.cluster.objects import Container, ContainerStatus, PodSpec, PodStatus, ResourceList

NanoAmounts = dict[str, int]  # Nano-units by resource name.
Version = tuple[int, int]

POD_LEVEL_STATUS_SINCE = (1, 35)
RESIZE_BY_TOTALS_SINCE = (1, 37)
# Its rules differ from earlier ones only for fields that earlier servers never set.
DEFAULT_VERSION = (1, 36)

_VERSION = re.compile(r"v?([0-9]{1,3})\.([0-9]{1,3})")


def scheduler_version(inventory: Inventory) -> Version:
    """Return the version whose rules apply. A dump has only its kubelets', which are never newer than the server."""
    if server := _VERSION.match(inventory.server_version):
        return int(server[1]), int(server[2])
    texts = {info.kubelet_version for node in inventory.items(NODES) if (info := node.status.node_info)}
    kubelets = [(int(match[1]), int(match[2])) for match in map(_VERSION.match, texts) if match]
    return max([DEFAULT_VERSION, *kubelets])


def pod_size(spec: PodSpec, status: PodStatus | None = None, version: Version = DEFAULT_VERSION) -> Size:
    """Add the amounts exactly and round up once. Raise QuantityError if one of them is invalid.

    A limit without a request is also the request, as the API server would default it, so a template has
    the size of the pods that are created from it. Pass `status` to include a resize that is in progress,
    and what the pod takes through DRA claims.
    """
    status = status or PodStatus()
    claimed = _claimed(status)
    limits = _peak(spec, lambda container: _parse(container.resources.limits))
    if version >= RESIZE_BY_TOTALS_SINCE:
        requests = _largest_total(spec, status, claimed)
        limited = (name for name in claimed if name in limits or name.startswith("hugepages-"))
        limits = _add(limits, {name: claimed[name] for name in limited})
    else:
        requests = _add(_total_of_largest(spec, status), claimed)

    if spec.resources is not None:
        pod_limits = _pod_level(spec.resources.limits)
        # Huge pages cannot be overcommitted, so their pod-level limit is always the request.
        fixed = {name: amount for name, amount in pod_limits.items() if name.startswith("hugepages-")}
        pod_requests = _resize_pod_level(_pod_level(spec.resources.requests), status, version)
        requests = pod_limits | requests | fixed | pod_requests
        limits |= pod_limits

    overhead = _parse(spec.overhead)
    requests = _add(requests, overhead)
    limits = _add(limits, {name: amount for name, amount in overhead.items() if limits.get(name)})
    return Size.from_amounts(requests=_rounded(requests), limits=_rounded(limits))


def _peak(spec: PodSpec, read_amounts: Callable[[Container], NanoAmounts]) -> NanoAmounts:
    """Return the most that is needed at once: during an init step, or when the app and sidecars all run."""
    running: NanoAmounts = {}
    init_peak: NanoAmounts = {}
    for container in spec.init_containers:
        step = _add(running, read_amounts(container))
        if container.is_sidecar:
            running = step
        else:
            init_peak = _largest(init_peak, step)
    for container in spec.containers:
        running = _add(running, read_amounts(container))
    return _largest(running, init_peak)


def _total_of_largest(spec: PodSpec, status: PodStatus) -> NanoAmounts:
    """Up to 1.36, each container that is being resized holds the larger of its old and new requests."""
    statuses, infeasible = _statuses_by_name(status), _is_infeasible(status)
    init_steps = {container.name for container in spec.init_containers if not container.is_sidecar}

    def read_requests(container: Container) -> NanoAmounts:
        wanted, actual = _wanted(container), statuses.get(container.name)
        if container.name in init_steps or actual is None or actual.resources is None:
            return wanted
        granted = _largest(_parse(actual.resources.requests), _parse(actual.allocated_resources))
        return granted if infeasible else _largest(wanted, granted)

    return _peak(spec, read_requests)


def _largest_total(spec: PodSpec, status: PodStatus, claimed: NanoAmounts) -> NanoAmounts:
    """From 1.37, the pod holds the largest of its totals: wanted, allocated by the kubelet, and in effect."""
    statuses, infeasible = _statuses_by_name(status), _is_infeasible(status)

    def read_allocated(container: Container) -> NanoAmounts:
        actual = statuses.get(container.name)
        if actual and actual.allocated_resources:
            return _parse(actual.allocated_resources)
        return {} if infeasible else _wanted(container)

    def read_in_effect(container: Container) -> NanoAmounts:
        actual = statuses.get(container.name)
        if actual and actual.resources and actual.resources.requests:
            return _parse(actual.resources.requests)
        return read_allocated(container)

    if status.allocated_resources and status.resources and status.resources.requests:
        totals = [_parse(status.allocated_resources), _parse(status.resources.requests)]  # With the claims.
    else:
        totals = [_add(_peak(spec, read_allocated), claimed), _peak(spec, read_in_effect)]
    if not infeasible:
        totals.append(_add(_peak(spec, _wanted), claimed))
    return reduce(_largest, totals)


def _resize_pod_level(wanted: NanoAmounts, status: PodStatus, version: Version) -> NanoAmounts:
    """Return the pod-level requests that count while the pod as a whole is being resized."""
    if not wanted or status.resources is None or version < POD_LEVEL_STATUS_SINCE:
        return wanted
    granted = _largest(_pod_level(status.resources.requests), _pod_level(status.allocated_resources or {}))
    held = granted if _is_infeasible(status) else _largest(wanted, granted)
    return held if version >= RESIZE_BY_TOTALS_SINCE else {name: held.get(name, 0) for name in wanted}


def _claimed(status: PodStatus) -> NanoAmounts:
    """Add up what the pod's DRA claims take of the node's own resources."""
    parts = []
    for claim in status.claims:
        parts.append(claim.resources)
        parts += [{amount.name: amount.quantity} for amount in claim.mapping]
        for overhead in claim.overhead:
            parts.append({overhead.name: overhead.per_pod})
            parts += [{overhead.name: overhead.per_container}] * len(claim.containers)
    return reduce(_add, map(_parse, parts), {})


def _wanted(container: Container) -> NanoAmounts:
    return _parse(container.resources.limits | container.resources.requests)


def _statuses_by_name(status: PodStatus) -> dict[str, ContainerStatus]:
    return {item.name: item for item in status.container_statuses + status.init_container_statuses}


def _is_infeasible(status: PodStatus) -> bool:
    resize = status.condition("PodResizePending")
    return resize is not None and resize.reason == "Infeasible"


def _pod_level(resources: ResourceList) -> NanoAmounts:
    return {
        name: amount
        for name, amount in _parse(resources).items()
        if name in ("cpu", "memory") or name.startswith("hugepages-")
    }


def _parse(resources: ResourceList) -> NanoAmounts:
    return {name: parse_amount(name, quantity) for name, quantity in resources.items()}


def _add(left: NanoAmounts, right: NanoAmounts) -> NanoAmounts:
    return left | {name: left.get(name, 0) + amount for name, amount in right.items()}


def _largest(left: NanoAmounts, right: NanoAmounts) -> NanoAmounts:
    return left | {name: max(left.get(name, 0), amount) for name, amount in right.items()}


def _rounded(amounts: NanoAmounts) -> dict[str, int]:
    return {name: to_scheduler_units(name, nanos) for name, nanos in amounts.items()}

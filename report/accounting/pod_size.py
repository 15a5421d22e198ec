"""Compute a pod's size as the scheduler does (resource/helpers.go in component-helpers v0.34)."""

from collections.abc import Callable

from report.accounting.quantity import parse_amount, to_scheduler_units
from report.accounting.size import Size
from report.cluster.objects import Container, PodSpec, PodStatus, ResourceList

NanoAmounts = dict[str, int]  # Nano-units by resource name.


def pod_size(spec: PodSpec, status: PodStatus | None = None) -> Size:
    """Add the amounts exactly and round up once. Raise QuantityError if one of them is invalid.

    A limit without a request is also the request, as the API server would default it, so a template has
    the size of the pods that are created from it. Pass `status` to include a resize that is in progress.
    """
    requests = _peak(spec, _request_reader(status or PodStatus()))
    limits = _peak(spec, lambda container, _: _parse(container.resources.limits))

    if spec.resources is not None:
        pod_limits = _pod_level(spec.resources.limits)
        # Huge pages cannot be overcommitted, so their pod-level limit is always the request.
        fixed = {name: amount for name, amount in pod_limits.items() if name.startswith("hugepages-")}
        requests = pod_limits | requests | fixed | _pod_level(spec.resources.requests)
        limits |= pod_limits

    overhead = _parse(spec.overhead)
    requests = _add(requests, overhead)
    limits = _add(limits, {name: amount for name, amount in overhead.items() if limits.get(name)})
    return Size.from_amounts(requests=_rounded(requests), limits=_rounded(limits))


def _peak(spec: PodSpec, read_amounts: Callable[[Container, bool], NanoAmounts]) -> NanoAmounts:
    """Return the most that is needed at once: during an init step, or when the app and sidecars all run."""
    running: NanoAmounts = {}
    init_peak: NanoAmounts = {}
    for container in spec.init_containers:
        step = _add(running, read_amounts(container, container.is_sidecar))
        if container.is_sidecar:
            running = step
        else:
            init_peak = _largest(init_peak, step)
    for container in spec.containers:
        running = _add(running, read_amounts(container, True))
    return _largest(running, init_peak)


def _request_reader(status: PodStatus) -> Callable[[Container, bool], NanoAmounts]:
    """Return a function for a container's requests. During a resize, it holds the larger of old and new."""
    statuses = {item.name: item for item in status.container_statuses + status.init_container_statuses}
    resize = status.condition("PodResizePending")
    infeasible = resize is not None and resize.reason == "Infeasible"

    def read_requests(container: Container, resizable: bool) -> NanoAmounts:
        wanted = _parse(container.resources.limits | container.resources.requests)
        actual = statuses.get(container.name)
        if not resizable or actual is None or actual.resources is None:
            return wanted
        granted = _largest(_parse(actual.resources.requests), _parse(actual.allocated_resources))
        return granted if infeasible else _largest(wanted, granted)

    return read_requests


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

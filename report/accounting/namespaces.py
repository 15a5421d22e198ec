"""What each namespace holds, and what it waits for."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from report.accounting.pods import SizedPod
from report.accounting.size import Size, total


@dataclass(frozen=True, kw_only=True)
class NamespaceAllocation:
    held: Size
    held_count: int
    pending: Size
    pending_count: int


def account_namespaces(names: Iterable[str], pods: Iterable[SizedPod]) -> dict[str, NamespaceAllocation]:
    """For the given namespaces and those of the pods, sorted by name."""
    sizes: defaultdict[tuple[str, str], list[Size]] = defaultdict(list)
    for pod in pods:
        sizes[pod.namespace, pod.state].append(pod.size)
    return {
        name: NamespaceAllocation(
            held=total(sizes[name, "held"]),
            held_count=len(sizes[name, "held"]),
            pending=total(sizes[name, "pending"]),
            pending_count=len(sizes[name, "pending"]),
        )
        for name in sorted({*names, *(namespace for namespace, _ in sizes)})
    }

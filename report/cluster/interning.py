"""Keep equal parts of pods only once. Replicas are nearly identical, so this saves most of a cluster's memory.

Sharing is safe because nothing changes an object after it has been read.
"""

import sys
from typing import Any, TypeVar

import msgspec

from report.cluster.objects import Metadata, Pod, PodMetrics, PodSpec, PodStatus

T = TypeVar("T")

_MAX_CACHED_PARTS = 20_000  # Without a bound, parts that never repeat would be held twice.
_encode = msgspec.json.Encoder().encode


class Interner:
    """Replaces the parts of each pod with equal ones that it has seen before.

    Replicas are listed one after the other, so a comparison with the previous pod saves most cache lookups.
    """

    def __init__(self) -> None:
        self._parts: dict[tuple[str, bytes], Any] = {}  # By the part's category and its JSON.
        self._strings: dict[str, str] = {}
        self._previous = Pod()

    def intern(self, item: T) -> T:
        """Intern the parts of a pod or of its metrics in place, and return it. Leave other objects as they are."""
        if len(self._parts) > _MAX_CACHED_PARTS:
            self._parts.clear()
            self._strings.clear()
        if isinstance(item, Pod):
            self._intern_metadata(item.metadata)
            self._intern_spec(item.spec)
            self._intern_status(item.status)
            self._previous = item
        elif isinstance(item, PodMetrics):
            self._intern_metadata(item.metadata)
        return item

    def _intern_metadata(self, metadata: Metadata) -> None:
        previous, share = self._previous.metadata, self._share
        metadata.namespace = sys.intern(metadata.namespace)
        metadata.generate_name = sys.intern(metadata.generate_name)
        metadata.labels = self._share_map(metadata.labels, previous.labels)
        metadata.annotations = self._share_map(metadata.annotations, previous.annotations)
        metadata.owner_references = share("owners", metadata.owner_references, previous.owner_references)

    def _intern_spec(self, spec: PodSpec) -> None:
        previous, share = self._previous.spec, self._share
        spec.node_name, spec.scheduler_name = sys.intern(spec.node_name), sys.intern(spec.scheduler_name)
        spec.containers = share("containers", spec.containers, previous.containers)
        spec.init_containers = share("containers", spec.init_containers, previous.init_containers)
        spec.overhead = share("overhead", spec.overhead, previous.overhead)
        spec.node_selector = share("selector", spec.node_selector, previous.node_selector)
        spec.affinity = share("affinity", spec.affinity, previous.affinity)
        spec.tolerations = share("tolerations", spec.tolerations, previous.tolerations)
        spec.topology_spread_constraints = share(
            "spread", spec.topology_spread_constraints, previous.topology_spread_constraints
        )

    def _intern_status(self, status: PodStatus) -> None:
        previous, share = self._previous.status, self._share
        status.phase = sys.intern(status.phase)
        status.container_statuses = share("statuses", status.container_statuses, previous.container_statuses)
        status.init_container_statuses = share(
            "statuses", status.init_container_statuses, previous.init_container_statuses
        )
        if status.resources or status.allocated_resources:
            status.resources = share("resources", status.resources, previous.resources)
            status.allocated_resources = share(
                "allocated", status.allocated_resources, previous.allocated_resources
            )
        for condition in status.conditions:
            condition.type, condition.status = sys.intern(condition.type), sys.intern(condition.status)

    def _share(self, category: str, part: T, previous: T) -> T:
        if part == previous:
            return previous
        shared: T = self._parts.setdefault((category, _encode(part)), part)
        return shared

    def _share_map(self, mapping: dict[str, str], previous: dict[str, str]) -> dict[str, str]:
        """Share labels or annotations. A new map still shares its strings, as executors differ in one label."""
        if mapping == previous:
            return previous
        key = ("map", _encode(mapping))
        if key not in self._parts:
            share = self._strings.setdefault  # Unlike `sys.intern` in Python 3.12, a dict frees its strings.
            self._parts[key] = {share(name, name): share(value, value) for name, value in mapping.items()}
        shared: dict[str, str] = self._parts[key]
        return shared

"""Equal parts of pods, kept once. Replicas are nearly the same, so this saves most of a cluster's memory.

It is safe because nothing changes an object after it has been read.
"""

from sys import intern
from typing import Any, TypeVar

import msgspec

from report.cluster.objects import Metadata, Pod, PodMetrics, PodSpec, PodStatus

P = TypeVar("P")

_MAX_KEPT = 20_000  # Without a bound, parts that never repeat would be held twice.
_encode = msgspec.json.Encoder().encode


class Interner:
    """Replicas are listed one after the other, so a look at the last pod spares most lookups."""

    def __init__(self) -> None:
        self._kept: dict[tuple[str, bytes], Any] = {}
        self._words: dict[str, str] = {}
        self._last = Pod()

    def share(self, item: object) -> None:
        if len(self._kept) > _MAX_KEPT:
            self._kept.clear()
            self._words.clear()
        if isinstance(item, Pod):
            self._share_metadata(item.metadata)
            self._share_spec(item.spec)
            self._share_status(item.status)
            self._last = item
        elif isinstance(item, PodMetrics):
            self._share_metadata(item.metadata)

    def _share_metadata(self, new: Metadata) -> None:
        last, text = self._last.metadata, self._one_text
        new.namespace, new.generate_name = intern(new.namespace), intern(new.generate_name)
        new.labels = last.labels if new.labels == last.labels else text(new.labels)
        new.annotations = last.annotations if new.annotations == last.annotations else text(new.annotations)
        new.owner_references = self._one("owners", new.owner_references, last.owner_references)

    def _share_spec(self, new: PodSpec) -> None:
        last, one = self._last.spec, self._one
        new.node_name, new.scheduler_name = intern(new.node_name), intern(new.scheduler_name)
        new.containers = one("containers", new.containers, last.containers)
        new.init_containers = one("containers", new.init_containers, last.init_containers)
        new.overhead = one("overhead", new.overhead, last.overhead)
        new.node_selector = one("selector", new.node_selector, last.node_selector)
        new.affinity = one("affinity", new.affinity, last.affinity)
        new.tolerations = one("tolerations", new.tolerations, last.tolerations)
        new.topology_spread_constraints = one(
            "spread", new.topology_spread_constraints, last.topology_spread_constraints
        )

    def _share_status(self, new: PodStatus) -> None:
        last, one = self._last.status, self._one
        new.phase = intern(new.phase)
        new.container_statuses = one("statuses", new.container_statuses, last.container_statuses)
        new.init_container_statuses = one(
            "statuses", new.init_container_statuses, last.init_container_statuses
        )
        for condition in new.conditions:
            condition.type, condition.status = intern(condition.type), intern(condition.status)

    def _one_text(self, texts: dict[str, str]) -> dict[str, str]:
        """Executors differ in one label only, so those that are new still share their words."""
        key = ("text", _encode(texts))
        if key not in self._kept:
            word = self._words.setdefault  # Not `intern`, which in Python 3.12 never lets a text go.
            self._kept[key] = {word(name, name): word(value, value) for name, value in texts.items()}
        kept: dict[str, str] = self._kept[key]
        return kept

    def _one(self, shape: str, part: P, last: P) -> P:
        if part == last:
            return last
        kept: P = self._kept.setdefault((shape, _encode(part)), part)
        return kept

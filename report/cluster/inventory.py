"""One look at a cluster: the objects, and what could not be read. Live and dump readers both make it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Generic, TypeVar

from report.cluster.objects import ApiObject, Namespace, Node, NodeMetrics, Pod, PodMetrics, ResourceQuota
from report.notices import Notice

T = TypeVar("T", bound=ApiObject)


@dataclass(frozen=True, kw_only=True)
class Kind(Generic[T]):
    """A kind to list. Group and name together tell it from same-named kinds of other operators."""

    name: str
    plural: str
    type: type[T]
    group: str = ""
    versions: tuple[str, ...] = ("v1",)  # Those that `type` can decode, best first.
    namespaced: bool = True
    # Only for a kind that a server of its own serves: what is lost without it, and what to do if it fails.
    without: str = ""
    hint: str = ""

    @property
    def resource(self) -> str:
        """The name that kubectl and RBAC use."""
        return f"{self.plural}.{self.group}" if self.group else self.plural


NODES = Kind(name="Node", plural="nodes", type=Node, namespaced=False)
PODS = Kind(name="Pod", plural="pods", type=Pod)
NAMESPACES = Kind(name="Namespace", plural="namespaces", type=Namespace, namespaced=False)
QUOTAS = Kind(name="ResourceQuota", plural="resourcequotas", type=ResourceQuota)
CORE_KINDS: tuple[Kind[Any], ...] = (NAMESPACES, NODES, PODS, QUOTAS)


@dataclass(frozen=True, kw_only=True)
class Unreadable:
    """An object that exists but could not be understood. Parts that could not be made out are empty."""

    kind: Kind[Any]
    name: str
    cause: str
    namespace: str = ""
    uid: str = ""
    node: str = ""

    @classmethod
    def of(cls, kind: Kind[T], item: T, *, cause: str, node: str = "") -> "Unreadable":
        found = item.metadata
        namespace = found.namespace if kind.namespaced else ""
        return cls(kind=kind, name=found.name, namespace=namespace, uid=found.uid, cause=cause, node=node)

    @property
    def notice(self) -> Notice:
        name = "/".join(filter(None, (self.namespace, self.name))) or "without a name"
        return Notice(
            "missing",
            "unreadable_object",
            f"{self.kind.name} {name} is left out of the figures: {self.cause}. Correct or delete it.",
        )


@dataclass(frozen=True)
class Listing(Generic[T]):
    """The objects of one kind. `whole` vouches that an object which is absent does not exist."""

    items: Sequence[T]
    whole: bool


@dataclass(frozen=True, kw_only=True)
class Inventory:
    """A kind without a listing is unread, which is not the same as empty; a notice says why.

    A custom kind that discovery shows is not installed has an empty, whole listing, and a note.
    Unreadable objects leave their listing whole, and are not repeated in `notices`.
    """

    taken_at: datetime
    listings: Mapping[Kind[Any], Listing[Any]]
    default_name: str = "default"  # For a cluster that no setting names: its kubeconfig context.
    unreadable: Sequence[Unreadable] = field(default_factory=tuple)
    notices: Sequence[Notice] = field(default_factory=tuple)

    def items(self, kind: Kind[T]) -> Sequence[T]:
        listing = self.listings.get(kind)
        return listing.items if listing else ()

    def was_read(self, kind: Kind[Any]) -> bool:
        return kind in self.listings

    def is_whole(self, kind: Kind[Any]) -> bool:
        return kind in self.listings and self.listings[kind].whole

    def without_items_of(self, kinds: Sequence[Kind[Any]]) -> "Inventory":
        """Frees their objects. The kinds still count as read, but no longer as whole."""
        emptied = {kind: Listing[Any]((), whole=False) for kind in kinds if kind in self.listings}
        return replace(self, listings={**self.listings, **emptied})

    @property
    def cluster_uid(self) -> str | None:
        names = (namespace.metadata for namespace in self.items(NAMESPACES))
        return next((found.uid for found in names if found.name == "kube-system"), None) or None


_METRICS: dict[str, Any] = {
    "group": "metrics.k8s.io",
    "versions": ("v1beta1", "v1"),
    "without": "real usage is unknown",
    "hint": "Check metrics-server, or set `metrics` to false",
}
NODE_METRICS = Kind(name="NodeMetrics", plural="nodes", type=NodeMetrics, namespaced=False, **_METRICS)


POD_METRICS = Kind(name="PodMetrics", plural="pods", type=PodMetrics, **_METRICS)


METRICS_KINDS: tuple[Kind[Any], ...] = (NODE_METRICS, POD_METRICS)

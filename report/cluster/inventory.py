"""The inventory of a cluster: the objects that were listed, and what could not be read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Generic, TypeVar

from report.cluster.changes import Departure
from report.cluster.objects import ApiObject, Namespace, Node, NodeMetrics, Pod, PodMetrics, ResourceQuota
from report.notices import Level, Notice

T = TypeVar("T", bound=ApiObject)


@dataclass(frozen=True, kw_only=True)
class Kind(Generic[T]):
    """A kind of object to list. Its group distinguishes it from other operators' kinds of the same name."""

    name: str
    plural: str
    type: type[T]
    group: str = ""
    versions: tuple[str, ...] = ("v1",)  # The versions that `type` can decode, best first.
    namespaced: bool = True
    # These two are for an optional kind, and for one that an extension server such as metrics-server provides.
    if_absent: str = ""  # What the report lacks without the kind.
    hint: str = ""  # What to do if that server fails.
    optional: bool = False  # Failing to read it gives a note, and leaves the snapshot complete.

    @property
    def failure_level(self) -> Level:
        """The level of a notice which says that the kind, or one of its objects, could not be read."""
        return "note" if self.optional else "missing"

    @property
    def resource(self) -> str:
        """The name that kubectl and RBAC use."""
        return f"{self.plural}.{self.group}" if self.group else self.plural


NODES = Kind(name="Node", plural="nodes", type=Node, namespaced=False)
PODS = Kind(name="Pod", plural="pods", type=Pod)
NAMESPACES = Kind(name="Namespace", plural="namespaces", type=Namespace, namespaced=False)
QUOTAS = Kind(name="ResourceQuota", plural="resourcequotas", type=ResourceQuota)
CORE_KINDS: tuple[Kind[Any], ...] = (NAMESPACES, NODES, PODS, QUOTAS)

_METRICS_API: dict[str, Any] = {
    "group": "metrics.k8s.io",
    "versions": ("v1beta1", "v1"),
    "if_absent": "real usage is unknown",
    "hint": "Check metrics-server, or set `metrics` to false",
}
NODE_METRICS = Kind(name="NodeMetrics", plural="nodes", type=NodeMetrics, namespaced=False, **_METRICS_API)
POD_METRICS = Kind(name="PodMetrics", plural="pods", type=PodMetrics, **_METRICS_API)
METRICS_KINDS: tuple[Kind[Any], ...] = (NODE_METRICS, POD_METRICS)


@dataclass(frozen=True, kw_only=True)
class Unreadable:
    """An object that exists but could not be understood. Names that could not be found are empty."""

    kind: Kind[Any]
    name: str
    cause: str
    namespace: str = ""
    uid: str = ""
    node: str = ""

    @classmethod
    def from_object(cls, kind: Kind[T], item: T, *, cause: str, node: str = "") -> "Unreadable":
        """Describe an object that was decoded but then proved invalid, for example by a bad quantity."""
        name, uid = item.metadata.name, item.metadata.uid
        namespace = item.metadata.namespace if kind.namespaced else ""
        return cls(kind=kind, name=name, namespace=namespace, uid=uid, cause=cause, node=node)

    @property
    def notice(self) -> Notice:
        name = "/".join(filter(None, (self.namespace, self.name))) or "without a name"
        message = f"{self.kind.name} {name} is left out of the figures: {self.cause}. Correct or delete it."
        return Notice(self.kind.failure_level, "unreadable_object", message)


@dataclass(frozen=True)
class Listing(Generic[T]):
    """The objects of one kind. If it is `whole`, an object that is not in it does not exist."""

    items: Sequence[T]
    whole: bool


@dataclass(frozen=True, kw_only=True)
class Inventory:
    """What was collected from a live cluster or from dumps.

    A kind without a listing is unread, which is not the same as empty, and a notice says why. A custom kind that is
    not installed has an empty, whole listing. Unreadable objects leave their listing whole, and are not in `notices`.
    """

    taken_at: datetime
    listings: Mapping[Kind[Any], Listing[Any]]
    default_name: str = "default"  # The kubeconfig context, which names the cluster unless a setting does.
    unreadable: Sequence[Unreadable] = ()
    notices: Sequence[Notice] = ()
    # By UID, the objects among the listings that only a watch saw, and that have left the cluster.
    departures: Mapping[str, Departure] = field(default_factory=dict)
    server_version: str = ""  # Such as `v1.36.2-eks-4f2d1`. It is empty for a dump.
    has_file_date: bool = False  # Whether `taken_at` is only the date of a dump's file.

    def items(self, kind: Kind[T]) -> Sequence[T]:
        """Return the objects of a kind, or none if it is unread."""
        listing = self.listings.get(kind)
        return listing.items if listing else ()

    def was_read(self, kind: Kind[Any]) -> bool:
        return kind in self.listings

    def is_whole(self, kind: Kind[Any]) -> bool:
        return kind in self.listings and self.listings[kind].whole

    def drop_items(self, kinds: Sequence[Kind[Any]]) -> "Inventory":
        """Return a copy without these kinds' objects, to free memory. They count as read, but not as whole."""
        emptied = {kind: Listing[Any]((), whole=False) for kind in kinds if kind in self.listings}
        return replace(self, listings={**self.listings, **emptied})

    @property
    def cluster_uid(self) -> str | None:
        """The UID of the kube-system namespace, which identifies the cluster, if it is known."""
        for namespace in self.items(NAMESPACES):
            if namespace.metadata.name == "kube-system":
                return namespace.metadata.uid or None
        return None

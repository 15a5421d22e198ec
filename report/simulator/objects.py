"""The base class of simulated API objects, namespaces and quotas, and the common parts of manifests."""

from abc import ABC, abstractmethod
from typing import Any

from report.simulator.clock import format_timestamp
from report.simulator.true_hours import Footprint

JsonObject = dict[str, Any]


class SimulatedObject(ABC):
    """An object that the API lists. Its manifest is built on demand, and reused until the object changes."""

    api_version = "v1"
    kind: str

    def __init__(self, namespace: str | None, name: str, uid: str, created_at: int) -> None:
        self.namespace, self.name, self.uid, self.created_at = namespace, name, uid, created_at
        self.labels: dict[str, str] = {}
        self.owners: list[JsonObject] = []
        self._manifest: JsonObject | None = None

    def mark_changed(self) -> None:
        """Drop the manifest. It is never edited, because callers may still hold it."""
        self._manifest = None

    def manifest(self) -> JsonObject:
        if self._manifest is None:
            head = {"apiVersion": self.api_version, "kind": self.kind, "metadata": self.metadata()}
            self._manifest = head | {"spec": self.spec()} | drop_empty(status=self.status())
        return self._manifest

    def metadata(self) -> JsonObject:
        names = {"name": self.name, "uid": self.uid, "creationTimestamp": format_timestamp(self.created_at)}
        return names | drop_empty(namespace=self.namespace, labels=self.labels, ownerReferences=self.owners)

    def as_owner(self, *, controller: bool = True) -> JsonObject:
        return build_owner(self.api_version, self.kind, self.name, self.uid, controller=controller)

    @abstractmethod
    def spec(self) -> JsonObject: ...

    @abstractmethod
    def status(self) -> JsonObject: ...


class Namespace(SimulatedObject):
    kind = "Namespace"

    def spec(self) -> JsonObject:
        return {"finalizers": ["kubernetes"]}

    def status(self) -> JsonObject:
        return {"phase": "Active"}


class ResourceQuota(SimulatedObject):
    """A quota that counts a pod from its creation, bound or not, until it finishes or is deleted."""

    kind = "ResourceQuota"

    def __init__(self, namespace: str, uid: str, created_at: int, cores: int, gib: int) -> None:
        super().__init__(namespace, "compute", uid, created_at)
        self._hard = {"requests.cpu": format_cpu(cores * 1000), "requests.memory": format_memory(gib * 1024)}
        self._millicores = self._mib = 0

    def charge(self, footprint: Footprint, pods: int) -> None:
        """Count more pods, or fewer if `pods` is negative."""
        self._millicores += pods * footprint.millicores
        self._mib += pods * footprint.mib
        self.mark_changed()

    def spec(self) -> JsonObject:
        return {"hard": self._hard}

    def status(self) -> JsonObject:
        used = {"requests.cpu": format_cpu(self._millicores), "requests.memory": format_memory(self._mib)}
        return {"hard": self._hard, "used": used}


def drop_empty(**fields: object) -> JsonObject:
    """Return the fields that have a value, as Go's `omitempty` does."""
    return {name: value for name, value in fields.items() if value}


def build_owner(api_version: str, kind: str, name: str, uid: str, *, controller: bool = True) -> JsonObject:
    reference = {"apiVersion": api_version, "kind": kind, "name": name, "uid": uid}
    return reference | drop_empty(controller=controller, blockOwnerDeletion=controller)


def build_condition(name: str, status: str, since: int, reason: str = "", message: str = "") -> JsonObject:
    condition = {"type": name, "status": status, "lastTransitionTime": format_timestamp(since)}
    return condition | drop_empty(reason=reason, message=message)


def format_cpu(millicores: int) -> str:
    return f"{millicores}m" if millicores % 1000 else str(millicores // 1000)


def format_memory(mib: int) -> str:
    if mib == 0:
        return "0"
    return f"{mib}Mi" if mib % 1024 else f"{mib // 1024}Gi"

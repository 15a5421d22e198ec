"""What all listed objects share: an identity, and a manifest that is built only when it is asked for."""

from abc import ABC, abstractmethod
from typing import Any

from report.simulator.clock import timestamp

Manifest = dict[str, Any]


class Listed(ABC):
    """A change drops `manifest` and never edits it, since callers may still hold it."""

    api_version = "v1"
    kind: str

    def __init__(self, namespace: str | None, name: str, uid: str, created: int) -> None:
        self.namespace = namespace
        self.name = name
        self.uid = uid
        self.created = created
        self.labels: dict[str, str] = {}
        self.owners: list[Manifest] = []
        self.manifest: Manifest | None = None

    def changed(self) -> None:
        self.manifest = None

    def render(self) -> Manifest:
        self.manifest = {
            "apiVersion": self.api_version,
            "kind": self.kind,
            "metadata": self.metadata(),
            "spec": self.spec(),
            "status": self.status(),
        }
        return self.manifest

    def metadata(self) -> Manifest:
        metadata: Manifest = {"name": self.name, "uid": self.uid}
        metadata["creationTimestamp"] = timestamp(self.created)
        optional = {"namespace": self.namespace, "labels": self.labels, "ownerReferences": self.owners}
        return metadata | {key: value for key, value in optional.items() if value}

    def as_owner(self, *, controller: bool = True) -> Manifest:
        return owner(self.api_version, self.kind, self.name, self.uid, controller=controller)

    @abstractmethod
    def spec(self) -> Manifest: ...

    @abstractmethod
    def status(self) -> Manifest: ...


def owner(api_version: str, kind: str, name: str, uid: str, *, controller: bool = True) -> Manifest:
    reference: Manifest = {"apiVersion": api_version, "kind": kind, "name": name, "uid": uid}
    return reference | {"controller": True, "blockOwnerDeletion": True} if controller else reference


def condition(name: str, status: str, since: int, reason: str = "", message: str = "") -> Manifest:
    fields = {"type": name, "status": status, "lastTransitionTime": timestamp(since)}
    return fields | {key: text for key, text in (("reason", reason), ("message", message)) if text}


def cpu(millis: int) -> str:
    return f"{millis}m" if millis % 1000 else str(millis // 1000)


def memory(mib: int) -> str:
    if mib == 0:
        return "0"
    return f"{mib}Mi" if mib % 1024 else f"{mib // 1024}Gi"

"""What all listed objects share: an identity, and a manifest that is built only when it is asked for.

Namespaces and their quotas.
"""

from abc import ABC, abstractmethod
from typing import Any

from report.simulator.clock import timestamp
from report.simulator.true_hours import Holding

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


class ListedNamespace(Listed):
    kind = "Namespace"

    def __init__(self, name: str, uid: str, created: int, team: str | None) -> None:
        super().__init__(None, name, uid, created)
        self.labels = {"kubernetes.io/metadata.name": name} | ({"team": team} if team else {})

    def spec(self) -> Manifest:
        return {"finalizers": ["kubernetes"]}

    def status(self) -> Manifest:
        return {"phase": "Active"}


class Quota(Listed):
    """A pod is charged from its creation, on a node or not, until it finishes or goes."""

    kind = "ResourceQuota"

    def __init__(self, namespace: str, uid: str, created: int, hard: tuple[int, int]) -> None:
        super().__init__(namespace, "compute", uid, created)
        self._hard = _requests(hard[0] * 1000, hard[1] * 1024)
        self._millis = self._mib = 0

    def charge(self, holding: Holding, pods: int) -> None:
        self._millis += pods * holding.millis
        self._mib += pods * holding.mib
        self.changed()

    def spec(self) -> Manifest:
        return {"hard": self._hard}

    def status(self) -> Manifest:
        return {"hard": self._hard, "used": _requests(self._millis, self._mib)}


def _requests(millis: int, mib: int) -> dict[str, str]:
    return {"requests.cpu": cpu(millis), "requests.memory": memory(mib)}

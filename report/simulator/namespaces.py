"""Namespaces and their quotas."""

from report.simulator.api import Listed, Manifest, cpu, memory
from report.simulator.ledger import Holding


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

"""Which kinds a cluster serves, and under which path."""

from typing import Any

from msgspec import Struct, json

from report.cluster.connection import ApiClient, RequestError
from report.cluster.reading import Kind


class _Version(Struct):
    version: str


class _Group(Struct):
    versions: list[_Version]


class _Resource(Struct):
    name: str
    kind: str


class _Resources(Struct):
    resources: list[_Resource] | None


class Discovery:
    """Asks once for each API group."""

    def __init__(self, connection: ApiClient) -> None:
        self._connection = connection
        self._served: dict[str, dict[str, list[_Resource]]] = {}
        self._failed: dict[str, RequestError] = {}

    @property
    def absent_groups(self) -> list[str]:
        """Of those that were asked for."""
        return [group for group, versions in self._served.items() if not versions]

    def path_of(self, kind: Kind[Any]) -> str | None:
        """None if the kind is not installed."""
        if not kind.group:
            return f"/api/v1/{kind.plural}"
        if kind.group in self._failed:
            raise self._failed[kind.group]
        if kind.group not in self._served:
            try:
                self._served[kind.group] = self._ask(kind.group)
            except RequestError as error:
                self._failed[kind.group] = error
                raise
        wanted = _Resource(name=kind.plural, kind=kind.name)
        served = [version for version, resources in self._served[kind.group].items() if wanted in resources]
        if not served:
            return None
        if version := next((version for version in kind.versions if version in served), None):
            return f"/apis/{kind.group}/{version}/{kind.plural}"
        raise RequestError(
            f"they are served as {', '.join(served)}, and only {', '.join(kind.versions)} can be read",
            "Upgrade the older of kube-census and their operator",
        )

    def _ask(self, group: str) -> dict[str, list[_Resource]]:
        get = self._connection.get
        try:
            versions = get(f"/apis/{group}", json.Decoder(_Group).decode).body.versions
        except RequestError as error:
            if error.status == 404:
                return {}
            if error.status == 403:
                cause = f"these credentials may not get /apis/{group}"
                raise RequestError(cause, "Bind them to the ClusterRole system:discovery") from None
            raise
        decode = json.Decoder(_Resources).decode
        names = (each.version for each in versions)
        return {name: get(f"/apis/{group}/{name}", decode).body.resources or [] for name in names}

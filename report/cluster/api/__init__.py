"""A reading of a live cluster: one paged list for each kind.

Which kinds a cluster serves, and under which path.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct, json

from report.cluster.api.client import ApiClient, RequestError
from report.cluster.api.paging import ListResult, PagedList
from report.cluster.auth.kubeconfig import Credentials, find_credentials
from report.cluster.inventory import NODES, PODS, Inventory, Kind, Listing
from report.errors import ClusterError
from report.notices import Notice

Progress = Callable[[str, int], None]  # The resource, and its objects so far.


def read_cluster(
    kinds: Sequence[Kind[Any]],
    *,
    kubeconfig: Path | None,
    context: str | None,
    timeout: float = 30,
    deadline: float | None = None,
    progress: Progress | None = None,
) -> Inventory:
    """`timeout` is for one request. Kinds not read by `deadline`, a `time.monotonic()`, are missing."""
    credentials = find_credentials(kubeconfig, context)
    return list_cluster(credentials, kinds, timeout=timeout, deadline=deadline, progress=progress)


def list_cluster(
    credentials: Credentials,
    kinds: Sequence[Kind[Any]],
    *,
    timeout: float = 30,
    deadline: float | None = None,
    progress: Progress | None = None,
) -> Inventory:
    """As `read_cluster`, with credentials from any source."""
    lists: dict[Kind[Any], ListResult] = {}
    failures: dict[Kind[Any], RequestError] = {}
    unserved: list[str] = []
    with (
        closing(ApiClient(credentials, timeout=timeout, deadline=deadline)) as connection,
        ExitStack() as cleanup,
    ):
        cluster = f"the cluster {credentials.name} at {connection.server}"
        discovery = Discovery(connection)
        begun: dict[Kind[Any], PagedList] = {}

        def begin(kind: Kind[Any]) -> PagedList | None:
            if kind not in begun and (path := discovery.path_of(kind)):
                begun[kind] = cleanup.enter_context(closing(PagedList(connection, path, kind)))
            return begun.get(kind)

        for kind in dict.fromkeys(kinds):
            try:
                if paged := begin(kind):
                    # Together they show nearly one moment, and the long list need not wait.
                    if kind is NODES and PODS in kinds and connection.has_answered:
                        begin(PODS)
                    lists[kind] = paged.read(partial(progress or _quiet, kind.resource))
            except RequestError as error:
                if kind.without and error.status == 404:  # Registered, but nothing serves it.
                    unserved.append(kind.group)
                    continue
                failures[kind] = error
                _stop_if_hopeless(kind, failures, cluster=cluster, has_answered=connection.has_answered)
    if not lists:
        cause = "; ".join(dict.fromkeys(error.cause for error in failures.values())) or "none is installed"
        raise ClusterError(f"No kind could be read from {cluster}: {cause}. Run `kube-census check`.")

    listings = {kind: lists[kind].items if kind in lists else [] for kind in kinds if kind not in failures}
    return Inventory(
        taken_at=lists[PODS].date if PODS in lists else max(listed.date for listed in lists.values()),
        listings={kind: Listing(items, whole=True) for kind, items in listings.items()},
        default_name=credentials.name,
        unreadable=[found for listed in lists.values() for found in listed.unreadable],
        notices=[
            *(_unread_notice(kind, error) for kind, error in failures.items()),
            *(_absent_notice(group, kinds) for group in dict.fromkeys(discovery.absent_groups + unserved)),
        ],
    )


def _quiet(resource: str, count: int) -> None:
    """Progress that nobody watches."""


def _stop_if_hopeless(
    kind: Kind[Any], failures: dict[Kind[Any], RequestError], *, cluster: str, has_answered: bool
) -> None:
    error = failures[kind]
    if not has_answered:
        raise ClusterError(f"Cannot reach {cluster}: {error.cause}. {error.hint}.") from None
    # An extension server can refuse credentials that the cluster accepts; that loses only its own kinds.
    if error.status == 401 and not kind.group:
        raise ClusterError(
            f"The credentials for {cluster} were refused (401 Unauthorized). {error.hint}."
        ) from None
    if NODES in failures and PODS in failures:
        explained = [_explain(each, failures[each], "nodes and pods") for each in (NODES, PODS)]
        causes, hints = ("; ".join(dict.fromkeys(parts)) for parts in zip(*explained, strict=True))
        raise ClusterError(
            f"Neither nodes nor pods could be read from {cluster}: {causes}. {hints}."
        ) from None


def _explain(kind: Kind[Any], error: RequestError, resources: str) -> tuple[str, str]:
    if error.status != 403:
        return error.cause, kind.hint if kind.hint and error.status else error.hint
    return (
        f"these credentials may not list {kind.resource} (403 Forbidden)",
        f"Grant the verb list on {resources} in a ClusterRole that is bound to them",
    )


def _unread_notice(kind: Kind[Any], error: RequestError) -> Notice:
    cause, hint = _explain(kind, error, kind.resource)
    code = "forbidden" if error.status == 403 else "unread_kind"
    lost = f", so {kind.without}" if kind.without else ""
    return Notice("missing", code, f"Could not read {kind.resource}{lost}: {cause}. {hint}.")


def _absent_notice(group: str, kinds: Sequence[Kind[Any]]) -> Notice:
    absent = [kind for kind in kinds if kind.group == group]
    outcome = absent[0].without or f"there are no {' or '.join(kind.plural for kind in absent)}"
    return Notice("note", "not_installed", f"The API group {group} is not installed: {outcome}.")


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

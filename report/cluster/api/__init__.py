"""Collect the inventory of a live cluster, with one paged list for each kind.

`pool` connects, `client` sends the requests, `paging` follows a list's pages, `protobuf` decodes pods,
and `watching` reads changes.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from msgspec import Struct, json

from report.cluster.api.client import DEFAULT_LIMITS, ApiClient, ApiLimits, RequestError
from report.cluster.api.paging import ListResult, PagedList
from report.cluster.auth.kubeconfig import Credentials
from report.cluster.inventory import NAMESPACES, NODES, PODS, Inventory, Kind, Listing
from report.errors import ClusterError
from report.notices import Notice


class _GroupVersion(Struct):
    version: str


class _ApiGroup(Struct):
    versions: list[_GroupVersion]


class _Version(Struct, rename="camel"):
    git_version: str = ""
    emulation_major: str = ""
    emulation_minor: str = ""


class _ApiResource(Struct):
    name: str
    kind: str


class _ApiResourceList(Struct):
    resources: list[_ApiResource] | None


def list_cluster(
    credentials: Credentials,
    kinds: Sequence[Kind[Any]],
    *,
    timeout: float = 30,
    deadline: float | None = None,
    progress: Callable[[str, int], None] | None = None,
    limits: ApiLimits = DEFAULT_LIMITS,
    alongside: Callable[[ApiClient], AbstractContextManager[object]] = nullcontext,
) -> Inventory:
    """List each kind, and raise ClusterError if too little can be read to be of use.

    `timeout` applies to one request. Kinds that are not read by `deadline`, on the monotonic clock, are reported
    as missing. `progress` receives a resource's name and the count of its objects so far. `alongside` is open while
    the lists are read, and may use the same client.
    """
    results: dict[Kind[Any], ListResult] = {}
    failures: dict[Kind[Any], RequestError] = {}
    unserved_groups: list[str] = []
    with ExitStack() as stack:
        client = ApiClient(credentials, timeout=timeout, deadline=deadline, limits=limits)
        stack.enter_context(closing(client))
        stack.enter_context(alongside(client))
        cluster = f"the cluster {credentials.name} at {client.server}"
        discovery = Discovery(client)
        started: dict[Kind[Any], PagedList] = {}

        def start_list(kind: Kind[Any]) -> PagedList | None:
            if kind not in started and (path := discovery.find_path(kind)):
                started[kind] = stack.enter_context(closing(PagedList(client, path, kind)))
            return started.get(kind)

        # These start together, so that they show nearly the same point in time, and so that a server which is slow
        # with one is not taken for unreachable. Nodes and pods are read first, so no other list uses up their time.
        for kind in (NODES, PODS, NAMESPACES):
            if kind in kinds:
                start_list(kind)
        for kind in sorted(dict.fromkeys(kinds), key=lambda kind: kind not in (NODES, PODS)):
            try:
                if paged_list := start_list(kind):
                    results[kind] = paged_list.read(partial(progress or _ignore_progress, kind.resource))
            except RequestError as error:
                # A group can be registered while nothing serves it. The core group is always served.
                if kind.group and kind.if_absent and error.status == 404:
                    unserved_groups.append(kind.group)
                    continue
                failures[kind] = replace(error)  # A copy has no traceback to keep half a list in memory.
                _raise_if_fatal(kind, failures, cluster=cluster, has_responded=client.has_responded)
        server_version = _read_version(client) if PODS in results else ""
    if not results:
        cause = "; ".join(dict.fromkeys(error.cause for error in failures.values())) or "none is installed"
        raise ClusterError(f"No kind could be read from {cluster}: {cause}. Run `kube-census check`.")

    expected_groups = {kind.group for kind in kinds if not kind.optional}
    absent_groups = dict.fromkeys(discovery.absent_groups + unserved_groups)
    return Inventory(
        taken_at=results[PODS].date if PODS in results else max(result.date for result in results.values()),
        listings={
            kind: Listing(results[kind].items if kind in results else [], whole=True)
            for kind in kinds
            if kind not in failures
        },
        default_name=credentials.name,
        server_version=server_version,
        unreadable=[item for result in results.values() for item in result.unreadable],
        notices=[
            *(_unread_kind_notice(kind, error) for kind, error in failures.items()),
            *(_absent_group_notice(group, kinds) for group in absent_groups if group in expected_groups),
        ],
    )


class Discovery:
    """Finds out which kinds a cluster serves, and where. Each API group is requested only once."""

    def __init__(self, client: ApiClient) -> None:
        self._client = client
        self._groups: dict[str, dict[str, list[_ApiResource]]] = {}  # The resources of each version.
        self._failures: dict[str, RequestError] = {}

    @property
    def absent_groups(self) -> list[str]:
        """The API groups that were looked up and are not installed."""
        return [group for group, versions in self._groups.items() if not versions]

    def find_path(self, kind: Kind[Any]) -> str | None:
        """Return the path at which a kind is listed, or None if it is not installed."""
        if not kind.group:
            return f"/api/v1/{kind.plural}"
        resource = _ApiResource(name=kind.plural, kind=kind.name)
        versions = self._look_up(kind.group)
        served = [version for version in versions if resource in versions[version]]
        if not served:
            return None
        for version in kind.versions:
            if version in served:
                return f"/apis/{kind.group}/{version}/{kind.plural}"
        raise RequestError(
            f"they are served as {', '.join(served)}, and only {', '.join(kind.versions)} can be read",
            "Upgrade kube-census or their operator, whichever is older",
        )

    def _look_up(self, group: str) -> dict[str, list[_ApiResource]]:
        if group not in self._groups and group not in self._failures:
            try:
                self._groups[group] = self._fetch_group(group)
            except RequestError as error:
                self._failures[group] = replace(error)
        if group in self._failures:
            raise replace(self._failures[group])  # The stored error stays free of any traceback.
        return self._groups[group]

    def _fetch_group(self, group: str) -> dict[str, list[_ApiResource]]:
        try:
            versions = self._client.get(f"/apis/{group}", json.Decoder(_ApiGroup).decode).body.versions
        except RequestError as error:
            if error.status == 404:
                return {}
            if error.status == 403:
                cause = f"these credentials may not get /apis/{group}"
                raise RequestError(cause, "Bind them to the ClusterRole system:discovery") from None
            raise
        decode = json.Decoder(_ApiResourceList).decode
        return {
            entry.version: self._client.get(f"/apis/{group}/{entry.version}", decode).body.resources or []
            for entry in versions
        }


def _read_version(client: ApiClient) -> str:
    """Return the version that the server behaves as, or nothing if it will not say. The kubelets' then stand in."""
    try:
        version = client.get("/version", json.Decoder(_Version).decode).body
    except RequestError:
        return ""
    if version.emulation_minor:
        return f"v{version.emulation_major}.{version.emulation_minor}"
    return version.git_version


def _ignore_progress(resource: str, count: int) -> None:
    pass


def _raise_if_fatal(
    kind: Kind[Any], failures: dict[Kind[Any], RequestError], *, cluster: str, has_responded: bool
) -> None:
    """Raise ClusterError if the failure of `kind` makes it pointless to list the remaining kinds."""
    error = failures[kind]
    if not has_responded:
        raise ClusterError(f"Cannot reach {cluster}: {error.cause}. {error.hint}.") from None
    # An extension server can refuse credentials that the cluster accepts, which costs only its own kinds.
    if error.status == 401 and not kind.group:
        raise ClusterError(
            f"The credentials for {cluster} were refused (401 Unauthorized). {error.hint}."
        ) from None
    if NODES in failures and PODS in failures:
        node_cause, node_hint = _explain(NODES, failures[NODES], "nodes and pods")
        pod_cause, pod_hint = _explain(PODS, failures[PODS], "nodes and pods")
        causes = "; ".join(dict.fromkeys([node_cause, pod_cause]))
        hints = "; ".join(dict.fromkeys([node_hint, pod_hint]))
        raise ClusterError(
            f"Neither nodes nor pods could be read from {cluster}: {causes}. {hints}."
        ) from None


def _explain(kind: Kind[Any], error: RequestError, resources: str) -> tuple[str, str]:
    """Return the cause and the hint for a failed list. After a 403, the hint is to grant `resources`."""
    if error.status != 403:
        return error.cause, kind.hint if kind.hint and error.status else error.hint
    return (
        f"these credentials may not list {kind.resource} (403 Forbidden)",
        f"Grant the verb list on {resources} in a ClusterRole that is bound to them",
    )


def _unread_kind_notice(kind: Kind[Any], error: RequestError) -> Notice:
    cause, hint = _explain(kind, error, kind.resource)
    code = "forbidden" if error.status == 403 else "unread_kind"
    consequence = f", so {kind.if_absent}" if kind.if_absent else ""
    message = f"Could not read {kind.resource}{consequence}: {cause}. {hint}."
    return Notice(kind.failure_level, code, message)


def _absent_group_notice(group: str, kinds: Sequence[Kind[Any]]) -> Notice:
    absent = [kind for kind in kinds if kind.group == group]
    consequence = absent[0].if_absent or f"there are no {' or '.join(kind.plural for kind in absent)}"
    return Notice("note", "not_installed", f"The API group {group} is not installed: {consequence}.")

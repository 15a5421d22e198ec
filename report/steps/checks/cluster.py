"""Can the cluster be reached, and each kind be listed?"""

import json
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from msgspec.structs import replace

from report.census import kinds_to_read
from report.cluster.connection import ApiClient, RequestError
from report.cluster.discovery import Discovery
from report.cluster.dump_files import find_files
from report.cluster.reading import Kind
from report.errors import CensusError, ClusterError
from report.settings import Settings
from report.steps.checks.outcome import Check
from report.steps.reading import access_of


def check_cluster(settings: Settings) -> Iterator[Check]:
    if settings.clusters is None:
        yield from _check_one(settings)
    elif not settings.clusters:
        yield Check("cluster", "note", "None is read, since `clusters` is empty.")
    else:
        for member in settings.require_members():
            try:
                for check in _check_one(member):
                    yield replace(check, detail=f"{member.cluster}: {check.detail}")
            except CensusError as error:
                yield Check("cluster", "failed", f"{member.cluster}: {error}")


def _check_one(settings: Settings) -> Iterator[Check]:
    if settings.from_file:
        find_files(settings.from_file)  # Refuses a path that is not there.
        yield Check("cluster", "note", "None is read, since from_file names a dump.")
        return
    credentials = access_of(settings).credentials()
    with closing(
        ApiClient(credentials, timeout=settings.timeout.total_seconds(), deadline=None)
    ) as connection:
        cluster = f"{credentials.name} at {connection.server}"
        try:
            connection.get("/api", json.loads)
        except RequestError as error:
            if error.status == 401:
                raise ClusterError(f"{cluster} refuses the credentials. {error.hint}.") from None
            if error.status != 403:  # The lists below say better what is not allowed.
                raise ClusterError(f"Cannot reach {cluster}: {error.cause}. {error.hint}.") from None
        yield Check("cluster", "ok", f"{cluster} answers.")
        discovery = Discovery(connection)
        for kind in kinds_to_read(settings.census_options):
            yield _check_list(connection, discovery, kind)


def _check_list(connection: ApiClient, discovery: Discovery, kind: Kind[Any]) -> Check:
    try:
        if not (path := discovery.path_of(kind)):
            return Check("rbac", "note", f"{kind.resource} is not installed.")
        connection.get(f"{path}?limit=1", json.loads)
    except RequestError as error:
        if kind.without and error.status == 404:
            return Check("rbac", "note", f"Nothing serves {kind.resource}, so {kind.without}.")
        if error.status != 403:
            hint = kind.hint or error.hint
            return Check("rbac", "failed", f"Cannot list {kind.resource}: {error.cause}. {hint}.")
        hint = "Bind these credentials to a ClusterRole that has it, such as deploy/clusterrole.yaml"
        return Check("rbac", "failed", f"The verb list on {kind.resource} is missing. {hint}.")
    return Check("rbac", "ok", f"May list {kind.resource}.")

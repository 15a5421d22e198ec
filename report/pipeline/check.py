"""`check`: try each configured part as the job would use it, and say how to mend what fails.

What one check found.

Can the cluster be reached, and each kind be listed?

Can the history and the reports be read and written? No history is started, and no report touched.

Would mail be accepted, and would its links work? No recipient gets anything.

All the checks. One that fails does not stop the next.
"""

import json
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import urllib3
from msgspec.structs import replace
from sqlalchemy import URL

from report.census import kinds_to_read
from report.cluster.api import Discovery
from report.cluster.api.client import ApiClient, RequestError
from report.cluster.dumps.files import find_files
from report.cluster.inventory import Kind
from report.delivery.link_function import VERDICT_HEADER
from report.delivery.links import link_mode, links_to
from report.delivery.message import mailer_for
from report.delivery.storage import Folder, open_storage
from report.errors import CensusError, ClusterError, DeliveryError, HistoryError
from report.formatting import count_text
from report.history.admin import probe_history, probe_s3_writes
from report.history.db import parse_location
from report.pipeline.collect import access_of
from report.pipeline.validate import require_lasting_database, require_lasting_output, require_mailable
from report.settings import Settings
from report.tables.columns import Row

Status = Literal["ok", "note", "warning", "failed"]


class Check(Row, frozen=True):
    part: str
    status: Status
    detail: str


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


def check_database(settings: Settings) -> Iterator[Check]:
    require_lasting_database(settings)
    location = parse_location(settings.database)
    if isinstance(location, Path):
        _try_folder(location.parent, HistoryError, "--database")
    detail = probe_history(location, time_zone=settings.time_zone)
    if not isinstance(location, Path | URL):
        probe_s3_writes(*location)
    yield Check("database", "ok", detail)


def check_output(settings: Settings) -> Iterator[Check]:
    require_lasting_output(settings)
    storage = open_storage(settings.output)
    if isinstance(storage, Folder):
        _try_folder(storage.root, DeliveryError, "--output")
    else:
        storage.publish("check", [("probe.json", b"{}\n")])
        storage.read("check/probe.json")
        storage.read(f"check/{secrets.token_hex(8)}")  # Without s3:ListBucket, a missing file is an error.
    yield Check("output", "ok", f"{storage.address('')} can be read and written.")


def _try_folder(folder: Path, error_type: type[CensusError], option: str) -> None:
    try:
        folder = next(path for path in (folder, *folder.parents) if path.exists())
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise error_type(
            f"Cannot write in {folder}: {error.strerror}. Mend that or change {option}."
        ) from None


_PROBE_FOLDER = "day/1970-01-01"
_PROBE = b"This page only shows that links work."
_NOTES = {
    "base_url": "Links start with link_url. It is behind your own sign-in, so it was not tried.",
    "presigned": "Presigned links end with the credentials that sign them, often within the hour.",
    "attachments": "There are none: the report is attached.",
}


def check_mail(settings: Settings) -> Iterator[Check]:
    if not settings.lists:
        yield Check("mail", "note", "None is sent. Set mail_to and mail_from to get a weekly mail.")
        return
    require_mailable(settings)
    mailer = mailer_for(settings)
    recipients = list(dict.fromkeys(name for found in settings.lists.values() for name in found.to))
    warnings = mailer.probe(recipients)
    listed = count_text(len(recipients), "recipient")
    yield Check(
        "mail",
        "ok",
        f"Mail from {settings.mail_from} is accepted by {mailer.label}; the lists have {listed}.",
    )
    yield from (Check("mail", "warning", warning) for warning in warnings)


def check_links(settings: Settings) -> Iterator[Check]:
    if settings.lists or settings.links or settings.link_url:
        mode = link_mode(settings)
        yield _try_link_function(settings) if mode == "function" else Check("links", "note", _NOTES[mode])


def _try_link_function(settings: Settings) -> Check:
    """Follow a link to a page of our own, since the function cannot tell a missing file from a forbidden one."""
    storage = open_storage(settings.output)
    storage.publish(_PROBE_FOLDER, [("index.html", _PROBE)])
    links = links_to(_PROBE_FOLDER, ["index.html"], storage, settings, now=datetime.now(UTC))
    try:
        timeout = settings.timeout.total_seconds()
        answer = urllib3.request("GET", links.urls["index.html"], timeout=timeout, retries=False)
    except urllib3.exceptions.HTTPError:
        return Check(
            "links", "warning", f"{settings.link_url} cannot be reached from here. Try a mailed link."
        )
    verdict = answer.headers.get(VERDICT_HEADER)
    if answer.data == _PROBE:
        return Check("links", "ok", f"{settings.link_url} serves the links that this job signs.")
    hints = {
        "gone": "It may not read this output: allow its role s3:GetObject there, and kms:Decrypt on the key.",
        "invalid": "It has another secret: set link_secret to the function's. After a rotation, wait a minute.",
        "broken": "Its log says what it lacks.",
        None: "Correct link_url, and allow anyone lambda:InvokeFunctionUrl and lambda:InvokeFunction on it.",
    }
    return Check(
        "links", "failed", f"{settings.link_url} answers {answer.status}. {hints.get(verdict, hints[None])}"
    )


_PARTS: dict[str, Callable[[Settings], Iterator[Check]]] = {
    "cluster": check_cluster,
    "database": check_database,
    "output": check_output,
    "mail": check_mail,
    "links": check_links,
}


def check_everything(settings: Settings) -> Iterator[Check]:
    for part, checks in _PARTS.items():
        try:
            yield from checks(settings)
        except CensusError as error:
            yield Check(part, "failed", str(error))

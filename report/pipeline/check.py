"""`kube-census check`: try each configured part as the job would use it, and say how to fix what fails.

No history is started, no report is changed, and no recipient gets an email.
"""

import json
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

import urllib3
from msgspec.structs import replace
from sqlalchemy import URL

from report.census import kinds_to_read
from report.cluster.api import Discovery
from report.cluster.api.client import ApiClient, RequestError
from report.cluster.api.watching import start_cursor
from report.cluster.dumps.files import find_files
from report.cluster.inventory import Kind
from report.delivery.link_function import VERDICT_HEADER
from report.delivery.links import LinkOptions, build_links
from report.delivery.storage import Folder, Storage, open_storage
from report.delivery.webhooks import Webhook
from report.errors import CensusError, ClusterError, DeliveryError, HistoryError, PriceError
from report.formatting import count_text
from report.history.admin import probe_history, probe_s3_writes
from report.history.change_log import probe_batch_store
from report.history.db import S3Location, parse_location
from report.pipeline import plan
from report.pipeline.bill import probe_bill
from report.pipeline.prices import probe_prices
from report.replay.compact import kinds_to_watch
from report.settings import Settings
from report.tables.columns import Row

_PROBE_FOLDER = "day/1970-01-01"
_PROBE_PAGE = b"This page only shows that links work."
_UNTESTED_LINK_MODES = {
    "base_url": "Links start with link_url. It is behind your own sign-in, so it was not tried.",
    "presigned": "Presigned links expire with the credentials that sign them, often within the hour.",
    "attachments": "Emails have no links, because the report is attached.",
}
_LINK_HINTS = {
    "gone": "It may not read this output: allow its role s3:GetObject there, and kms:Decrypt on the key.",
    "invalid": "It has another secret: set link_secret to the function's. After a rotation, wait a minute.",
    "broken": "Its log says what is missing.",
    None: "Correct link_url, and allow anyone lambda:InvokeFunctionUrl and lambda:InvokeFunction on it.",
}


class Check(Row, frozen=True):
    """One line of the command's output."""

    part: str
    status: Literal["ok", "note", "warning", "failed"]
    detail: str


def run_checks(settings: Settings) -> Iterator[Check]:
    """Check every part. One that fails does not stop the next."""
    parts = {
        "cluster": _check_clusters,
        "database": _check_database,
        "output": _check_output,
        "prices": _check_prices,
        "bill": _check_bill,
        "mail": _check_mail,
        "webhooks": _check_webhooks,
        "links": _check_links,
    }
    for part, check_part in parts.items():
        try:
            yield from check_part(settings)
        except CensusError as error:
            yield Check(part, "failed", str(error))


def _check_clusters(settings: Settings) -> Iterator[Check]:
    if settings.clusters == ():
        yield Check("cluster", "note", "No cluster is read, since `clusters` is empty.")
        return
    for source in plan.sources(settings):
        prefix = f"{source.name}: " if settings.clusters else ""
        try:
            for check in _check_source(source):
                yield replace(check, detail=prefix + check.detail)
        except CensusError as error:
            yield Check("cluster", "failed", f"{prefix}{error}")


def _check_source(source: plan.Source) -> Iterator[Check]:
    if source.dumps:
        find_files(source.dumps)  # This raises for a path that does not exist.
        yield Check("cluster", "note", "No cluster is read, since from_file names a dump.")
        return
    credentials = source.access.credentials()
    with closing(ApiClient(credentials, timeout=source.timeout, deadline=None)) as client:
        cluster = f"{credentials.name} at {client.server}"
        try:
            client.get("/api", json.loads)
        except RequestError as error:
            if error.status == 401:
                raise ClusterError(f"{cluster} refuses the credentials. {error.hint}.") from None
            if error.status != 403:  # The lists below say more exactly what is forbidden.
                raise ClusterError(f"Cannot reach {cluster}: {error.cause}. {error.hint}.") from None
        yield Check("cluster", "ok", f"{cluster} answers.")
        discovery = Discovery(client)
        for kind in kinds_to_read(source.census_options):
            yield (listed := _check_list(client, discovery, kind))
            if listed.status == "ok" and kind in kinds_to_watch(source.census_options):
                yield _check_watch(client, discovery, kind)


def _check_list(client: ApiClient, discovery: Discovery, kind: Kind[Any]) -> Check:
    try:
        if not (path := discovery.find_path(kind)):
            return Check("rbac", "note", f"{kind.resource} is not installed.")
        client.get(f"{path}?limit=1", json.loads)
    except RequestError as error:
        if kind.if_absent and error.status == 404:
            return Check("rbac", "note", f"Nothing serves {kind.resource}, so {kind.if_absent}.")
        status: Literal["note", "failed"] = "note" if kind.optional else "failed"
        if error.status != 403:
            hint = kind.hint or error.hint
            return Check("rbac", status, f"Cannot list {kind.resource}: {error.cause}. {hint}.")
        hint = "Bind these credentials to a ClusterRole that has it, such as deploy/clusterrole.yaml"
        return Check("rbac", status, f"The verb list on {kind.resource} is missing. {hint}.")
    return Check("rbac", "ok", f"The job may list {kind.resource}.")


def _check_watch(client: ApiClient, discovery: Discovery, kind: Kind[Any]) -> Check:
    """The job works without watching, so this never fails."""
    try:
        start_cursor(client, str(discovery.find_path(kind)))
    except RequestError as error:
        if error.status != 403:
            return Check("rbac", "warning", f"Cannot watch {kind.resource}: {error.cause}. {error.hint}.")
        return Check(
            "rbac",
            "note",
            f"The verb watch on {kind.resource} is missing. With it, those that come and go between two snapshots "
            "are counted to the second, instead of being estimated or missed. deploy/clusterrole.yaml grants it.",
        )
    return Check("rbac", "ok", f"The job may watch {kind.resource}.")


def _check_database(settings: Settings) -> Iterator[Check]:
    plan.require_durable_database(settings.database)
    location = parse_location(settings.database)
    if isinstance(location, Path):
        _require_writable(location.parent, HistoryError, "--database")
    detail = probe_history(location, time_zone=settings.time_zone)
    if not isinstance(location, Path | URL):
        probe_s3_writes(*location)
    yield Check("database", "ok", detail)
    if isinstance(location, S3Location) and settings.clusters != ():
        try:
            probe_batch_store(settings.database)
        except HistoryError as error:
            yield Check("database", "note", f"Changes between snapshots cannot be kept. {error}")


def _check_output(settings: Settings) -> Iterator[Check]:
    plan.require_durable_output(settings.output)
    storage = open_storage(settings.output)
    if isinstance(storage, Folder):
        _require_writable(storage.root, DeliveryError, "--output")
    else:
        storage.publish("check", [("probe.json", b"{}\n")])
        storage.read("check/probe.json")
        storage.read(f"check/{secrets.token_hex(8)}")  # Without s3:ListBucket, a missing file is an error.
    yield Check("output", "ok", f"{storage.address('')} can be read and written.")


def _require_writable(folder: Path, error_type: type[CensusError], option: str) -> None:
    try:
        folder = next(path for path in (folder, *folder.parents) if path.exists())
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise error_type(
            f"Cannot write in {folder}: {error.strerror}. Fix that or change {option}."
        ) from None


def _check_prices(settings: Settings) -> Iterator[Check]:
    for spot in (False, True) if settings.price_source else ():
        try:
            yield Check(
                "prices",
                "ok",
                probe_prices(spot=spot, region=settings.eks_region, currency=settings.currency),
            )
        except PriceError as error:
            yield Check("prices", "failed", str(error))


def _check_bill(settings: Settings) -> Iterator[Check]:
    if settings.bill:
        yield Check("bill", "ok", probe_bill(settings.bill, currency=settings.currency or "USD"))


def _check_mail(settings: Settings) -> Iterator[Check]:
    options = plan.scheduled_mail_options(settings)
    teams = plan.team_options(settings)
    options = options or (teams.mail if teams else None)
    lists = (*settings.mailing_lists.values(), *settings.teams.values())
    recipients = list(dict.fromkeys(chain.from_iterable(map(attrgetter("to"), lists))))
    if options is None or not recipients:
        yield Check("mail", "note", "No email is sent. Set mail_to and mail_from to get a weekly one.")
        return
    warnings = options.mailer.probe(recipients)
    accepted = f"Mail from {options.sender} is accepted by {options.mailer.label}"
    yield Check("mail", "ok", f"{accepted}. The lists have {count_text(len(recipients), 'recipient')}.")
    yield from (Check("mail", "warning", warning) for warning in warnings)


def _check_webhooks(settings: Settings) -> Iterator[Check]:
    """Neither service has a way to try a webhook without posting, so this only reads each secret."""
    secrets = (settings.webhook_secret, *(entry.webhook_secret for entry in settings.teams.values()))
    for secret in dict.fromkeys(filter(None, secrets)):
        try:
            service = Webhook(secret, timeout=settings.timeout.total_seconds()).service
            yield Check(
                "webhooks", "ok", f"{secret} holds a URL, which gets messages for {service}. None was posted."
            )
        except CensusError as error:
            yield Check("webhooks", "failed", str(error))


def _check_links(settings: Settings) -> Iterator[Check]:
    if not (settings.mailing_lists or settings.teams or settings.links or settings.link_url):
        return
    options = plan.link_options(settings)
    if options.mode == "function":
        yield _check_link_function(open_storage(settings.output), options, settings.timeout.total_seconds())
    else:
        yield Check("links", "note", _UNTESTED_LINK_MODES[options.mode])


def _check_link_function(storage: Storage, options: LinkOptions, timeout: float) -> Check:
    """Follow a link to a page of our own, since the function cannot tell a missing file from a forbidden one."""
    storage.publish(_PROBE_FOLDER, [("index.html", _PROBE_PAGE)])
    links = build_links(_PROBE_FOLDER, ["index.html"], storage, options, now=datetime.now(UTC))
    try:
        response = urllib3.request("GET", links.urls["index.html"], timeout=timeout, retries=False)
    except urllib3.exceptions.HTTPError:
        return Check("links", "warning", f"{options.url} cannot be reached from here. Try a mailed link.")
    if response.data == _PROBE_PAGE:
        return Check("links", "ok", f"{options.url} serves the links that this job signs.")
    hint = _LINK_HINTS.get(response.headers.get(VERDICT_HEADER), _LINK_HINTS[None])
    return Check("links", "failed", f"{options.url} answers {response.status}. {hint}")

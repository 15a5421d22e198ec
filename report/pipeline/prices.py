"""The stage that asks AWS for the prices that are due. A failure leaves the last prices, and a warning."""

import os
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from report.accounting.list_prices import ANY_ZONE, SPOT_HISTORY, Quote, Subject, add_answer, is_due
from report.accounting.periods import DAY, HOUR
from report.aws_billing.prices import PriceClient
from report.errors import CensusError, PriceError
from report.history.aws.list_prices import (
    ClassInUse,
    price_days,
    read_classes_in_use,
    read_quotes,
    store_quotes,
)
from report.history.billing_config import read_pricing_config
from report.history.clusters import Cluster, all_clusters, lock_cluster
from report.history.db.database import Database
from report.iterables import group_by
from report.logs import log_notices
from report.notices import Notice

_MAX_SECONDS = 30  # What is still due after this time waits for the next run.
_REASON = "List or spot prices from AWS have arrived."
_MEANWHILE = "Nodes keep their last prices, and those without any are unpriced."


class _Needs(NamedTuple):
    """The classes of one cluster's nodes that AWS can price, or why it cannot."""

    cluster: Cluster
    classes: Sequence[ClassInUse]
    problem: str | None


def update_prices(history: Database, only: Collection[str] | None = None) -> list[Notice]:
    """Price the nodes of every cluster, or `only` of those named, and return the warnings about their prices."""
    with history.read_transaction() as connection:
        active = [cluster for cluster in all_clusters(connection) if not cluster.retired]
        now, quotes = max((cluster.last_at for cluster in active), default=0), read_quotes(connection)
        needs = [_read_needs(connection, each) for each in active if only is None or each.name in only]
        priced = [need for need in needs if need.classes]
        is_outdated = any(price_days(connection, need.cluster, need.classes, since=now) for need in priced)
    classes = [each for need in priced for each in need.classes]
    due = _find_due(classes, quotes, now)
    answers = dict(_ask(due, quotes, now))
    # The first prices, like those that a user types, reach back to statements that nobody asked to have revised.
    revises = any(quote.prices for quote in quotes.values())

    def write(connection: Connection) -> None:
        locked = [(lock_cluster(connection, need.cluster), need.classes) for need in priced]
        store_quotes(connection, answers)
        for cluster, own in locked:
            update = price_days(connection, cluster, own, since=min(due.values(), default=now))
            update.store(reason=_REASON, revises=revises)

    if answers or is_outdated:
        history.write_transaction(write)
    quotes |= answers
    recent = {each.subject for each in classes if each.last > now - DAY} | answers.keys()
    problems = {quotes[subject].error for subject in recent & quotes.keys()}
    problems |= {need.problem for need in needs}
    notices = [Notice("warning", "prices_unavailable", problem) for problem in sorted(filter(None, problems))]
    log_notices(notices)
    return notices


def probe_prices(*, spot: bool, region: str | None, currency: str | None) -> str:
    """Ask one question as a run would, for `check`. Return a sentence on the answer, or raise."""
    region = region or os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
    subject, now = Subject(spot, region, region, "m5.large", "linux"), int(time.time())
    if currency not in (None, subject.currency):
        raise PriceError(_other_currency(subject, str(currency)))
    if spot:
        PriceClient().spot([subject], now - HOUR, now)
    else:
        PriceClient().on_demand(subject)
    return f"AWS answers for the {'spot' if spot else 'list'} prices of {region}."


def _read_needs(connection: Connection, cluster: Cluster) -> _Needs:
    pricing, classes = read_pricing_config(connection, cluster.id), read_classes_in_use(connection, cluster)
    for each in classes:
        if pricing and each.subject.currency != pricing.currency:
            return _Needs(cluster, [], _other_currency(each.subject, pricing.currency))
    return _Needs(cluster, classes, None)


def _other_currency(subject: Subject, currency: str) -> str:
    return (
        f"AWS's prices are in {subject.currency} but costs are in {currency}, and amounts are never converted. "
        "Change `currency`, or remove `price_source`."
    )


def _find_due(classes: Sequence[ClassInUse], quotes: Mapping[Subject, Quote], now: int) -> dict[Subject, int]:
    """Return each subject to ask about, with the time from which its prices are not known yet."""
    due: dict[Subject, int] = {}
    for _, subject, _, first, last in classes:
        if is_due(subject, quote := quotes.get(subject), last_used=last, now=now):
            since = quote.answered_at if quote and quote.answered_at else first
            due[subject] = min(since, due.get(subject, now))
    return dict(sorted(due.items()))


def _ask(
    due: Mapping[Subject, int], quotes: Mapping[Subject, Quote], now: int
) -> Iterator[tuple[Subject, Quote]]:
    """Ask for each list price, and for the spot prices of each region at once."""
    questions = group_by(due, lambda subject: subject._replace(instance_type="") if subject.spot else subject)
    client, stop_at = PriceClient(), time.monotonic() + _MAX_SECONDS
    failures: dict[tuple[bool, str], str] = {}  # A service that has failed is not tried again in this run.
    for question, subjects in questions.items():
        service = question.spot, question.region
        if service not in failures:
            if time.monotonic() > stop_at:
                return
            try:
                since = max(min(due[subject] for subject in subjects), now - SPOT_HISTORY)
                yield from _ask_one(client, subjects, quotes, since, now)
                continue
            except CensusError as error:
                failures[service] = f"{error} {_MEANWHILE}"
        for subject in subjects:
            yield subject, quotes.get(subject, Quote(now))._replace(asked_at=now, error=failures[service])


def _ask_one(
    client: PriceClient, subjects: Sequence[Subject], quotes: Mapping[Subject, Quote], since: int, now: int
) -> Iterator[tuple[Subject, Quote]]:
    if subjects[0].spot:
        changes = client.spot(subjects, since, now)
    else:
        price = client.on_demand(subjects[0])
        changes = {subjects[0].instance_type: [(ANY_ZONE, now, price)]} if price else {}
    for subject in subjects:
        quote = add_answer(quotes.get(subject), changes.get(subject.instance_type, ()), now=now)
        if subject.instance_type not in changes:
            kind = "spot" if subject.spot else "on-demand"
            problem = f"AWS has no single {kind} price for {subject.instance_type} in {subject.location}."
            quote = quote._replace(error=f"{problem} Set one in `prices`. {_MEANWHILE}")
        yield subject, quote

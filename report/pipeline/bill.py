"""The stage that reads new deliveries of the bill, and matches the stored months to the history."""

import hashlib
import math
import time
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from zoneinfo import ZoneInfo

import msgspec
from sqlalchemy import Connection

from report.accounting.bill import BilledMonth
from report.accounting.periods import DAY, as_datetime
from report.aws_billing.deliveries import Delivery, find_deliveries
from report.aws_billing.scan import Progress, Scan
from report.errors import BillError, InvalidBillError
from report.formatting import count_text, time_text
from report.history.aws import bills
from report.history.aws.bills import DeliveryState
from report.history.aws.identities import read_resource_ranges, restatable_from
from report.history.aws.matching import match_stored_bill, needs_matching
from report.history.billing_config import read_pricing_config
from report.history.clusters import all_clusters
from report.history.db.database import Database
from report.history.metadata import read_metadata
from report.logs import log
from report.notices import Notice


@dataclass(frozen=True, kw_only=True)
class _Known:
    """What the history knows before the bill is read."""

    zone: ZoneInfo
    currency: str
    oldest: int  # The start of the oldest month that can be restated.
    resources: Mapping[str, tuple[int, int]]
    states: Mapping[str, DeliveryState]
    reaches: Mapping[int, int]

    def checksum(self, since: int, until: int) -> str:
        """Return a checksum of the resources that a bill for this range of time can have."""
        names = sorted(
            name for name, (first, last) in self.resources.items() if first < until and last > since - DAY
        )
        return hashlib.sha256(" ".join(names).encode()).hexdigest()


@dataclass
class BillUpdate:
    """What one sitting has read, and has not stored yet."""

    known: _Known
    states: dict[str, DeliveryState]
    months: list[BilledMonth] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def store(self, connection: Connection) -> None:
        bills.store_delivery_states(connection, self.states)
        bills.store_months(connection, self.months, currency=self.known.currency, keep_from=self.known.oldest)
        match_stored_bill(connection)

    def raise_errors(self) -> None:
        if self.errors:
            raise BillError(" ".join(self.errors))


def update_bill(
    history: Database, location: str, *, seconds: float = math.inf, deadline: float | None = None
) -> None:
    """Read for `seconds`, and leave the rest to the next run. The reports keep half of the time before `deadline`.

    A delivery changes nothing until all of it has been read. One that is refused does not hold up the others.
    """
    if deadline is not None:
        seconds = min(seconds, (deadline - time.monotonic()) / 2)
    update = read_bill(history, location, seconds=seconds)
    with history.read_transaction() as connection:
        is_outdated = update.states != update.known.states or needs_matching(connection)
    if is_outdated:
        history.write_transaction(update.store)
    for month in update.months:
        reach = time_text(as_datetime(month.reach))
        log.info(
            "Read the bill of %s, which reaches %s.", _month_text(month), reach, extra={"code": "bill_read"}
        )
    update.raise_errors()


def read_bill(history: Database, location: str, *, seconds: float = math.inf) -> BillUpdate:
    """Read the deliveries that are new, oldest first, without writing to the history."""
    with history.read_transaction() as connection:
        known = _read_known(connection)
    update = BillUpdate(known, dict(known.states))
    try:
        first_month = datetime.fromtimestamp(known.oldest, known.zone).date()
        _read_deliveries(find_deliveries(location, since=first_month), update, seconds)
    except BillError as error:
        update.errors.append(str(error))
    return update


def read_refusals(history: Database) -> list[Notice]:
    """Return a warning for each delivery that an earlier run refused."""
    with history.read_transaction() as connection:
        errors = [state.error for state in bills.read_delivery_states(connection).values()]
    return [Notice("warning", "bill_refused", error) for error in sorted(filter(None, errors))]


def probe_bill(location: str, *, currency: str) -> str:
    """Read the first rows of the newest delivery, for `check`. Return a sentence on it, or raise."""
    newest = max(find_deliveries(location), key=_month_order)
    Scan(newest, Progress(), resources=(), zone=ZoneInfo("UTC"), currency=currency).read(seconds=0)
    files = count_text(len(newest.files), "file")
    return f"The newest delivery, {newest.name}, has {files}. Its first rows can be read."


def _month_order(delivery: Delivery) -> date:
    return delivery.month or date.min


def _read_known(connection: Connection) -> _Known:
    zone, clusters = read_metadata(connection).zone, all_clusters(connection)
    configs = (read_pricing_config(connection, cluster.id) for cluster in clusters if not cluster.retired)
    currency = next((config.currency for config in configs if config), "USD")
    return _Known(
        zone=zone,
        currency=currency,
        oldest=restatable_from(max((cluster.last_at for cluster in clusters), default=0), zone),
        resources=read_resource_ranges(connection),
        states=bills.read_delivery_states(connection),
        reaches=bills.read_reaches(connection, currency),
    )


def _read_deliveries(deliveries: Sequence[Delivery], update: BillUpdate, seconds: float) -> None:
    known = update.known
    stop_at = time.monotonic() + seconds
    update.states = {each.name: known.states[each.name] for each in deliveries if each.name in known.states}
    for delivery in sorted(deliveries, key=_month_order):
        version = f"{delivery.version} {known.currency}"
        state = known.states.get(delivery.name)
        if state is None or state.version != version or not _has_all_resources(state, known):
            state = DeliveryState(version, progress=_encode(Progress()))
        if state.progress is not None:
            left = stop_at - time.monotonic()
            state = update.states[delivery.name] = _read(delivery, state, known, update.months, left)
        if state.error:
            update.errors.append(state.error)
        if state.progress is not None:
            log.info(
                "The next run reads on in the bill %s.", delivery.name, extra={"code": "bill_unfinished"}
            )
            return


def _has_all_resources(state: DeliveryState, known: _Known) -> bool:
    return bool(state.error) or state.resources == known.checksum(state.resources_from, state.resources_until)


def _read(
    delivery: Delivery, state: DeliveryState, known: _Known, months: list[BilledMonth], seconds: float
) -> DeliveryState:
    """Read on in a delivery, add its months once it has ended, and return its new state."""
    progress = msgspec.msgpack.decode(zlib.decompress(state.progress or b""), type=Progress)
    scan = Scan(delivery, progress, resources=known.resources, zone=known.zone, currency=known.currency)
    try:
        read = scan.read(seconds=seconds)
        for month in read or ():
            _reject_shorter(delivery, month, known)
    except InvalidBillError as error:
        return DeliveryState(state.version, error=str(error))
    for month in read or ():
        if month.reach >= known.oldest:
            months.append(month)
        else:
            log.info(
                "The bill of %s is left out, since that month can no longer be restated.", _month_text(month)
            )
    since = min(progress.reach, default=0)
    until = min(max(progress.reach.values(), default=0), int(time.time()))  # No later node can be in it.
    return DeliveryState(
        state.version, known.checksum(since, until), since, until, _encode(progress) if read is None else None
    )


def _reject_shorter(delivery: Delivery, month: BilledMonth, known: _Known) -> None:
    """Without a manifest, only this tells an old delivery, or a CSV file that was cut between two rows."""
    if not delivery.has_manifest and month.reach < (reach := known.reaches.get(month.start, 0)):
        raise InvalidBillError(
            f"The bill {delivery.name} was not used: it is cut short or out of date. Its {_month_text(month)} ends at "
            f"{time_text(as_datetime(month.reach))}, and an earlier delivery reached {time_text(as_datetime(reach))}. "
            "Give the newest delivery, with all its files."
        )


def _month_text(month: BilledMonth) -> str:
    return f"{as_datetime(month.start):%Y-%m}"


def _encode(progress: Progress) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(progress), level=1)

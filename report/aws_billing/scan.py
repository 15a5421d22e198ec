"""Add up what a delivery charges for our resources, in as many sittings as it takes."""

import math
import time
from collections.abc import Container, Generator, Iterator, Sequence
from contextlib import closing
from functools import cache
from pathlib import PurePosixPath
from zoneinfo import ZoneInfo

from msgspec import Struct

from report.accounting.bill import BilledMonth, BillLine, LineKind
from report.accounting.periods import HOUR, period_containing
from report.aws_billing.deliveries import ONLY_AWS, Delivery
from report.aws_billing.files import Cells, read_batches
from report.aws_billing.formats import NO_RESOURCE_IDS, NULLS, Charge, Format, choose_format, parse_time
from report.errors import InvalidBillError

_UTC = ZoneInfo("UTC")
_OTHER_CLOUDS = ("/subscriptions/", "//compute.googleapis.com/", "ocid1.")
# Some systems are billed for a whole hour at each start, so a little more than the clock's hours can be right.
_MAX_HOURS_PER_HOUR = 1.2
_MIN_DAYS_WITH_GAPS = 5  # Fewer instance-days than this are too few to tell lost rows from stopped instances.

# A month, a resource, a kind, and the days on which the rows start and end.
_Key = tuple[int, str, LineKind, int, int]


class _Sum(Struct, array_like=True, gc=False):
    start: int
    end: int
    cost: float = 0
    discounts: float = 0
    seconds: float = 0
    row_seconds: int = 0  # The lengths of the rows that `seconds` come from.


class Progress(Struct):
    """How far a delivery has been read, and its sums so far. The history keeps this between runs."""

    file: int = 0
    position: int = 0
    sums: dict[_Key, _Sum] = {}
    # For the start of each month, this has the end of its last instance hour, whoever ran it.
    reach: dict[int, int] = {}
    has_rows: bool = False
    has_resources: bool = False
    has_aws_resources: bool = False
    has_other_clouds: bool = False
    has_net_costs: bool = False


class Scan:
    """One sitting. Rows of `resources` are summed by the days of `zone`, and all other rows are only checked."""

    def __init__(
        self,
        delivery: Delivery,
        progress: Progress,
        *,
        resources: Container[str],
        zone: ZoneInfo,
        currency: str,
    ) -> None:
        self._delivery, self._progress = delivery, progress
        self._resources, self._currency = resources, currency
        self._day = cache(lambda moment: period_containing("day", moment, zone).start)
        self._month = cache(lambda text: period_containing("month", parse_time(text), _UTC).start)
        self._format: Format

    def read(self, *, seconds: float = math.inf) -> list[BilledMonth] | None:
        """Return the delivery's months, or None if the time ran out first. Each call reads some new rows."""
        deadline = None
        with closing(self._read_files()) as batches:
            for _ in batches:
                # The clock starts here, since finding the place to resume from must not use up the time.
                deadline = deadline or time.monotonic() + seconds
                if time.monotonic() >= deadline:
                    return None
        try:
            return self._months()
        except ValueError as error:
            raise _invalid(self._delivery.name, error) from None

    def _read_files(self) -> Generator[None, None, None]:
        """Yield after each batch of rows, when the progress is fit to be stored."""
        progress = self._progress
        for path in self._delivery.files[progress.file :]:
            yield from self._read_file(path)
            progress.file, progress.position = progress.file + 1, 0

    def _read_file(self, path: PurePosixPath) -> Iterator[None]:
        store = self._delivery.store
        try:
            with store.open(path) as file:
                for rows, position in read_batches(file, self._choose_columns, self._progress.position):
                    if rows:
                        self._add_rows(rows)
                        self._progress.position = position
                        yield
        except ValueError as error:
            raise _invalid(store.address(path), error) from None

    def _choose_columns(self, headings: Sequence[str]) -> Sequence[int | None]:
        self._format, indexes = choose_format(headings)
        return indexes

    def _add_rows(self, rows: Sequence[Cells]) -> None:
        progress = self._progress
        progress.has_rows = True
        for resource, currency, start_text, end_text, month_text, *cells in rows:
            resource = "" if resource is None or resource in NULLS else resource.strip().lower()
            name = resource.rpartition("/")[2]  # A marketplace's licence has the instance's ARN.
            if not name.startswith(("i-", "vol-")):
                progress.has_resources |= bool(resource)
                progress.has_other_clouds |= resource.startswith(_OTHER_CLOUDS)
                continue
            progress.has_resources = progress.has_aws_resources = True
            if currency != self._currency:
                self._check_currency(currency)
            month, end = self._month(start_text if month_text in NULLS else month_text), parse_time(end_text)
            is_ours, is_later = name in self._resources, end > progress.reach.setdefault(month, month)
            if (is_ours or is_later) and (charge := self._format.charge(*cells)):
                if is_later and charge.is_compute and charge.is_usage:
                    progress.reach[month] = end
                if is_ours:
                    self._add_charge(month, name, charge, parse_time(start_text), end)

    def _check_currency(self, text: str | None) -> None:
        currency = "" if text is None or text in NULLS else text.strip().upper()
        if currency != self._currency:
            raise ValueError(
                f"it is in {currency[:10] or 'no stated currency'}, but costs are in {self._currency}, and amounts "
                "are never converted. Set `currency` to the bill's, and give any prices in it"
            )

    def _add_charge(self, month: int, resource: str, charge: Charge, start: int, end: int) -> None:
        end = max(end, start + 1)
        kind: LineKind = (
            "volume" if resource.startswith("vol-") else "compute" if charge.is_compute else "other"
        )
        key = (month, resource, kind, self._day(start), self._day(end - 1))
        total = self._progress.sums.get(key) or self._progress.sums.setdefault(key, _Sum(start, end))
        total.start, total.end = min(total.start, start), max(total.end, end)
        if charge.is_discount:
            total.discounts += charge.cost
        else:
            total.cost += charge.cost
        if kind == "compute" and charge.is_usage:
            total.seconds += end - start if charge.hours is None else charge.hours * HOUR
            total.row_seconds += end - start
        self._progress.has_net_costs |= charge.is_net

    def _months(self) -> list[BilledMonth]:
        self._check_whole()
        progress = self._progress
        # A manifest shows that no file is missing, and compression shows that none is cut.
        is_whole = self._delivery.has_manifest and not self._delivery.has_plain_file
        months = {start: BilledMonth(start, reach, []) for start, reach in sorted(progress.reach.items())}
        for (month, resource, kind, _, _), total in progress.sums.items():
            # A net cost has its discounts taken off already.
            cost = total.cost if progress.has_net_costs else total.cost + total.discounts
            line = BillLine(resource, kind, total.start, total.end, cost, total.seconds, is_whole)
            months[month].lines.append(line)
        return list(months.values())

    def _check_whole(self) -> None:
        progress, delivery = self._progress, self._delivery
        if not progress.has_rows:
            raise ValueError("it has no rows. Copy it again, or wait for the next delivery")
        if progress.has_other_clouds and not progress.has_aws_resources:
            raise ValueError(f"its resources are not from AWS. {ONLY_AWS}")
        if not progress.has_resources:
            raise ValueError(NO_RESOURCE_IDS)
        usage = [total for total in progress.sums.values() if total.seconds]
        if len(delivery.files) > 1 and not delivery.has_manifest:
            _reject_repeated_hours(usage)
        if delivery.has_plain_file:
            _reject_lost_rows(usage)


def _reject_repeated_hours(usage: Sequence[_Sum]) -> None:
    elapsed = sum(total.end - total.start for total in usage)
    if sum(total.seconds for total in usage) > _MAX_HOURS_PER_HOUR * elapsed:
        raise ValueError(
            "its files bill the same hours twice. Keep only the newest delivery of each month, "
            "or copy the export with its manifests"
        )


def _reject_lost_rows(usage: Sequence[_Sum]) -> None:
    """Nothing marks the end of a plain CSV file. But if its rows are in no order, a cut leaves gaps in most days."""
    with_gaps = sum(total.row_seconds < total.end - total.start for total in usage)
    if with_gaps >= max(len(usage) / 2, _MIN_DAYS_WITH_GAPS):
        raise ValueError(
            "it seems to be cut short, since most days of its instances lack hours in the middle. "
            "Give the compressed files that AWS delivered, which show whether they are whole"
        )


def _invalid(name: str, cause: ValueError) -> InvalidBillError:
    return InvalidBillError(f"The bill {name} was not used: {str(cause).rstrip('.')}.")

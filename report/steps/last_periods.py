"""The totals of the last day, week and month, for the page of the present.

They are read from the published reports, which costs no query and always agrees with the page that it links.
"""

from collections.abc import Iterator, Sequence

import msgspec

from report.accounting.periods import PeriodKind, period_at
from report.delivery.storage import Storage
from report.errors import DeliveryError
from report.history.facts import DatabaseMetadata
from report.tables.trends import PeriodTotal


class _Totals(msgspec.Struct):
    cpu_core_hours: float


class _Cost(msgspec.Struct):
    currency: str
    total_cost: float
    fully_priced: bool


class _Coverage(msgspec.Struct):
    period_hours: float
    observed_hours: float
    clusters: list[msgspec.Raw]


class _Manifest(msgspec.Struct):
    history_id: str
    final: bool
    totals: _Totals
    coverage: _Coverage
    cost: _Cost | None = None


def last_periods(
    storage: Storage, facts: DatabaseMetadata, kinds: Sequence[PeriodKind], now: int
) -> Iterator[PeriodTotal]:
    for kind in dict.fromkeys(kinds):
        period = period_at(kind, now, facts.zone).previous
        try:
            found = msgspec.json.decode(storage.read(f"{period.folder}/report.json") or b"", type=_Manifest)
        except (msgspec.DecodeError, DeliveryError):
            continue  # Not published yet, or without hours. A fault of the output is reported by publishing.
        if found.history_id == facts.history_id:
            yield PeriodTotal(
                kind=kind,
                first_day=period.first_day,
                folder=period.folder,
                final=found.final,
                cluster_count=len(found.coverage.clusters),
                period_hours=found.coverage.period_hours,
                observed_hours=found.coverage.observed_hours,
                cpu_core_hours=found.totals.cpu_core_hours,
                currency=found.cost.currency if found.cost else None,
                cost=found.cost.total_cost if found.cost else None,
                fully_priced=found.cost.fully_priced if found.cost else None,
            )

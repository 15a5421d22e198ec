"""The files of a period's statement."""

from report.render.formats import csv_bytes
from report.tables.columns import table_of
from report.tables.usage import ChargebackRow, ChargeRow, PeriodUsage

CHARGEBACK = "chargeback.csv"
DETAIL = "chargeback_detail.csv"


def billing_files(usage: PeriodUsage) -> list[tuple[str, bytes]]:
    """With or without prices. Before they are published, call `report.steps.statements.keep_replaced`."""
    return [
        (DETAIL, csv_bytes(table_of(ChargeRow, usage.charges))),
        (CHARGEBACK, csv_bytes(table_of(ChargebackRow, usage.teams))),
    ]

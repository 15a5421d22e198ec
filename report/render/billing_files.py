"""The files of a period's statement."""

from report.render.formats import csv_bytes
from report.tables.columns import build_table
from report.tables.usage import ChargebackRow, ChargeRow, PeriodReport

CHARGEBACK = "chargeback.csv"
DETAIL = "chargeback_detail.csv"


def billing_files(usage: PeriodReport) -> list[tuple[str, bytes]]:
    """With or without prices. Before they are published, call `report.steps.statements.keep_replaced`."""
    return [
        (DETAIL, csv_bytes(build_table(ChargeRow, usage.charges))),
        (CHARGEBACK, csv_bytes(build_table(ChargebackRow, usage.teams))),
    ]

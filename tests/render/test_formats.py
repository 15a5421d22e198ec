import csv
import io
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from report.formatting import hours_observed_text
from report.render.formats import csv_text, format_cell
from report.tables.columns import Table
from tests.support.command import rows_of


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (None, ""),
        (0, "0"),
        (True, "true"),
        (2.0, "2"),
        (0.1, "0.1"),
        (-0.0, "0"),
        (-0.25, "-0.25"),
        (1e-7, "0.0000001"),
        (1e22, "10000000000000000000000"),
        (datetime(2026, 3, 2, 1, tzinfo=ZoneInfo("Europe/Berlin")), "2026-03-02T00:00:00Z"),
    ],
)
def test_cells_are_plain(cell, text):
    assert format_cell(cell) == text


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+2", "@SUM(A1)", "\t=1", "\r=1", "  =1", "\uff1d1"])
def test_text_that_a_spreadsheet_would_run_stays_text(text):
    assert rows_of(csv_text(Table(("name", "change"), [(text, -1)]))) == [
        {"name": f"'{text}", "change": "-1"}
    ]


def test_csv_is_rfc_4180():
    assert csv_text(Table(("a", "b"), [('say "hi", ü\nagain', None)])) == 'a,b\r\n"say ""hi"", ü\nagain",\r\n'


CELLS = [st.text('a1 ,"\r\n.-=é', max_size=4), st.integers(-2, 2), st.floats(), st.booleans()]
COLUMNS = st.sampled_from([*CELLS, st.one_of(CELLS)]).flatmap(
    lambda cells: st.lists(st.none() | cells, min_size=4, max_size=4)
)


@given(st.lists(COLUMNS, min_size=1, max_size=3))
def test_csv_is_what_the_standard_librarys_writer_makes_of_each_cell(columns):
    def written(cell):
        is_formula = isinstance(cell, str) and (cell[:1] in ("\r", "\n") or cell.lstrip()[:1] in ("=", "-"))
        return f"'{cell}" if is_formula else format_cell(cell)

    names, rows, expected = tuple("abc"[: len(columns)]), list(zip(*columns, strict=True)), io.StringIO()
    csv.writer(expected).writerows([names, *(map(written, row) for row in rows)])
    assert csv_text(Table(names, rows)) == expected.getvalue()


def test_a_small_gap_never_reads_as_full_coverage():
    assert hours_observed_text(167.99, 168) == "167.9 of 168 hours observed"


def test_a_few_observed_minutes_never_read_as_zero():
    assert hours_observed_text(0.03, 24) == "under 0.1 of 24 hours observed"

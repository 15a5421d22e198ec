import pytest

from report.render.cells import (
    bytes_cell,
    fixed_cell,
    meter_cell,
    number_cell,
    numeric_cell,
    percent_cell,
    text_cell,
)

HOSTILE = '"><script>'


def test_text_is_escaped_wherever_a_cell_takes_it():
    cells = (text_cell(HOSTILE), numeric_cell(1, HOSTILE), numeric_cell(None, "", absent=HOSTILE))
    assert all("&#34;&gt;&lt;script&gt;" in cell and HOSTILE not in cell for cell in cells)


@pytest.mark.parametrize("cell", [number_cell, bytes_cell, meter_cell, lambda value: numeric_cell(value, "")])
def test_a_numeric_cell_rejects_text(cell):
    with pytest.raises((TypeError, ValueError)):
        cell(HOSTILE)


def test_zero_has_no_sign():
    assert ">0.00<" in fixed_cell(-0.001)
    assert ">0<" in number_cell(-0.0)


def test_unknown_is_not_shown_as_zero():
    assert percent_cell(0) == '<td class="n quiet" data-v="0">0%</td>'
    assert percent_cell(None) == meter_cell(None) == '<td class="n quiet">unknown</td>'

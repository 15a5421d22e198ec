import pytest

from report.render import cells

HOSTILE = '"><script>'


def test_text_is_escaped_wherever_a_cell_takes_it():
    made = (cells.text(HOSTILE), cells.numeric(1, HOSTILE), cells.numeric(None, "", absent=HOSTILE))
    assert all("&#34;&gt;&lt;script&gt;" in cell and HOSTILE not in cell for cell in made)


@pytest.mark.parametrize(
    "cell", [cells.number, cells.size, cells.meter, lambda value: cells.numeric(value, "")]
)
def test_text_cannot_pass_for_a_number(cell):
    with pytest.raises((TypeError, ValueError)):
        cell(HOSTILE)


def test_no_zero_has_a_sign():
    assert ">0.00<" in cells.fixed(-0.001)
    assert ">0<" in cells.number(-0.0)


def test_unknown_is_not_shown_as_zero():
    assert cells.percent(0) == '<td class="n quiet" data-v="0">0%</td>'
    assert cells.percent(None) == cells.meter(None) == '<td class="n quiet">unknown</td>'

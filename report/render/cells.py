"""The commonest table cells. A page has some 30,000, and as macros they took most of its time.

Text goes through `escape`; what is made of a number needs none. `macros.html` offers these beside its own.
"""

from collections.abc import Callable
from functools import lru_cache

from markupsafe import Markup, escape

from report import formatting as units
from report.render.charts import width

_LONGEST_ON_ONE_LINE = 44
_remembered = lru_cache(maxsize=1024, typed=True)
Remembered = type(_remembered(str))


@_remembered
def text(value: object) -> Markup:
    shown = "" if value is None else escape(value)
    return Markup(f'<td class="prose">{shown}</td>' if _is_long(value) else f"<td>{shown}</td>")


def _is_long(value: object) -> bool:
    return len(str(value)) > _LONGEST_ON_ONE_LINE


def numeric(value: float | None, shown: str, absent: str = units.UNKNOWN) -> Markup:
    """The table sorts by `value`."""
    return _numeric(value, escape(absent if value is None else shown))


def _numeric(value: float | None, safe: str) -> Markup:
    if value is None:
        return Markup(f'<td class="n quiet">{safe}</td>')
    return Markup(f'<td class="{"n quiet" if value == 0 else "n"}" data-v="{+value}">{safe}</td>')


@_remembered
def number(value: float | None, decimals: int = 3) -> Markup:
    return _numeric(value, units.number_text(value, decimals))


def _worded_by(words: Callable[[float | None], str]) -> Callable[[float | None], Markup]:
    return _remembered(lambda value: _numeric(value, words(value)))


fixed = _worded_by(units.fixed_text)
size = _worded_by(units.bytes_text)
percent = _worded_by(units.percent_text)
duration = _worded_by(units.duration_text)


def bar(fraction: float) -> Markup:
    return Markup(
        '<svg width="40" height="8" aria-hidden="true"><rect class="track" width="40" height="8"/>'
        f'<rect class="solid" width="{width(fraction)}" height="8"/></svg>'
    )


@_remembered
def meter(fraction: float | None) -> Markup:
    if fraction is None:
        return numeric(None, "")
    style, shown = "n over" if fraction > 1 else "n", units.percent_text(fraction)
    return Markup(f'<td class="{style}" data-v="{fraction}">{shown}{bar(fraction)}</td>')

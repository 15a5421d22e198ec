"""The commonest table cells, which the templates use as filters: `{{ row.pod_count | number_cell }}`.

A page has some 30,000 cells, and a filter is several times faster than a macro. Rarer cells are macros in
`macros.html`. Text is escaped here; text that is formatted from a number needs no escaping.
"""

from functools import lru_cache

from markupsafe import Markup, escape

from report.formatting import (
    UNKNOWN,
    bytes_text,
    duration_text,
    fixed_text,
    hours_text,
    number_text,
    percent_text,
)
from report.render.charts import svg_percent

_MAX_UNWRAPPED_LENGTH = 44
# Most columns repeat a few values. The cache is typed because 1, 1.0 and True are written differently.
_cached = lru_cache(maxsize=1024, typed=True)


@_cached
def text_cell(value: object, shown: str | None = None) -> Markup:
    """Return a cell of text, which wraps if it is long. With `shown`, it is only sorted and found by `value`."""
    content = shown or ("" if value is None else value)
    style = ' class="prose"' if len(str(content)) > _MAX_UNWRAPPED_LENGTH else ""
    key = f' data-v="{escape(value)}"' if shown and shown != value else ""
    return Markup(f"<td{style}{key}>{escape(content)}</td>")


def numeric_cell(value: float | None, text: str, absent: str = UNKNOWN) -> Markup:
    """Return a cell that sorts by `value` and shows `text`, or `absent` if there is no value."""
    if value is None:
        return Markup(f'<td class="n quiet">{escape(absent)}</td>')
    classes = "n quiet" if value == 0 else "n"
    # The unary plus raises for text, which must not reach the attribute unescaped.
    return Markup(f'<td class="{classes}" data-v="{+value}">{escape(text)}</td>')


@_cached
def number_cell(value: float | None, decimals: int = 3) -> Markup:
    return numeric_cell(value, number_text(value, decimals))


@_cached
def fixed_cell(value: float | None) -> Markup:
    return numeric_cell(value, fixed_text(value))


@_cached
def hours_cell(value: float | None) -> Markup:
    return numeric_cell(value, hours_text(value))


@_cached
def bytes_cell(value: float | None) -> Markup:
    return numeric_cell(value, bytes_text(value))


@_cached
def percent_cell(fraction: float | None) -> Markup:
    return numeric_cell(fraction, percent_text(fraction))


def duration_cell(seconds: float | None) -> Markup:
    return numeric_cell(seconds, duration_text(seconds))


@_cached
def meter_cell(fraction: float | None) -> Markup:
    """Return a cell with a percentage and a bar, which is highlighted above 100%."""
    if fraction is None:
        return percent_cell(None)
    classes = "n over" if fraction > 1 else "n"
    return Markup(f'<td class="{classes}" data-v="{fraction}">{percent_text(fraction)}{bar(fraction)}</td>')


def bar(fraction: float) -> Markup:
    """Return a small horizontal bar that is filled to `fraction`."""
    return Markup(
        '<svg width="40" height="8" aria-hidden="true"><rect class="track" width="40" height="8"/>'
        f'<rect class="solid" width="{svg_percent(fraction)}" height="8"/></svg>'
    )


FILTERS = (
    text_cell,
    numeric_cell,
    number_cell,
    fixed_cell,
    hours_cell,
    bytes_cell,
    percent_cell,
    duration_cell,
    meter_cell,
    bar,
)

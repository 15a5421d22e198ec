"""The bar of links at the top of a page, and the names of its downloads.

The link function uses this module too, so it imports no library.
"""

import re

_BAR = re.compile(rb'(?s)(?<=<main>\n)(?:<nav class="site".*?</nav>\n)?')
_DOWNLOAD = re.compile(r'<a href="([\w-]+\.csv)" download>')
_PERIOD_FILE = re.compile(
    r"(?:teams/([\w.-]+)/)?(day|week|month|range)/([\w-]+)/(?:.*/)?([\w-]+)\.csv", re.ASCII
)


def replace_bar(page: bytes, bar: str = "") -> bytes:
    """Give a page another bar, or none, and leave every other byte as it is."""
    return _BAR.sub(lambda _: bar.encode(), page, count=1)


def remove_period_card(page: bytes, folder: str) -> bytes:
    """Remove the card by which a snapshot's page links to a period."""
    card = rf'(?s)<a class="card period" href="[./]+{re.escape(folder)}/index\.html">.*?</a>\n'
    return re.sub(card.encode(), b"", page)


def download_name(path: str) -> str:
    """Return the name under which a reader saves a file of the output, such as `usage_week_2026-03-02.csv`."""
    if not (parts := _PERIOD_FILE.fullmatch(path)):
        return path.rpartition("/")[2]
    team, kind, first_day, stem = parts.groups()
    return "_".join(filter(None, (stem, team, kind, first_day))) + ".csv"


def name_downloads(page: str, folder: str) -> str:
    """Give each download of the page in this folder its name."""
    return _DOWNLOAD.sub(
        lambda link: f'<a href="{link[1]}" download="{download_name(f"{folder}/{link[1]}")}">', page
    )

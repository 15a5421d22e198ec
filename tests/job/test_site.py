"""The index, the links between pages, and what changed. Times are minutes after noon on Monday 2 March."""

import html
import re
import shutil
from pathlib import Path

import pytest

from report.navigation import replace_bar
from tests.support.billing import machine, priced, team_pod
from tests.support.builders import minutes, namespace, stamp
from tests.support.command import config, csv_file, files_under, json_file
from tests.support.history import DAY
from tests.support.mail import WEEK_END, configure
from tests.support.pages import section, visible_text
from tests.support.published import out_of_step

pytestmark = pytest.mark.slow

ROOT = Path("reports")
WEEK = ROOT / "week/2026-03-02"
APRIL = 30 * DAY - 12 * 60


def cluster(*pods):
    return [namespace("kube-system"), machine(), team_pod("web", "shop"), *pods]


def links_of(page):
    targets = re.findall(r'<a [^>]*href="([^"#]+)"', page.read_text())
    return {(page.parent / html.unescape(target)).resolve() for target in targets}


def pages_from(page):
    root = ROOT.resolve()
    return {str(link.parent.relative_to(root)) for link in links_of(page) if link.suffix == ".html"}


def dead_links():
    return [
        (page, link) for page in ROOT.rglob("index.html") for link in links_of(page) if not link.is_file()
    ]


def test_a_final_page_gains_and_loses_links_without_a_revision(command, monkeypatch):
    configure(monkeypatch, periods="day,week")
    for minute in (WEEK_END - DAY, WEEK_END + 2 * DAY):
        assert command.run_at(minute, cluster()).status == 0
    before = files_under(WEEK)
    assert json_file(WEEK / "report.json")["final"]
    assert pages_from(WEEK / "index.html") == {".", "latest", "day/2026-03-08"}

    assert command.run_at(WEEK_END + 7 * DAY, cluster()).status == 0
    index = (ROOT / "index.json").stat().st_mtime_ns
    assert command.run_at(WEEK_END + 7 * DAY + 5, cluster()).status == 0
    assert (ROOT / "index.json").stat().st_mtime_ns == index
    assert "week/2026-03-09" in pages_from(WEEK / "index.html")
    assert pages_from(ROOT / "day/2026-03-09/index.html") == {
        *(".", "latest", "day/2026-03-08", "day/2026-03-10", "week/2026-03-09")
    }
    assert pages_from(ROOT / "index.html") >= {
        str(page.parent.relative_to(ROOT)) for page in ROOT.glob("*/*/index.html")
    }
    after = files_under(WEEK)
    assert {name for name in after if after[name] != before.get(name)} == {"index.html", "report.json"}
    assert replace_bar(after["index.html"]) == replace_bar(before["index.html"])
    assert (json_file(WEEK / "report.json")["revision"], out_of_step(files_under(ROOT)), dead_links()) == (
        0,
        [],
        [],
    )

    shutil.rmtree(ROOT / "day/2026-03-10")  # As a bucket's lifecycle rule does.
    command.run_at(WEEK_END + 7 * DAY + 10, cluster())
    assert "day/2026-03-11" in pages_from(ROOT / "day/2026-03-09/index.html")
    assert dead_links() == []

    to = stamp(minutes(WEEK_END + 2 * DAY))
    assert (
        command(
            "rewind",
            "--cluster",
            json_file("reports/latest/report.json")["snapshots"][0]["cluster"],
            "--to",
            to,
            "--yes",
        ).status
        == 0
    )
    assert "week/2026-03-09" not in pages_from(ROOT / "index.html")
    assert (out_of_step(files_under(ROOT)), dead_links()) == ([], [])


def test_a_page_whose_checksum_was_not_written_is_finished_by_the_next_run(command, monkeypatch):
    configure(monkeypatch, periods="week")
    for minute in (WEEK_END - DAY, WEEK_END + 2 * DAY):
        command.run_at(minute, cluster())
    manifest = (WEEK / "report.json").read_bytes()
    command.run_at(WEEK_END + 7 * DAY, cluster())
    (WEEK / "report.json").write_bytes(manifest)

    command.run_at(WEEK_END + 7 * DAY + 5, cluster())
    assert out_of_step(files_under(ROOT)) == []


@pytest.mark.parametrize(
    ("april_price", "change", "pool_row"),
    [(1, "+0.0%", "No pool changed."), (2, "+100.0%", "+720.00 0.00 +720.00")],
)
def test_months_are_compared_per_day(command, april_price, change, pool_row):
    [price] = priced(1)["prices"]
    prices = [price, price | {"hourly": april_price, "valid_from": "2026-04-01"}]
    settings = config(**priced(1) | {"prices": prices, "periods": ["month"], "interval": "400h"})
    for minute in (APRIL - 31 * DAY, APRIL, APRIL + 30 * DAY):
        objects = [namespace("kube-system"), machine()]
        assert command.run_at(minute, objects, *settings).status == 0

    page = (ROOT / "month/2026-04-01/index.html").read_text()
    assert f"Cost {change} vs the month before, per day" in visible_text(page)
    assert pool_row in visible_text(section(page, "changes"))
    assert f"{change} vs the month before" in visible_text((ROOT / "index.html").read_text())
    [line] = csv_file(ROOT / "month/2026-04-01/chargeback.csv")
    assert float(line["cost_change_fraction"]) == pytest.approx(april_price * 30 / 31 - 1)

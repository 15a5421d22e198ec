"""A finding's link names columns and cells that its table really has."""

import html
import json
import re

import pytest
from msgspec.structs import replace

from report.findings import period_findings
from report.notices import list_subjects
from tests.findings.test_period import week_with_runs
from tests.findings.test_snapshot import CASES
from tests.support.pages import render_files, run, snapshot_report

SNAPSHOTS = {code: objects for objects, code, _ in CASES.values() if code and code != "idle_gpus"}


def linked_rows(files, code):
    """Return the rows that the page's script would leave, with cells read as it reads them."""
    page = files["index.html"].decode()
    anchor, named = re.search(
        rf"(?s)data-code=\"{code}\".*?href=\"#([^\"]+)\" data-named='([^']+)'", page
    ).groups()
    named = json.loads(named)
    table = re.search(rf'(?s)id="{anchor}".*?</table>', page)[0]
    headings = re.findall(r"<th scope[^>]*>(.*?)</th>", table)
    rows = [
        dict(zip(headings, (html.unescape(key or text) for key, text in cells), strict=True))
        for row in re.findall(r"(?s)<tr>(<td.*?)</tr>", table)
        for cells in [re.findall(r'(?s)<td(?:[^>]*? data-v="([^"]*)")?[^>]*>(.*?)</td>', row)]
    ]
    return [row for row in rows if [row[name] for name in named["by"]] in named["subjects"]]


@pytest.mark.parametrize("code", SNAPSHOTS)
def test_a_finding_of_a_snapshot_has_its_rows(code):
    assert linked_rows(render_files(snapshot_report(SNAPSHOTS[code])), code)


def test_failed_runs_are_told_from_the_others_of_their_name():
    runs = [run("failover", 1, 9), run("failover", 20, 30, state="FAILED")]
    report = replace(week_with_runs(failed_count=1), runs=runs)
    files = render_files(replace(report, findings=period_findings(report, "test", None)))
    assert [row["State"] for row in linked_rows(files, "failing_runs")] == ["FAILED"]


def test_a_finding_names_all_of_its_subjects_or_none():
    names = [(str(number),) for number in range(101)]
    assert (list_subjects(names[:100]), list_subjects(names)) == (tuple(names[:100]), ())

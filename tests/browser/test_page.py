import pytest
from msgspec.structs import replace

from report.findings import period_findings
from report.notices import Notice
from report.render.html import render_latest_page
from report.tables.period import Hours, SparkApplicationRow
from report.tables.runs import RunAccount
from report.tables.trends import QuotaPeak, RecentHistory, RunSpan
from tests.support.builders import node
from tests.support.command import rows_of
from tests.support.pages import (
    END,
    HOSTILE,
    START,
    busy_objects,
    huge_snapshot,
    pool,
    priced_week,
    render_files,
    run,
    snapshot_report,
    trend,
    workload,
)

# As text, 1,000.00 would come before 200.00, and team-10 before team-2.
COSTS = {f"team-{number}": 100.0 * number for number in range(1, 21)} | {"unknown-price": None}
WEEK = render_files(priced_week(COSTS, runs=[run("etl", 1, 9), run("etl", 20, 30, state="FAILED")]))

# The lowest contrast of any text against what is behind it, as WCAG defines it.
LOWEST_CONTRAST = """() => {
  const parts = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const light = (colour) => parts(colour).slice(0, 3).map((value) => value / 255)
    .map((value) => value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4)
    .reduce((sum, value, index) => sum + value * [0.2126, 0.7152, 0.0722][index], 0.05);
  const behind = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return parts(colour)[3] === 0 ? behind(element.parentElement) : colour;
  };
  const hasText = (element) => [...element.childNodes].some((child) => child.nodeType === 3 && child.data.trim());
  return Math.min(...[...document.querySelectorAll("main *")].filter(hasText).map((element) => {
    const ratio = light(getComputedStyle(element).color) / light(behind(element));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


def names(page, section="workloads"):
    return page.locator(f"#{section} tbody tr:visible td:first-child").all_text_contents()


def hostile_snapshot():
    snapshot = snapshot_report(
        busy_objects(HOSTILE), cluster=HOSTILE, notices=[Notice("missing", "forbidden", HOSTILE)]
    )
    span = RunSpan(
        namespace=HOSTILE, workload=HOSTILE, name=HOSTILE, state=HOSTILE, started_at=START, ended_at=END
    )
    return render_files(snapshot, recent=RecentHistory(trend=trend(gaps=[(150, 160)]), runs=[span]))


def hostile_week():
    report = priced_week(
        {HOSTILE: 5},
        runs=[run(HOSTILE, 1, 50, state=HOSTILE, team=HOSTILE)],
        nodes=[pool(HOSTILE, gpu_hours=10)],
        cost_rules=[HOSTILE],
        trends=[trend(quota_peaks={HOSTILE: QuotaPeak(resource=HOSTILE, fraction=1)})],
    )
    return render_files(
        replace(report, findings=period_findings(report, "test", snapshot_report(busy_objects(HOSTILE))))
    )


def test_columns_sort_by_value_with_unknown_last_either_way(visit):
    page = visit(WEEK)
    table = page.locator("#workloads")
    table.get_by_role("button", name="Show all 21").click()
    by_number = list(COSTS)[:-1]
    table.get_by_role("button", name="Cost, EUR").click()
    assert names(page) == [*reversed(by_number), "unknown-price"]
    table.get_by_role("button", name="Cost, EUR").click()
    assert names(page) == [*by_number, "unknown-price"]
    table.get_by_role("button", name="Core-hours").click()
    assert names(page)[0] == "unknown-price"
    table.get_by_role("button", name="Workload").click()
    assert names(page) == list(COSTS)
    assert table.locator("th[aria-sort=ascending]").all_text_contents() == ["Workload"]


def test_a_filter_finds_folded_rows_and_shows_their_subtotal(visit):
    page = visit(WEEK)
    teams = page.locator("#teams")
    assert len(names(page, "teams")) == 12
    assert "team-2" not in names(page, "teams")
    teams.get_by_role("searchbox").fill("00.00 TEAM-2")
    assert names(page, "teams") == ["team-20", "team-2"]
    assert teams.get_by_role("status").inner_text() == "2 of 22 rows match."
    assert teams.locator("tfoot tr:visible td").all_text_contents()[:2] == ["Subtotal", "2,200.00"]
    assert len(names(page)) == 12
    teams.get_by_role("searchbox").fill("")
    assert teams.locator("tfoot tr:visible td").first.text_content() == "Total"


def test_a_table_works_by_keyboard_alone(visit):
    page = visit(WEEK)
    page.get_by_role("link", name="Workloads").press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.type("team-1")
    for key in ("Tab", "Tab", "Tab", "Enter"):  # The CSV, the scrolling box, the first heading.
        page.keyboard.press(key)
    assert names(page)[:3] == ["team-1", "team-10", "team-11"]
    assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"


@pytest.mark.parametrize(
    ("build_files", "csv", "saved_as", "column"),
    [
        (hostile_snapshot, "nodes.csv", "nodes.csv", "node"),
        (hostile_week, "chargeback.csv", "chargeback_week_2026-03-02.csv", "team"),
    ],
)
def test_hostile_names_stay_text_in_the_page_and_its_download(visit, build_files, csv, saved_as, column):
    files = build_files()
    page = visit(files)
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    assert HOSTILE in page.locator("#nodes td").all_text_contents()
    assert HOSTILE in page.locator("#findings").text_content()
    with page.expect_download() as started:
        page.get_by_role("link", name=csv).click()
    content = started.value.path().read_bytes()
    assert (started.value.suggested_filename, content) == (saved_as, files[csv])
    assert f"'{HOSTILE}" in [row[column] for row in rows_of(content.decode())]


def test_the_policy_stops_markup_that_slips_through(browser):
    smuggled = b'<script>document.title = "ran"</script><p id="smuggled" style="display: none">x</p></main>'
    with browser.new_context() as context:
        page = context.new_page()
        page.set_content(WEEK["index.html"].replace(b"</main>", smuggled).decode())
        assert page.title() != "ran"
        assert page.locator("#smuggled").is_visible()
        assert page.get_by_role("searchbox").count() > 0


def test_without_javascript_every_row_shows_and_no_dead_control(visit):
    page = visit(WEEK, java_script_enabled=False)
    assert sorted(names(page)) == sorted(COSTS)
    assert page.locator("input, button").count() == 0
    assert page.locator("#trends figure").is_visible()


@pytest.mark.parametrize("build_files", [hostile_snapshot, hostile_week])
def test_a_phone_needs_no_sideways_scrolling_of_the_page(visit, build_files):
    page = visit(build_files(), viewport={"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_both_colour_schemes_are_legible(visit):
    page, backgrounds = visit(hostile_snapshot()), set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert page.evaluate(LOWEST_CONTRAST) >= 4.5
    assert len(backgrounds) == 2


def test_print_is_on_white_with_every_column_and_says_what_is_folded(visit):
    page = visit(WEEK, color_scheme="dark", viewport={"width": 1045, "height": 720})  # A4 on its side.
    page.emulate_media(media="print")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
    assert page.evaluate("document.documentElement.scrollWidth") == 1045
    assert page.locator("nav:visible, input:visible").count() == 0
    assert page.locator("#teams").get_by_text("Showing 12 of 22.").is_visible()


def test_the_largest_cluster_still_filters(visit):
    snapshot, recent = huge_snapshot()
    page = visit({"index.html": render_latest_page(snapshot, [], [], recent).encode()})
    page.locator('[aria-label="Filter: Nodes"]').fill("not ready")
    assert page.locator('table[aria-label="Nodes"] tbody tr:not([hidden])').count() == 6


def test_an_application_opens_to_its_accounts_without_moving_the_columns(visit):
    head = {"period_start": START, "period_end": END, "final": True, "cluster": "test", "team": "data"}
    accounts = [RunAccount(HOSTILE, ["3 executors were OOM-killed."] * 20)]
    row = SparkApplicationRow(
        **head, namespace="etl", workload="orders", hours=Hours(), run_count=2, accounts=accounts
    )
    page = visit(render_files(priced_week(COSTS, applications=[row])))
    account, namespace = page.locator("#spark dd"), page.locator("#spark td", has_text="etl")
    left_edge = namespace.bounding_box()["x"]
    assert not account.is_visible()

    page.locator("#spark summary").click()

    assert account.is_visible()
    assert page.locator("#spark dt").text_content() == HOSTILE
    assert namespace.bounding_box()["x"] == left_edge


def test_a_ranking_chooses_a_team_which_survives_back(visit):
    page = visit(WEEK)
    page.locator(".ranking").get_by_role("link", name="team-20").click()
    assert names(page, "teams") == ["team-20"]
    assert page.get_by_role("combobox", name="Team").input_value() == "team-20"

    page.locator(".ranking").get_by_role("link", name="16 other teams").click()
    assert len(names(page, "teams")) == 22
    page.go_back()
    page.reload()
    assert names(page, "teams") == ["team-20"]


def test_choosing_a_team_leaves_the_namespaces_in_which_it_works(visit):
    rows = [
        replace(workload(name, 10, team=team), namespace=namespace)
        for name, namespace, team in (
            ("a", "shop", "web"),
            ("b", "shop", "ml, risk"),
            ("c", "search", "web"),
            ("d", "etl", "data"),
        )
    ]
    report = priced_week({"web": 2, "ml, risk": 1, "data": 1})
    namespaces = [replace(report.namespaces[0], namespace=name) for name in ("etl", "search", "shop")]
    page = visit(render_files(replace(report, workloads=rows, namespaces=namespaces)))
    for team, expected, is_own in (
        ("data", ["etl"], True),
        ("web", ["search", "shop"], False),
        ("ml, risk", ["shop"], False),
    ):
        page.get_by_role("combobox", name="Team").select_option(team)
        assert sorted(names(page, "namespaces")) == expected
        assert page.locator("#namespaces .subtotal").count() == is_own
        assert ("several teams" in page.locator("#namespaces .status").inner_text()) != is_own


def test_a_finding_leads_to_exactly_its_rows(visit):
    rows = [
        workload("web", 100, cpu_efficiency=0.1),
        replace(workload("web", 100, cpu_efficiency=0.9), namespace="other"),
        workload("web-cache", 100, cpu_efficiency=0.9),
        workload(HOSTILE, 50, cpu_efficiency=0.2),
        workload("third", 10, cpu_efficiency=0.25),
    ]
    report = replace(priced_week({}), workloads=rows)
    files = render_files(replace(report, findings=period_findings(report, "test", None)))
    assert b"subjects" not in files["report.json"]
    page = visit(files)
    page.get_by_role("link", name="See the rows").click()
    page.reload()
    assert names(page) == ["web", HOSTILE, "third"]
    assert page.locator("#workloads .status").inner_text() == "3 of 5 rows match the finding."
    page.get_by_role("button", name="Show the other rows").click()
    assert len(names(page)) == 5


def test_a_phone_has_the_total_its_change_and_the_top_teams_on_its_first_screen(visit):
    page = visit(WEEK, viewport={"width": 375, "height": 667})
    for part in (page.locator("#total .aside"), page.locator(".ranking").get_by_text("team-16")):
        assert part.bounding_box()["y"] + part.bounding_box()["height"] < 667
    assert page.locator("#workloads th").all_text_contents()[:2] == ["Workload", "Cost, EUR"]
    page.locator("#workloads .scroll").evaluate("box => box.scrollLeft = 300")
    assert page.locator("#workloads td").first.bounding_box()["x"] > 0


def test_a_tile_leads_to_its_node_by_tap_and_by_keyboard(visit):
    page = visit(render_files(snapshot_report([node("a"), node("b")])), has_touch=True)
    page.locator(".tiles .tile").first.tap()
    assert page.locator(".readout").text_content().startswith("a: CPU 0%")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    assert page.get_by_role("searchbox", name="Filter: Nodes").input_value() == "b"

"""Sealing after a long outage, a list of nodes that fails, and a retired cluster that returns."""

import time
from pathlib import Path

import pytest

from report.history.db import open_database
from report.history.write import retire_cluster
from report.job import run_job
from report.notices import Notice
from report.settings.load import load_settings
from tests.support.builders import minutes, namespace, node, pod
from tests.support.history import DAY, History
from tests.support.hooks import before_sql

pytestmark = pytest.mark.slow

FORBIDDEN = Notice("missing", "forbidden", "Nodes could not be listed.")
MIDNIGHT = 12 * 60
SERVICE = pod("service", requests={"cpu": "1"}, started=minutes(-DAY))
PRICED_NODE = node(labels={"node.kubernetes.io/instance-type": "m"})
PRICES = {"currency": "USD", "prices": [{"instance_type": "m", "hourly": 1}]}
WEEK = (-MIDNIGHT, 7 * DAY - MIDNIGHT)


@pytest.fixture
def on_sqlite(tmp_path):
    url = str(tmp_path / "census.db")
    with open_database(url, create=True) as database:
        history = History(database, url)
        history.nodes, history.settings = [PRICED_NODE], PRICES | {"interval": "24h"}
        yield history


class Killed(BaseException):
    pass


@pytest.mark.slow
@pytest.mark.parametrize("in_s3", [False, True], ids=["file", "s3"])
def test_runs_that_are_cut_short_catch_up_between_them(command, request, in_s3):
    url = f"s3://{request.getfixturevalue('s3').bucket}/census.db" if in_s3 else "census.db"
    dump = command.dump([namespace("kube-system"), node(), SERVICE])

    def run(minute, **options):
        settings = {"database": url, "from_file": dump, "complete": True, "at": minutes(minute)}
        run_job(load_settings(settings), "snapshot", **options)
        return final_days()

    def final_days():
        with open_database(url, create=False) as database:
            return History(database, url).rows("SELECT COUNT(*) FROM daily_nodes WHERE final")[0][0]

    def slow_then_killed(*_):
        sealed.append(1)
        if len(sealed) == 1:
            time.sleep(2)  # The first day takes all the time of the snapshot's transaction.
        elif in_s3:
            raise Killed

    sealed = []
    run(0)
    with before_sql("INSERT INTO census_daily_nodes", slow_then_killed):
        if in_s3:
            with pytest.raises(Killed):
                run(10 * DAY)
        else:
            run(10 * DAY, deadline=time.monotonic())
    assert final_days() == 1
    assert run(10 * DAY) == 8


@pytest.mark.parametrize("first_read_day", [0, 1], ids=["after a good day", "from the start"])
def test_days_in_which_nodes_cannot_be_read_get_the_nodes_cost(on_sqlite, first_read_day):
    on_sqlite.nodes[0] = PRICED_NODE | {
        "metadata": PRICED_NODE["metadata"] | {"creationTimestamp": "2026-01-01T00:00:00Z"}
    }
    for day in range(10):
        is_read = day >= 6 or day == first_read_day == 0
        inventory = {} if is_read else {"unread": ["nodes"], "notices": [FORBIDDEN]}
        on_sqlite.snapshot(day * DAY - MIDNIGHT, SERVICE, **inventory)

    week = on_sqlite.usage(*WEEK)
    assert (week.final, week.cost.total_cost) == (True, 168)


def test_a_node_that_went_while_nodes_could_not_be_read_counts_for_as_long_as_it_had_pods(on_sqlite):
    on_sqlite.snapshot(-MIDNIGHT, SERVICE)
    on_sqlite.snapshot_series(DAY - MIDNIGHT, 5 * DAY - MIDNIGHT, SERVICE, step=DAY, unread=["nodes"])
    on_sqlite.snapshot(10 * DAY, nodes=[])

    assert on_sqlite.usage(*WEEK).cost.total_cost == 5 * 24


def test_days_do_not_wait_for_ever_for_nodes(history):
    history.nodes, history.settings = [PRICED_NODE], PRICES
    history.snapshot(-MIDNIGHT, SERVICE)
    history.snapshot(10 * DAY, SERVICE, unread=["nodes"])
    week = history.usage(*WEEK)
    assert (week.final, week.cost.total_cost) == (False, 168)

    history.snapshot(32 * DAY, SERVICE, unread=["nodes"])
    history.snapshot(32 * DAY + 5, SERVICE, unread=["nodes"])
    week = history.usage(*WEEK)
    assert (week.final, week.cost.total_cost) == (True, 168)


def test_a_retired_cluster_that_returns_changes_nothing_final(history):
    history.nodes = [PRICED_NODE]
    history.settings = PRICES | {"fixed_costs": [{"hourly": 0.5}], "keep_lifetimes_days": 1}
    rows = "SELECT cluster, day, team, total_cost FROM daily_chargeback WHERE day < '2026-03-16' ORDER BY 1, 2, 3"

    def final_figures():
        weeks = [history.usage(start - MIDNIGHT, start + 7 * DAY - MIDNIGHT) for start in (0, 7 * DAY)]
        return history.rows(rows), [(week.final, week.teams, week.coverage.clusters) for week in weeks]

    for cluster in ("gone", "stays"):
        history.snapshot_series(0, DAY, SERVICE, step=DAY, cluster=cluster)
    history.database.write_transaction(lambda connection: retire_cluster(connection, "gone"))
    history.snapshot_series(16 * DAY, 16 * DAY + 5, SERVICE, cluster="stays")
    before = final_figures()
    history.snapshot(16 * DAY + 10, SERVICE, cluster="gone")
    assert final_figures() == before
    assert [final for final, _, _ in before[1]] == [True, True]

    history.snapshot(17 * DAY, cluster="gone")
    history.snapshot(21 * DAY, cluster="gone")
    assert final_figures() == before
    month = history.usage(-MIDNIGHT, 20 * DAY - MIDNIGHT, cluster="gone")
    assert month.totals.cpu_core_hours == pytest.approx(24 + 60 + 10 / 60)


@pytest.mark.slow
def test_a_shorter_retention_shrinks_the_file_and_forgets_old_names(on_sqlite):
    for day in range(6):
        names = (f"job-{day}-{number}-{'x' * 40}" for number in range(400))
        pods = (pod(name, namespace=f"day-{day}", requests={"cpu": f"{day + 1}m"}) for name in names)
        on_sqlite.snapshot(day * DAY, *pods)
    on_sqlite.snapshot(12 * DAY, SERVICE)
    size = Path(on_sqlite.url).stat().st_size

    on_sqlite.settings |= {f"keep_{what}_days": 1 for what in ("samples", "hourly", "lifetimes", "daily")}
    on_sqlite.snapshot(12 * DAY + 60, SERVICE)

    assert Path(on_sqlite.url).stat().st_size < size / 2
    assert on_sqlite.rows("SELECT workload FROM census_owners") == [("service",)]
    assert on_sqlite.rows("SELECT COUNT(*) FROM census_sizes") == [(1,)]
    assert on_sqlite.rows("SELECT namespace FROM census_namespaces WHERE namespace LIKE 'day-%'") == []

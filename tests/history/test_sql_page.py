"""docs/sql.md is true on both databases. Times are minutes after noon on 2 March."""

import re
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import inspect

from report.history.db import open_database
from tests.support.builders import node, pod, quota
from tests.support.history import DAY, History
from tests.support.spark import application, driver

PAGE = (Path(__file__).parents[2] / "docs/sql.md").read_text()
QUESTIONS = re.findall(r"([^\n]+)\n\n```sql\n(.*?)```", PAGE, re.S)
HOURS = 13  # From the first snapshot to the last.
ANSWERS = [
    [("test", "default", 3 * HOURS, 0), ("test", "spark", 0.25, 1408 / 1024 * 0.15)],
    [("test", "node-b", 0, 0)],
    [("spark", "etl", "s1", 0.25, 0.25)],
    [("spark", "etl", 1, 0.25)],
    [("2026-03-02", "cores", 10, 4), ("2026-03-03", "cores", 20, 4)],
    [("(idle)", "EUR", 5 * HOURS - 0.25), ("unowned", "EUR", 0.25), ("vision", "EUR", 3 * HOURS)],
    [("spark", 0.8), ("default", 0)],
    [("vision", "train", HOURS)],
    [("spot", HOURS), ("unknown", HOURS)],
    [("default", "train", 3)],
    [("test", "2026-03-02T12:05:00Z", 8)],
    [
        ("2026-03-02T12:00:00Z", "default", 3),
        ("2026-03-02T12:00:00Z", "kube-system", 0),
        ("2026-03-02T12:00:00Z", "spark", 0),
    ],
]


def fill(history):
    history.settings = {"currency": "EUR", "rates": {"core_hour": 1, "gib_hour": 0, "gpu_hour": 0}}
    nodes = [
        node(allocatable={"cpu": "4", "memory": "16Gi", "nvidia.com/gpu": "1"}),
        node("node-b", labels={"karpenter.sh/capacity-type": "spot"}),
    ]
    train = pod(
        "train", requests={"cpu": "3", "nvidia.com/gpu": "1"}, metadata={"labels": {"team": "vision"}}
    )
    failed = application(submitted=1, ended=4, state="FAILED", states={1: "FAILED", 2: "FAILED"})
    small, large = (
        quota("cores", namespace="spark", hard={"cpu": hard}, used={"cpu": "4"}) for hard in ("10", "20")
    )
    waiting = pod("waiting", node=None, requests={"cpu": "8"})
    history.snapshot(0, train, small, nodes=nodes)
    history.snapshot(5, train, small, failed, driver(started=1, finished=4), waiting, nodes=nodes)
    history.snapshot(HOURS * DAY // 24, train, large, nodes=nodes)


def test_each_question_gets_its_answer(history):
    fill(history)

    for (question, sql), answer in zip(QUESTIONS, ANSWERS, strict=True):
        rows = history.rows(sql.replace("$__timeFilter(hour)", "hour >= '2026-03-02T00:00:00Z'"))
        assert rows == [pytest.approx(row) for row in answer], question


def test_every_view_has_the_columns_that_the_page_lists(history):
    def names(cell, groups):
        listed = {name for code in re.findall("`(.*?)`", cell) for name in code.split(", ")}
        return listed.union(*(groups[group] for group in re.findall(r"\b[A-Z]{4,}\b", cell)))

    groups = {name: names(cell, {}) for name, cell in re.findall(r"^\| ([A-Z]+) \| (.*) \|$", PAGE, re.M)}
    documented = {
        view: {"cluster", *names(cell, groups)}
        for view, cell in re.findall(r"^\| `(\w+)` \| .* \| (.*) \|$", PAGE, re.M)
    }
    with history.database.read_transaction() as connection:
        public = [name for name in inspect(connection).get_view_names() if not name.startswith("census_")]
        columns = {
            view: set(connection.exec_driver_sql(f"SELECT * FROM {view} LIMIT 0").keys()) for view in public
        }

    assert columns == documented


def test_the_analysts_role_reads_and_cannot_write(postgres_url):
    with open_database(postgres_url, create=True) as database:
        fill(History(database, postgres_url))
    with psycopg.connect(postgres_url) as admin:
        admin.execute(re.search(r"```postgresql\n(.*?)```", PAGE, re.S)[1])
        admin.execute("CREATE ROLE analyst LOGIN; GRANT census_reader TO analyst")
    url = postgres_url.replace("census@", "analyst@")

    with open_database(url, create=False) as database:
        assert History(database, url).rows(QUESTIONS[0][1])[0] == ANSWERS[0][0]
    with psycopg.connect(url) as analyst, pytest.raises(psycopg.errors.InsufficientPrivilege):
        analyst.execute("DELETE FROM census_snapshots")

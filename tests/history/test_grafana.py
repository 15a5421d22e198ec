"""The dashboard's queries run on PostgreSQL, with their macros and variables expanded as Grafana does."""

import json
import re
from pathlib import Path

import psycopg
import pytest

from report.history.db import open_database
from tests.history.test_sql_page import HOURS, fill
from tests.support.history import History

DASHBOARD = json.loads((Path(__file__).parents[2] / "deploy/grafana/dashboard.json").read_text())
TIME_FILTER = r"\1 BETWEEN '2026-03-01T00:00:00Z' AND '2026-03-09T00:00:00Z'"


def ask(connection, sql, variables):
    sql = re.sub(r"\$__timeFilter\((\w+)\)", TIME_FILTER, sql)
    for name, values in variables.items():
        sql = sql.replace(f"${{{name}:sqlstring}}", ",".join(f"'{value}'" for value in values))
    return connection.execute(sql).fetchall()


def answers(connection, variables):
    return {
        panel["title"]: ask(connection, panel["targets"][0]["rawSql"], variables)
        for panel in DASHBOARD["panels"]
    }


@pytest.mark.slow
def test_every_panel_answers_for_all_teams_and_for_one(postgres_url):
    with open_database(postgres_url, create=True) as database:
        fill(History(database, postgres_url))
    with psycopg.connect(postgres_url) as connection:
        everything = {
            variable["name"]: [value for (value,) in ask(connection, variable["query"], {})]
            for variable in DASHBOARD["templating"]["list"]
            if variable["type"] == "query"
        }
        of_all, of_one = (
            answers(connection, everything),
            answers(connection, everything | {"team": ["vision"]}),
        )

    assert of_all["Cost"] == [("EUR", pytest.approx(8 * HOURS))]
    assert of_one["Cost"] == [("EUR", pytest.approx(3 * HOURS))]
    assert sum(cost for *_, cost in of_all["Cost by team"]) == pytest.approx(8 * HOURS)
    assert sum(cost for *_, cost in of_all["Cost by pool"]) == pytest.approx(8 * HOURS)
    assert [row[:3] for row in of_one["Dearest workloads"]] == [("train", "default", "vision")]
    assert [title for title, rows in of_all.items() if not rows] == []

"""A history that format 0001 wrote is upgraded where it lies: in a file, in S3 or in PostgreSQL."""

import gzip
import json
from contextlib import closing
from pathlib import Path

import pytest
from alembic.command import upgrade
from alembic.config import Config
from sqlalchemy import MetaData, create_engine, make_url, select, text

from report.history import migrations
from report.history.db import connect, open_database, parse_location
from tests.history.formats.make import FOLDER, LAST_MINUTE, SERVICE
from tests.history.formats.test_formats import in_order
from tests.support.billing import priced
from tests.support.history import DAY, History

pytestmark = pytest.mark.slow

RELEASED_FILE = (FOLDER / "0001.db.gz").read_bytes()
USERS_VIEW = (
    "CREATE VIEW team_totals AS SELECT team, SUM(total_cost) AS cost FROM daily_chargeback GROUP BY team"
)


@pytest.fixture
def in_a_file(tmp_path):
    path = tmp_path / "released.db"
    path.write_bytes(gzip.decompress(RELEASED_FILE))
    return str(path)


@pytest.fixture
def in_s3(s3):
    s3.client.put_object(Bucket=s3.bucket, Key="census.db", Body=RELEASED_FILE)
    return f"s3://{s3.bucket}/census.db"


@pytest.fixture
def in_postgresql(postgres_url, in_a_file):
    """The released migration makes the tables, and they get the released views and the rows of the file."""

    def fill(writer):
        config = Config(attributes={"connection": writer})
        config.set_main_option("script_location", str(Path(migrations.__file__).parent))
        upgrade(config, "0001")
        views = gzip.decompress((FOLDER / "released_views_0001.sql.gz").read_bytes()).decode()
        writer.exec_driver_sql(views + USERS_VIEW, execution_options={"no_parameters": True})
        tables = MetaData()
        tables.reflect(writer, only=lambda name, _: name.startswith("census_"))
        source = create_engine(f"sqlite:///{in_a_file}")
        with source.connect() as reader:
            for table in tables.sorted_tables:
                if rows := [dict(row) for row in reader.execute(select(table)).mappings()]:
                    writer.execute(table.insert(), rows)
                if "id" in table.c:
                    sequence = f"pg_get_serial_sequence('{table.name}', 'id')"
                    writer.execute(text(f"SELECT setval({sequence}, MAX(id)) FROM {table.name}"))
        source.dispose()

    with closing(connect(parse_location(postgres_url), create=True, query_timeout_seconds=None)) as database:
        database.write_transaction(fill)
    return postgres_url


def stored_format(url, request):
    if url.startswith("s3://"):
        s3 = request.getfixturevalue("s3")
        content = s3.client.get_object(Bucket=s3.bucket, Key="census.db")["Body"].read()
        Path(url := "downloaded.db").write_bytes(gzip.decompress(content))
    database = connect(parse_location(url), create=False, query_timeout_seconds=None)
    with closing(database), database.read_transaction() as connection:
        return migrations.stored_revision(connection)


@pytest.mark.parametrize("place", ["in_a_file", "in_s3", "in_postgresql"])
def test_an_upgraded_history_shows_what_it_showed_and_carries_on(place, request):
    url = request.getfixturevalue(place)
    released = json.loads((FOLDER / "0001.json").read_text())
    with open_database(url, create=False) as database:
        history = History(database, url)
        for view, rows in released.items():
            actual = in_order(history.rows(f"SELECT {', '.join(rows[0])} FROM {view}"))
            assert actual == [pytest.approx(row) for row in in_order(tuple(row.values()) for row in rows)], (
                view
            )
        if place == "in_postgresql":
            total = sum(row["total_cost"] for row in released["daily_chargeback"])
            assert history.rows("SELECT SUM(cost) FROM team_totals") == [(pytest.approx(total),)]
        assert not history.snapshot(LAST_MINUTE).is_new
        assert history.snapshot(LAST_MINUTE).report.totals.pod_count == 2
        history.snapshot(LAST_MINUTE + 3 * DAY, SERVICE)

    with open_database(url, create=False) as database:
        history = History(database, url)
        assert history.rows("SELECT version_num FROM alembic_version") == [(migrations.REVISIONS[-1],)]
        assert history.core_minutes("workload = 'web'") == (LAST_MINUTE + 3 * DAY, 0)
        assert history.usage(0, 3 * DAY).final


@pytest.mark.parametrize("place", ["in_a_file", "in_s3", "in_postgresql"])
def test_a_command_that_stores_nothing_leaves_the_format_to_the_job(place, request, command):
    """The job may still run the earlier release, which would reject the new format."""
    url = request.getfixturevalue(place)
    options = ("--database", url)
    Path("trial.yaml").write_text(json.dumps(priced(7)))

    assert command("query", "SELECT cost_basis FROM daily_costs", *options).status == 0
    assert command("render", "--period", "day", "--dry-run", "--config", "trial.yaml", *options).status == 0
    assert stored_format(url, request) == "0001"
    assert command("render", "--period", "day", "--config", "trial.yaml", *options).status == 0
    assert stored_format(url, request) == migrations.REVISIONS[-1]


def test_a_user_who_may_not_write_can_query_the_earlier_views(in_postgresql, command):
    url = make_url(in_postgresql).update_query_dict({"options": "-c default_transaction_read_only=on"})
    result = command("query", "SELECT * FROM daily_costs", "--database", url.render_as_string(False))

    assert (result.status, "earlier format" in result.messages("warning")[0]) == (0, True)


def test_the_default_retention_waits_until_the_job_has_had_time_to_store_its_own(in_a_file):
    def samples_after(day):
        history.snapshot(LAST_MINUTE + day * DAY, SERVICE)
        return history.rows("SELECT COUNT(DISTINCT snapshot_id) FROM census_node_samples")[0][0]

    with open_database(in_a_file, create=False) as database:
        history = History(database, in_a_file)
        stored = samples_after(0)
        assert stored > 0
        assert [samples_after(day) for day in (100, 102, 103)] == [stored + 1, stored + 2, 3]

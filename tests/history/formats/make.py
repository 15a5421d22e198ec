"""Write a small database of the current format, and what its views show: `python -m tests.history.formats.make`.

Run it once for a new format. The files of a released format never change.
"""

import gzip
import json
import tempfile
from pathlib import Path

from sqlalchemy import inspect

from report.history.db import open_database
from report.history.migrations import REVISIONS
from tests.support.billing import pod_metrics
from tests.support.builders import minutes, node, node_pool, pod, quota
from tests.support.history import DAY, History
from tests.support.outcomes import crashing
from tests.support.spark import application, driver
from tests.support.volumes import claim, disk

FOLDER = Path(__file__).parent
LAST_MINUTE = 3 * DAY + 5
SERVICE = pod("web", requests={"cpu": "1", "memory": "2Gi"}, metadata={"labels": {"team": "shop"}})
SETTINGS_OF_0001 = {
    "time_zone": "Europe/Berlin",
    "currency": "EUR",
    "rates": {"core_hour": 0.03, "gib_hour": 0.004},
    "team_aliases": [{"alias": "shop", "team": "storefront"}],
}
SETTINGS = SETTINGS_OF_0001 | {
    "team_overrides": [{"namespace": "spa*", "team": "data"}],
    "storage_prices": {"gib_month": 0.08},
    "invoices": [{"month": "2026-03", "nodes": 30, "items": [{"name": "Support", "amount": 10}]}],
}


def fill(history):
    history.settings = SETTINGS
    long_lived = [
        SERVICE,
        pod_metrics("web", ("250m", "1Gi")),
        quota("cores", hard={"cpu": "8"}, used={"cpu": "1"}),
        claim("data"),
        disk("data"),
        node_pool(limits={"cpu": "100"}, used={"cpu": "4"}),
    ]
    running = [application("nightly", run="s2", submitted=0), driver("nightly", run="s2", started=0)]
    history.snapshot(0, *long_lived, *running, pod_metrics("nightly-driver", ("1", "1Gi"), namespace="spark"))
    finished = [application(submitted=1, ended=4), driver(started=1, finished=4)]
    history.snapshot(
        5, *long_lived, *finished, crashing(1, at=3, started=1, reason="OOMKilled", name="leaky")
    )
    history.snapshot(LAST_MINUTE - 5, *long_lived, nodes=[node(), node("node-b")])
    history.snapshot(
        LAST_MINUTE, *long_lived, pod("job", requests={"cpu": "2"}, started=minutes(LAST_MINUTE - 3))
    )


def main():
    database_file = FOLDER / f"{REVISIONS[-1]}.db.gz"
    if database_file.exists():
        raise SystemExit(
            f"{database_file.name} exists already and must not change. Write the new migration first."
        )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "census.db")
        with open_database(str(path), create=True) as database:
            history = History(database, str(path))
            fill(history)
            with database.read_transaction() as connection:
                views = [
                    name for name in inspect(connection).get_view_names() if not name.startswith("census_")
                ]
            contents = {view: history.query(f"SELECT * FROM {view}") for view in views}
        database_file.write_bytes(gzip.compress(path.read_bytes(), mtime=0))
    lines = (f"{json.dumps(view)}: {json.dumps(rows)}" for view, rows in contents.items())
    (FOLDER / f"{REVISIONS[-1]}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()

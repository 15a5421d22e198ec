"""A history that a test feeds with snapshots and reads through the public views."""

from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

from report.accounting.periods import Period, as_seconds
from report.history.read.query import run_query
from report.pipeline.plan import store_options
from report.pipeline.publish import load_period_report
from report.pipeline.store import Upkeep, store_census
from report.render.formats import format_cell
from report.replay.fold import fold_changes
from report.settings import Settings
from tests.support.builders import minutes, namespace, node
from tests.support.inventories import census_of

DAY = 24 * 60  # In minutes, like every time here.


class History:
    def __init__(self, database, url):
        self.database, self.url = database, url
        self.settings = {}
        self.nodes = [node()]

    def snapshot(
        self, minute, *objects, cluster="test", uid=None, nodes=None, slot=None, batches=None, **inventory
    ):
        """As `run` stores it, with one node and kube-system unless `nodes` and `uid` say otherwise."""
        settings = Settings(cluster=cluster, **self.settings)
        base = [
            namespace("kube-system", uid=uid or f"uid-of-{cluster}"),
            *(self.nodes if nodes is None else nodes),
        ]
        census = census_of([*base, *objects], cluster=cluster or "context", at=minutes(minute), **inventory)
        if batches is not None:
            replay = fold_changes(
                census, batches, options=settings.census_options, interval=settings.interval_seconds
            )
            census = replace(census, replay=replay)
        upkeep = Upkeep(published=(), periods=(), mail=None)
        result = store_census(self.database, census, store_options(settings), upkeep, slot=slot)
        [stored] = result.snapshots.values()
        return SimpleNamespace(
            cluster=stored.cluster,
            is_new=stored.is_new,
            report=result.report,
            result=result,
            replay=census.replay,
        )

    def snapshot_series(self, first, last, *objects, step=5, **options):
        for minute in range(first, last + 1, step):
            self.snapshot(minute, *objects, **options)

    def query(self, sql):
        """Times and dates come as the text that a CSV would hold."""
        with self.database.read_transaction() as connection:
            table = run_query(connection, sql)
        return [
            {
                name: format_cell(cell) if hasattr(cell, "isoformat") else cell
                for name, cell in zip(table.columns, row, strict=True)
            }
            for row in table.rows
        ]

    def rows(self, sql):
        return [tuple(row.values()) for row in self.query(sql)]

    def core_minutes(self, where="true", view="daily_usage"):
        """In all, and the estimated part."""
        [row] = self.rows(
            f"SELECT SUM(cpu_core_hours), SUM(cpu_core_hours_estimated) FROM {view} WHERE {where}"
        )
        return tuple(round((hours or 0) * 60, 6) for hours in row)

    def usage(self, first, last, *, cluster=None):
        period = Period("range", as_seconds(minutes(first)), as_seconds(minutes(last)), ZoneInfo("UTC"))
        return load_period_report(self.database, period, cluster=cluster)


def minute_of(moment):
    return (moment - minutes(0)) // timedelta(minutes=1)

"""Whose volumes are, for how long, and what they cost. A volume of 60 GiB makes a GiB-hour a minute."""

import pytest

from tests.support import spark
from tests.support.billing import machine, priced
from tests.support.builders import minutes, stamp
from tests.support.history import DAY
from tests.support.volumes import claim, disk, mounting, mounts

# These rules are in Python, so one database is enough.
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
DATA, DB = claim("data", 60), mounting("db", "shop", "data")


def gib_hours(history, by="workload"):
    rows = history.rows(f"SELECT {by}, SUM(gib_hours) FROM daily_volumes GROUP BY {by}")
    return {name: round(hours, 6) for name, hours in rows}


def test_a_volume_counts_for_its_workload_then_for_its_claim_until_its_disk_is_deleted(history):
    history.snapshot_series(0, 10, DATA, disk("data", 60), DB, step=10)
    history.snapshot(20, DATA, disk("data", 60))
    history.snapshot(30, disk("data", 60, phase="Released"))
    history.snapshot(40)

    assert gib_hours(history) == {"db": 15, "data": 20}
    assert gib_hours(history, "team") == {"shop": 15, "unowned": 20}
    assert history.rows("SELECT DISTINCT handle FROM census_volume_lifetimes") == [("vol-data",)]


@on_sqlite
def test_workloads_that_share_a_volume_share_its_size(history):
    history.snapshot(0, DATA, DB)
    history.snapshot_series(10, 20, DATA, DB, mounting("backup", "ops", "data"), step=10)
    history.snapshot_series(30, 40, DATA, DB, step=10)
    history.snapshot(50, DATA, DB, mounting("backup", "ops", "data"))

    assert gib_hours(history) == {"db": 37.5, "backup": 12.5}


@on_sqlite
def test_a_new_claim_counts_from_its_creation_and_a_resized_one_at_its_new_size(history):
    history.snapshot(0)
    history.snapshot(
        10, claim("data", 60, creationTimestamp=stamp(minutes(4))), claim("next", phase="Pending")
    )
    history.snapshot(20, claim("data", 120))

    assert gib_hours(history) == {"data": 11 + 2 * 5}


@on_sqlite
def test_a_failed_list_loses_no_hours_and_a_lost_permission_ends_them(history):
    history.snapshot(0, DATA, DB)
    failed = history.snapshot(10, DB, unread=["persistentvolumeclaims"])
    history.snapshot(20, DATA, DB)
    history.snapshot_series(30, 40, DB, step=10, unread=["persistentvolumeclaims"])

    assert gib_hours(history) == {"db": 25}
    assert "volumes_unknown" in [notice.code for notice in failed.report.notices]


@on_sqlite
def test_sparks_on_demand_claims_count_for_the_application_even_between_executors(history):
    driver, executor = spark.driver(started=-5), spark.executor(1, started=-4)
    executor["spec"] |= mounts("scratch-1")
    owner = {"kind": "Pod", "name": driver["metadata"]["name"], "uid": driver["metadata"]["uid"]}
    metadata = {"namespace": driver["metadata"].get("namespace", "default"), "ownerReferences": [owner]}
    claims = [claim(f"scratch-{number}", 60, **metadata) for number in (1, 2)]
    history.snapshot_series(0, 10, spark.application(submitted=-5), driver, executor, *claims, step=10)

    assert gib_hours(history) == {"etl": 20}


def test_volumes_are_in_the_statement_at_their_class_price_and_outlive_their_lifetimes(history):
    prices = [{"storage_class": "gp3", "gib_month": 73}, {"gib_month": 730}]
    history.settings = priced(0, storage_prices=prices, keep_lifetimes_days=3)
    objects = (DATA, claim("log", 60, storage_class="io2"), mounting("db", "shop", "data", "log"))
    history.snapshot_series(0, 10, *objects, nodes=[machine()], step=10)
    history.snapshot(5 * DAY, nodes=[machine()])

    assert history.rows("SELECT COUNT(*) FROM census_volume_lifetimes") == [(0,)]
    assert history.rows("SELECT direct_cost FROM daily_chargeback WHERE team = 'shop'") == [
        (pytest.approx(11),)
    ]
    report = history.usage(-DAY // 2, DAY // 2)
    assert [(row.storage_class, row.gib_hours, row.cost) for row in report.volumes] == [
        ("gp3", 10, 1),
        ("io2", 10, 10),
    ]
    assert (report.cost.volume_cost, report.cost.total_cost) == (11, 11)


@on_sqlite
def test_volumes_change_no_cost_without_a_storage_price(history):
    history.settings = priced(24)
    history.snapshot_series(0, 10, DATA, DB, nodes=[machine()], step=10)

    costs = history.rows("SELECT total_cost, fully_priced FROM daily_chargeback WHERE team = 'shop'")

    assert costs == [(pytest.approx(1), True)]

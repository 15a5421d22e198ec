"""Whatever the cluster, the prices and the range, a statement adds up."""

import random
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from report.history.db import open_database
from report.pipeline.billing_config import sync_billing_config
from report.pipeline.plan import store_options
from report.settings import Settings
from tests.support.billing import fargate, labelled, machine, team_pod
from tests.support.builders import minutes
from tests.support.history import DAY, History
from tests.support.spark import application, driver
from tests.support.statements import FARGATE, MIDNIGHT, cents, exact_lines, lines

pytestmark = pytest.mark.slow

LAST = 5600  # The last snapshot's minute.


def assert_adds_up(usage):
    cost = usage.cost
    total = cents([cost.total_cost])
    assert total == cents([cost.node_cost, cost.fargate_cost, cost.fixed_cost])
    assert total == cents([cost.direct_cost, cost.shared_cost, cost.idle_cost])
    assert total == cents(row.total_cost for row in usage.teams)
    assert cents(row.cost for row in usage.nodes) == cents([cost.node_cost])
    charged = total - cents([cost.idle_cost, cost.fixed_cost])
    assert (
        charged == cents(row.cost for row in usage.namespaces) == cents(row.cost for row in usage.workloads)
    )
    assert cents(row.cost for row in usage.runs) == cents(
        row.cost for row in usage.charges if row.item == "run"
    )
    for line in usage.teams:
        items, parts = [row for row in usage.charges if row.team == line.team], lines(usage)[line.team]
        assert min(part or 0 for part in parts) >= 0
        assert cents([line.total_cost]) == cents(parts) == cents(row.cost for row in items)
        assert sum(row.hours.cpu_core_hours for row in items) == pytest.approx(line.hours.cpu_core_hours)
    assert sum(row.hours.cpu_core_hours for row in usage.teams) == pytest.approx(usage.totals.cpu_core_hours)


def random_pods(rng, step, minute):
    teams, hosts = ["a", "b", "c", None], ["n0", "n1", "n2", "gone"]
    for number in range(rng.randint(0, 8)):
        size = {
            "cpu": rng.randint(0, 5000) / 1000,
            "gib": rng.randint(0, 20),
            "gpus": rng.choice([0, 0, 0, 1]),
        }
        where = {"node": rng.choice(hosts), "namespace": rng.choice(["x", "y", "sys"])}
        yield team_pod(f"p{step}-{number}", rng.choice(teams), started=minutes(minute - 300), **size, **where)
    name, times = f"r{step}", {"submitted": minute - rng.randint(100, 400), "ended": minute - 50}
    yield application(run=name, **times, states={1: "COMPLETED", 2: "COMPLETED"})
    yield labelled(driver(run=name, started=times["submitted"], finished=times["ended"]), rng.choice(teams))


def watch_random_cluster(history, rng):
    host, guest = fargate("f", "a")
    nodes = [machine("n0", "t0"), machine("n1", "t1", cpu=2, gib=7), machine("n2", "t2", gpus=1), host]
    for step in range(9):
        history.snapshot(step * 700, guest, *random_pods(rng, step, step * 700), nodes=nodes)


@pytest.mark.parametrize("seed", range(4))
def test_any_statement_adds_up_to_the_cent_and_agrees_with_sql(history, seed):
    rng = random.Random(seed)
    hourly = [Decimal(rng.randint(1, 99_999)) / 10_000 for _ in range(4)]
    history.settings = {
        "currency": "USD",
        "interval": "12h",
        "prices": [{"instance_type": f"t{index}", "hourly": price} for index, price in enumerate(hourly[:3])],
        "fixed_costs": {"hourly": hourly[3]},
        "fargate_rates": FARGATE,
        "shared_namespaces": ["sys"],
        "team_aliases": [{"alias": "c", "team": "b", "valid_from": "2026-03-04"}],
        "spread": [[], ["idle"], ["shared"], ["shared", "idle"]][seed],
    }
    watch_random_cluster(history, rng)

    for first, last in ((-MIDNIGHT, 6 * DAY), (rng.randint(1, 600), rng.randint(4000, LAST))):
        usage, hours = history.usage(first, last), Decimal(min(last, LAST) - max(first, 0)) / 60
        assert abs(cents([usage.cost.total_cost]) - (sum(hourly) + 2) * hours) <= Decimal("0.005")
        assert_adds_up(usage)

    all_days = history.usage(-MIDNIGHT, 6 * DAY)
    for team, costs in lines(all_days).items():
        assert costs == pytest.approx(exact_lines(history)[team], abs=0.02)
    assert history.rows("SELECT SUM(total_cost) FROM daily_chargeback") == [
        (pytest.approx(float(sum(hourly) + 2) * LAST / 60),)
    ]
    in_sql = dict(history.rows("SELECT namespace, SUM(cost) FROM daily_costs GROUP BY namespace"))
    assert {row.namespace: row.cost for row in all_days.namespaces} == pytest.approx(in_sql, abs=0.1)


@pytest.fixture(scope="module")
def unpriced_history(tmp_path_factory):
    """A history with some sealed days. Pricing it again is much faster than recording another."""
    url = f"sqlite:///{tmp_path_factory.mktemp('statements') / 'census.db'}"
    with open_database(url, create=True) as database:
        history = History(database, url)
        history.settings = {"interval": "12h"}
        watch_random_cluster(history, random.Random(7))
        yield history


AMOUNTS = st.decimals(0, 1000, places=4) | st.decimals(0, "0.01", places=4)
PRICES_BY_DAY = st.dictionaries(st.integers(2, 6), AMOUNTS, max_size=2)  # From that day of March on.
TEAMS = st.sampled_from(["a", "b", "new", "(shared)"])
DAYS = st.dates(date(2026, 3, 2), date(2026, 3, 6))
OTHER_SETTINGS = st.fixed_dictionaries(
    {
        "cost_weights": st.fixed_dictionaries(
            {
                "cpu": st.sampled_from([0.01, 1]),
                "memory": st.sampled_from([0, 0.1]),
                "gpu": st.sampled_from([0, 9]),
            }
        ),
        "spread": st.sets(st.sampled_from(["shared", "idle"])).map(sorted),
        "shared_namespaces": st.sets(st.sampled_from(["sys", "x", "y", "spark", "default"])).map(sorted),
        "team_aliases": st.tuples(
            st.fixed_dictionaries({"alias": st.just("c"), "team": TEAMS, "valid_from": DAYS})
        ),
        "team_overrides": st.tuples(
            st.fixed_dictionaries(
                {"namespace": st.sampled_from(["x", "spark"]), "team": TEAMS, "valid_until": DAYS}
            )
        ),
    }
)


def bill(by_day, first, last):
    """Return the cost of something that exists from the first snapshot to the last."""
    total, hourly = 0, 0
    for day in range(2, 7):
        hourly, start = by_day.get(day, hourly), (day - 2) * DAY - MIDNIGHT
        total += hourly * Decimal(max(min(start + DAY, last, LAST) - max(start, first, 0), 0)) / 60
    return total


def dated(by_day, **fields):
    return [{"hourly": hourly, "valid_from": date(2026, 3, day), **fields} for day, hourly in by_day.items()]


@settings(max_examples=25, deadline=None)
@given(
    st.tuples(*[PRICES_BY_DAY] * 4),
    OTHER_SETTINGS,
    st.integers(-MIDNIGHT, LAST - 1),
    st.integers(MIDNIGHT + 1, 6 * DAY),
)
def test_any_prices_and_range_add_up_to_what_was_bought(unpriced_history, prices, others, first, length):
    *by_node, fixed = prices
    node_prices = [
        price for index, by_day in enumerate(by_node) for price in dated(by_day, instance_type=f"t{index}")
    ]
    billing = Settings(
        currency="USD", prices=node_prices, fixed_costs=dated(fixed), fargate_rates=FARGATE, **others
    )
    sync_billing_config(unpriced_history.database, store_options(billing))
    usage = unpriced_history.usage(first, first + length)

    with_fargate = (*prices, {2: 2})  # The Fargate pod costs 2 an hour.
    bought = sum(bill(by_day, first, first + length) for by_day in with_fargate)
    assert abs(cents([usage.cost.total_cost]) - bought) <= Decimal("0.00501")
    assert_adds_up(usage)
    # Rounding makes any parts add up, so the exact ones must do so before it.
    [(exact,)] = unpriced_history.rows("SELECT SUM(total_cost) FROM daily_chargeback")
    assert exact == pytest.approx(float(sum(bill(by_day, 0, LAST) for by_day in with_fargate)), abs=1e-6)

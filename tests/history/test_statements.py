"""Whatever the cluster, the prices and the range, a statement adds up."""

import random
from datetime import date
from decimal import Decimal
from functools import partial
from itertools import product
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from report.history.db import open_database
from report.pipeline.billing_config import sync_billing_config
from report.pipeline.plan import store_options
from report.settings import Settings
from tests.support.billing import fargate, labelled, machine, store_cloud_costs, team_pod
from tests.support.builders import minutes
from tests.support.history import DAY, History
from tests.support.spark import application, driver
from tests.support.statements import FARGATE, MIDNIGHT, cents, exact_lines, lines
from tests.support.volumes import claim, disk, mounting

pytestmark = pytest.mark.slow

LAST = 5600  # The last snapshot's minute.


def assert_adds_up(usage):
    cost = usage.cost
    total = cents([cost.total_cost])
    assert total == cents(
        [cost.node_cost, cost.fargate_cost, cost.fixed_cost, cost.volume_cost, cost.item_cost]
    )
    assert total == cents([cost.direct_cost, cost.shared_cost, cost.idle_cost])
    assert total == cents(row.total_cost for row in usage.teams)
    assert cents(row.cost for row in usage.nodes) == cents([cost.node_cost])
    assert cents(row.cost for row in usage.volumes) == cents([cost.volume_cost])
    charged = total - cents([cost.idle_cost, cost.fixed_cost, cost.item_cost])
    assert (
        charged == cents(row.cost for row in usage.namespaces) == cents(row.cost for row in usage.workloads)
    )
    assert cents(row.cost for row in usage.runs) == cents(
        row.cost for row in usage.charges if row.item == "run"
    )
    for line in usage.teams:
        items, parts = [row for row in usage.charges if row.team == line.team], lines(usage)[line.team]
        has_credits = any(row.item == "item" and row.cost < 0 for row in usage.charges)
        assert min(part or 0 for part in parts[2 if has_credits else 0 :]) >= 0
        assert line.cost_basis or not line.total_cost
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
        if where["node"] in ("n0", "n1"):
            size["gpus"] = 0  # A GPU in use would show that the node has one, and so change its class.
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


def watch_varied_cluster(history, rng):
    """Record a cluster that has something of every kind that costs money, from the first snapshot to the last."""

    def pooled(name, kind, pool, labels=(), **fields):
        return machine(name, kind, labels={"karpenter.sh/nodepool": pool, **dict(labels)}, **fields)

    host, guest = fargate("f", "a")
    stopped = {"taints": [{"key": "node.cloudprovider.kubernetes.io/shutdown", "effect": "NoSchedule"}]}
    nodes = [
        pooled("n0", "t0", "general", {"topology.kubernetes.io/zone": "x"}),
        pooled("node-a", "t0", "general", {"topology.kubernetes.io/zone": "y"}),
        pooled("n1", "t1", "cheap", {"kubernetes.io/os": "windows"}, cpu=2, gib=7, capacity="spot"),
        pooled("n2", "t2", "gpu", {"nvidia.com/gpu.replicas": "4"}, gpus=4),
        pooled("off", "t0", "general", spec=stopped),
        machine("gk3-auto", "e2", labels={"cloud.google.com/gke-nodepool": "auto"}),
        host,
    ]
    lasting = [guest, team_pod("asleep", "b", node="off"), team_pod("auto", "c", node="gk3-auto")]
    lasting += [claim("data", 730), disk("data", 730), mounting("db", "a", "data")]
    for step in range(9):
        history.snapshot(step * 700, *lasting, *random_pods(rng, step, step * 700), nodes=nodes)


@pytest.fixture(scope="module")
def unpriced_history(tmp_path_factory):
    """A history with some sealed days. Pricing it again is much faster than recording another."""
    url = f"sqlite:///{tmp_path_factory.mktemp('statements') / 'census.db'}"
    with open_database(url, create=True) as database:
        history = History(database, url)
        history.settings = {"interval": "12h"}
        watch_varied_cluster(history, random.Random(7))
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
        "spread_idle_by": st.sampled_from(["cluster", "pool"]),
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


BY_DAY = st.dictionaries(st.integers(2, 6), AMOUNTS, max_size=3)  # On that day of March alone.
# The keys of a price for each running node, by its instance type and zone.
PRICE_KEYS = {
    ("t0", "x"): {"instance_type": "t0", "zone": "x"},
    ("t0", "y"): {"instance_type": "t0", "zone": "y"},
    ("t1", None): {"instance_type": "t1", "os": "windows"},
    ("t2", None): {"pool": "gpu"},
}
ITEMS = st.fixed_dictionaries(
    {"name": st.sampled_from(["Support", "Credit"]), "amount": st.decimals(-500, 500, places=2)},
    optional={"team": st.sampled_from(["a", "c", "new"])},
)


class Costs(NamedTuple):
    """What things cost an hour, by each source. An invoice's amounts are for the month."""

    prices: dict  # By node. This and `fixed` hold from their day on.
    listed: dict  # By node.
    billed: dict  # By node, `volume` and `item`.
    fixed: dict
    gib_month: Decimal
    invoiced_nodes: Decimal | None
    items: list

    def as_settings(self):
        prices = [price for node, keys in PRICE_KEYS.items() for price in dated(self.prices[node], **keys)]
        invoice = {"month": "2026-03", "nodes": self.invoiced_nodes, "items": self.items}
        return {
            "currency": "USD",
            "prices": prices,
            "fixed_costs": dated(self.fixed),
            "fargate_rates": FARGATE,
            "storage_prices": {"gib_month": self.gib_month},
            "invoices": [invoice] if self.items or self.invoiced_nodes is not None else [],
        }

    def store_cloud_costs(self, history):
        def billed(thing, day):
            hourly = self.billed.get(thing, {}).get(day.day)
            return None if hourly is None else float(hourly * hours_in(day.day, 0, LAST))

        def billed_node(day, kind):
            cost = None if kind.is_stopped else billed((kind.instance_type, kind.zone), day)
            return None if cost is None else (cost, 0)

        store_cloud_costs(
            history,
            list_price=lambda day, kind: as_float(
                self.listed.get((kind.instance_type, kind.zone), {}).get(day.day)
            ),
            billed=billed_node,
            billed_volume=lambda day: (billed("volume", day), 0),
            item=partial(billed, "item"),
        )

    def of_nodes(self, first, last):
        """Return what the nodes cost without an invoice."""
        total = 0
        for node, day in product(PRICE_KEYS, range(2, 7)):
            sources = (
                self.billed[node].get(day),
                in_force(self.prices[node], day),
                self.listed[node].get(day),
                0,
            )
            total += next(hourly for hourly in sources if hourly is not None) * hours_in(day, first, last)
        return total

    def of_the_rest(self, first, last):
        total = 0
        for day in range(2, 7):
            hourly = 2 + (in_force(self.fixed, day) or 0)  # The Fargate pod costs 2.
            # The volume has as many GiB as a month has hours.
            hourly += self.billed["volume"].get(day, self.gib_month)
            hourly += (
                self.billed["item"].get(day, 0)
                + sum(item["amount"] for item in self.items) * Decimal(60) / LAST
            )
            total += hourly * hours_in(day, first, last)
        return total


COSTS = st.builds(
    Costs,
    prices=st.fixed_dictionaries(dict.fromkeys(PRICE_KEYS, PRICES_BY_DAY)),
    listed=st.fixed_dictionaries(dict.fromkeys(PRICE_KEYS, BY_DAY)),
    billed=st.fixed_dictionaries(dict.fromkeys([*PRICE_KEYS, "volume", "item"], BY_DAY)),
    fixed=PRICES_BY_DAY,
    gib_month=AMOUNTS,
    invoiced_nodes=st.none() | st.decimals(0, 10_000, places=2),
    items=st.lists(ITEMS, max_size=3),
)


def hours_in(day, first, last):
    """Return the hours of a day of March that lie in the range, and between the first snapshot and the last."""
    start = (day - 2) * DAY - MIDNIGHT
    return Decimal(max(min(start + DAY, last, LAST) - max(start, first, 0), 0)) / 60


def in_force(by_day, day):
    return by_day.get(max((since for since in by_day if since <= day), default=None))


def as_float(amount):
    return None if amount is None else float(amount)


def dated(by_day, **fields):
    return [{"hourly": hourly, "valid_from": date(2026, 3, day), **fields} for day, hourly in by_day.items()]


@settings(max_examples=settings().max_examples // 15, deadline=None)
@given(COSTS, OTHER_SETTINGS, st.integers(-MIDNIGHT, LAST - 1), st.integers(MIDNIGHT + 1, 6 * DAY))
def test_any_costs_and_range_add_up_to_what_was_bought(unpriced_history, costs, others, first, length):
    history, last = unpriced_history, first + length
    sync_billing_config(history.database, store_options(Settings(**costs.as_settings(), **others)))
    costs.store_cloud_costs(history)
    in_range, in_all = history.usage(first, last), history.usage(-MIDNIGHT, 6 * DAY)

    assert_adds_up(in_range)
    assert_adds_up(in_all)
    if costs.invoiced_nodes is None:
        bought = costs.of_nodes(first, last) + costs.of_the_rest(first, last)
        assert abs(cents([in_range.cost.total_cost]) - bought) <= Decimal("0.00501")
    else:
        assert cents([in_all.cost.node_cost]) == costs.invoiced_nodes
    nodes = costs.of_nodes(0, LAST) if costs.invoiced_nodes is None else costs.invoiced_nodes
    bought = nodes + costs.of_the_rest(0, LAST)
    assert abs(cents([in_all.cost.total_cost]) - bought) <= Decimal("0.00501")
    # Rounding makes any parts add up, so the exact ones must do so before it.
    exact = dict(history.rows("SELECT team, SUM(total_cost) FROM daily_chargeback GROUP BY team"))
    assert sum(filter(None, exact.values())) == pytest.approx(float(bought), abs=1e-6)
    for line in in_all.teams:
        assert line.total_cost == pytest.approx(exact[line.team], abs=0.05)

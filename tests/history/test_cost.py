"""Cost, in the statement and in SQL. Times are minutes after noon on 2 March."""

import pytest

from report.history.write import retire_cluster
from tests.support.billing import fargate, labelled, machine, priced, team_pod
from tests.support.builders import node
from tests.support.history import DAY
from tests.support.spark import application, driver, executor
from tests.support.statements import FARGATE, MIDNIGHT, cents, exact_lines, lines


def hold(history, *pods, nodes=None, until=60, **settings):
    """Record the pods from minute 0 to `until`, and return the report that covers them."""
    history.settings = settings
    history.snapshot_series(0, until, *pods, step=until, nodes=[machine()] if nodes is None else nodes)
    return history.usage(-MIDNIGHT, until + DAY)


def test_the_aws_example_of_an_oversubscribed_node(history):
    sizes = {"1": (1, 4), "2": (1.9, 6), "3": (1, 2), "4": (1, 2)}
    pods = [team_pod(f"pod-{name}", name, cpu=cpu, gib=gib) for name, (cpu, gib) in sizes.items()]
    usage = hold(history, *pods, **priced(1, spread=["idle"]))

    assert exact_lines(history) == {
        "1": (0.2182, 0, 0.0110),
        "2": (0.3838, 0, 0.0165),
        "3": (0.1797, 0, 0.0055),
        "4": (0.1797, 0, 0.0055),
        "(idle)": (0, 0, 0),
    }
    # AWS's own rounded figures add up to 1.01.
    assert [row.total_cost for row in usage.teams] == [0.23, 0.40, 0.19, 0.18]


def test_the_aws_example_with_gpus(history):
    sizes = {"1": (1, 16, 100), "2": (3, 18, 140), "3": (2, 16, 100), "4": (2, 16, 100)}
    pods = [team_pod(f"pod-{name}", name, gpus=g, cpu=c, gib=m) for name, (g, c, m) in sizes.items()]
    usage = hold(history, *pods, nodes=[machine(cpu=64, gib=488, gpus=8)], **priced(10, spread=["idle"]))

    assert exact_lines(history) == {
        "1": (1.8477, 0, 0.0611),
        "2": (3.1788, 0, 0.0856),
        "3": (2.3522, 0, 0.0611),
        "4": (2.3522, 0, 0.0611),
        "(idle)": (0, 0, 0),
    }
    assert cents(row.total_cost for row in usage.teams) == 10


def test_oversubscription_is_scaled_on_its_own_node_not_over_its_class(history):
    pods = [team_pod("over", "a", cpu=8, gib=32), team_pod("under", "b", node="node-b")]
    usage = hold(history, *pods, nodes=[machine(), machine("node-b")], until=3 * DAY, **priced())

    assert lines(usage) == {"a": (72, 0, 0), "b": (18, 0, 0), "(idle)": (0, 0, 54)}
    assert usage.teams[0].hours.cpu_core_hours == 8 * 72


def test_a_gpu_that_nobody_requests_stays_idle_though_idle_is_spread(history):
    usage = hold(history, team_pod("p", "a"), nodes=[machine(gpus=1)], **priced(14.2, spread=["idle"]))

    assert lines(usage) == {"a": (1.3, 0, 3.9), "(idle)": (0, 0, 9)}


def test_the_weights_are_a_setting_and_are_stated(history):
    usage = hold(history, team_pod("p", "a", cpu=1, gib=16), **priced(cost_weights={"cpu": 1, "memory": 0}))

    assert lines(usage)["a"] == (0.25, 0, 0)
    assert "a core 1, a GiB 0 and a GPU 9" in usage.cost_rules[0]


@pytest.mark.parametrize(
    ("spread", "expected"),
    [
        ([], {"a": (1, 0, 0), "b": (3, 0, 0), "(shared)": (0, 4, 0), "(idle)": (0, 0, 2)}),
        (["shared"], {"a": (1, 1, 0), "b": (3, 3, 0), "(shared)": (0, 0, 0), "(idle)": (0, 0, 2)}),
        (["shared", "idle"], {"a": (1, 1, 0.5), "b": (3, 3, 1.5), "(shared)": (0, 0, 0)}),
    ],
)
def test_shared_namespaces_the_fixed_cost_and_idle_stay_apart_unless_spread(history, spread, expected):
    pods = [
        team_pod("a", "a"),
        team_pod("b", "b", cpu=3, gib=12),
        team_pod("dns", "a", cpu=2, gib=8, namespace="sys"),
    ]
    settings = priced(8, fixed_costs={"hourly": 2}, shared_namespaces=["sys"], spread=spread)
    usage = hold(history, *pods, nodes=[machine(cpu=8, gib=32)], **settings)

    assert lines(usage) == expected
    assert {row.namespace: row.cost for row in usage.namespaces} == {"default": 4, "sys": 2}


def test_without_prices_there_are_hours_and_no_cost(history):
    usage = hold(history, team_pod("p", "a"))

    [row] = usage.teams
    assert (row.team, row.hours.cpu_core_hours, row.currency, row.total_cost) == ("a", 1, None, None)
    assert (usage.cost, usage.unpriced, usage.cost_rules, usage.workloads[0].cost) == (None, [], [], None)
    assert history.rows("SELECT team, total_cost, fully_priced FROM daily_chargeback") == [("a", None, None)]


def test_an_unpriced_node_is_listed_and_never_free(history):
    pods = [team_pod("a1", "a"), team_pod("a2", "a", node="odd"), team_pod("b", "b", node="odd")]
    usage = hold(history, *pods, nodes=[machine(), machine("odd", "x1.odd")], **priced(spread=["idle"]))

    assert [(row.team, row.total_cost, row.fully_priced) for row in usage.teams] == [
        ("a", 1, False),
        ("b", None, False),
    ]
    assert [(row.kind, row.instance_type, row.node_hours, row.cpu_core_hours) for row in usage.unpriced] == [
        ("node", "x1.odd", 1, 2)
    ]
    assert [row.cost for row in usage.nodes] == [1, None]
    assert not usage.cost.fully_priced
    assert any("x1.odd" in notice.message for notice in usage.notices if notice.code == "unpriced")
    assert exact_lines(history)["b"] == (None, None, None)


def test_idle_is_unknown_on_a_day_without_any_price(history):
    prices = [{"instance_type": "m5.xlarge", "hourly": 1, "valid_from": "2026-03-03"}]
    usage = hold(history, until=DAY, currency="USD", prices=prices)

    assert [(row.team, row.total_cost, row.fully_priced) for row in usage.teams] == [("(idle)", 12, False)]
    assert [(row.cost, row.fully_priced) for row in usage.charges] == [(12, False)]
    assert history.rows("SELECT direct_cost, total_cost FROM daily_chargeback ORDER BY day") == [
        (None, None),
        (0, 12),
    ]


@pytest.mark.parametrize("spread", ["idle", "shared"])
def test_a_share_of_a_partly_priced_cost_is_not_fully_priced(history, spread):
    pods = [
        team_pod("a", "a", cpu=2, gib=8),
        *(team_pod(host, namespace="sys", node=host) for host in ("node-a", "odd")),
    ]
    settings = priced(spread=[spread], shared_namespaces=["sys"])
    usage = hold(history, *pods, nodes=[machine(), machine("odd", "x1.odd")], **settings)

    assert (usage.teams[0].total_cost, usage.teams[0].fully_priced) == (0.75, False)
    assert [(row.item, row.cost, row.fully_priced) for row in usage.charges if row.team == "a"] == [
        ("workload", 0.5, True),
        (spread, 0.25, False),
    ]


def test_the_report_states_a_no_node_rate_that_a_full_cluster_lowers_to_zero(history):
    usage = hold(history, team_pod("a", "a", cpu=4, gib=16), team_pod("b", "b", node="gone"), **priced())

    assert lines(usage) == {"a": (1, 0, 0), "b": (0, 0, 0)}
    assert "came to 0 a core-hour, 0 a GiB-hour" in usage.cost_rules[-1]


def test_a_run_has_no_price_where_its_workload_has_none(history):
    pods = [driver(run=run, started=0) for run in ("s1", "s2")]
    for pod, run in zip(pods, ("s1", "s2"), strict=True):
        pod["metadata"]["name"] += run
        pod["spec"]["nodeName"] = "gone"
    pods[1]["spec"]["containers"][0]["resources"]["requests"]["nvidia.com/gpu"] = "1"
    usage = hold(history, *pods, **priced())

    assert [(row.cost, row.fully_priced) for row in (*usage.workloads, *usage.runs)] == [(None, False)] * 3
    assert history.rows("SELECT cost FROM spark_run_costs") == [(None,), (None,)]


def test_the_most_exact_price_wins_and_rates_are_the_last_resort(history):
    prices = [
        {"instance_type": "M5.XLarge", "hourly": 3},
        {"instance_type": "m5.xlarge", "capacity_type": "SPOT", "hourly": 1},
        {"instance_type": "c5", "capacity_type": "spot", "hourly": 50},
    ]
    nodes = [
        machine("a", capacity="spot"),
        machine("b", capacity="on-demand"),
        machine("c", "c5"),
        machine("d", "g5", gpus=1),
    ]
    rates = {"core_hour": 1, "gib_hour": 0.5}
    usage = hold(
        history, team_pod("p", "a", node="c"), nodes=nodes, currency="eur", prices=prices, rates=rates
    )

    assert {(row.instance_type, row.capacity_type): row.cost for row in usage.nodes} == {
        ("m5.xlarge", "spot"): 1,
        ("m5.xlarge", "on-demand"): 3,
        ("c5", None): 12,
        ("g5", None): None,  # No rate for its GPU.
    }
    assert (usage.teams[0].direct_cost, usage.cost.currency) == (3, "EUR")


def test_a_price_holds_from_midnight_in_the_databases_zone(history):
    prices = [
        {"instance_type": "m5.xlarge", "hourly": 1, "valid_from": "2026-03-03"},
        {"instance_type": "m5.xlarge", "hourly": 2, "valid_from": "2026-03-04"},
    ]
    hold(history, until=2 * DAY, currency="USD", prices=prices, time_zone="Europe/Berlin")

    assert history.rows("SELECT node_hours, cost FROM daily_node_costs ORDER BY day") == [
        (11, None),
        (24, 24),
        (13, 26),
    ]


def test_new_prices_reprice_sealed_and_pruned_days_and_absent_settings_keep_the_stored_ones(history):
    hold(history, team_pod("p", "a"), **priced(1))
    history.settings = {}
    history.snapshot(60 * DAY, nodes=[])
    assert history.usage(-MIDNIGHT, MIDNIGHT).cost.total_cost == 1

    history.settings = priced(8)
    history.snapshot(61 * DAY, nodes=[])
    assert history.rows("SELECT pod FROM pod_lifetimes") == []
    assert lines(history.usage(-MIDNIGHT, MIDNIGHT)) == {"a": (2, 0, 0), "(idle)": (0, 0, 6)}

    history.settings = {"prices": []}
    history.snapshot(62 * DAY, nodes=[])
    assert history.usage(-MIDNIGHT, MIDNIGHT).cost is None


def test_a_node_that_changes_its_class_is_paid_for_in_both(history):
    history.settings = priced()
    history.snapshot_series(0, DAY, team_pod("p", "a"), step=DAY, nodes=[machine()])
    history.snapshot_series(
        DAY + 10, 2 * DAY, team_pod("p", "a"), step=DAY - 10, nodes=[machine(capacity="spot")]
    )

    assert lines(history.usage(0, 2 * DAY)) == {"a": (12, 0, 0), "(idle)": (0, 0, 36)}


def test_fargate_bills_the_provisioned_size_and_leaves_no_idle(history):
    host, guest = fargate("f", "a")
    usage = hold(history, guest, nodes=[host], currency="USD", fargate_rates=FARGATE)

    assert lines(usage) == {"a": (2, 0, 0)}
    assert (usage.cost.fargate_cost, usage.cost.node_cost, usage.teams[0].hours.cpu_core_hours) == (2, 0, 0.1)


def test_pods_on_virtual_nodes_are_unpriced_and_take_nothing_from_idle(history):
    host, guest = fargate("f", "a")
    invented = node("vk", allocatable={"cpu": "10k", "memory": "4Ti"}, labels={"type": "virtual-kubelet"})
    settings = priced(rates={"core_hour": 1, "gib_hour": 1})
    usage = hold(history, guest, team_pod("v", "a", node="vk"), nodes=[machine(), host, invented], **settings)

    assert lines(usage) == {"a": (None, None, None), "(idle)": (0, 0, 1)}
    assert [row.kind for row in usage.unpriced] == ["fargate", "virtual"]


@pytest.mark.parametrize(
    ("executors", "direct", "rate"), [(1, 3, "1 a core-hour"), (5, 4, "0.363636 a core-hour")]
)
def test_estimated_executors_pay_the_mean_rate_out_of_idle_and_never_more(history, executors, direct, rate):
    history.settings = priced(4, cost_weights={"cpu": 1, "memory": 0}, interval="1h")
    history.snapshot(0, nodes=[machine()])
    states = dict.fromkeys(range(1, executors + 1), "COMPLETED")
    resource = application(submitted=0, ended=60, executors=executors, states=states)
    finished = driver(started=0, finished=60)
    finished["spec"]["nodeName"] = "gone"  # So the executors need not fit on the listed node.
    history.snapshot(60, resource, finished, nodes=[machine()])
    usage = history.usage(0, 60)

    assert (usage.cost.direct_cost, usage.cost.idle_cost, usage.runs[0].cost) == (direct, 4 - direct, direct)
    assert rate in usage.cost_rules[-1]


def test_a_runs_cost_outlasts_sealing_and_is_pruned_with_the_run(history):
    pods = [labelled(driver(started=0), "a"), labelled(executor(1, started=0), "b")]
    hold(history, application(submitted=0), *pods, **priced(4, cost_weights={"cpu": 1, "memory": 0}))
    history.snapshot(4 * DAY, nodes=[])
    usage = history.usage(-MIDNIGHT, MIDNIGHT)

    assert history.rows("SELECT team, name, cost FROM spark_run_costs ORDER BY team") == [
        ("a", "etl", 1),
        ("b", "etl", 2),
    ]
    assert [(row.team, row.item, row.run_id, row.cost) for row in usage.charges][:2] == [
        ("a", "run", "s1", 1),
        ("b", "run", "s1", 2),
    ]
    history.snapshot(60 * DAY, nodes=[])
    assert history.rows("SELECT * FROM census_daily_runs") == []
    assert [(row.item, row.cost) for row in history.usage(-MIDNIGHT, MIDNIGHT).charges][:2] == [
        ("workload", 1),
        ("workload", 2),
    ]


def test_the_change_is_against_the_period_before(history):
    hold(history, team_pod("p", "a"), until=2 * DAY, **priced())
    usage = history.usage(MIDNIGHT, MIDNIGHT + DAY)

    assert (usage.cost.total_cost, usage.cost.previous_total_cost, usage.cost.cost_change_fraction) == (
        24,
        12,
        1,
    )
    assert (usage.teams[0].previous_total_cost, usage.teams[0].cost_change_fraction) == (3, 1)


def test_a_fleet_has_no_change_unless_each_cluster_can_be_compared(history):
    late = [{"instance_type": "m5.xlarge", "hourly": 1, "valid_from": "2026-03-03"}]
    for cluster, settings in (("a", priced()), ("b", priced(prices=late))):
        history.settings = settings
        history.snapshot_series(0, DAY, step=DAY, cluster=cluster, nodes=[machine()])
    usage = history.usage(MIDNIGHT, DAY)

    assert [row.cost_change_fraction for row in usage.teams] == [0, None]
    assert (usage.cost.total_cost, usage.cost.cost_change_fraction) == (24, None)


def test_a_move_to_another_cluster_is_no_growth(history):
    history.settings = priced()
    history.snapshot_series(0, MIDNIGHT - 60, step=MIDNIGHT - 60, cluster="old", nodes=[machine()])
    history.database.write_transaction(lambda connection: retire_cluster(connection, "old"))
    history.snapshot_series(MIDNIGHT - 60, MIDNIGHT + 12 * 60, step=13 * 60, cluster="new", nodes=[machine()])
    cost = history.usage(MIDNIGHT, MIDNIGHT + DAY).cost

    assert (cost.total_cost, cost.previous_total_cost, cost.cost_change_fraction) == (12, 12, 0)


def test_each_cluster_has_its_own_prices_and_currencies_are_never_added(history):
    for cluster, settings in (("a", priced(1)), ("b", priced(2)), ("c", {})):
        history.settings = settings
        history.snapshot_series(0, 60, step=60, cluster=cluster, nodes=[machine()])
    usage = history.usage(0, 60)
    assert (usage.cost.total_cost, usage.cost.fully_priced) == (3, False)

    history.settings = priced(2, currency="EUR")
    history.snapshot(65, cluster="b", nodes=[machine()])
    usage = history.usage(0, 60)
    assert usage.cost is None
    assert "mixed_currencies" in [notice.code for notice in usage.notices]
    assert [(row.cluster, row.currency, row.total_cost) for row in usage.teams] == [
        ("a", "USD", 1),
        ("b", "EUR", 2),
    ]

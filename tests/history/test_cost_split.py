"""Who pays for which node: pools, price keys, and nodes that change. Times are minutes after noon on 2 March."""

import pytest

from tests.support.billing import labelled, machine, team_pod
from tests.support.builders import minutes
from tests.support.history import DAY
from tests.support.spark import application, driver, executor
from tests.support.statements import MIDNIGHT, exact_lines, lines

pytestmark = pytest.mark.slow

BY_CORES = {"currency": "USD", "cost_weights": {"cpu": 1, "memory": 0}, "interval": "1h"}
POOL_PRICES = [{"pool": "general", "hourly": 8}, {"pool": "cheap", "hourly": 4}]


def pooled(name, pool, **fields):
    return machine(name, labels={"karpenter.sh/nodepool": pool}, **fields)


def on(host, pod):
    return pod | {"spec": pod["spec"] | {"nodeName": host}}


def test_idle_cost_goes_to_those_who_use_its_pool(history):
    prices = [*POOL_PRICES, {"pool": "empty", "hourly": 1}]
    history.settings = BY_CORES | {"prices": prices, "spread_idle_by": "pool"}
    nodes = [pooled("g", "general"), pooled("c", "cheap"), pooled("e", "empty")]
    pods = [team_pod("a", "a", node="g"), team_pod("b", "b", node="g"), team_pod("c", "c", node="c")]
    history.snapshot_series(0, 60, *pods, step=60, nodes=nodes)

    expected = {"a": (2, 0, 2), "b": (2, 0, 2), "c": (1, 0, 3), "(idle)": (0, 0, 1)}
    assert lines(history.usage(0, 60)) == exact_lines(history) == expected


@pytest.mark.parametrize(
    ("earlier_pods", "spec", "executor_rate"),
    [
        pytest.param([on("c", executor(1, run="s0", started=-30))], {}, 1, id="an earlier run's executors"),
        pytest.param([], {"karpenter.sh/nodepool": "cheap"}, 1, id="its node selector"),
        pytest.param([], {}, 2, id="its driver"),
        pytest.param([], {"disk": "none"}, 1.5, id="nothing, so it pays the cluster's mean"),
    ],
)
def test_what_tells_the_pool_of_an_estimated_executor(sqlite_history, earlier_pods, spec, executor_rate):
    history, nodes = sqlite_history, [pooled("g", "general"), pooled("c", "cheap")]
    history.settings = BY_CORES | {"prices": POOL_PRICES}
    earlier = [application(run="s0", submitted=-30), *earlier_pods] if earlier_pods else []
    history.snapshot(-10, *earlier, nodes=nodes)
    history.snapshot(0, nodes=nodes)
    declared = {"executor": {"cores": 2, "instances": 1, "nodeSelector": spec}}
    resource = application(submitted=0, ended=60, states={1: "COMPLETED"}, spec=declared)
    history.snapshot(60, resource, on("g", labelled(driver(started=0, finished=60), "a")), nodes=nodes)

    cost = 2 + 2 * executor_rate  # The driver has one core at 2, and the executor has two.
    assert history.rows("SELECT SUM(cost) FROM spark_run_costs WHERE run_id = 's1'") == [(cost,)]
    assert history.usage(0, 60).cost.idle_cost == 12 - cost
    assert history.rows("SELECT node FROM pod_lifetimes WHERE NOT seen") == [(None,)]


def test_a_pod_pays_for_the_machine_that_had_its_nodes_name_at_the_time(history):
    history.settings = BY_CORES | {
        "interval": "2h",
        "prices": [{"instance_type": "small", "hourly": 4}, {"instance_type": "dear", "hourly": 40}],
    }
    first = team_pod("first", "a", started=minutes(0), finished=minutes(60))
    second = team_pod("second", "b", started=minutes(120))
    history.snapshot_series(0, 60, first, step=60, nodes=[machine(kind="small")])
    dear = machine(kind="dear", metadata={"uid": "another", "creationTimestamp": "2026-03-02T14:00:00Z"})
    history.snapshot_series(120, 180, second, step=60, nodes=[dear])

    costs = lines(history.usage(0, 180))
    assert (costs["a"], costs["b"]) == ((1, 0, 0), (10, 0, 0))


def test_the_price_with_the_most_telling_keys_wins(history):
    prices = [
        {"instance_type": "t", "hourly": 1, "gpu_hour": 10},
        {"instance_type": "t", "zone": "b", "hourly": 2},
        {"instance_type": "t", "capacity_type": "spot", "hourly": 3},
        {"instance_type": "t", "os": "Windows", "hourly": 4},
        {"pool": "own", "hourly": 5},
    ]
    in_b, windows = {"topology.kubernetes.io/zone": "b"}, {"kubernetes.io/os": "windows"}
    nodes = {
        1: machine("1", "t"),
        2: machine("2", "t", labels=in_b),
        3: machine("3", "t", capacity="spot", labels=in_b),
        4: machine("4", "t", capacity="spot", labels=windows),
        5: machine("5", "t", labels=windows | {"karpenter.sh/nodepool": "own"}),
        41: machine("41", "t", gpus=4),
    }
    history.settings = {"currency": "USD", "prices": prices, "cost_weights": {"memory": 0, "gpu": 0}}
    pods = [team_pod(f"p{hourly}", f"t{hourly}", cpu=4, node=str(hourly)) for hourly in nodes]
    history.snapshot_series(0, 60, *pods, step=60, nodes=nodes.values())
    usage = history.usage(0, 60)

    assert lines(usage) == {f"t{hourly}": (hourly, 0, 0) for hourly in nodes}
    assert "price_too_general" not in [notice.code for notice in usage.notices]
    # The views keep one row for equal nodes in different zones.
    same_size = "capacity_type IS NULL AND pool IS NULL AND gpu_allocatable = 0"
    assert history.rows(f"SELECT node_hours FROM daily_nodes WHERE {same_size}") == [(2,)]


@pytest.mark.parametrize("other", [{"gpus": 4}, {"labels": {"kubernetes.io/os": "windows"}}])
def test_one_price_for_nodes_that_differ_is_warned_of(sqlite_history, other):
    sqlite_history.settings = {"currency": "USD", "prices": [{"instance_type": "t", "hourly": 1}]}
    sqlite_history.snapshot_series(0, 60, step=60, nodes=[machine("1", "t"), machine("2", "t", **other)])

    [notice] = [
        notice for notice in sqlite_history.usage(0, 60).notices if notice.code == "price_too_general"
    ]
    assert "the nodes of t differ" in notice.message


def test_a_view_gives_each_day_the_same_rows_whether_or_not_it_is_asked_for_alone(history):
    history.settings = BY_CORES | {"prices": POOL_PRICES, "interval": "24h", "spread": ["idle"]}
    for day in range(5):  # The first two days get sealed.
        pods = [team_pod(f"p{day}", "a", cpu=1 + day / 2, node="g"), team_pod("lost", "b", node="gone")]
        history.snapshot(day * DAY, *pods, nodes=[pooled("g", "general")])

    in_all = history.rows("SELECT day, team, total_cost FROM daily_chargeback WHERE team = 'a' ORDER BY day")
    for number, (day, _, cost) in enumerate(in_all):
        start = number * DAY - MIDNIGHT
        assert history.rows(
            f"SELECT total_cost FROM daily_chargeback WHERE day = '{day}' AND team = 'a'"
        ) == [(cost,)]
        assert history.usage(start, start + DAY).teams[0].total_cost == pytest.approx(cost, abs=0.02)
    assert len({cost for *_, cost in in_all}) == 4  # The last pod has no time yet.

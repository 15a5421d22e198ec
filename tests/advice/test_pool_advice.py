"""How few nodes would hold a pool's pods. Each case is one pool of one cluster, with four nodes at 1.00 an hour."""

import pytest

from report.advice.instance_types import estimate_shapes
from report.advice.packing import NodeShape, Room
from report.pipeline.recommend import load_advice
from report.settings import Settings
from tests.support.advice import DAY, deployment_pod, record, usage
from tests.support.builders import container, minutes, node, stamp

HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
PRICES = [{"instance_type": "m5.xlarge", "hourly": 1}, {"instance_type": "r5.xlarge", "hourly": 1.3}]
PRICES += [{"instance_type": "r5.2xlarge", "pool": "memory", "hourly": 2}]  # No such node runs.


def apart_from(app):
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": HOSTNAME}
    return {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


SPREAD = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}}
# The rules of each pool's four pods, which would otherwise share one node, and the nodes that they need.
RULES = {
    "free": ({}, 1),
    "apart": (apart_from("apart"), 4),
    "ports": ({"sidecars": [container("proxy", ports=[{"containerPort": 80, "hostPort": 80}])]}, 4),
    "volumes": ({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}, 2),
    "spread": ({"topologySpreadConstraints": [SPREAD]}, 2),
    "selected": ({"nodeSelector": {"pool": "selected"}}, 1),
}


def machine(pool, number, kind="m5.xlarge", **options):
    name = f"{pool}-{number}"
    labels = {"pool": pool, HOSTNAME: name, ZONE: "ab"[number % 2], "node.kubernetes.io/instance-type": kind}
    offered = {"cpu": "4", "memory": "32Gi" if kind == "r5.xlarge" else "16Gi", "pods": "110"}
    return node(name, allocatable=offered, labels=labels | options.pop("labels", {}), **options)


def objects_at(minute):
    def tenant(pool, number, name=None, **options):
        return deployment_pod(
            name or pool, number, node=f"{pool}-{number}", **{"cpu": "1", "memory": "1Gi"} | options
        )

    for number in range(4):
        for pool in (*RULES, "daemons", "burst", "rivals", "pinned", "memory", "oversized", "empty"):
            yield machine(pool, number)
        for pool, (rules, _) in RULES.items():
            yield tenant(pool, number, **(rules if "sidecars" in rules else {"spec": rules}))
        yield from (tenant("daemons", number), tenant("daemons", number, "agent", kind="DaemonSet", cpu="2"))
        yield (
            tenant("rivals", number, "cats", cpu="100m")
            if number % 2
            else tenant("rivals", number, "dogs", spec=apart_from("cats"))
        )
        yield tenant("pinned", number, spec={"nodeSelector": {HOSTNAME: f"pinned-{number}"}})
        yield tenant("memory", number, memory="15Gi")
        oversized = tenant("oversized", number, cpu="3")
        yield from (oversized, usage(oversized, app=(200, 500)))
        if number < 3 and minute >= 2 * DAY:  # These ran for ten minutes, between two snapshots.
            yield tenant("burst", number, cpu="3", started=2 * DAY - 20, finished=2 * DAY - 10)
    yield from (machine("scaled", 0, "r5.xlarge"), tenant("scaled", 0))
    yield machine("tainted", 0, spec={"taints": [{"key": "reserved", "effect": "NoSchedule"}]})
    yield machine("tainted", 1, spec={"taints": [{"key": "other", "effect": "NoSchedule"}]})
    for number, key in enumerate(("reserved", "other")):
        yield tenant("tainted", number, key, spec={"tolerations": [{"key": key, "operator": "Exists"}]})
    yield machine("control", 0, labels={"node-role.kubernetes.io/control-plane": ""})
    if minute >= 6 * DAY:
        yield machine("scaled", 1, "r5.xlarge", metadata={"creationTimestamp": stamp(minutes(6 * DAY))})


@pytest.fixture(scope="module")
def pools(tmp_path_factory):
    path = tmp_path_factory.mktemp("pools") / "census.db"
    record(path, objects_at, days=7, currency="USD", prices=PRICES)
    [advice] = load_advice(Settings(database=str(path)))
    return {row.pool: row for row in advice.pools}


def test_the_packing_obeys_the_schedulers_rules(pools):
    others = {
        "daemons": 2,
        "burst": 3,
        "rivals": 2,
        "pinned": 4,
        "memory": 4,
        "oversized": 4,
        "empty": 0,
        "tainted": 2,
        "control": 1,
        "scaled": 1,
    }
    expected = {pool: needed for pool, (_, needed) in RULES.items()} | others
    assert {pool: row.needed_node_count for pool, row in pools.items()} == expected
    assert pools["burst"].peak_at == minutes(2 * DAY - 20)
    assert "tied to their node keep 4" in pools["pinned"].reason


def test_only_the_hours_of_nodes_that_could_go_are_a_saving(pools):
    assert (pools["free"].peak_node_count, pools["free"].monthly_node_saving) == (4, 3 * 730)
    assert pools["scaled"].monthly_node_saving == pytest.approx(1.3 * 730 / 7, abs=0.01)
    assert pools["empty"].idle_cost == pools["empty"].cost == 4 * 7 * 24
    assert 0.75 < pools["free"].idle_cost / pools["free"].cost < 0.95


def test_a_saving_is_stated_as_requests_and_as_nodes(pools):
    row = pools["oversized"]
    assert (row.monthly_node_saving, row.needed_node_count_after_advice) == (0, 1)
    assert row.monthly_node_saving_after_advice == 3 * 730
    # A core weighs nine times as much as a GiB, so a node at 1.00 has 52 such units. Its pods are in two zones.
    assert row.monthly_request_saving == pytest.approx(
        4 * 730 * (2.765 * 9 + (1024 - 575) / 1024) / 52, rel=0.01
    )


def test_another_shape_is_named_only_if_it_is_cheaper(pools):
    cheaper = {pool: (row.cheaper_instance_type, row.cheaper_node_count) for pool, row in pools.items()}
    assert {pool: shape for pool, shape in cheaper.items() if shape[0]} == {
        "memory": ("r5.2xlarge", 1),
        "scaled": ("m5.xlarge", 1),
    }
    assert "1 of r5.2xlarge would cost 50% less than those 4. No such node has run" in pools["memory"].reason


@pytest.mark.parametrize(
    ("own", "other", "room"),
    [
        ("m5.xlarge", "r6i.2xlarge", (7800, 56, 58)),
        ("m5.xlarge", "c5.large", (1900, 2, 29)),
        ("n2-standard-4", "e2-highmem-4", (3900, 28, 110)),
        ("Standard_D4s_v5", "standard_e2as_v5", (1900, 14, 110)),
        ("m5.xlarge", "m7g.xlarge", None),
        ("m5.xlarge", "t3.xlarge", None),
        ("big", "m5.xlarge", None),
    ],
)
def test_a_shape_that_never_ran_is_estimated_from_its_name_and_gets_the_same_discount(own, other, room):
    shape = NodeShape(own, "on-demand", Room(3900, 14 * 2**30, 0, 0, 110), hourly=0.5)
    estimates = [
        (each.room.cpu_millis, each.room.memory_bytes / 2**30, each.room.pods, each.hourly)
        for each in estimate_shapes(shape, {own.lower(): 1, other: 3})
    ]
    assert estimates == ([(*room, 1.5)] if room else [])

"""The team that each pod, workload and Spark CR is shown under, and `teams.csv`."""

import pytest

from report.settings import Settings
from report.tables.snapshot import build_snapshot_report
from tests.support.billing import labelled, team_pod
from tests.support.builders import namespace, node, pod
from tests.support.inventories import census_of
from tests.support.spark import application, driver
from tests.workloads.objects import YUNIKORN, delegate, owner, placeholder, under_yunikorn


def build_report(*objects, **settings):
    return build_snapshot_report(
        census_of([node(), *objects], options=Settings(**settings).census_options), shapes={}
    )


def annotated(text, **fields):
    plain = namespace("default", **fields)
    return plain | {"metadata": plain["metadata"] | {"annotations": {"team": text}}}


MAPPED = {"namespace_teams": {"def*": "glob", "default": "exact"}}
RULES = {
    "a pod's label beats its namespace's": ([team_pod("p", "pod"), annotated("ns")], MAPPED, "pod"),
    "a namespace's label beats its annotation": (
        [pod("p"), annotated("x", labels={"team": "ns"})],
        MAPPED,
        "ns",
    ),
    "an annotation beats the mapping": ([pod("p"), annotated(" Data\n Platform ")], MAPPED, "Data Platform"),
    "an exact name beats a pattern": ([pod("p")], MAPPED, "exact"),
    "the first pattern counts": ([pod("p")], {"namespace_teams": {"d*": "first", "*": "second"}}, "first"),
    "an empty label says nothing": ([pod("p", metadata={"labels": {"team": ""}}), annotated("ns")], {}, "ns"),
    "the rest is unowned": ([pod("p"), namespace("default")], {}, "unowned"),
    "no annotation passes for idle": ([pod("p"), annotated("((idle))")], {}, "idle"),
    "control characters are spaces": ([pod("p"), annotated("a\0b\x1b")], {}, "a b"),
    "a delegate's label counts as its author wrote it": (
        [delegate(pod("p", metadata={"labels": {"example.com/team": "pod"}})), annotated("ns")],
        {"team_labels": "example.com/team"},
        "pod",
    ),
    "a label that only looks like a delegate's does not": (
        [pod("p", metadata={"labels": {"multicluster.admiralty.io/team": "x"}}), annotated("ns")],
        {},
        "ns",
    ),
    "keys are taken verbatim and in order": (
        [pod("p", metadata={"labels": {"ops_owner": "no", "ops-owner": "yes", "team": "no"}})],
        {"team_labels": "ops-owner,team"},
        "yes",
    ),
    "a shared namespace beats labels": ([team_pod("p", "pod")], {"shared_namespaces": "default"}, "(shared)"),
    "an alias that has not begun changes nothing": (
        [team_pod("p", "a")],
        {"team_aliases": [{"alias": "a", "team": "b", "valid_from": "2026-03-03"}]},
        "a",
    ),
    "of two aliases the later counts": (
        [team_pod("p", "a")],
        {
            "team_aliases": [
                {"alias": "a", "team": "c", "valid_from": "2026-03-02"},
                {"alias": "a", "team": "b"},
            ]
        },
        "c",
    ),
}


@pytest.mark.parametrize(("objects", "settings", "team"), RULES.values(), ids=RULES)
def test_a_pods_team_comes_from_the_first_rule_that_applies(objects, settings, team):
    report = build_report(*objects, **settings)

    assert [row.team for row in (*report.pods, *report.workloads, *report.teams)] == [team] * 3


def member(team, group, *, gang="gang"):
    metadata = {"labels": {YUNIKORN + "app-id": gang}, "annotations": {YUNIKORN + "task-group-name": group}}
    return under_yunikorn(team_pod(group, team, metadata=metadata))


def gang_placeholder(gang="gang", **fields):
    return placeholder(1, gang, **{"group": "worker", "namespace": "default"} | fields)


SHARED_ID = "yunikorn-default-autogen"
SPARK_PLACEHOLDER = gang_placeholder("spark-s1", group="spark-executor", namespace="spark")
SPARK_DRIVER = under_yunikorn(labelled(driver(started=0), "driver"))
GANGS = {
    "its own label counts first": ([gang_placeholder(labels={"team": "own"}), member("b", "worker")], "own"),
    "then its task group's": ([gang_placeholder(), member("a", "chief"), member("b", "worker")], "b"),
    "then the rest of its gang's": ([gang_placeholder(), member("a", "chief"), member(None, "worker")], "a"),
    "never another gang's": ([gang_placeholder(), member("a", "worker", gang="other")], "unowned"),
    "a generated id is no gang": (
        [gang_placeholder(SHARED_ID), member("a", "worker", gang=SHARED_ID)],
        "unowned",
    ),
    "but the pod that asked for it tells": (
        [
            gang_placeholder(SHARED_ID, owners=[owner("Pod", "chief")]),
            member("a", "chief", gang=SHARED_ID),
        ],
        "a",
    ),
    "a Spark run's goes with the driver": ([SPARK_PLACEHOLDER, SPARK_DRIVER], "driver"),
    "unless the executors are declared another team's": (
        [
            SPARK_PLACEHOLDER,
            SPARK_DRIVER,
            application(submitted=0, spec={"executor": {"labels": {"team": "x"}}}),
        ],
        "x",
    ),
}


@pytest.mark.parametrize(("objects", "team"), GANGS.values(), ids=GANGS)
def test_a_placeholder_belongs_to_the_team_of_its_gang(objects, team):
    assert [row.team for row in build_report(*objects).pods if row.pod.startswith("tg-")] == [team]


def test_a_team_holds_the_sum_of_its_pods():
    report = build_report(
        team_pod("a", "x"), team_pod("b", "x", namespace="other"), team_pod("c", "y", cpu=3, node=None)
    )

    assert [
        (row.team, row.namespace_count, row.size.cpu_request_cores, row.pending_cpu_cores)
        for row in report.teams
    ] == [
        ("x", 2, 2, 0),
        ("y", 1, 0, 3),
    ]


def test_crs_with_the_same_spec_keep_their_own_teams():
    report = build_report(*(labelled(application(team, run=team, submitted=0), team) for team in ("a", "b")))

    assert [row.team for row in report.spark] == ["a", "b"]

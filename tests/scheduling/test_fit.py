"""How many copies of a pod fit on the nodes and within quota, and when the count is uncertain."""

import random

import pytest

from report.notices import Notice
from report.scheduling.filters import NodeFilters
from report.scheduling.fit import fit_pod
from report.scheduling.placement import place_copies
from tests.scheduling.objects import (
    CLAIM,
    NO_SCHEDULE,
    VIRTUAL,
    apart,
    bound,
    build_shape,
    build_state,
    fit,
    host,
    near,
    spread,
    term,
    waiting,
)
from tests.scheduling.random_clusters import HOST, NAMESPACES, RandomObjects
from tests.support.builders import container, namespace, quota

WEB = {"app": "web"}
ZONES = [
    host("a1", labels={"zone": "a"}),
    host("a2", labels={"zone": "a"}),
    host("b1", "2", labels={"zone": "b"}),
]
NOT_READY = {"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoExecute"}]}

# Each case has the pod's spec, the objects besides ZONES, the copies of one core, and whether that is exact.
COPIES = {
    "resources alone": ({}, [], 10, True),
    "a limit stands for a request": ({"containers": [container(limits={"cpu": "3"})]}, [], 2, True),
    "a cordoned node offers nothing": ({}, [host("c", spec={"unschedulable": True})], 10, True),
    "a virtual node offers nothing": ({}, [host("v", "10k", labels=VIRTUAL)], 10, True),
    "the default tolerations apply": ({}, [host("c", spec=NOT_READY)], 14, True),
    "nodeName skips NoSchedule": ({"nodeName": "c"}, [host("c", "3", spec=NO_SCHEDULE)], 3, True),
    "one in each zone": (apart(term("zone")), [], 2, True),
    "a node in no zone is not limited": (apart(term("zone")), [host("c")], 6, True),
    "the smallest zone holds back the rest": (spread("zone"), [], 5, True),
    "an unusable zone holds back all": (
        spread("zone"),
        [host("c", labels={"zone": "c"}, spec=NO_SCHEDULE)],
        2,
        True,
    ),
    "too few domains": (spread("zone", minDomains=3), [], 2, True),
    "spread and one on each host": (spread("zone") | apart(term(HOST)), [], 3, True),
    "two spreads depend on the order": (spread("zone", HOST), [], 5, False),
    "a group stays in its first zone": (near(term("zone")), [], 8, False),
    "a group joins its members": (near(term("zone")), [bound("old", "b1", labels=WEB)], 1, True),
}


@pytest.mark.parametrize(("spec", "others", "copies", "exact"), COPIES.values(), ids=COPIES)
def test_copies_are_limited_by_every_filter(spec, others, copies, exact):
    result = fit(waiting(labels=WEB, spec=spec), [*ZONES, *others])
    assert (result.copies, result.exact, bool(result.caveats)) == (copies, exact, not exact)


@pytest.mark.parametrize("seed", range(4))
def test_the_count_is_what_binding_one_at_a_time_gives(seed):
    for number in range(100):
        generator = RandomObjects(random.Random(f"{seed}/{number}"), prefix="c")
        objects = [namespace(name, labels=labels) for name, labels in NAMESPACES.items()]
        objects += [*map(generator.node, generator.node_names), *map(generator.bound_pod, "xyz")]
        state, shape = build_state(objects), build_shape(generator.pod("new"))
        placement = place_copies(NodeFilters(state, shape))
        assert not NodeFilters(state.assume(shape, placement.per_node), shape).run().feasible
        assert fit_pod(state, shape).stopped_by
        if placement.exact:
            while feasible := NodeFilters(state, shape).run().feasible:
                state = state.assume(shape, {generator.random.choice(sorted(feasible)): 1})
            assert len(state.assumed) == placement.total


@pytest.mark.parametrize(("wanted", "enough"), [(5, True), (6, None), (8, None), (9, False)])
def test_a_new_affinity_group_is_guaranteed_only_the_room_in_its_smallest_zone(wanted, enough):
    nodes = [*ZONES[:2], host("b1", "5", labels={"zone": "b"})]
    result = fit(waiting(labels=WEB, spec=near(term("zone"))), nodes)
    assert (result.copies, result.has_room_for(wanted)) == (8, enough)


def test_with_two_spreads_only_the_first_copy_is_guaranteed():
    result = fit(waiting(labels=WEB, spec=spread("zone", HOST)), ZONES)
    assert [result.has_room_for(wanted) for wanted in (1, 5)] == [True, None]


def test_the_next_copy_is_explained_with_the_others_in_place():
    result = fit(waiting(cpu="1500m"), [host("a", labels={"pool": "spark"})])
    assert result.stopped_by == "pool spark has 1 core free on its best node; each pod needs 1.5"


def test_virtual_nodes_are_not_headroom():
    result = fit(waiting(), [host("v", labels=VIRTUAL)])
    assert (result.copies, result.stopped_by[:18]) == (0, "only virtual nodes")


# Each case has the pod, the cluster, the count, the count by what we check, and whether one more fits.
UNCERTAIN = {
    "a claim may refuse them": (waiting(spec=CLAIM), [host("a")], None, 4, None),
    "a claim cannot make room": (waiting(cpu="5", spec=CLAIM), [host("a")], 0, 0, False),
    "a RuntimeClass may tolerate a taint": (
        waiting(spec={"runtimeClassName": "gvisor"}),
        [host("a", spec=NO_SCHEDULE)],
        None,
        0,
        None,
    ),
    "a RuntimeClass cannot make a node larger": (
        waiting(cpu="5", spec={"runtimeClassName": "gvisor"}),
        [host("a", spec=NO_SCHEDULE)],
        0,
        0,
        False,
    ),
    "an unreadable pod hides its node": (
        waiting(),
        [host("a"), host("b"), bound("x", "b", "1K")],
        4,
        4,
        True,
    ),
    "an unreadable pod hides the only node": (waiting(), [host("b"), bound("x", "b", "1K")], None, 0, None),
    "an unreadable node may have room": (waiting(), [host("a", "1K")], None, 0, None),
    "an unreadable quota may refuse": (waiting(), [host("a"), quota("q", hard={"cpu": "1K"})], None, 4, None),
    "a quota that demands a limit": (
        waiting(),
        [host("a"), quota("q", hard={"limits.cpu": "9"}, used={"limits.cpu": "0"})],
        None,
        4,
        None,
    ),
}


@pytest.mark.parametrize(
    ("pod", "objects", "copies", "checked", "one_fits"), UNCERTAIN.values(), ids=UNCERTAIN
)
def test_what_cannot_be_checked_gives_a_caveat(pod, objects, copies, checked, one_fits):
    result = fit(pod, objects)
    assert (result.copies, result.checked_copies, result.has_room_for(1)) == (copies, checked, one_fits)
    assert result.caveats


@pytest.mark.parametrize("kind", ["nodes", "pods"])
def test_nothing_is_counted_if_nodes_or_pods_were_not_read(kind):
    result = fit(waiting(), [host("a")], unread=[kind])
    assert (result.copies, result.stopped_by) == (None, f"{kind} were not read")


def test_the_count_is_unknown_if_listing_quotas_was_forbidden():
    refused = Notice("missing", "forbidden", "Could not read resourcequotas.")
    result = fit(waiting(), [host("a")], unread=["resourcequotas"], notices=[refused])
    assert (result.copies, result.checked_copies, result.has_room_for(1)) == (None, 4, None)


def by_class(operator, *values):
    rule = {"scopeName": "PriorityClass", "operator": operator, "values": values}
    return {"scopeSelector": {"matchExpressions": [rule]}}


# Each case has the quota's key (3 are allowed and 1 is used), its scope, the pod's spec, and the copies.
QUOTAS = {
    "requests": ("requests.cpu", {}, {}, 2),
    "limits": ("limits.cpu", {}, {"containers": [container(limits={"cpu": "2"})]}, 1),
    "pods": ("pods", {}, {}, 2),
    "object count": ("count/pods", {}, {}, 2),
    "a resource that it does not use": ("requests.nvidia.com/gpu", {}, {}, 4),
    "another kind": ("count/secrets", {}, {}, 4),
    "best effort only": ("pods", {"scopes": ["BestEffort"]}, {}, 4),
    "terminating only": ("pods", {"scopes": ["Terminating"]}, {}, 4),
    "with a deadline": ("pods", {"scopes": ["Terminating"]}, {"activeDeadlineSeconds": 60}, 2),
    "its class": ("pods", by_class("In", "high"), {"priorityClassName": "high"}, 2),
    "another class": ("pods", by_class("In", "high"), {}, 4),
    "all other classes": ("pods", by_class("NotIn", "high"), {}, 2),
    "across namespaces": (
        "pods",
        {"scopes": ["CrossNamespacePodAffinity"]},
        apart(term(HOST, namespaceSelector={})),
        2,
    ),
}


@pytest.mark.parametrize(("key", "scope", "spec", "copies"), QUOTAS.values(), ids=QUOTAS)
def test_a_quota_limits_the_pods_in_its_scope(key, scope, spec, copies):
    elsewhere = quota("other", namespace="other", hard={"pods": "0"}, used={"pods": "0"})
    result = fit(
        waiting(spec=spec), [host("a"), elsewhere, quota("q", hard={key: "3"}, used={key: "1"}, spec=scope)]
    )
    assert (result.copies, result.stopped_by.startswith("quota q has")) == (copies, copies < 4)


def test_a_quota_without_a_status_is_charged_for_the_listed_pods():
    pods = [bound("held", "a"), waiting("pending"), bound("done", "a", phase="Succeeded")]
    assert fit(waiting(), [host("a", "16"), quota("q", hard={"cpu": "5"}), *pods]).copies == 3

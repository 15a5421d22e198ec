"""The filters' rules that random clusters seldom reach, such as those for nominated pods."""

import pytest

from report.scheduling import reasons
from report.scheduling.filters import NodeFilters
from report.scheduling.selectors import SelectorRequirement
from tests.scheduling.objects import (
    VIRTUAL,
    apart,
    bound,
    build_shape,
    build_state,
    host,
    near,
    nominated,
    spread,
    term,
    waiting,
)
from tests.scheduling.random_clusters import HOST
from tests.support.builders import container, namespace

WEB = {"app": "web"}
CPU = reasons.insufficient("cpu")
PORT = {"containers": [container(ports=[{"containerPort": 80, "hostPort": 80}])]}
ON_HOST_NETWORK = {"hostNetwork": True, "containers": [container(ports=[{"containerPort": 80}])]}
NOT_GOLD = {"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["gold"]}]}
GOLD = namespace("default", labels={"tier": "gold"})

# Each case has the pod, the objects besides node `a`, and the reason for which `a` rejects the pod.
RULES = {
    "an exact fit passes": (waiting(cpu="3"), [bound("old", "a")], None),
    "a finished pod holds nothing": (waiting(cpu="4"), [bound("old", "a", phase="Succeeded")], None),
    "an overfull node takes a pod that asks for none": (waiting(cpu="0"), [bound("old", "a", "9")], None),
    "a nominated pod of higher priority is charged": (waiting(cpu="4"), [nominated("a")], CPU),
    "a nominated pod of equal priority is charged": (waiting(cpu="4"), [nominated("a", priority=0)], CPU),
    "a nominated pod of lower priority is not": (waiting(cpu="4"), [nominated("a", priority=-1)], None),
    "a nominated pod holds its ports": (waiting(spec=PORT), [nominated("a", spec=PORT)], reasons.PORTS),
    "a nominated pod is avoided": (
        waiting(spec=apart(term(HOST))),
        [nominated("a", labels=WEB)],
        reasons.POD_ANTI_AFFINITY,
    ),
    "a nominated pod is not enough to be near": (
        waiting(spec=near(term(HOST))),
        [nominated("a", labels=WEB)],
        reasons.POD_AFFINITY,
    ),
    "a nominated pod's own rules are skipped with the filter": (
        waiting(labels=WEB),
        [nominated("a", spec=apart(term(HOST)))],
        None,
    ),
    "a nominated pod's own rules count when the filter runs": (
        waiting(labels=WEB, spec=apart(term(HOST, "db"))),
        [nominated("a", spec=apart(term(HOST)))],
        reasons.EXISTING_ANTI_AFFINITY,
    ),
    "a nominated pod skews its node": (
        waiting(labels=WEB, spec=spread(HOST)),
        [host("b"), nominated("a", labels=WEB)],
        reasons.SPREAD,
    ),
    "hostNetwork makes a port a host port": (
        waiting(spec=ON_HOST_NETWORK),
        [bound("old", "a", spec=PORT)],
        reasons.PORTS,
    ),
    "a template's matchLabelKeys narrow its term": (
        waiting(labels={"rev": "2"}, spec=apart(term(HOST, matchLabelKeys=["rev"]))),
        [bound("old", "a", labels=WEB | {"rev": "1"})],
        None,
    ),
    "a bound pod's namespace selector excludes": (
        waiting(labels=WEB),
        [GOLD, bound("old", "a", spec=apart(term(HOST, namespaceSelector=NOT_GOLD)))],
        None,
    ),
    "the new pod's negative namespace selector excludes nothing": (
        waiting(spec=apart(term(HOST, namespaceSelector=NOT_GOLD))),
        [GOLD, bound("old", "a", labels=WEB)],
        reasons.POD_ANTI_AFFINITY,
    ),
}


@pytest.mark.parametrize(("pod", "others", "reason"), RULES.values(), ids=RULES)
def test_a_node_is_rejected_for_the_schedulers_reason(pod, others, reason):
    result = NodeFilters(build_state([host("a"), *others]), build_shape(pod)).run()
    rejections = [rejection for rejection, nodes in result.rejected.items() if "a" in nodes]
    assert rejections == ([reason] if reason else [])
    assert ("a" in result.feasible) == (reason is None)


def test_a_virtual_node_counts_in_the_reasons_with_its_proxies():
    proxy = bound("proxy", "far", "4", spec={"schedulerName": "admiralty-proxy"})
    result = NodeFilters(build_state([host("far", labels=VIRTUAL), proxy]), build_shape(waiting())).run()
    assert result.counts == {CPU: 1}


@pytest.mark.parametrize(
    ("value", "allowed"),
    [
        ("6", True),
        ("+6", True),
        ("5", False),
        (None, False),
        ("6.0", False),
        ("1_0", False),
        ("9" * 19, False),
    ],
)
def test_gt_compares_64_bit_integers_only(value, allowed):
    assert SelectorRequirement("gen", "Gt", ("5",)).allows(value) == allowed

import msgspec
import pytest

from report.accounting.pod_size import pod_size
from report.accounting.pods import size_pods
from report.cluster.objects import Pod, PodSpec
from tests.support.builders import container, pod
from tests.support.inventories import case, census_of

EXPECTED = case("pods.expected.json")
FIGURES = [
    f"{resource}_{bound}_{unit}"
    for resource, unit in (("cpu", "millis"), ("memory", "bytes"), ("ephemeral", "bytes"))
    for bound in ("request", "limit")
]


@pytest.fixture(scope="module")
def census():
    return census_of(case("pods.json")["items"])


def figures(size):
    return {name: getattr(size, name) for name in FIGURES} | {
        "extended_requests": dict(size.extended_requests)
    }


def expected_figures(expected):
    return {name: expected[name] for name in FIGURES} | {
        "extended_requests": expected.get("extended_requests", {})
    }


@pytest.mark.parametrize("name", EXPECTED["pods"])
def test_a_pod_has_the_size_and_the_node_that_the_scheduler_gave_it(census, name):
    expected = EXPECTED["pods"][name]
    [sized] = [sized for sized in census.pods if f"{sized.namespace}/{sized.name}" == name]
    counted_on = [node.name for node in census.nodes if sized in node.pods]

    if sized.state == "finished":
        assert not any(expected[figure] for figure in FIGURES)
    else:
        assert figures(sized.size) == expected_figures(expected)
    assert counted_on == ([] if name == "remote/proxy" else list(filter(None, [expected["counted_on_node"]])))


@pytest.mark.parametrize("name", sorted(EXPECTED["nodes"].keys() - {"admiralty-east"}))
def test_a_node_has_the_schedulers_totals(census, name):
    [node] = [node for node in census.nodes if node.name == name]

    assert figures(node.held) == expected_figures(EXPECTED["nodes"][name])
    assert len(node.pods) == EXPECTED["nodes"][name]["pod_count"]


def test_a_proxy_is_no_usage_and_its_node_no_capacity(census):
    [node] = [node for node in census.nodes if node.name == "admiralty-east"]

    assert (node.virtual, node.pods, node.capacity("cpu")) == ("admiralty", [], None)
    assert census.namespaces["remote"].held.cpu_request_millis == 750


@pytest.mark.parametrize("number", range(4))
def test_random_clusters_have_the_schedulers_node_totals(number):
    cluster = case("random-clusters.json")[number]
    nodes = {node.name: node for node in census_of(cluster["cluster"]["items"]).nodes}

    for name, expected in cluster["nodes"].items():
        actual = figures(nodes[name].held) | {"pod_count": len(nodes[name].pods)}
        assert {figure: actual[figure] for figure in expected} == expected


def cpu(amount, name="app", **fields):
    return container(name, requests={"cpu": amount}, **fields)


RULES = {
    "a native sidecar adds": (
        {"containers": [cpu("1")], "initContainers": [cpu("500m", "proxy", restartPolicy="Always")]},
        1500,
    ),
    "a plain init container only sets a floor": (
        {"containers": [cpu("1")], "initContainers": [cpu("500m")]},
        1000,
    ),
    "amounts are added before they are rounded": ({"containers": [cpu("400u"), cpu("400u", "b")]}, 1),
    "a limit without a request is the request": ({"containers": [container(limits={"cpu": "2"})]}, 2000),
    "a request of 0 stays": ({"containers": [cpu("0", limits={"cpu": "2"})]}, 0),
    "a pod-level limit is the request when no container has one": (
        {"containers": [container()], "resources": {"limits": {"cpu": "3"}}},
        3000,
    ),
    "containers' requests beat a pod-level limit": (
        {"containers": [cpu("1")], "resources": {"limits": {"cpu": "3"}}},
        1000,
    ),
    "a pod without containers needs nothing": ({}, 0),
}


@pytest.mark.parametrize(("spec", "millis"), RULES.values(), ids=RULES)
def test_the_cpu_request_follows_the_schedulers_rules(spec, millis):
    assert pod_size(msgspec.convert(spec, PodSpec)).cpu_request_millis == millis


def test_pod_level_resources_never_set_ephemeral_storage():
    spec = {"containers": [container()], "resources": {"requests": {"ephemeral-storage": "1Gi"}}}

    assert pod_size(msgspec.convert(spec, PodSpec)).ephemeral_request_bytes == 0


def test_the_status_of_a_plain_init_container_is_no_resize():
    status = {"initContainerStatuses": [{"name": "init", "resources": {"requests": {"cpu": "9"}}}]}
    manifest = pod("a", requests={"cpu": "1"}, spec={"initContainers": [cpu("1", "init")]}, status=status)

    assert size_pods([msgspec.convert(manifest, Pod)])[0][0].size.cpu_request_millis == 1000


def test_replicas_share_a_size_only_while_their_resizes_agree():
    status = {"containerStatuses": [{"name": "app", "resources": {"requests": {"cpu": "2"}}}]}
    pods = [pod("a", requests={"cpu": "1"}), pod("b", requests={"cpu": "1"}, status=status)]

    assert [sized.size.cpu_request_millis for sized in census_of(pods).pods] == [1000, 2000]


def test_only_whole_gpus_are_gpus():
    requests = {
        "nvidia.com/gpu": "1",
        "amd.com/gpu": "2",
        "nvidia.com/mig-1g.5gb": "4",
        "nvidia.com/gpu.shared": "8",
    }

    assert census_of([pod("a", requests=requests)]).pods[0].size.gpu_request == 3

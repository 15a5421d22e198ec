import re
from collections import Counter, defaultdict
from dataclasses import replace
from statistics import mean

import msgspec
import pytest

from report.cluster import objects as api
from report.simulator.presets import DEMO, PLATFORM
from tests.simulator.manifests import (
    amounts,
    held,
    label,
    of_kind,
    requests,
    simulate,
    state,
    total,
    uid,
    unfinished,
    watch,
)

pytestmark = pytest.mark.slow

CRAMPED = replace(PLATFORM, pools=tuple(replace(pool, max_nodes=6 * pool.spot) for pool in PLATFORM.pools))


@pytest.fixture(scope="module")
def day():
    return [objects for _, objects in watch(simulate(DEMO, hours=24), seconds=433)]


@pytest.fixture(scope="module")
def versions(day):
    return list({id(item): item for objects in day for item in objects}.values())


def by_name(objects, kind):
    return {item["metadata"]["name"]: item for item in of_kind(objects, kind)}


@pytest.mark.parametrize("scenario", [DEMO, CRAMPED], ids=["demo", "cramped"])
def test_pods_never_overfill_their_node_or_leave_their_pool(scenario):
    waiting = 0
    for _, objects in watch(simulate(scenario, hours=6), seconds=211):
        nodes, on_node = by_name(objects, "Node"), defaultdict(list)
        waiting += len(unfinished(objects)) - len(held(objects))
        for pod in held(objects):
            node = nodes[pod["spec"]["nodeName"]]
            on_node[pod["spec"]["nodeName"]].append(requests(pod))
            assert pod["spec"].get("nodeSelector", {}).items() <= node["metadata"]["labels"].items()
        for name, sizes in on_node.items():
            allocatable = nodes[name]["status"]["allocatable"]
            assert all(used <= room for used, room in zip(total(sizes), amounts(allocatable), strict=True))
            assert len(sizes) <= int(allocatable["pods"])
    assert waiting > 0


def test_platform_has_about_thirty_nodes_and_is_bursty():
    simulation = simulate(replace(PLATFORM, has_faults=True), hours=24)
    day = [objects for _, objects in watch(simulation, seconds=1733)]
    nodes, pods = [len(of_kind(objects, "Node")) for objects in day], [len(held(objects)) for objects in day]
    assert 27 <= mean(nodes) <= 38
    assert 200 <= mean(pods) <= 300
    assert max(nodes) > 1.5 * min(nodes)
    assert pods[0] > 140


def test_every_node_has_one_pod_of_each_daemon_set(day):
    for objects in day:
        daemons = Counter(
            pod["spec"]["nodeName"] for pod in held(objects) if label(pod, "pod-template-generation")
        )
        assert daemons == dict.fromkeys(by_name(objects, "Node"), 3)


def test_quota_counts_unfinished_pods_and_is_never_exceeded(day):
    for objects in day[::4]:
        for quota in of_kind(objects, "ResourceQuota"):
            used, hard = (
                amounts(
                    {key.removeprefix("requests."): value for key, value in quota["status"][side].items()}
                )
                for side in ("used", "hard")
            )
            namespace = quota["metadata"]["namespace"]
            pods = [pod for pod in unfinished(objects) if pod["metadata"]["namespace"] == namespace]
            assert used[:2] == total(map(requests, pods))[:2]
            assert used[0] <= hard[0]
            assert used[1] <= hard[1]


def test_objects_are_valid_and_the_product_decodes_them(day, versions):
    for item in versions:
        if hasattr(api, item["kind"]):
            assert msgspec.convert(item, getattr(api, item["kind"])).metadata.uid == uid(item)
        for value in item["metadata"].get("labels", {}).values():
            assert re.fullmatch(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", value)
    for objects in day:
        names = {
            (item["kind"], item["metadata"].get("namespace"), item["metadata"]["name"]) for item in objects
        }
        assert len(names) == len(objects)
        assert {namespace for _, namespace, _ in names} - {None} <= by_name(objects, "Namespace").keys()


def test_finished_pods_timestamps_agree_with_the_true_hours():
    simulation = simulate(PLATFORM, hours=3)
    seconds = 0
    for manifest in of_kind(simulation.objects_at(simulation.end), "Pod"):
        pod = msgspec.convert(manifest, api.Pod)
        if pod.metadata.name.startswith("refresh-index"):
            bound = max(simulation.start, pod.status.condition("PodScheduled").last_transition_time)
            ended = pod.status.container_statuses[0].state.terminated
            seconds += max(0, ((ended.finished_at if ended else simulation.end) - bound).total_seconds())
    truth = simulation.true_workload_hours(simulation.start, simulation.end)
    assert truth["search", "refresh-index"].object_hours == pytest.approx(seconds / 3600)


def test_services_roll_out_and_follow_the_day(day, versions):
    def web(objects):
        return [pod for pod in held(objects) if label(pod, "app.kubernetes.io/name") == "web"]

    assert len({pod["metadata"]["ownerReferences"][0]["name"] for pod in web(versions)}) > 1
    assert 6 <= min(len(web(objects)) for objects in day) < 9
    assert len(web(day[len(day) // 2])) > 13


def test_one_namespace_has_no_team(day):
    namespaces = by_name(day[0], "Namespace")
    assert [name for name, item in namespaces.items() if not label(item, "team")] == ["legacy-reports"]


@pytest.mark.parametrize("hours", [1, 96])
@pytest.mark.parametrize(("scenario", "count"), [(DEMO, 1), (PLATFORM, 0)], ids=["demo", "platform"])
def test_injected_faults_are_all_present_at_the_end_only_if_the_scenario_has_them(scenario, count, hours):
    simulation = simulate(scenario, hours=hours)
    objects = simulation.objects_at(simulation.end)
    nodes, applications = of_kind(objects, "Node"), of_kind(objects, "SparkApplication")
    running = {pod["metadata"]["name"] for pod in held(objects)}
    completed = [item for item in applications if state(item) == "COMPLETED"]
    faults = {
        "lost": [node for node in nodes if node["status"]["conditions"][-1]["status"] == "Unknown"],
        "cordoned": [node for node in nodes if node["spec"].get("unschedulable")],
        "too big": [pod for pod in unfinished(objects) if requests(pod)[1] > 64 * 1024],
        "no requests": {pod["metadata"]["namespace"] for pod in held(objects) if not any(requests(pod))},
        "kept driver": [item for item in completed if item["status"]["driverInfo"]["podName"] in running],
        "1.5g": [item for item in applications if item["spec"]["executor"]["memory"] == "1.5g"],
        "full quota": [
            quota
            for quota in of_kind(objects, "ResourceQuota")
            if (quota["status"]["used"]["requests.cpu"], quota["spec"]["hard"]["requests.cpu"])
            == ("3800m", "4")
        ],
    }
    assert {name: len(items) for name, items in faults.items()} == dict.fromkeys(faults, count)
    for pod in faults["too big"]:
        assert "Insufficient memory" in pod["status"]["conditions"][0]["message"]
    for node in faults["lost"]:
        stranded = [pod for pod in held(objects) if pod["spec"]["nodeName"] == node["metadata"]["name"]]
        assert sum("deletionTimestamp" not in pod["metadata"] for pod in stranded) == 3 < len(stranded)


def test_metrics_cover_running_pods_on_ready_nodes():
    simulation = simulate(DEMO, hours=1)
    objects, metrics = simulation.objects_at(simulation.end), simulation.metrics_at(simulation.end)
    nodes = by_name(objects, "Node")
    ready = {name for name, node in nodes.items() if node["status"]["conditions"][-1]["status"] == "True"}
    running = [pod for pod in held(objects) if pod["status"]["phase"] == "Running"]
    assert by_name(metrics, "NodeMetrics").keys() == ready
    assert by_name(metrics, "PodMetrics").keys() == {
        pod["metadata"]["name"] for pod in running if pod["spec"]["nodeName"] in ready
    }

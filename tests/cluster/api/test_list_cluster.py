"""Listing a real API server that works."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml

from report.census import CensusOptions, kinds_to_read
from report.cluster.api import list_cluster
from report.cluster.api.client import ApiLimits
from report.cluster.auth.kubeconfig import find_credentials
from report.cluster.inventory import CORE_KINDS, NAMESPACES, NODES, PODS, QUOTAS
from report.errors import ClusterError
from tests.servers.faulty_proxy import faulty_proxy
from tests.support.builders import T0, node, pod, quota
from tests.support.widgets import GADGETS, WIDGETS, names, widget


def read(kubeconfig, kinds=CORE_KINDS, **options):
    return list_cluster(find_credentials(kubeconfig, None), kinds, **options)


def may_list(*resources):
    return [{"apiGroups": ["*"], "resources": list(resources), "verbs": ["list"]}]


def test_list_is_the_only_verb_needed_and_finished_pods_are_read_too(apiserver):
    running = pod("running", namespace="team", requests={"cpu": "500m"})
    for item in (node(), running, pod("done", finished=T0), quota("q", hard={"pods": "5"})):
        apiserver.create(item)

    inventory = read(apiserver.service_account_kubeconfig(may_list(*(kind.plural for kind in CORE_KINDS))))

    assert [names(inventory, kind) for kind in (NODES, PODS, QUOTAS)] == [
        ["node-a"],
        ["done", "running"],
        ["q"],
    ]
    assert inventory.items(PODS)[1].spec.containers[0].resources.requests == {"cpu": "500m"}
    assert all(map(inventory.is_whole, CORE_KINDS))
    assert (inventory.notices, inventory.unreadable, inventory.default_name) == ([], [], "test")
    assert inventory.cluster_uid == apiserver.get("/api/v1/namespaces/kube-system")["metadata"]["uid"]
    assert abs(inventory.taken_at - datetime.now(UTC)) < timedelta(minutes=1)


def test_the_documented_role_may_list_every_kind_that_is_read():
    manual = (Path(__file__).parents[3] / "docs/reading.md").read_text()
    rules = yaml.safe_load(manual.partition("```yaml")[2].partition("```")[0])["rules"]
    allowed = {(group, name) for rule in rules for group in rule["apiGroups"] for name in rule["resources"]}
    assert allowed >= {(kind.group, kind.plural) for kind in kinds_to_read(CensusOptions())}


def test_an_empty_cluster_has_whole_empty_lists(apiserver):
    inventory = read(apiserver.kubeconfig)
    assert [(inventory.items(kind), inventory.is_whole(kind)) for kind in (NODES, PODS)] == [([], True)] * 2


def test_each_kind_is_one_paged_list_in_gzip(apiserver):
    for number in range(5):  # The server compresses only large pages.
        apiserver.create(pod(f"pod-{number}", metadata={"annotations": {"padding": "x" * 100_000}}))
    progress = []

    with faulty_proxy(apiserver) as proxy:
        inventory = read(
            proxy.kubeconfig,
            [NODES, PODS],
            limits=ApiLimits(page_size=2),
            progress=lambda *update: progress.append(update),
        )

    assert names(inventory, PODS) == [f"pod-{number}" for number in range(5)]
    assert sorted(path.partition("?")[0] for path in proxy.paths) == [
        "/api/v1/nodes",
        *["/api/v1/pods"] * 3,
        "/version",
    ]
    assert inventory.server_version.startswith("v1.")
    assert proxy.encodings.count("gzip") == 2  # The server compresses only the full pages.
    assert progress == [("nodes", 0), ("nodes", 0), ("pods", 0), ("pods", 2), ("pods", 4), ("pods", 5)]


def test_a_forbidden_kind_is_unread_and_the_notice_names_verb_and_resource(apiserver):
    apiserver.install_crd(WIDGETS.group, "Widget", "widgets")
    kinds = (*CORE_KINDS, WIDGETS)
    for forbidden in kinds:
        allowed = [kind for kind in kinds if kind is not forbidden]
        kubeconfig = apiserver.service_account_kubeconfig(may_list(*(kind.plural for kind in allowed)))

        inventory = read(kubeconfig, kinds)

        assert list(inventory.listings) == allowed
        [notice] = inventory.notices
        assert (notice.level, notice.code) == ("missing", "forbidden")
        assert f"Grant the verb list on {forbidden.resource} in a ClusterRole" in notice.message


def test_with_neither_nodes_nor_pods_there_is_no_inventory(apiserver):
    kubeconfig = apiserver.service_account_kubeconfig(may_list(NAMESPACES.plural))
    with pytest.raises(
        ClusterError, match=r"Neither nodes nor pods .* Grant the verb list on nodes and pods"
    ):
        read(kubeconfig)


def test_a_group_that_is_not_installed_is_empty_with_one_note(apiserver):
    apiserver.install_crd("other.example", "Widget", "widgets")
    apiserver.create(widget("of-another-operator", api_version="other.example/v1"))

    inventory = read(apiserver.kubeconfig, [PODS, WIDGETS, GADGETS])

    for kind in (WIDGETS, GADGETS):
        assert (inventory.items(kind), inventory.is_whole(kind)) == ([], True)
    assert [(notice.level, notice.code) for notice in inventory.notices] == [("note", "not_installed")]


def test_discovery_finds_the_served_version_and_one_bad_object_costs_only_itself(apiserver):
    apiserver.install_crd(WIDGETS.group, "Widget", "widgets", ["v1beta1", "v9"])
    version = f"{WIDGETS.group}/v1beta1"
    good = widget("good", api_version=version, size=2, due="2026-03-02T12:00:00", note="a\0b")
    apiserver.create(good)
    bad = apiserver.create(widget("bad", api_version=version, size="hunter2"))

    inventory = read(apiserver.kubeconfig, [PODS, WIDGETS, GADGETS])

    [readable], [unreadable] = inventory.items(WIDGETS), inventory.unreadable
    assert (readable.spec.size, readable.spec.due, readable.spec.note) == (2, T0, "a\ufffdb")
    assert (unreadable.name, unreadable.namespace, unreadable.uid) == (
        "bad",
        "default",
        bad["metadata"]["uid"],
    )
    assert "spec.size" in unreadable.cause
    assert "hunter2" not in unreadable.cause
    assert inventory.is_whole(WIDGETS)
    assert inventory.is_whole(GADGETS)
    assert inventory.notices == []


def test_a_kind_served_only_in_an_unknown_version_is_unread_not_empty(apiserver):
    apiserver.install_crd(WIDGETS.group, "Widget", "widgets", ["v9"])

    inventory = read(apiserver.kubeconfig, [PODS, WIDGETS])

    assert not inventory.was_read(WIDGETS)
    [notice] = inventory.notices
    assert notice.level == "missing"
    assert "served as v9" in notice.message


def test_the_generated_apis_and_models_of_the_library_are_never_imported(apiserver):
    script = (
        "import sys, pathlib\n"
        "from report.cluster.api import list_cluster\n"
        "from report.cluster.auth.kubeconfig import find_credentials\n"
        "from report.cluster.inventory import CORE_KINDS\n"
        "list_cluster(find_credentials(pathlib.Path(sys.argv[1]), None), CORE_KINDS)\n"
        "print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script, apiserver.kubeconfig], text=True).split()
    assert "kubernetes.client.rest" in modules
    assert not {"kubernetes.client.api.core_v1_api", "kubernetes.client.models.v1_pod"} & set(modules)


def test_a_program_that_embeds_us_still_has_the_whole_library():
    script = (
        "import report.cluster.api, kubernetes\n"
        "print(kubernetes.stream.stream.func.__name__, kubernetes.dynamic.DynamicClient.__name__)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True)
        == "_websocket_request DynamicClient\n"
    )

"""The `fit` command, from manifests and a dump to what it prints."""

import json

import pytest
import typer
import yaml

from report.cli.fit import fit
from report.errors import ConfigError
from tests.scheduling.objects import CLAIM, host, waiting
from tests.support.builders import container, listing, pod, quota
from tests.support.inventories import case
from tests.workloads.objects import application, schedule

SPEC = {"containers": [container(limits={"cpu": 1.5, "memory": "1Gi"})]}
TEMPLATE = {"template": {"spec": SPEC}}
SERVICE = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}}
SHAPES = case("headroom.expected.json")["shapes"]
CLUSTER = [host("a", labels={"pool": "general"}), host("b", "2", labels={"pool": "spot"})]


def manifest(kind, spec, api_version="v1"):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "web"}, "spec": spec}


@pytest.fixture
def run_fit(tmp_path, monkeypatch, capsys):
    """Return a function that runs `fit` and returns its exit status and output."""
    monkeypatch.chdir(tmp_path)
    app = typer.Typer()
    app.command()(fit)

    def run_fit(*documents, cluster=CLUSTER, output="json", options=("--complete",), **list_fields):
        (tmp_path / "pod.yaml").write_text(yaml.safe_dump_all(documents))
        (tmp_path / "dump.json").write_text(json.dumps(listing(cluster) | list_fields))
        arguments = ["--pod=pod.yaml", "--from-file=dump.json", f"--format={output}", *options]
        status = app(args=arguments, standalone_mode=False)
        printed = capsys.readouterr().out
        return status, json.loads(printed) if output == "json" else printed

    return run_fit


KINDS = {
    "Pod": (manifest("Pod", SPEC), 1),
    "saved Pod": (pod("web", node="b", spec=SPEC), 1),
    "Deployment": (manifest("Deployment", TEMPLATE | {"replicas": 4}, "apps/v1"), 4),
    "StatefulSet": (manifest("StatefulSet", TEMPLATE | {"replicas": None}, "apps/v1"), 1),
    "Job": (manifest("Job", TEMPLATE | {"parallelism": 9, "completions": 3}, "batch/v1"), 3),
    "CronJob": (manifest("CronJob", {"jobTemplate": {"spec": TEMPLATE | {"parallelism": 2}}}, "batch/v1"), 2),
}


@pytest.mark.parametrize(("document", "wanted"), KINDS.values(), ids=KINDS)
def test_the_copies_of_each_kind_are_counted(run_fit, document, wanted):
    status, [row] = run_fit(SERVICE, document)
    assert (status, row["fits"], row["wanted"], row["wanted_fit"]) == (0, 3, wanted, wanted <= 3)
    assert (row["pools"], row["nodes"]) == ("general=2 spot=1", "a=2 b=1")
    assert row["reasons"] == "2 Insufficient cpu"


@pytest.mark.parametrize("name", SHAPES)
def test_a_bare_pod_and_a_plain_dump_give_the_schedulers_count(run_fit, name):
    status, [row] = run_fit(SHAPES[name]["pod"], cluster=case("pending.json")["items"], options=())
    assert (status, row["kind"], row["fits"]) == (0, "Pod", SHAPES[name]["fits"])
    assert "quotas were not read" in row["caveats"]


def test_a_dump_that_is_cut_off_gives_no_count(run_fit):
    status, [row] = run_fit(manifest("Pod", SPEC), metadata={"continue": "more"})
    assert (status, row["fits"], row["wanted_fit"]) == (3, None, None)


GPU_TAINT = {"taints": [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]}
CAVEATS = {
    "no namespace": (
        [manifest("Pod", SPEC)],
        [quota("q", namespace="team", hard={"pods": "0"})],
        "no namespace",
    ),
    "several workloads": ([manifest("Pod", SPEC)] * 2, [], "compete for the same room"),
    "a toleration that a plugin adds": (
        [manifest("Pod", {"containers": [container(limits={"nvidia.com/gpu": 1})]})],
        [host("gpu", spec=GPU_TAINT)],
        "ExtendedResourceToleration plugin is on, it also tolerates gpu",
    ),
    "no room for a later executor": (
        [
            application(
                state=None, executor={"cores": 64, "instances": 0}, dynamicAllocation={"enabled": True}
            )
        ],
        [],
        "would find no room for one",
    ),
}


@pytest.mark.parametrize(("documents", "others", "expected"), CAVEATS.values(), ids=CAVEATS)
def test_a_caveat_appears_only_where_it_applies(run_fit, documents, others, expected):
    _, [row, *_] = run_fit(*documents, cluster=[*CLUSTER, *others])
    assert expected in row["caveats"]
    _, [plain] = run_fit(manifest("Pod", SPEC))
    assert expected not in plain["caveats"]


def test_the_table_format_prints_sentences(run_fit):
    _, printed = run_fit(manifest("Pod", SPEC), output="table")
    assert printed.startswith("Pod default/web: 3 more fit (enough for the 1 wanted)\n")
    assert "Next stopped by  pool general has 1 core free on its best node; each pod needs 1.5\n" in printed


@pytest.mark.parametrize("document", [application(state=None), schedule()], ids=["application", "schedule"])
def test_a_spark_application_has_a_row_for_itself_its_driver_and_its_executors(run_fit, document):
    _, rows = run_fit(document)
    assert [(row["part"], row["fits"], row["wanted"], row["cpu_request_cores"]) for row in rows] == [
        ("application", 1, 1, 4),
        ("driver", 6, 1, 1),
        ("executor", 5, 3, 1),
    ]


def test_a_spark_application_over_quota_does_not_fit(run_fit):
    tight = quota("team", hard={"requests.cpu": "10"}, used={"requests.cpu": "7"})
    _, [row, *_] = run_fit(application(state=None), cluster=[*CLUSTER, tight])
    assert (
        row["fits"],
        row["fits_on_nodes"],
        row["fits_in_quota"],
        row["wanted_fit"],
    ) == (
        0,
        1,
        0,
        False,
    )
    assert row["stopped_by"] == "quota team has 3 cores left under requests.cpu; the next needs 4 cores"


NOT_EVALUATED = {
    "claim": (manifest("Pod", SPEC | CLAIM), "volumes"),
    "inline disk": (manifest("Pod", SPEC | {"volumes": [{"name": "d", "iscsi": {}}]}), "volumes"),
    "claim template": (
        manifest("StatefulSet", TEMPLATE | {"volumeClaimTemplates": [{}]}, "apps/v1"),
        "volumes",
    ),
    "runtime class": (manifest("Pod", SPEC | {"runtimeClassName": "kata"}), "RuntimeClass"),
}


@pytest.mark.parametrize(("document", "expected"), NOT_EVALUATED.values(), ids=NOT_EVALUATED)
def test_what_is_not_evaluated_is_never_said_to_fit(run_fit, document, expected):
    _, [row] = run_fit(document)
    assert (row["fits"], row["wanted_fit"], row["fits_on_nodes"]) == (None, None, 3)
    assert expected in row["caveats"]


def test_a_dump_without_nodes_gives_no_count_and_a_partial_status(run_fit):
    status, [row] = run_fit(manifest("Pod", SPEC), cluster=[waiting()], options=())
    assert (status, row["fits"], row["stopped_by"]) == (3, None, "nodes were not read")


def with_resources(**resources):
    return manifest("Pod", {"containers": [container(**resources)]})


MISTAKES = {
    "no workload": (SERVICE, "nothing that makes pods"),
    "not Kubernetes": ({"a": 1}, "no Kubernetes objects.*Give a whole manifest"),
    "replicas": (manifest("Deployment", TEMPLATE | {"replicas": -1}, "apps/v1"), "negative"),
    "keyless toleration": (manifest("Pod", SPEC | {"tolerations": [{}]}), "without a key"),
    "effect": (manifest("Pod", SPEC | {"tolerations": [{"key": "a", "effect": "No"}]}), "effect is 'No'"),
    "another operator": (
        manifest("SparkApplication", {}, "spark.stackable.tech/v1alpha1"),
        "sparkoperator.k8s.io",
    ),
    "no containers": (
        manifest("Deployment", SPEC, "apps/v1"),
        "Deployment web cannot run: it has no containers",
    ),
    "wrong type": (manifest("Pod", {"containers": "app"}), r"spec\.containers"),
    "quantity": (with_resources(requests={"memory": "1GB"}), "not a Kubernetes quantity"),
    "resource": (with_resources(requests={"CPU": "1"}), "'CPU' is not a resource"),
    "over its limit": (with_resources(requests={"cpu": 2}, limits={"cpu": 1}), "more cpu than its limit"),
    "toleration": (manifest("Pod", SPEC | {"tolerations": [{"operator": "exists"}]}), "not Equal or Exists"),
    "spread": (manifest("Pod", SPEC | {"topologySpreadConstraints": [{"maxSkew": 1}]}), "whenUnsatisfiable"),
    "spark memory": (application(state=None, executor={"memory": "junk"}), "spark.executor.memory"),
}


@pytest.mark.parametrize(("document", "expected"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_in_the_manifest_is_named(run_fit, document, expected):
    with pytest.raises(ConfigError, match=expected):
        run_fit(document)

"""One cluster is recorded for nine days, and each of its workloads shows one rule of the advice."""

import json

import pytest
import yaml

from tests.support import spark
from tests.support.advice import DAY, deployment_pod, record, usage
from tests.support.billing import machine
from tests.support.builders import container, minutes, stamp
from tests.support.command import csv_file, rows_of

pytestmark = pytest.mark.slow

MIB, GIB = 2**20, 2**30
DAYS = 9
RATES = {"currency": "USD", "rates": {"core_hour": 0.04, "gib_hour": 0.005}}
QUIET = (200, 500)  # This gives 235m and 575 MiB.
ISTIO = container("istio-proxy", requests={"cpu": "500m", "memory": "128Mi"}, limits={"memory": "1Gi"})
SHIPPER = container("shipper", requests={"cpu": "1", "memory": "32Mi"}, restartPolicy="Always")
GUARANTEED = {"cpu": "2", "memory": "4Gi"}


def autoscaler(api_version, kind, target, **spec):
    reference = {
        "scaleTargetRef" if kind.startswith("H") else "targetRef": {"kind": "Deployment", "name": target}
    }
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": target}, "spec": reference | spec}


def hpa(target, resource, **goal):
    metrics = [{"type": "Resource", "resource": {"name": resource, "target": goal}}]
    return autoscaler("autoscaling/v2", "HorizontalPodAutoscaler", target, metrics=metrics)


def vpa(target, mode):
    return autoscaler(
        "autoscaling.k8s.io/v1", "VerticalPodAutoscaler", target, updatePolicy={"updateMode": mode}
    )


def killed_at(kill, minute):
    ended = {"reason": "OOMKilled", "exitCode": 137, "finishedAt": stamp(minutes(kill))}
    status = {"name": "app", "restartCount": 1, "lastState": {"terminated": ended}}
    return {"containerStatuses": [status]} if minute >= kill else {}


def services(minute):
    """Yield each pod with the usage of its containers."""
    for number in range(3):
        yield deployment_pod("web", number), {"app": (200, 400 + 50 * number)}
    yield deployment_pod("starved", cpu="100m", memory="1Gi", limits={"memory": "1Gi"}), {"app": (800, 1000)}
    yield deployment_pod("right", cpu="250m", memory="600Mi", team="search"), {"app": QUIET}
    yield deployment_pod("throttled", cpu="100m", limits={"cpu": "500m"}), {"app": (500, 500)}
    yield deployment_pod("guaranteed", kind="StatefulSet", limits=GUARANTEED), {"app": QUIET}
    yield deployment_pod("agent", kind="DaemonSet"), {"app": QUIET}
    yield (
        deployment_pod("killed", limits={"memory": "4Gi"}, status=killed_at(2 * DAY, minute)),
        {"app": QUIET},
    )
    mesh = {"sidecars": [ISTIO], "spec": {"initContainers": [SHIPPER]}}
    meshed = deployment_pod("meshed", annotations={"sidecar.istio.io/status": "{}"}, **mesh)
    yield meshed, {"app": QUIET, "istio_proxy": (20, 60), "shipper": (10, 10)}
    proxy = container("proxy", requests={"cpu": "1", "memory": "1Gi"})
    injected = deployment_pod("injected", sidecars=[proxy], annotations={"example.com/injected": "true"})
    yield injected, {"app": QUIET, "proxy": QUIET}
    yield (
        deployment_pod("killed-before", started=-9 * DAY, status=killed_at(-5 * DAY, minute)),
        {"app": QUIET},
    )
    migration = container("migrate", requests={"cpu": "1", "memory": "4Gi"})
    yield deployment_pod("migrating", spec={"initContainers": [migration]}), {"app": QUIET}
    yield deployment_pod("pooled", spec={"resources": {"requests": GUARANTEED}}), {"app": QUIET}
    for name in ("scaled", "scaled-by-value", "managed", "watched"):
        yield deployment_pod(name), {"app": QUIET}
    yield deployment_pod("unmeasured"), {}
    if minute >= 7 * DAY:
        yield deployment_pod("new", started=7 * DAY), {"app": QUIET}
        halved = {"cpu": "1", "memory": "2Gi", "revision": "77f8", "started": 7 * DAY}
        yield deployment_pod("resized", status=killed_at(8 * DAY, minute), **halved), {"app": QUIET}
    else:
        yield deployment_pod("resized"), {"app": QUIET}
    if minute == DAY:
        yield deployment_pod("once", kind="Job", started=DAY - 5), {"app": QUIET}
    if minute < DAYS * DAY:
        yield deployment_pod("deleted"), {"app": QUIET}
    for number in range(4 if minute < 8 * DAY else 1):
        yield deployment_pod("shrunk", number), {"app": QUIET}


def jobs(minute):
    """A CronJob and two Spark applications run for 73 minutes around noon."""
    day, time = divmod(minute, DAY)
    if time > 6 * 60 or not day:
        return
    times = {"started": day * DAY - 13, "finished": day * DAY + 60 if time else None}
    job = deployment_pod("report", kind="Job", revision=str(29540000 + day), **times)
    yield job, {} if time else {"app": QUIET}
    for name in ("etl", "blind"):
        fields = {"driver": {"cores": 1}, "executor": {"cores": 2, "memory": "8g", "instances": 2}}
        run = {"run": f"{name}{day}"}
        yield (
            spark.application(name, submitted=times["started"], ended=times["finished"], spec=fields, **run),
            {},
        )
        yield spark.driver(name, **run, **times), {} if time else {"app": (50, 1300)}
        for number in (1, 2):
            executor = spark.executor(number, name, **run, **times)
            executor["spec"]["containers"][0]["resources"]["requests"]["memory"] = "9011Mi"
            yield executor, {} if time or name == "blind" else {"app": (500 if number == 1 else 10, 2000)}


def objects_at(minute):
    yield machine(cpu=100, gib=400)
    yield from (hpa("scaled", "cpu", averageUtilization=60), hpa("scaled-by-value", "cpu", averageValue="1"))
    yield from (vpa("managed", "Auto"), vpa("watched", "Off"))
    for item, containers in (*services(minute), *jobs(minute)):
        yield item
        if containers:
            yield usage(item, **containers)


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    path = tmp_path_factory.mktemp("advice") / "census.db"
    record(path, objects_at, days=DAYS, **RATES)
    return path


@pytest.fixture
def recommend(command, database):
    return lambda *arguments: command("recommend", "--database", database, *arguments)


@pytest.fixture
def advice(recommend):
    rows = recommend("--format", "json").json
    return {
        "/".join((row["workload"], row["role"] or row["container"])).removesuffix("/app"): row for row in rows
    }


def advised(row):
    memory = row["recommended_memory_bytes"]
    return row["recommended_cpu_cores"], memory and memory / MIB, row["worthwhile"]


def test_advice_is_for_one_pod_and_its_saving_for_all(advice):
    web = advice["web"]
    assert (web["cpu_request_cores"], web["memory_request_bytes"], web["days_observed"]) == (2, 4 * GIB, 10)
    assert advised(web) == (0.235, 575, True)
    assert web["monthly_saving"] == pytest.approx(
        3 * 730 * (1.765 * 0.04 + (4096 - 575) / 1024 * 0.005), abs=0.01
    )
    assert "Over 10 days (111 samples)" in web["reason"]
    assert "peaked at 200m and 500 MiB" in web["reason"]


def test_each_workload_follows_its_rule(advice):
    expected = {
        "starved": ((0.885, 1150, True), "memory limit of 1 GiB must rise"),
        "right": ((0.235, 575, False), "Over 10 days"),
        "throttled": ((0.5, 575, True), "runs at its CPU limit of 500m"),
        "guaranteed": ((0.235, 575, True), "becomes Burstable"),
        "killed": ((0.235, 5120, True), "1 OOM kill"),
        "killed-before": ((0.235, 4096, True), "an earlier OOM kill"),
        "injected/proxy": ((0.235, 575, True), "Over"),
        "meshed/istio-proxy": ((0.04, 100, True), "Over"),
        "meshed/shipper": ((0.03, 32, True), "Over"),
        "scaled": ((None, 575, True), "An HPA scales on its CPU request"),
        "scaled-by-value": ((0.235, 575, True), "Over"),
        "managed": ((None, None, False), "A VPA manages its memory request"),
        "watched": ((0.235, 575, True), "Over"),
        "pooled": ((None, None, False), "all its containers together"),
        "new": ((None, None, False), "the history is thin: it has 3 days"),
        "resized": ((None, 2560, True), "Other advice is withheld because its size changed"),
        "shrunk": ((None, None, False), "it now has only 1 pod"),
        "deleted": ((None, None, False), "has not been running"),
        "report": ((0.235, 2048, True), "Over 9 runs on 9 days"),
        "etl/driver": ((0.25, 1408, True), "Set driver.coreRequest: 250m."),
        "etl/executor": ((0.56, 6963, True), "executor.memory: 6g, executor.memoryOverhead: 819m"),
    }
    assert {name: advised(advice[name]) for name in expected} == {
        name: row[0] for name, row in expected.items()
    }
    for name, (_, words) in expected.items():
        assert words in advice[name]["reason"], name
    assert not [name for name in advice if name.startswith(("unmeasured", "blind/executor", "once"))]
    assert advice["new"]["monthly_saving"] is None
    assert advice["starved"]["monthly_saving"] < 0
    assert "idle in 50% of the samples" in advice["etl/executor"]["reason"]


def test_a_job_saves_only_while_it_runs_and_a_pod_never_goes_below_its_init_step(advice):
    hours = 730 * (8 * 73 + 13) / (DAYS * DAY)  # The ninth run has just begun.
    assert advice["report"]["monthly_saving"] == pytest.approx(hours * (1.765 * 0.04 + 2 * 0.005), abs=0.01)
    assert advice["migrating"]["monthly_saving"] == pytest.approx(730 * 1 * 0.04)


def test_rows_are_ranked_by_saving_and_can_be_filtered(recommend):
    rows = rows_of(recommend("--format", "csv").out)
    savings = [float(row["monthly_saving"] or "-inf") for row in rows]
    assert savings == sorted(savings, reverse=True)
    assert [row["workload"] for row in recommend("--team", "search", "--format", "json").json] == ["right"]
    assert {row["workload"] for row in recommend("--namespace", "spark", "--format", "json").json} == {
        "etl",
        "blind",
    }
    unknown = recommend("--team", "serach", "--format", "json")
    assert unknown.json == []
    assert "search" in unknown.messages("warning")[0]
    table = recommend().out
    assert table.splitlines()[1].split()[:6] == ["default", "web", "-", "app", "2", "0.235"]
    assert "At its peak it had 1 node" in table
    assert "Money is in USD." in table


def test_the_settings_apply_without_being_stored(recommend, tmp_path):
    (tmp_path / "other.yaml").write_text("team_aliases: [{alias: search, team: find}]")
    assert len(recommend("--team", "find", "--config", "other.yaml", "--format", "json").json) == 1
    assert recommend("--team", "find", "--format", "json").json == []


def test_a_period_has_the_advice_the_changes_and_the_wasted_cost(command, database, tmp_path):
    command("render", "--database", database, "--since", "2026-03-03", "--until", "2026-03-11")
    [folder] = (tmp_path / "reports/range").iterdir()
    assert csv_file(folder / "recommendations.csv", "workload")["web"]["recommended_cpu_cores"] == "0.235"
    [change] = csv_file(folder / "request_changes.csv")
    assert (change["workload"], change["changed_at"]) == ("resized", "2026-03-09T12:00:00Z")
    assert (float(change["saving"]), change["oom_kills_since"]) == (36 * (0.04 + 2 * 0.005), "1")
    page = (folder / "index.html").read_text()
    assert all(f'id="{section}"' in page for section in ("advice", "pool-advice", "request-changes"))

    workloads = csv_file(folder / "workload_usage.csv", "workload")
    assert (workloads["blind"]["cpu_efficiency"], workloads["blind"]["memory_efficiency"]) == ("", "")
    assert workloads["etl"]["cpu_efficiency"]
    runs = csv_file(folder / "spark_runs.csv")
    assert {(run["name"], bool(run["cpu_efficiency"])) for run in runs} == {("etl", True), ("blind", False)}
    findings = {row["code"]: row for row in json.loads((folder / "report.json").read_text())["findings"]}
    del workloads["killed"], workloads["resized"]  # A workload with OOM kills is never called oversized.
    oversized = [row for row in workloads.values() if float(row["cpu_efficiency"] or 1) < 0.3]
    wasted = sum(
        float(row["cpu_core_hours"]) * (1 - float(row["cpu_efficiency"])) * 0.04 for row in oversized
    )
    assert f"{wasted:,.2f} USD" in findings["cpu_requests_above_usage"]["evidence"]
    assert "kube-census recommend" in findings["cpu_requests_above_usage"]["action"]
    assert "pool_advice.csv" in findings["idle_capacity"]["action"]


def test_the_views_know_no_efficiency_from_a_driver_alone(command, database):
    for view, name in (("daily_real_usage", "workload"), ("spark_run_real_usage", "name")):
        sql = (
            f"SELECT {name}, COUNT(cpu_efficiency) AS known FROM {view} WHERE namespace = 'spark' GROUP BY 1"
        )
        rows = command("query", "--database", database, "--format", "json", sql).json
        assert {row[name]: row["known"] for row in rows} == {"blind": 0, "etl": DAYS}


def test_advice_says_when_hpas_could_not_be_read(command, database_url):
    pod = deployment_pod("web")
    record(
        database_url,
        lambda _: [machine(), pod, usage(pod, app=QUIET)],
        days=7,
        unread=["horizontalpodautoscalers"],
    )
    [row] = command("recommend", "--database", database_url, "--format", "json").json
    assert advised(row) == (0.235, 575, True)
    assert row["monthly_saving"] is None
    assert "HPAs could not be read" in row["reason"]


def owner_of(name, kind):
    """Return the object that makes the pods of this name, without what a webhook injects."""
    pod = next(
        item for item, _ in (*services(0), *jobs(DAY)) if item["metadata"]["name"].startswith(f"{name}-")
    )
    pod_spec = {
        "containers": pod["spec"]["containers"][:1],
        "initContainers": pod["spec"].get("initContainers", []),
    }
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    if kind == "CronJob":
        pod_spec["restartPolicy"] = "Never"
        spec = {"schedule": "0 12 * * *", "jobTemplate": {"spec": {"template": template}}}
    api_version = "batch/v1" if kind == "CronJob" else "apps/v1"
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": name, "namespace": "default"},
        "spec": spec,
    }


def test_a_patch_says_what_to_do_if_a_webhook_may_have_added_a_container(recommend):
    documents = recommend("--format", "yaml").out.replace("\n# ", " ").split("--- ")[1:]
    warned = {text.split()[1] for text in documents if "`image: Required value`" in text}
    assert warned == {"default/meshed", "default/injected"}


def test_a_real_api_server_accepts_the_patches_as_they_are(recommend, apiserver, tmp_path):
    apiserver.install_crd("sparkoperator.k8s.io", "SparkApplication", "sparkapplications", ["v1beta2"])
    apiserver.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "spark"}})
    owners = {}
    for document in recommend("--format", "yaml").out.split("---\n")[1:]:
        patch = yaml.safe_load(document)
        name, kind = patch["metadata"]["name"], patch["kind"]
        owners[name] = (
            spark.application(name, submitted=0) if kind == "SparkApplication" else owner_of(name, kind)
        )
        apiserver.create(owners[name])
        (tmp_path / "FILE").write_text(document)
        apiserver.kubectl(*document.partition("run: kubectl ")[2].splitlines()[0].split())
    assert {"right", "managed", "new"}.isdisjoint(owners)
    assert "injected" in owners

    def spec_of(name):
        return apiserver.get(owners[name])["spec"]

    [starved] = spec_of("starved")["template"]["spec"]["containers"]
    assert starved["resources"] == {
        "requests": {"cpu": "885m", "memory": "1150Mi"},
        "limits": {"memory": "1150Mi"},
    }
    assert spec_of("scaled")["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "2"
    meshed = spec_of("meshed")["template"]
    assert meshed["spec"]["initContainers"][0]["resources"]["requests"]["cpu"] == "30m"
    assert meshed["metadata"]["annotations"] == {
        "sidecar.istio.io/proxyCPU": "40m",
        "sidecar.istio.io/proxyMemory": "100Mi",
        "sidecar.istio.io/proxyMemoryLimit": "1024Mi",
    }
    [job] = spec_of("report")["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    assert job["resources"]["requests"] == {"cpu": "235m", "memory": "2Gi"}
    executor = {"cores": 2, "instances": 2, "coreRequest": "560m", "memory": "6g", "memoryOverhead": "819m"}
    assert (spec_of("etl")["driver"], spec_of("etl")["executor"]) == (
        {"cores": 1, "coreRequest": "250m"},
        executor,
    )


def test_a_monthly_job_is_advised_from_its_runs(command):
    def objects(minute):
        day = minute // DAY
        job = deployment_pod("close", kind="Job", revision=str(29540000 + day), started=minute - 10)
        return [machine(), *([job, usage(job, app=QUIET)] if day % 30 == 0 else [])]

    record("census.db", objects, days=70, step=10 * DAY)
    [row] = command("recommend", "--format", "json").json
    assert (row["days_observed"], row["recommended_cpu_cores"]) == (3, 0.235)

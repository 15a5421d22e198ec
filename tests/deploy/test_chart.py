"""The chart against the real API server: `helm lint` alone passes a misspelt field and a nonsense schedule."""

import json
import os
import re
import signal
import subprocess
import sys
import tomllib
from fnmatch import fnmatch
from pathlib import Path

import pytest
import yaml
from kubernetes.config import incluster_config

import report
from report.census import CensusOptions, kinds_to_read
from report.replay.compact import kinds_to_watch
from tests.deploy.stack import ROOT
from tests.servers.processes import program
from tests.support.builders import node, pod
from tests.support.command import csv_file
from tests.support.rbac import ROLE, wait_until_allowed

CHART = ROOT / "chart"
IRSA = {"eks.amazonaws.com/role-arn": "arn:aws:iam::123456789012:role/census"}
VARIANTS = {
    "on a volume": {},
    "in S3": {
        "persistence": {"enabled": False},
        "settings": {"database": "s3://census/census.db", "output": "s3://census/reports"},
        "serviceAccount": {"name": "reader", "annotations": IRSA},
        "env": {"AWS_REGION": "eu-west-1"},
        "intervalMinutes": 60,
    },
    "a fleet's writer": {"step": "snapshot", "existingSecret": "census", "settings": {"cluster": "east"}},
    "its reporter": {
        "step": "report",
        "existingSecret": "census",
        "persistence": {"enabled": False},
        "settings": {"output": "s3://census/reports", "clusters": ["east", "west"]},
    },
    "in PostgreSQL": {
        "persistence": {"enabled": False},
        "existingSecret": "census",
        "settings": {"output": "s3://census/reports"},
        "files": {"prices.csv": "a,b\n1,2\n"},
        "image": {"repository": "registry.example/census", "tag": "1", "pullSecrets": ["registry"]},
        "podLabels": {"team": "platform"},
        "podAnnotations": {"example.com/note": "yes"},
        "nodeSelector": {"pool": "system"},
        "tolerations": [{"operator": "Exists"}],
        "priorityClassName": "system-cluster-critical",
    },
}


def helm(*arguments, values=None):
    command = [program("helm"), *arguments, "--kube-version=1.34.0", "--values=-"]
    return subprocess.run(
        command, input=json.dumps(values or {}), capture_output=True, text=True, check=False
    )


def rendered(values=None, *, release="census"):
    done = helm("template", release, CHART, "--namespace=reports", values=values)
    assert done.returncode == 0, done.stderr
    return {found["kind"]: found for found in yaml.safe_load_all(done.stdout) if found}


def job_of(objects):
    return objects["CronJob"]["spec"]["jobTemplate"]["spec"]


def test_the_role_may_list_and_watch_what_the_job_reads_and_nothing_else():
    rules = rendered()["ClusterRole"]["rules"]
    assert rules == ROLE["rules"]
    granted = {
        (verb, group, plural)
        for rule in rules
        for verb in rule["verbs"]
        for group in rule["apiGroups"]
        for plural in rule["resources"]
    }
    assert granted == {("list", kind.group, kind.plural) for kind in kinds_to_read(CensusOptions())} | {
        ("watch", kind.group, kind.plural) for kind in kinds_to_watch(CensusOptions())
    }


@pytest.mark.parametrize(
    ("values", "watch_args", "deadline"),
    [
        ({}, ["watch", "--for", "255s"], 600),
        ({"intervalMinutes": 60}, ["watch", "--for", "3555s"], 3660),
        (VARIANTS["a fleet's writer"], ["watch", "--for", "255s"], 600),
        ({"intervalMinutes": 1}, None, 600),
        ({"intervalMinutes": 60, "watch": {"enabled": False}}, None, 600),
        (VARIANTS["its reporter"], None, 600),
    ],
)
def test_the_runs_own_pod_watches_until_shortly_before_the_next(values, watch_args, deadline):
    objects = rendered(values)
    run, *watchers = job_of(objects)["template"]["spec"]["containers"]
    assert [watcher["args"] for watcher in watchers] == ([watch_args] if watch_args else [])
    for shared in ("env", "volumeMounts", "securityContext"):
        assert all(watcher[shared] == run[shared] for watcher in watchers)
    assert job_of(objects)["activeDeadlineSeconds"] == deadline
    assert len(objects["Pod"]["spec"]["containers"]) == 1


@pytest.mark.parametrize("values", VARIANTS.values(), ids=VARIANTS)
def test_the_api_server_accepts_it_under_the_restricted_pod_standard(apiserver, values):
    assert helm("lint", "--strict", CHART, values=values).returncode == 0
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    apiserver.create(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "reports", "labels": labels}}
    )
    objects = rendered(values, release="a-release-whose-name-is-as-long-as-helm-lets-it-be-xx")
    options = ["--dry-run=server", "--validate=strict", "--warnings-as-errors"]
    accepted = apiserver.kubectl("create", "-f", "-", *options, stdin=yaml.safe_dump_all(objects.values()))
    assert len(accepted.splitlines()) == len(objects)
    assert ("PersistentVolumeClaim" in objects) == (not values)


def test_a_writer_needs_no_output_and_a_reporter_may_read_no_cluster():
    writer, reporter = rendered(VARIANTS["a fleet's writer"]), rendered(VARIANTS["its reporter"])
    for objects, step, minutes in ((writer, "snapshot", "*/5"), (reporter, "report", "2-59/5")):
        pod_spec = job_of(objects)["template"]["spec"]
        container = pod_spec["containers"][0]
        assert (container["args"], objects["CronJob"]["spec"]["schedule"]) == ([step], f"{minutes} * * * *")
        assert [found["name"] for found in container["env"] if "valueFrom" in found] == ["CENSUS_DATABASE"]
        assert pod_spec["automountServiceAccountToken"] == ("ClusterRole" in objects) == (objects is writer)
    assert {"name": "CENSUS_CLUSTERS", "value": "none"} in reporter["Pod"]["spec"]["containers"][0]["env"]


def test_a_hung_run_is_ended_and_a_partial_one_is_not_retried():
    objects = rendered(VARIANTS["in S3"])
    schedule, job = objects["CronJob"]["spec"], job_of(objects)
    assert (schedule["schedule"], schedule["concurrencyPolicy"]) == ("0 * * * *", "Forbid")
    assert all((schedule["timeZone"], schedule["startingDeadlineSeconds"], job["activeDeadlineSeconds"]))
    [rule], [container, _] = job["podFailurePolicy"]["rules"], job["template"]["spec"]["containers"]
    assert (rule["action"], rule["onExitCodes"]["values"]) == ("FailJob", [2, 3])
    assert container["securityContext"]["readOnlyRootFilesystem"]
    assert objects["ServiceAccount"]["metadata"]["annotations"] == IRSA


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"intervalMinutes": 7}, "intervalMinutes"),
        ({"persistance": {"enabled": False}}, "persistance"),
        ({"persistence": {"enabled": False}}, "a local database is lost"),
        (
            {"persistence": {"enabled": False}, "settings": {"database": "s3://census/db"}},
            "a local output is lost",
        ),
        ({"settings": {"database": "postgresql://census:hunter2@db/census"}}, "no place for a password"),
        ({"settings": {"smtp_password": "hunter2"}}, "no place for a password"),
        ({"env": {"CENSUS_SMTP_PASSWORD": "hunter2"}}, "no place for a password"),
        ({"env": {"CENSUS_DATABASE": "postgresql://census:hunter2@db/census"}}, "no place for a password"),
        ({"settings": {"interval": "1h"}}, "Set intervalMinutes"),
        ({"step": "report"}, "share one PostgreSQL"),
        ({"step": "snapshot", "settings": {"cluster": "a", "database": "s3://b/db"}}, "share one PostgreSQL"),
        ({"step": "snapshot", "existingSecret": "census"}, "needs a name of its own"),
    ],
)
def test_values_that_would_lose_history_or_show_a_password_are_refused(values, words):
    done = helm("template", "census", CHART, values=values)
    assert done.returncode == 1
    assert words in done.stderr


def test_the_job_succeeds_with_its_service_accounts_own_token(apiserver, command, monkeypatch, tmp_path):
    """No kubelet runs here, so the test mounts what one would."""
    objects = rendered({"settings": {"cluster": "prod", "keep_daily_days": 400}})
    for kind in ("ServiceAccount", "ClusterRole", "ClusterRoleBinding", "ConfigMap", "CronJob"):
        apiserver.create(objects[kind])
    apiserver.install_crd("sparkoperator.k8s.io", "SparkApplication", "sparkapplications", ["v1beta2"])
    apiserver.create(node())
    apiserver.create(pod("api", requests={"cpu": "2"}))
    spec = job_of(objects)["template"]["spec"]
    account, [container, watcher] = spec["serviceAccountName"], spec["containers"]
    wait_until_allowed(apiserver, user=f"system:serviceaccount:reports:{account}")

    Path("token").write_text(apiserver.kubectl("create", "token", account, "--namespace=reports").strip())
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", "token")
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(apiserver.ca_file))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", apiserver.url.rpartition(":")[2])
    for name, content in objects["ConfigMap"]["data"].items():
        Path(name).write_text(content)
    for variable in container["env"]:
        monkeypatch.setenv(variable["name"], variable["value"].replace("/etc/kube-census", str(tmp_path)))

    assert command(*objects["Pod"]["spec"]["containers"][0]["args"]).status == 0
    assert command(*container["args"]).status == 0
    watched = command(*watcher["args"][:2], "1s")
    assert (watched.status, watched.messages()) == (0, ["Recorded 0 changes of prod."])
    [row] = csv_file("reports/latest/nodes.csv")
    assert (row["cluster"], row["cpu_request_cores"]) == ("prod", "2")


def test_the_documented_way_to_mail_now_makes_a_job_that_is_accepted(apiserver):
    objects = rendered()
    objects["CronJob"]["metadata"]["namespace"] = "census"
    apiserver.create(objects["CronJob"])
    [pipeline] = re.findall(
        r"```sh\n(kubectl -n census create job.*?)\n```", (ROOT / "docs/cronjob.md").read_text(), re.S
    )
    environment = os.environ | {"KUBECONFIG": str(apiserver.kubeconfig), "HOME": str(apiserver.folder)}
    program("kubectl")
    job = json.loads(
        subprocess.check_output(f"{pipeline} --dry-run=server -o json", shell=True, env=environment)
    )
    assert [each["args"] for each in job["spec"]["template"]["spec"]["containers"]] == [
        ["mail", "--to", "you@example.com"]
    ]


def test_the_command_stops_when_kubernetes_tells_it_to(tmp_path):
    os.mkfifo(dump := tmp_path / "dump.json")
    command = [sys.executable, "-m", "report", "nodes", "--from-file", dump]
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True) as process, dump.open("w"):
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 143
        assert "Told to stop" in process.stderr.read()


def test_the_image_is_built_from_all_that_the_wheel_needs_and_runs_as_the_charts_user():
    """No container engine runs in CI, so this is what can be told from the files."""
    dockerfile = (ROOT / "Dockerfile").read_text()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    copied = {name for line in re.findall(r"^COPY ([^-].*)", dockerfile, re.M) for name in line.split()[:-1]}
    licences = [
        path.name
        for path in ROOT.iterdir()
        for each in project["project"].get("license-files", ())
        if fnmatch(path.name, each)
    ]
    assert copied >= {
        *wheel["only-include"],
        *wheel["force-include"],
        project["project"]["readme"],
        *licences,
    }
    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    assert f"USER {job_of(rendered())['template']['spec']['securityContext']['runAsUser']}\n" in dockerfile
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == report.__version__

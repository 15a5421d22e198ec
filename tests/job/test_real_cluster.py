"""The job against a real API server, under an account that may only list."""

import re
import time
from fractions import Fraction
from pathlib import Path

import pytest

import handler
from report.census import CensusOptions, kinds_to_read
from tests.support.builders import node, pod, quota
from tests.support.command import csv_file, files_under, json_file, rows_of
from tests.support.inventories import case
from tests.support.spark import application

LATEST = Path("reports/latest")
UNITS = {
    "": 1,
    "m": Fraction(1, 1000),
    "k": 10**3,
    "M": 10**6,
    "G": 10**9,
    "Ki": 2**10,
    "Mi": 2**20,
    "Gi": 2**30,
}
# kubectl 1.34 ignores pod-level resources, and counts a proxy on its virtual node.
KUBECTL_DIFFERS = {"node-podlevel", "admiralty-east"}


def list_only(apiserver, *, but=()):
    kinds = [kind for kind in kinds_to_read(CensusOptions()) if kind.plural not in but]
    return apiserver.service_account_kubeconfig(
        [{"apiGroups": [kind.group], "resources": [kind.plural], "verbs": ["list"]} for kind in kinds]
    )


def described(text):
    """By resource: request, its percentage, limit, its percentage."""
    amount = r"([\d.]+(?:[eE]\d+)?)([A-Za-z]*) \((-?\d+)%\)"
    rows = re.findall(
        rf"^  (cpu|memory|ephemeral-storage) +{amount} +{amount}", text.split("Allocated resources")[1], re.M
    )
    return {
        name: {
            "request": (Fraction(a) * UNITS[a_unit], int(a_part)),
            "limit": (Fraction(b) * UNITS[b_unit], int(b_part)),
        }
        for name, a, a_unit, a_part, b, b_unit, b_part in rows
    }


def test_nodes_csv_agrees_with_kubectl_describe(command, apiserver):
    for item in case("pods.json")["items"]:
        apiserver.create(item)

    assert command("run", "--kubeconfig", list_only(apiserver)).status == 0

    rows = csv_file(LATEST / "nodes.csv", "node")
    assert len(rows) == 12
    for name in rows.keys() - KUBECTL_DIFFERS:
        row, text = rows[name], apiserver.kubectl("describe", "node", name)
        assert f"({row['pod_count']} in total)" in text
        figures = described(text)
        assert len(figures) == 3, text
        for resource, prefix, unit in (
            ("cpu", "cpu", "cores"),
            ("memory", "memory", "bytes"),
            ("ephemeral-storage", "ephemeral", "bytes"),
        ):
            for bound, (amount, percent) in figures[resource].items():
                # The scheduler rounds each pod up to a byte, and kubectl does not.
                slack = int(row["pod_count"]) if unit == "bytes" else 0
                assert 0 <= Fraction(row[f"{prefix}_{bound}_{unit}"]) - amount <= slack, (
                    name,
                    resource,
                    bound,
                )
                if fraction := row[f"{prefix}_{bound}_fraction"]:
                    assert int(float(fraction) * 100) == percent, (name, resource, bound)
    expected = case("pods.expected.json")["nodes"]["node-podlevel"]
    assert float(rows["node-podlevel"]["cpu_request_cores"]) * 1000 == expected["cpu_request_millis"]


def test_the_handler_reads_a_cluster_into_postgresql_and_a_bucket(
    command, apiserver, postgres_url, s3, monkeypatch
):
    apiserver.install_crd("sparkoperator.k8s.io", "SparkApplication", "sparkapplications", ["v1beta2"])
    gone = apiserver.create(pod("web", requests={"cpu": "1"}))
    for item in (node(), quota("team", hard={"cpu": "4"}, used={"cpu": "1"}), application(submitted=0)):
        apiserver.create(item)
    monkeypatch.setenv("CENSUS_KUBECONFIG", str(list_only(apiserver)))
    monkeypatch.setenv("CENSUS_DATABASE", postgres_url)
    monkeypatch.setenv("CENSUS_OUTPUT", f"s3://{s3.bucket}/reports")

    def rows(name):
        return rows_of(
            s3.client.get_object(Bucket=s3.bucket, Key=f"reports/latest/{name}")["Body"].read().decode()
        )

    summary = handler.handler({}, None)
    assert (summary["cluster"], summary["pod_count"], summary["partial"]) == ("test", 1, False)
    assert rows("nodes.csv")[0]["cpu_request_fraction"] == rows("quotas.csv")[0]["used_fraction"] == "0.25"
    assert rows("spark.csv")[0]["executors_declared"] == "2"

    apiserver.delete(gone)
    time.sleep(1)  # The server's clock has whole seconds.
    assert handler.handler({}, None)["stored"]
    ends = command("query", "SELECT pod, end_estimated FROM pod_lifetimes", "--format", "csv")
    assert rows_of(ends.out[ends.out.index("pod,end_estimated") :]) == [
        {"pod": "web", "end_estimated": "true"}
    ]
    assert files_under(".") == {}


def test_without_permission_to_list_nodes_pods_are_still_reported(command, apiserver):
    for item in (node(), pod("web", requests={"cpu": "1"})):
        apiserver.create(item)
    result = command("run", "--kubeconfig", list_only(apiserver, but=["nodes"]))

    assert result.status == 3
    summary = json_file(LATEST / "report.json")
    assert (summary["totals"]["cpu_request_cores"], summary["totals"]["cpu_allocatable_cores"]) == (1, None)
    assert any(
        "list" in warning["message"] and "nodes" in warning["message"] for warning in summary["warnings"]
    )


@pytest.mark.parametrize("fault", ["unreachable", "bad credentials"])
def test_a_cluster_that_cannot_be_read_changes_nothing(command, apiserver, fault):
    assert command("run", "--kubeconfig", apiserver.kubeconfig).status == 0
    before = files_under(".")
    server = "https://127.0.0.1:1" if fault == "unreachable" else None
    result = command("run", "--kubeconfig", apiserver.write_kubeconfig({"token": "hunter2"}, server=server))

    assert (result.status, len(result.logs)) == (1, 1)
    assert "hunter2" not in result.error
    assert files_under(".") == before

"""The zip that is deployed, under AWS's own runtime client, in a Python that has nothing else installed."""

import os
import platform
import subprocess
import sys
import zipfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import urllib3
import yaml

from tests.deploy.stack import ROOT, Stack, tool
from tests.servers.lambda_service import FunctionError, function_url, running_function
from tests.support.builders import namespace, stamp
from tests.support.command import rows_of
from tests.support.mail import CLUSTER, LEAD, links_of
from tests.support.rbac import apply_shipped_role


def build(python, target):
    architecture = "arm64" if platform.machine() == "aarch64" else "x86_64"
    options = [
        "--architecture",
        architecture,
        "--uv",
        Path(sys.executable).with_name("uv"),
        "--output",
        target,
    ]
    subprocess.run([python, ROOT / "deploy/package.py", *options], check=True)
    return target


@pytest.mark.skipif(sys.platform != "linux", reason="the zip holds libraries for Linux")
def test_from_a_scheduled_event_to_the_csv_behind_the_mailed_link(
    usual_template, apiserver, s3, aws, relay, command, tmp_path
):
    python, task = tool("lambda/bin/python"), tmp_path / "task"
    with zipfile.ZipFile(build(python, tmp_path / "census.zip")) as archive:
        assert sum(entry.file_size for entry in archive.infolist()) < 200 * 2**20
        sources = [Path(name) for name in archive.namelist() if name.endswith(".py")]
        compiled = {
            f"{path.parent}/__pycache__/{path.stem}.cpython-313.pyc".removeprefix("./") for path in sources
        }
        assert compiled <= set(archive.namelist())
        archive.extractall(task)
    (task / "census.yaml").write_text(
        yaml.safe_dump({name: str(value) for name, value in relay.settings.items()})
    )

    apply_shipped_role(apiserver)
    for item in CLUSTER[1:]:
        apiserver.create(item)
    last_week = datetime.now(UTC) - timedelta(days=7)
    database = f"s3://{s3.bucket}/history/census.db"
    same_cluster = namespace("kube-system", uid=apiserver.get(CLUSTER[0])["metadata"]["uid"])
    dump = command.dump([same_cluster, *CLUSTER[1:]])
    for at in (last_week.replace(hour=0, minute=minute, second=0) for minute in (0, 15)):
        options = ["--complete", "--at", stamp(at), "--database", database, "--cluster", "prod"]
        assert command("snapshot", "--from-file", dump, *options).status == 0

    made = {"Bucket": s3.bucket, "LinkSecret": aws.secret("links", "k" * 64)}

    def deployed(name, **more):
        stack = Stack(usual_template, made | more)
        variables = {key: value for key, value in os.environ.items() if key.startswith(("AWS_", "BOTO_"))}
        variables |= stack.environment(name) | {"AWS_LAMBDA_FUNCTION_NAME": name, "HOME": str(tmp_path)}
        entry = stack.properties(f"{name}LambdaFunction")["Handler"]
        return running_function(python, task, entry, variables, log=tmp_path / f"{name}.log")

    with (
        aws.eks_cluster("prod", apiserver) as eks,
        deployed("Link") as link,
        function_url(link) as url,
        deployed("Run", **{"LinkUrl.FunctionUrl": f"{url}/"}) as run,
    ):
        event = {"source": "aws.events", "id": "1", "time": stamp(datetime.now(UTC)), "detail": {}}
        summary = run(event)
        assert (summary["stored"], summary["partial"], summary["pod_count"]) == (True, False, 1)
        assert (run(event)["stored"], relay.recipients) == (False, [[LEAD]])

        address = links_of(relay.messages[0])["Open the report"]
        page = urllib3.request("GET", address, headers={"Accept-Encoding": "gzip"})
        assert (page.status, 'href="usage.csv"' in page.data.decode()) == (200, True)
        table = urllib3.request("GET", address.replace("index.html", "usage.csv"))
        [row] = rows_of(table.data.decode())
        assert (row["cluster"], row["namespace"], row["cpu_core_hours"]) == ("prod", "shop", "0.5")
        assert urllib3.request("GET", address.partition("/week/")[0] + "/index.html").status == 200
        assert urllib3.request("GET", address.replace("/week/", "0/week/")).status == 403

        eks.groups = None
        with pytest.raises(FunctionError, match=r"ClusterError: .*create-access-entry"):
            run({})

    logs = run.log.read_text() + link.log.read_text()
    assert '"CloudWatchMetrics"' in logs
    for secret in (relay.password, "k" * 64, address.split("/")[3], eks.tokens[0]):
        assert secret not in logs

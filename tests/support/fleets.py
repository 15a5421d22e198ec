"""A fleet whose clusters are dumps."""

import html
import json
import re
from pathlib import Path

from tests.support.builders import listing, minutes, namespace, node, pod, stamp
from tests.support.command import json_file


def cluster(name, *objects, cores=1):
    """It has a node of 4 cores, and a pod that holds some."""
    held = pod("api", namespace="shop", requests={"cpu": str(cores), "memory": "1Gi"})
    return [namespace("kube-system", uid=f"uid-of-{name}"), node(), held, *objects]


def write_fleet(clusters, *, filtered=(), **settings):
    """By name, each cluster's objects, or None for one that cannot be read. Gives the config file."""
    members = []
    for number, (name, objects) in enumerate(clusters.items()):
        dump = Path(f"dump-{number}.json")
        dump.write_text('{"kind": "List", "items": [' if objects is None else json.dumps(listing(objects)))
        members.append({"name": name, "from_file": str(dump), "complete": name not in filtered})
    Path("fleet.yaml").write_text(json.dumps({"clusters": members, **settings}))
    return "fleet.yaml"


def run_fleet(command, minute, clusters, *arguments, step="run", **settings):
    config = write_fleet(clusters, **settings)
    return command(step, "--config", config, "--at", stamp(minutes(minute)), *arguments)


def query(command, sql, *arguments):
    result = command("query", sql, "--format", "json", *arguments)
    assert result.status == 0, result.logs
    return [tuple(row.values()) for row in result.json]


def first_screen(path="reports/latest/index.html"):
    """What stands above the cards and is not folded."""
    return html.unescape(re.split('<details|<div class="cards">', Path(path).read_text())[0])


def statuses():
    found = json_file("reports/latest/report.json")["coverage"]["clusters"]
    return {row["cluster"]: (row["status"], row["age_seconds"]) for row in found}

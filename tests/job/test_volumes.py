"""Volumes and device claims, read from a real API server."""

from pathlib import Path

from tests.job.test_real_cluster import list_only
from tests.support.builders import node
from tests.support.command import csv_file, json_file
from tests.support.volumes import claim, disk, mounting

LATEST = Path("reports/latest")
OPTIONAL = ("persistentvolumeclaims", "persistentvolumes", "resourceclaims", "resourceslices")


def test_volumes_are_listed_and_a_role_without_them_gives_only_notes(command, apiserver):
    in_tree = {"awsElasticBlockStore": {"volumeID": "aws://eu-west-1a/vol-0abc"}}
    for item in (node(), claim("data"), disk("data"), disk("old", phase="Released", **in_tree)):
        apiserver.create(item)
    apiserver.create(mounting("db", "shop", "data"))

    assert command("run", "--kubeconfig", list_only(apiserver)).status == 0
    rows = csv_file(LATEST / "volumes.csv")
    assert [(row["claim"], row["state"], row["team"], row["handle"]) for row in rows] == [
        ("data", "in_use", "shop", "vol-data"),
        ("old", "released", "unowned", "vol-0abc"),
    ]

    released_role = list_only(apiserver, but=OPTIONAL)
    assert command("run", "--kubeconfig", released_role, "--database", "other.db").status == 0
    notes = [
        note["message"] for note in json_file(LATEST / "report.json")["notes"] if note["code"] == "forbidden"
    ]
    assert len(notes) == len(OPTIONAL)
    assert any("volumes are not counted" in note for note in notes)

"""The ClusterRole in deploy/clusterrole.yaml, and helpers that apply it to the test server."""

from pathlib import Path

import yaml

from tests.servers.processes import wait_until

ROLE, BINDING = yaml.safe_load_all((Path(__file__).parents[2] / "deploy/clusterrole.yaml").read_text())


def wait_until_allowed(apiserver, *, user="census", groups=()):
    """Wait until the user may list nodes, because a new binding takes a moment to apply."""
    review = {"user": user, "groups": groups, "resourceAttributes": {"resource": "nodes", "verb": "list"}}
    reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    wait_until(lambda: apiserver.request("POST", reviews, {"spec": review})["status"]["allowed"], "the role")


def apply_shipped_role(apiserver):
    """Create the role and its binding, and wait until they apply."""
    apiserver.create(ROLE)
    apiserver.create(BINDING)
    wait_until_allowed(apiserver, groups=["kube-census"])

"""Reaching the real API server by an EKS name, and by a kubeconfig in Secrets Manager."""

import json
from contextlib import closing
from dataclasses import replace

import pytest

from report.cluster.api import list_cluster
from report.cluster.api.client import ApiClient
from report.cluster.auth import ClusterAccess
from report.cluster.inventory import NODES, PODS
from report.errors import ClusterError, ConfigError
from tests.servers.aws import ACCOUNT, is_signed_for, url_in
from tests.support.builders import node
from tests.support.rbac import apply_shipped_role

ROLE = f"arn:aws:iam::{ACCOUNT}:role/reader"


def list_nodes(**access):
    inventory = list_cluster(ClusterAccess(**access).credentials(), [NODES, PODS])
    return inventory.default_name, [item.metadata.name for item in inventory.items(NODES)]


@pytest.fixture
def eks(aws, apiserver):
    apiserver.create(node())
    apply_shipped_role(apiserver)
    with aws.eks_cluster("prod", apiserver) as front:
        yield front


def test_a_name_is_all_that_eks_needs(eks):
    assert list_nodes(eks_cluster="prod") == ("prod", ["node-a"])
    assert not is_signed_for(eks.tokens[0], "staging")


def test_the_token_is_signed_with_the_assumed_role_and_region(eks, aws, apiserver):
    with aws.eks_cluster("far", apiserver, region="eu-west-1") as front:
        assert list_nodes(eks_cluster="far", eks_region="eu-west-1", eks_role=ROLE) == ("far", ["node-a"])
    query = url_in(front.tokens[0]).query
    assert "X-Amz-Security-Token" in query
    assert "eu-west-1%2Fsts" in query


def test_a_token_is_renewed_before_it_expires(eks):
    credentials = ClusterAccess(eks_cluster="prod", eks_role=ROLE).credentials()
    assert credentials.renew_after < 14 * 60
    for renew_after, tokens in ((credentials.renew_after, 1), (0, 2)):
        eks.tokens.clear()
        with closing(
            ApiClient(replace(credentials, renew_after=renew_after), timeout=30, deadline=None)
        ) as api:
            api.get("/api", json.loads)
            api.get("/api", json.loads)
        assert len(set(eks.tokens)) == tokens


def test_without_an_access_entry_the_error_gives_the_command(eks):
    eks.groups = None
    with pytest.raises(ClusterError, match="aws eks create-access-entry --cluster-name prod") as caught:
        list_nodes(eks_cluster="prod", eks_role=ROLE)
    assert f"--principal-arn {ROLE} --kubernetes-groups kube-census" in str(caught.value)
    assert "k8s-aws-v1" not in str(caught.value)


def test_an_unknown_eks_cluster_names_the_settings(aws):
    with pytest.raises(ClusterError, match="Correct eks_cluster, or set eks_region"):
        list_nodes(eks_cluster="prod")


def test_an_explicit_kubeconfig_takes_precedence_over_eks(apiserver):
    assert list_nodes(kubeconfig=apiserver.kubeconfig, eks_cluster="prod") == ("test", [])


def test_a_kubeconfig_in_a_secret_is_read_again_after_a_401(aws, apiserver):
    apiserver.create(node())
    aws.secret("kubeconfig", apiserver.write_kubeconfig({"token": "rotated-away"}).read_text())
    credentials = ClusterAccess(kubeconfig_secret="kubeconfig").credentials()
    with pytest.raises(ClusterError, match="Renew them in the secret kubeconfig"):
        list_nodes(kubeconfig_secret="kubeconfig")

    aws.replace_secret("kubeconfig", apiserver.kubectl("config", "view", "--flatten", "--minify"))
    assert len(list_cluster(credentials, [NODES]).items(NODES)) == 1


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        ({"exec": {"command": "true"}}, "uses exec"),
        ({"tokenFile": "token.txt"}, "uses tokenFile"),
        (None, "The kubeconfig in the secret kubeconfig cannot be used"),
    ],
)
def test_a_secret_that_is_not_a_plain_kubeconfig_is_rejected_without_quoting_it(
    aws, control_plane, user, expected
):
    aws.secret("kubeconfig", control_plane.write_kubeconfig(user).read_text() if user else "token: [hunter2")
    with pytest.raises(ConfigError, match=expected) as caught:
        list_nodes(kubeconfig_secret="kubeconfig")
    assert "hunter2" not in str(caught.value)


def test_a_missing_secret_is_named(aws):
    with pytest.raises(ClusterError, match=r"Cannot read the secret kubeconfig: .*Create it"):
        list_nodes(kubeconfig_secret="kubeconfig")

"""Proxies and impersonation work as they do in kubectl, for lists and for watches."""

import json
from contextlib import closing
from urllib.parse import quote, urlsplit

import pytest

from report.cluster.api import list_cluster
from report.cluster.api.client import ApiClient
from report.cluster.api.watching import start_cursor
from report.cluster.auth.kubeconfig import find_credentials
from report.cluster.inventory import NODES, PODS
from report.errors import ClusterError, ConfigError
from tests.servers.proxies import running_proxy
from tests.servers.serving import serving

PASSWORD = "hunter2:@/ü"
LOGIN, LOGIN_IN_URL = f"me:{PASSWORD}", f"me:{quote(PASSWORD, safe='')}"
SCHEMES = ["http", "socks5"]


@pytest.fixture(autouse=True)
def no_exceptions_from_the_environment(monkeypatch):
    monkeypatch.delenv("NO_PROXY", raising=False)
    monkeypatch.delenv("no_proxy", raising=False)


def kubeconfig(server, *, user=(), cluster=()):
    path = server.write_kubeconfig({"token": server.token, **dict(user)})
    content = json.loads(path.read_text())
    content["clusters"][0]["cluster"].update(cluster)
    path.write_text(json.dumps(content))
    return path


def list_and_watch(path):
    credentials = find_credentials(path, None)
    assert list_cluster(credentials, [NODES, PODS]).is_whole(PODS)
    with closing(ApiClient(credentials, timeout=30, deadline=None)) as client:
        assert start_cursor(client, "/api/v1/pods").version


def proxy_to(server, scheme, **options):
    return running_proxy(scheme, urlsplit(server.url).port, **options)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_proxy_url_takes_a_password_resolves_the_name_and_beats_no_proxy(control_plane, monkeypatch, scheme):
    monkeypatch.setenv("NO_PROXY", "*")
    with proxy_to(control_plane, scheme, login=LOGIN) as proxy:
        cluster = {
            "server": control_plane.url.replace("127.0.0.1", "localhost"),
            "tls-server-name": "127.0.0.1",
            "proxy-url": f"{scheme}://{LOGIN_IN_URL}@{proxy.address}",
        }
        list_and_watch(kubeconfig(control_plane, cluster=cluster))
    assert set(proxy.asked_for) == {"localhost"}


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("login", ["", "me:hunter2@"])
def test_a_proxy_that_refuses_the_login_is_named_without_the_password(control_plane, scheme, login):
    with proxy_to(control_plane, scheme, login=LOGIN) as proxy:
        path = kubeconfig(control_plane, cluster={"proxy-url": f"{scheme}://{login}{proxy.address}"})
        with pytest.raises(ClusterError, match="the proxy refuses the user and password") as caught:
            list_and_watch(path)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("prefix", "cluster", "no_proxy", "is_used"),
    [("http://", {}, "", True), ("", {"proxy-url": ""}, "", True), ("http://", {}, "127.0.0.0/8", False)],
)
def test_the_environment_decides_without_a_proxy_url(
    control_plane, monkeypatch, prefix, cluster, no_proxy, is_used
):
    with proxy_to(control_plane, "http", login=LOGIN) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"{prefix}{LOGIN_IN_URL}@{proxy.address}")
        monkeypatch.setenv("NO_PROXY", no_proxy)
        list_and_watch(kubeconfig(control_plane, cluster=cluster))
    assert bool(proxy.asked_for) == is_used


def test_groups_stay_apart_when_a_proxy_forwards_plain_http(tmp_path):
    def echo(request, _body):
        return 200, {}, json.dumps([request.path, request.headers.get_all("Impersonate-Group")]).encode()

    with serving(echo) as url:
        config = {
            "clusters": [{"name": "c", "cluster": {"server": url, "proxy-url": url}}],
            "users": [{"name": "u", "user": {"as": "me", "as-groups": ["a", "b"]}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        with closing(
            ApiClient(find_credentials(tmp_path / "config", "c"), timeout=30, deadline=None)
        ) as client:
            assert client.get("/version", json.loads).body == [f"{url}/version", ["a", "b"]]


def test_an_impersonated_user_has_only_its_own_rights(control_plane):
    with pytest.raises(ClusterError, match="may not list nodes"):
        list_and_watch(kubeconfig(control_plane, user={"as": "zoë"}))
    user = {"as": "zoë", "as-groups": ["a, b", "system:masters", "c"]}
    list_and_watch(kubeconfig(control_plane, user=user))


@pytest.mark.parametrize(
    ("extra", "is_allowed"),
    [
        ({"as-uid": "7", "as-user-extra": {"example.com/scope": ["a", "b"]}}, True),
        ({"as-uid": "8"}, False),
        ({"as-user-extra": {"example.com/scope": ["a", "c"]}}, False),
    ],
)
def test_the_server_judges_every_part_of_an_impersonation(apiserver, extra, is_allowed):
    names = {
        "users": ["zoë"],
        "groups": ["system:masters"],
        "uids": ["7"],
        "userextras/example.com/scope": ["a", "b"],
    }
    rules = [
        {
            "apiGroups": ["", "authentication.k8s.io"],
            "resources": [resource],
            "resourceNames": allowed,
            "verbs": ["impersonate"],
        }
        for resource, allowed in names.items()
    ]
    user = {"token": apiserver.service_account_token(rules), "as": "zoë", "as-groups": ["system:masters"]}
    path = kubeconfig(apiserver, user=user | extra)
    if is_allowed:
        list_and_watch(path)
    else:
        with pytest.raises(ClusterError, match="may not impersonate"):
            list_and_watch(path)


@pytest.mark.parametrize(
    ("user", "words"),
    [
        ({"as-groups": ["viewers"]}, "without `as`"),
        ({"as": "me", "as-groups": "viewers"}, "malformed impersonation"),
        ({"as": "me\nyou"}, "malformed impersonation"),
    ],
)
def test_an_invalid_impersonation_is_refused(control_plane, user, words):
    with pytest.raises(ConfigError, match=words):
        list_and_watch(kubeconfig(control_plane, user=user))

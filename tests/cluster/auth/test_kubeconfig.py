"""Authenticating to a real API server with a kubeconfig, an exec plugin or a service account."""

import base64
import json
import os
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import pytest
import trustme
from kubernetes.config import incluster_config

from report.cluster.api import list_cluster
from report.cluster.auth.kubeconfig import find_credentials
from report.cluster.inventory import NODES, PODS
from report.errors import ClusterError, ConfigError
from tests.servers.processes import program

SECRET = "hunter2"


def read(kubeconfig=None, context=None, **options):
    inventory = list_cluster(find_credentials(kubeconfig, context), [NODES, PODS], **options)
    assert inventory.is_whole(PODS)
    return inventory


def error_message(error_type, kubeconfig=None, context=None, **options):
    with pytest.raises(error_type) as caught:
        read(kubeconfig, context, **options)
    assert SECRET not in str(caught.value)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def plugin(script, **fields):
    version = "client.authentication.k8s.io/v1"
    return {"exec": {"apiVersion": version, "command": sys.executable, "args": ["-c", script], **fields}}


def printing(status):
    return f"print({json.dumps({'kind': 'ExecCredential', 'status': status})!r})"


def edited(kubeconfig, **cluster):
    content = json.loads(kubeconfig.read_text())
    content["clusters"][0]["cluster"] = cluster
    kubeconfig.write_text(json.dumps(content))
    return kubeconfig


def test_an_invalid_token_is_reported_as_401(control_plane):
    assert "401 Unauthorized" in error_message(
        ClusterError, control_plane.write_kubeconfig({"token": SECRET})
    )


def test_a_token_with_a_line_break_is_not_quoted(control_plane):
    assert "line break" in error_message(
        ClusterError, control_plane.write_kubeconfig({"token": f"{SECRET}\nx"})
    )


def test_the_servers_certificate_is_checked_unless_the_kubeconfig_says_not_to(control_plane):
    kubeconfig, url = control_plane.write_kubeconfig({"token": control_plane.token}), control_plane.url
    authority = {"certificate-authority-data": base64.b64encode(control_plane.ca_file.read_bytes()).decode()}
    read(edited(kubeconfig, server=url, **authority))
    read(edited(kubeconfig, server=url, **{"insecure-skip-tls-verify": True}))
    assert "certificate is not trusted" in error_message(ClusterError, edited(kubeconfig, server=url))
    misnamed = edited(kubeconfig, server=url, **authority, **{"tls-server-name": "other.example"})
    assert "certificate is not trusted" in error_message(ClusterError, misnamed)


def test_kubeconfig_files_are_merged_and_the_first_current_context_wins(control_plane, monkeypatch, tmp_path):
    user = {"token": control_plane.token}
    first, second = (control_plane.write_kubeconfig(user, context=name) for name in ("first", "second"))
    (tmp_path / "empty").touch()
    paths = (tmp_path / "absent", tmp_path / "empty", first, second)
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, paths)))
    assert read().default_name == "first"
    assert read(context="second").default_name == "second"
    assert "one of: first, second" in error_message(ConfigError, context="third")


def test_with_nothing_set_the_home_folders_kubeconfig_is_read(control_plane, monkeypatch, tmp_path):
    monkeypatch.delenv("KUBECONFIG")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert "No cluster to read" in error_message(ConfigError)
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube/config").write_text(control_plane.kubeconfig.read_text())
    assert read().default_name == "test"


def test_in_a_pod_the_service_account_is_used(control_plane, monkeypatch, tmp_path):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(urlsplit(control_plane.url).port))
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(control_plane.ca_file))
    assert "automountServiceAccountToken" in error_message(ClusterError)
    (tmp_path / "token").write_text(control_plane.token)
    assert read().default_name == "default"
    assert "No cluster to read" in error_message(ConfigError, context="another-cluster")
    assert "does not exist" in error_message(ConfigError, tmp_path / "absent")


CONTEXT = "current-context: a\ncontexts: [{name: a, context: {cluster: a, user: a}}]\n"
CLUSTER = "clusters: [{name: a, cluster: {server: 'https://127.0.0.1:1'}}]\n"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "missing or empty"),
        (f"users:\n- token: {SECRET}: [", "line 2 is not valid YAML"),
        (SECRET, "cannot be used"),
        ("contexts: []", "sets no current context"),
        (CONTEXT + "clusters: []", "missing, malformed"),
        (CONTEXT + "clusters: [{name: a, cluster: {}}]", "gives no server"),
        (CONTEXT + "clusters: [{name: a, cluster: {server: 'a b:c'}}]", "not an HTTP address"),
        (CONTEXT + CLUSTER + f"users: [{{name: a, token: {SECRET}}}]", "missing, malformed"),
        (
            CONTEXT + CLUSTER + "users: [{name: a, user: {client-key: absent.key}}]",
            "absent.key does not exist",
        ),
        (CONTEXT + CLUSTER + "users: [{name: a, user: {tokenFile: absent}}]", "absent: No such file"),
    ],
)
def test_a_broken_kubeconfig_is_a_config_error_that_quotes_none_of_it(tmp_path, content, expected):
    (tmp_path / "config").write_text(content)
    assert expected in error_message(ConfigError, tmp_path / "config")


def test_a_plugin_runs_for_each_inventory_and_once_more_after_a_401(control_plane):
    calls, script = control_plane.folder / "calls", control_plane.folder / "plugin.sh"
    script.write_text(
        "#!/bin/sh\n"
        f'test -e "{calls}" || TOKEN=stale\n'
        f'echo "$KUBERNETES_EXEC_INFO" >> "{calls}"\n'
        """printf '{"status": {"token": "%s"}}' "$TOKEN"\n"""
    )
    script.chmod(0o755)
    environment = [{"name": "TOKEN", "value": control_plane.token}]
    user = plugin("", command="./plugin.sh", env=environment, provideClusterInfo=True)
    kubeconfig = control_plane.write_kubeconfig(user)

    read(kubeconfig)
    read(kubeconfig)

    requests = map(json.loads, calls.read_text().splitlines())
    assert [request["spec"]["cluster"]["server"] for request in requests] == [control_plane.url] * 3


def test_a_plugin_may_return_a_client_certificate(control_plane, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    authority = control_plane.folder / "clients"
    request = ["req", "-new", "-newkey", "rsa:2048", "-nodes", "-subj", "/O=system:masters/CN=me"]
    signing = ["-x509", "-CA", f"{authority}.crt", "-CAkey", f"{authority}.key"]
    subprocess.run(
        [program("openssl"), *request, *signing, "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    status = {"clientCertificateData": certificate.read_text(), "clientKeyData": key.read_text()}
    read(control_plane.write_kubeconfig(plugin(printing(status))))


def test_a_plugin_may_write_a_certificate_file_that_the_kubeconfig_names(control_plane, tmp_path):
    authority = tmp_path / "ca.crt"
    copying = f"import shutil; shutil.copy({str(control_plane.ca_file)!r}, {str(authority)!r})"
    user = plugin(f"{copying}; {printing({'token': control_plane.token})}")
    cluster = {"server": control_plane.url, "certificate-authority": str(authority)}
    read(edited(control_plane.write_kubeconfig(user), **cluster))


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        (plugin("raise SystemExit('the SSO session has expired')"), "status 1 (the SSO session has expired)"),
        (plugin(f"raise SystemExit('refused token={SECRET}')"), "(refused ***)"),
        (
            plugin(f"raise SystemExit('refused {SECRET}')", env=[{"name": "A", "value": SECRET}]),
            "refused ***",
        ),
        (plugin(f"print('{SECRET}')"), "printed no ExecCredential"),
        (plugin(printing({})), "printed no ExecCredential"),
        (plugin("", command="./not-installed"), "not-installed cannot be run"),
    ],
)
def test_a_failing_plugin_is_an_error_not_an_anonymous_request(control_plane, user, expected):
    assert expected in error_message(ClusterError, control_plane.write_kubeconfig(user))


def test_a_token_takes_precedence_over_a_plugin_and_a_plugin_over_a_password(control_plane):
    read(control_plane.write_kubeconfig(plugin("raise SystemExit(1)") | {"token": control_plane.token}))
    user = plugin(printing({"token": control_plane.token})) | {"username": "me", "password": SECRET}
    kubeconfig = control_plane.write_kubeconfig(user)
    before = kubeconfig.read_text()
    read(kubeconfig)
    assert kubeconfig.read_text() == before


def test_a_plugin_that_hangs_is_stopped(control_plane):
    kubeconfig = control_plane.write_kubeconfig(plugin("import time; time.sleep(600)"))
    assert "did not finish in 1 s" in error_message(ClusterError, kubeconfig, timeout=1)


def test_a_kubeconfig_in_utf16_says_so(tmp_path):
    (tmp_path / "config").write_bytes("apiVersion: v1".encode("utf-16"))
    with pytest.raises(ConfigError, match="not saved as UTF-8"):
        find_credentials(tmp_path / "config", None)


def id_token(expiry):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": expiry}).encode()).decode().rstrip("=")
    return f"e30.{claims}.e30"


def test_an_expired_oidc_token_is_renewed_and_saved(control_plane):
    class Provider(BaseHTTPRequestHandler):
        def do_GET(self):
            tokens = {"access_token": "a", "id_token": id_token(2**32), "refresh_token": "next"}
            body = json.dumps({"token_endpoint": issuer, **tokens}).encode()
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response_only(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_POST(self):
            self.do_GET()

    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with HTTPServer(("127.0.0.1", 0), Provider) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        issuer = f"https://127.0.0.1:{server.server_port}"
        config = {
            "client-id": "census",
            "client-secret": "s",
            "id-token": id_token(1),
            "refresh-token": "first",
            "idp-issuer-url": issuer,
            "idp-certificate-authority-data": base64.b64encode(authority.cert_pem.bytes()).decode(),
        }
        kubeconfig = control_plane.write_kubeconfig({"auth-provider": {"name": "oidc", "config": config}})
        script = (
            "import sys, pathlib\n"
            "from report.cluster.auth.kubeconfig import find_credentials\n"
            "print(find_credentials(pathlib.Path(sys.argv[1]), None).load(5).configuration.api_key['BearerToken'])"
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            sent = subprocess.check_output([sys.executable, "-c", script, kubeconfig], text=True, env={})
        finally:
            server.shutdown()
    assert sent == f"Bearer {id_token(2**32)}\n"
    assert "refresh-token: next" in kubeconfig.read_text()

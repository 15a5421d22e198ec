"""A real kube-apiserver with its etcd. There is no kubelet and no controller."""

import secrets
import subprocess
from contextlib import ExitStack, contextmanager

from tests.servers.apiserver import ApiServer
from tests.servers.processes import free_ports, program, running

# Without these a pod is stored as the test wrote it, with its own priority and overhead.
ADMISSION_OFF = "ServiceAccount,TaintNodesByCondition,Priority,RuntimeClass,ResourceQuota"


@contextmanager
def running_control_plane(folder):
    etcd, kube_apiserver, openssl = map(program, ("etcd", "kube-apiserver", "openssl"))
    client_port, peer_port, port = free_ports(3)
    client_url, peer_url = f"http://127.0.0.1:{client_port}", f"http://127.0.0.1:{peer_port}"
    token, tokens = secrets.token_hex(16), folder / "tokens.csv"
    tokens.write_text(f"{token},admin,admin,system:masters\n")
    # One key signs both service account tokens and client certificates.
    key, authority = folder / "clients.key", folder / "clients.crt"
    new_authority = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=clients"]
    subprocess.run(
        [openssl, *new_authority, "-keyout", key, "-out", authority], check=True, capture_output=True
    )
    etcd_command = [
        etcd,
        f"--data-dir={folder / 'etcd'}",
        f"--listen-client-urls={client_url}",
        f"--advertise-client-urls={client_url}",
        f"--listen-peer-urls={peer_url}",
        f"--initial-advertise-peer-urls={peer_url}",
        f"--initial-cluster=default={peer_url}",
        "--unsafe-no-fsync",
    ]
    apiserver_command = [
        kube_apiserver,
        f"--etcd-servers={client_url}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        f"--cert-dir={folder / 'certs'}",
        f"--token-auth-file={tokens}",
        f"--client-ca-file={authority}",
        "--authorization-mode=RBAC",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        "--service-account-issuer=https://127.0.0.1",
        "--service-cluster-ip-range=10.96.0.0/16",
        f"--disable-admission-plugins={ADMISSION_OFF}",
    ]
    server = ApiServer(
        url=f"https://127.0.0.1:{port}", token=token, ca_file=folder / "certs/apiserver.crt", folder=folder
    )
    with running(etcd_command, log=folder / "etcd.log"), ExitStack() as process:

        def restart():
            """Kill the API server and start another. It keeps the objects, but not their recent changes."""
            process.close()
            log = folder / "kube-apiserver.log"
            process.enter_context(running(apiserver_command, log=log, ready=server.is_ready))

        server.restart = restart
        restart()
        yield server

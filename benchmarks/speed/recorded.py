"""The generated cluster as files: the pages of an API server, served on loopback, or one dump."""

import gzip
import json
import threading
from contextlib import contextmanager
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain, count, islice
from random import Random
from urllib.parse import parse_qs, urlsplit

import msgspec

from benchmarks.speed.manifests import SPARK_API
from report.cluster.api.client import PAGE_SIZE

METRICS_API = "metrics.k8s.io/v1beta1"
_SERVED = {
    SPARK_API: {"sparkapplications": "SparkApplication"},
    METRICS_API: {"nodes": "NodeMetrics", "pods": "PodMetrics"},
}


def record(cluster, folder):
    """Does nothing if the folder has been recorded before."""
    if (folder / "date").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    for api, kinds in _SERVED.items():
        group, version = api.split("/")
        resources = [{"name": plural, "kind": kind} for plural, kind in kinds.items()]
        _write(folder, f"/apis/{group}", json.dumps({"versions": [{"version": version}]}).encode())
        _write(folder, f"/apis/{api}", json.dumps({"resources": resources}).encode())
    pod_metrics, dice = [], Random(cluster.step)

    def pods():
        for pod in cluster.pods():
            if pod.is_running:
                pod_metrics.append(msgspec.Raw(msgspec.json.encode(cluster.pod_metrics(pod, dice))))
            yield msgspec.Raw(pod.json)

    _write_list(folder, "/api/v1/namespaces", cluster.namespaces())
    _write_list(folder, "/api/v1/resourcequotas", cluster.quotas())
    _write_list(folder, "/api/v1/nodes", cluster.nodes())
    _write_list(folder, "/api/v1/pods", pods())
    _write_list(folder, f"/apis/{SPARK_API}/sparkapplications", cluster.applications())
    # The worst case for memory: an extension server may ignore `limit`, and send all in one answer.
    _write_list(folder, f"/apis/{METRICS_API}/nodes", cluster.node_metrics(), page_size=None)
    _write_list(folder, f"/apis/{METRICS_API}/pods", iter(pod_metrics), page_size=None)
    (folder / "date").write_text(formatdate(cluster.now, usegmt=True))


def write_dump(cluster, path):
    """One List, indented as by `kubectl get -o json`."""
    if path.exists():
        return
    others = chain(cluster.namespaces(), cluster.quotas(), cluster.nodes(), cluster.applications())
    items = chain(map(msgspec.json.encode, others), (pod.json.encode() for pod in cluster.pods()))
    unfinished = path.with_suffix(".part")
    with unfinished.open("wb") as file:
        file.write(b'{\n    "apiVersion": "v1",\n    "items": [')
        for number, item in enumerate(items):
            text = b"\n" + msgspec.json.format(item, indent=4)
            file.write(b"," * bool(number) + text.replace(b"\n", b"\n        "))
        file.write(b'\n    ],\n    "kind": "List"\n}\n')
    unfinished.rename(path)


def _write_list(folder, path, items, page_size=PAGE_SIZE):
    page = list(islice(items, page_size))
    for number in count():
        following = list(islice(items, page_size))
        metadata = {"continue": str(number + 1)} if following else {}
        _write(folder, path, msgspec.json.encode({"metadata": metadata, "items": page}), number)
        if not (page := following):
            return


def _write(folder, path, body, page=0):
    _file(folder, path, page).write_bytes(gzip.compress(body, compresslevel=1))  # The API server's level.


def _file(folder, path, page):
    return folder / f"{path.replace('/', '_')}.{page}.gz"


def write_kubeconfig(path, port):
    """Name a server on loopback that needs no credentials."""
    kubeconfig = {
        "current-context": "large",
        "clusters": [{"name": "large", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
        "users": [{"name": "large", "user": {}}],
        "contexts": [{"name": "large", "context": {"cluster": "large", "user": "large"}}],
    }
    path.write_text(json.dumps(kubeconfig))


@contextmanager
def replaying(folder):
    """Yield a kubeconfig for a server whose clock stands at the recording's time."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            url = urlsplit(self.path)
            file = _file(folder, url.path, int(parse_qs(url.query).get("continue", [0])[0]))
            body = file.read_bytes() if file.exists() else b""
            self.send_response_only(200 if body else 404)
            self.send_header("Date", (folder / "date").read_text())
            self.send_header("Content-Encoding", "gzip")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        write_kubeconfig(folder / "kubeconfig", server.server_port)
        try:
            yield folder / "kubeconfig"
        finally:
            server.shutdown()

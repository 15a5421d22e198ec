"""A stand-in for an API server that replays any number of changes, which a real one would take an hour to make."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain, count, islice
from urllib.parse import parse_qs, urlsplit

import msgspec

from benchmarks.speed.cluster import Cluster
from benchmarks.speed.manifests import time_text, uid_of
from benchmarks.speed.recorded import write_kubeconfig

EVENTS_PER_POD = 5  # It is added, bound, started, told to stop and deleted.


class ReplayingServer(ThreadingHTTPServer):
    """Lists the generated cluster of the speed benchmark, without its CRs, and replays what `churn` adds."""

    def __init__(self, node_count):
        super().__init__(("127.0.0.1", 0), _Handler)
        cluster = Cluster(node_count, start=int(time.time()) - 3600)
        pods = [msgspec.Raw(pod.json) for pod in cluster.pods()]
        self.lists = {
            "namespaces": list(cluster.namespaces()),
            "nodes": list(cluster.nodes()),
            "pods": pods,
            "resourcequotas": list(cluster.quotas()),
        }
        samples = (json.loads(bytes(pod)) for pod in pods[:: max(len(pods) // 200, 1)])
        self.samples = [pod for pod in samples if pod["status"]["phase"] == "Running"]
        self.events = []  # Each is a pod's type of event, its number and its time. Its index is its version.

    def churn(self, change_count, *, events_per_pod=EVENTS_PER_POD):
        """Let pods come and go."""
        types = (
            ["DELETED"] if events_per_pod == 1 else ["ADDED", *["MODIFIED"] * (events_per_pod - 2), "DELETED"]
        )
        now = int(time.time())
        lives = ([(each, number, now) for each in types] for number in count(len(self.events)))
        self.events += islice(chain.from_iterable(lives), change_count)

    def event_line(self, index):
        event_type, number, at = self.events[index]
        pod = self.samples[number % len(self.samples)]
        name = f"{pod['metadata']['name']}-{number}"
        metadata = pod["metadata"] | {"name": name, "uid": uid_of(name), "resourceVersion": str(index + 1)}
        if event_type == "DELETED":
            metadata |= {"deletionTimestamp": time_text(at), "deletionGracePeriodSeconds": 0}
        return msgspec.json.encode({"type": event_type, "object": pod | {"metadata": metadata}}) + b"\n"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        plural, query = url.path.removeprefix("/api/v1/"), parse_qs(url.query)
        self.send_response(200 if plural in self.server.lists else 404)
        self.end_headers()
        with suppress(ConnectionError):
            if "watch" in query:
                self._watch(plural, int(query["resourceVersion"][0]), int(query["timeoutSeconds"][0]))
            elif plural in self.server.lists:
                self._list(plural, int(query.get("continue", [0])[0]), int(query.get("limit", [1])[0]))

    def _list(self, plural, start, limit):
        items, metadata = self.server.lists[plural], {"resourceVersion": str(len(self.server.events))}
        if start + limit < len(items):
            metadata["continue"] = str(start + limit)
        self.wfile.write(msgspec.json.encode({"metadata": metadata, "items": items[start : start + limit]}))

    def _watch(self, plural, version, seconds):
        end = time.monotonic() + seconds
        for index in range(version, len(self.server.events) if plural == "pods" else 0):
            if time.monotonic() > end:
                return
            self.wfile.write(self.server.event_line(index))
        time.sleep(max(end - time.monotonic(), 0))

    def log_message(self, *_):
        pass


@contextmanager
def replaying_server(node_count, folder):
    """Yield the server, and write `folder/kubeconfig` for it."""
    with ReplayingServer(node_count) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        write_kubeconfig(folder / "kubeconfig", server.server_port)
        try:
            yield server
        finally:
            server.shutdown()

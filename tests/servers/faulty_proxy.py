"""A proxy in front of the real API server that makes chosen requests fail."""

import json
import re
import socket
import struct
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import urllib3


@dataclass
class Rule:
    """A fault that handles the next `times` requests that contain `part`."""

    part: str
    fault: Any
    times: float


class FaultyProxy(ThreadingHTTPServer):
    """A plain HTTP proxy that passes each request on with its token, and records it.

    `page_size` replaces the limit of every list, so that a few objects fill several pages. `clock` is a function
    that returns the time for each response's Date header.
    """

    def __init__(self, apiserver, *, page_size=None, clock=None):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.kubeconfig = apiserver.write_kubeconfig({"token": apiserver.token}, server=self.url)
        self.upstream = urllib3.connection_from_url(apiserver.url, ca_certs=str(apiserver.ca_file))
        self.rules, self.paths, self.accepted, self.encodings = [], [], [], []
        self.page_size, self.clock = page_size, clock
        self.closing = threading.Event()

    def inject(self, part, fault, *, times=float("inf")):
        """Let `fault` handle the next `times` requests that have `part` in their path or query."""
        self.rules.append(Rule(part, fault, times))


class Exchange(BaseHTTPRequestHandler):
    """One request to the proxy. A fault is a function that takes an exchange and responds to it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # A client that leaves a response unread resets the connection.
            super().handle()

    def do_GET(self):
        self.server.paths.append(self.path)
        self.server.accepted.append(self.headers["Accept"])
        rule = next((rule for rule in self.server.rules if rule.times and rule.part in self.path), None)
        if rule:
            rule.times -= 1
        (rule.fault if rule else Exchange.forward)(self)

    def forward(self):
        response = self.request_upstream(self.headers["Accept-Encoding"])
        self.server.encodings.append(response.headers.get("Content-Encoding"))
        names = [name for name in ("Content-Encoding", "Date") if name in response.headers]
        self.respond(response.status, response.data, {name: response.headers[name] for name in names})

    def request_upstream(self, encoding="identity", accept=None):
        headers = {
            "Authorization": self.headers.get("Authorization", ""),
            "Accept": accept or self.headers.get("Accept", "*/*"),
            "Accept-Encoding": encoding,
        }
        page_size = self.server.page_size
        path = re.sub(r"limit=\d+", f"limit={page_size}", self.path) if page_size else self.path
        return self.server.upstream.request("GET", path, headers=headers, decode_content=False)

    def respond(self, code, body, headers=()):
        headers = {"Content-Length": len(body), **dict(headers)}
        if self.server.clock:
            headers["Date"] = format_datetime(self.server.clock(), usegmt=True)
        self.send_response_only(code)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def faulty_proxy(apiserver, **options):
    """Run a `FaultyProxy` for the duration of the block."""
    with FaultyProxy(apiserver, **options) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.closing.set()
            proxy.shutdown()


def status(code, headers=(), **fields):
    """Return a fault that responds with an HTTP error and a Status object."""
    body = json.dumps({"kind": "Status", "status": "Failure", "code": code, **fields}).encode()
    return lambda exchange: exchange.respond(code, body, headers)


def rewritten(change, headers=()):
    """Return a fault that passes the real response's body through `change`."""
    return lambda exchange: exchange.respond(200, change(exchange.request_upstream().data), headers)


def in_json(change=lambda body: body):
    """Return a fault that responds like a server without protobuf, and passes the body through `change`."""
    return lambda exchange: exchange.respond(
        200, change(exchange.request_upstream(accept="application/json").data)
    )


def cut_off(exchange):
    """Close the connection halfway through the body."""
    body = exchange.request_upstream().data
    exchange.respond(200, body[: len(body) // 2], {"Content-Length": len(body)})
    exchange.close_connection = True


def reset(exchange):
    """Reset the TCP connection."""
    exchange.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    exchange.connection.close()
    exchange.close_connection = True


def silent(exchange):
    """Never respond."""
    exchange.server.closing.wait()
    exchange.close_connection = True


def trickling(exchange):
    """Send the body one byte at a time, without ever finishing it."""
    exchange.respond(200, b"", {"Content-Length": 10**6})
    while not exchange.server.closing.wait(0.05):
        exchange.wfile.write(b" ")
    exchange.close_connection = True

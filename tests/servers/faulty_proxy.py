"""A proxy in front of the real API server that spoils chosen answers."""

import json
import socket
import struct
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import urllib3


@dataclass
class Rule:
    part: str
    fault: Any
    times: float


class FaultyProxy(ThreadingHTTPServer):
    """Speaks plain HTTP, and passes each request on with the token that it came with."""

    def __init__(self, apiserver):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.kubeconfig = apiserver.write_kubeconfig({"token": apiserver.token}, server=self.url)
        self.upstream = urllib3.connection_from_url(apiserver.url, ca_certs=str(apiserver.ca_file))
        self.rules, self.paths, self.accepted, self.encodings = [], [], [], []
        self.closing = threading.Event()

    def spoil(self, part, fault, *, times=float("inf")):
        """`fault` answers the next `times` requests that have `part` in their path or query."""
        self.rules.append(Rule(part, fault, times))


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.paths.append(self.path)
        self.server.accepted.append(self.headers["Accept"])
        rule = next((rule for rule in self.server.rules if rule.times and rule.part in self.path), None)
        if rule:
            rule.times -= 1
        with suppress(ConnectionError):
            (rule.fault if rule else Exchange.pass_on)(self)

    def pass_on(self):
        answer = self.ask_upstream(self.headers["Accept-Encoding"])
        self.server.encodings.append(answer.headers.get("Content-Encoding"))
        kept = {name: answer.headers[name] for name in ("Content-Encoding", "Date") if name in answer.headers}
        self.answer(answer.status, answer.data, kept)

    def ask_upstream(self, encoding="identity", accept=None):
        headers = {
            "Authorization": self.headers.get("Authorization", ""),
            "Accept": accept or self.headers.get("Accept", "*/*"),
            "Accept-Encoding": encoding,
        }
        return self.server.upstream.request("GET", self.path, headers=headers, decode_content=False)

    def answer(self, code, body, headers=()):
        self.send_response_only(code)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def faulty_proxy(apiserver):
    with FaultyProxy(apiserver) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.closing.set()
            proxy.shutdown()


def status(code, headers=(), **fields):
    body = json.dumps({"kind": "Status", "status": "Failure", "code": code, **fields}).encode()
    return lambda exchange: exchange.answer(code, body, headers)


def rewritten(change, headers=()):
    """The real answer's bytes, passed through `change`."""
    return lambda exchange: exchange.answer(200, change(exchange.ask_upstream().data), headers)


def in_json(change=lambda body: body):
    """As from a server that knows no protobuf."""
    return lambda exchange: exchange.answer(
        200, change(exchange.ask_upstream(accept="application/json").data)
    )


def cut_off(exchange):
    body = exchange.ask_upstream().data
    exchange.answer(200, body[: len(body) // 2], {"Content-Length": len(body)})
    exchange.close_connection = True


def reset(exchange):
    exchange.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    exchange.connection.close()
    exchange.close_connection = True


def silent(exchange):
    exchange.server.closing.wait()
    exchange.close_connection = True


def trickling(exchange):
    exchange.answer(200, b"", {"Content-Length": 10**6})
    while not exchange.server.closing.wait(0.05):
        exchange.wfile.write(b" ")
    exchange.close_connection = True

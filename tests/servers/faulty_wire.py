"""A TCP relay in front of PostgreSQL or S3 that fails when the client sends chosen bytes."""

import select
import socket
import socketserver
import struct
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from tests.servers.faulty_proxy import Rule


class FaultyWire(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), Relay)
        self.upstream = ("127.0.0.1", urlsplit(url).port)
        self.url = url.replace(f":{self.upstream[1]}", f":{self.server_address[1]}")
        self.rules, self.struck = [], 0
        self.closing = threading.Event()

    def inject(self, part, fault, *, times=float("inf")):
        self.rules.append(Rule(part.encode(), fault, times))

    def repair(self):
        self.rules.clear()


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.upstream) as self.upstream, suppress(OSError):
            for end in (self.request, self.upstream):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while self.forward():
                pass

    def forward(self):
        [source, *_], _, _ = select.select([self.request, self.upstream], [], [])
        data = source.recv(2**16)
        if source is self.upstream:
            self.request.sendall(data)
        elif rule := next((rule for rule in self.server.rules if rule.times and rule.part in data), None):
            rule.times -= 1
            self.server.struck += 1
            rule.fault(self, data)
            return False
        else:
            self.upstream.sendall(data)
        return bool(data)


@contextmanager
def faulty_wire(url):
    with FaultyWire(url) as wire:
        threading.Thread(target=wire.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield wire
        finally:
            wire.shutdown()


def reset(relay, _data):
    relay.request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    relay.request.close()


def silent(relay, _data):
    """The connection stays up, and keepalives are answered, until the client gives up."""
    while relay.request.recv(2**16):
        pass


def answer_withheld(relay, data):
    relay.upstream.sendall(data)
    silent(relay, data)


def answer_lost(relay, data):
    """The server does what it is asked, and the client never hears of it."""
    relay.upstream.sendall(data)
    while True:
        [source, *_], _, _ = select.select([relay.upstream, relay.request], [], [])
        data = source.recv(2**16)
        if source is relay.request and data:
            relay.upstream.sendall(data)
        elif data.startswith(b"HTTP/1.1 100"):
            relay.request.sendall(data)
        else:
            return reset(relay, data)


def slow_down(relay, data):
    body = b"<Error><Code>SlowDown</Code><Message>Reduce your request rate</Message></Error>"
    head = b"HTTP/1.1 503 Slow Down\r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % len(body)
    relay.request.sendall(head + body)
    relay.request.shutdown(socket.SHUT_WR)
    silent(relay, data)


def half_answered(relay, data):
    relay.upstream.sendall(data)
    answer = b""
    while len(answer.partition(b"\r\n\r\n")[2]) < 200:
        answer += relay.upstream.recv(2**16)
    relay.request.sendall(answer[: answer.index(b"\r\n\r\n") + 100])

"""An HTTP proxy and a SOCKS5 proxy. Each leads to one server only, whatever name is asked for."""

import base64
import select
import socket
import threading
from contextlib import contextmanager, suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer


class _Tunnel(StreamRequestHandler):
    def handle(self):
        if not (name := self.negotiate()):
            return
        self.server.asked_for.append(name)
        with socket.create_connection(("127.0.0.1", self.server.target_port)) as target, suppress(OSError):
            other = {self.connection: target, target: self.connection}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                other[source].sendall(data)


class _HttpTunnel(_Tunnel):
    def negotiate(self):
        request, *headers = iter(lambda: self.rfile.readline().decode().strip(), "")
        login = base64.b64encode(self.server.login.encode()).decode()
        if self.server.login and f"Proxy-Authorization: Basic {login}" not in headers:
            self.wfile.write(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
            return None
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return request.split()[1].rpartition(":")[0]


class _SocksTunnel(_Tunnel):
    """It follows RFC 1928, and RFC 1929 for the password."""

    def negotiate(self):
        self.rfile.read(1)
        methods = self.read_field()
        if self.server.login and not self.log_in(methods):
            return None
        if not self.server.login:
            self.wfile.write(b"\5\0")
        is_name = self.rfile.read(4)[3] == 3
        name = self.read_field().decode() if is_name else socket.inet_ntoa(self.rfile.read(4))
        self.rfile.read(2)
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        return name

    def log_in(self, methods):
        self.wfile.write(b"\5\2" if 2 in methods else b"\5\xff")
        if not self.rfile.read(1):
            return False
        is_right = (self.read_field() + b":" + self.read_field()).decode() == self.server.login
        self.wfile.write(b"\1\0" if is_right else b"\1\1")
        return is_right

    def read_field(self):
        return self.rfile.read(self.rfile.read(1)[0])


@contextmanager
def running_proxy(scheme, target_port, *, login=""):
    """Yield a proxy, with its `address` and the names that it was `asked_for`. `login` is `user:password`."""
    with ThreadingTCPServer(("127.0.0.1", 0), {"http": _HttpTunnel, "socks5": _SocksTunnel}[scheme]) as proxy:
        proxy.daemon_threads, proxy.block_on_close = True, False
        proxy.target_port, proxy.login, proxy.asked_for = target_port, login, []
        proxy.address = f"127.0.0.1:{proxy.server_address[1]}"
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()

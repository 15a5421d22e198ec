"""A small HTTP server in a thread, for the parts of AWS that stand in front of something real."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving(answer, *, tls=None, protocol="HTTP/1.0"):
    """`answer(request, body)` gives a status, headers and a body. Yields the server's URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = protocol, True

        def handle_any(self):
            status, headers, body = answer(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_PUT = handle_any

        def log_message(self, *_):
            """Tests read stderr."""

    class Server(ThreadingHTTPServer):
        def handle_error(self, *_):
            """A client that has gone away, or that does not trust the certificate."""

    with Server(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()

"""Serve reports on loopback under a prefix, as a signed link does, and open them in Chromium."""

import threading
from contextlib import ExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.chromium import HOW_TO_GET, chromium_path, running_chromium
from tests.support.command import command

__all__ = ["command"]


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


# Playwright keeps an event loop running in this thread, which later tests must not inherit.
@pytest.fixture(scope="module")
def browser():
    if not chromium_path():
        pytest.skip(HOW_TO_GET)
    with running_chromium() as chromium:
        yield chromium


@pytest.fixture
def visit(browser, tmp_path):
    """Open a report's files. The test fails if the page logs, throws, opens a dialog or requests anything."""
    folder = tmp_path / "token" / "week"
    folder.mkdir(parents=True)
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_QuietHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/token/week/index.html"
    errors = []

    with ExitStack() as stack:
        stack.callback(server.server_close)
        stack.callback(server.shutdown)

        def open_page(files, **options):
            for name, content in files.items():
                (folder / name).write_bytes(content)
            page = stack.enter_context(browser.new_context(**options)).new_page()
            page.on("console", lambda message: errors.append(message.text))
            page.on("pageerror", lambda error: errors.append(error.message))
            page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
            page.on("request", lambda request: request.url == url or errors.append(request.url))
            page.goto(url)
            return page

        yield open_page
    assert errors == []

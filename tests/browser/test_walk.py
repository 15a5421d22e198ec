"""A reader follows an email's link through the link function, which a loopback server puts on HTTP."""

import base64
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

import handler
from report.delivery.tokens import sign_folder
from tests.support.command import rows_of
from tests.support.mail import CLUSTER, DAY_MINUTES, LEAD, SENDER, WEEK, WEEK_END, configure, html_of

KEY = "k" * 64


class _FunctionUrl(BaseHTTPRequestHandler):
    def do_GET(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = handler.link({"rawPath": urlsplit(self.path).path, "headers": headers}, None)
        self.send_response(reply["statusCode"])
        for name, value in reply["headers"].items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(base64.b64decode(reply["body"]))

    def log_message(self, *_):
        pass


@pytest.fixture
def function_url():
    with ThreadingHTTPServer(("127.0.0.1", 0), _FunctionUrl) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.slow
def test_from_an_email_to_the_week_before_a_day_a_workload_and_its_file(
    browser, command, function_url, s3, aws, relay, monkeypatch
):
    configure(
        monkeypatch, output=f"s3://{s3.bucket}/reports", periods="day,week", interval="100h", **relay.settings
    )
    configure(
        monkeypatch,
        mail_from=SENDER,
        mail_to=LEAD,
        link_url=function_url,
        link_secret=aws.secret("walk", KEY),
    )
    for minute in (WEEK_END - DAY_MINUTES, WEEK_END + 7 * DAY_MINUTES):
        assert command.run_at(minute, CLUSTER).status == 0

    with browser.new_context() as context:
        page = context.new_page()
        page.set_content(html_of(relay.messages[-1]))
        page.get_by_role("link", name="Open the report").click()
        page.get_by_role("link", name="Previous week").click()
        page.get_by_role("link", name="Sun 8 Mar").click()
        page.locator(".ranking").get_by_role("link", name="shop").click()
        page.get_by_role("link", name="Workloads").click()
        assert page.locator("h1").text_content() == "Sunday 8 March 2026"
        assert page.locator("#workloads tbody td").first.text_content() == "api"
        with page.expect_download() as started:
            page.get_by_role("link", name="workload_usage.csv").click()
        assert started.value.suggested_filename == "workload_usage_day_2026-03-08.csv"
        [row] = rows_of(started.value.path().read_text())
        assert (row["workload"], row["cpu_core_hours"]) == ("api", "48")

        for name, title in (("Now", "Cluster capacity now"), ("All reports", "Usage and cost")):
            page.get_by_role("link", name=name, exact=True).click()
            assert page.locator(".eyebrow").text_content().startswith(title)

        # A link to one folder, as earlier releases sent, offers no other page and opens none.
        narrow = function_url + sign_folder(KEY, WEEK, expiry=int(time.time()) + 600)
        assert page.goto(f"{narrow}/index.html").ok
        assert page.locator("nav.site").count() == 0
        for path in ("index.html", "latest/index.html", "day/2026-03-08/index.html"):
            assert page.goto(f"{narrow}/../../{path}").status == 403

"""Listing a real API server through a proxy that fails. A kind is read completely or not at all."""

import gc
import gzip
import sys
import time
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from report.cluster.api import list_cluster
from report.cluster.api.client import ApiLimits
from report.cluster.auth.kubeconfig import find_credentials
from report.cluster.inventory import NAMESPACES, NODES, PODS, QUOTAS
from report.cluster.storage import VOLUME_CLAIMS
from report.errors import ClusterError
from tests.servers.faulty_proxy import (
    cut_off,
    faulty_proxy,
    in_json,
    reset,
    rewritten,
    silent,
    status,
    trickling,
)
from tests.servers.processes import free_ports, wait_until
from tests.support.builders import node, pod
from tests.support.widgets import WIDGETS, names

ALL_PODS = ["pod-0", "pod-1", "pod-2"]
LATER_PAGE = "continue="
GZIP = {"Content-Encoding": "gzip"}
LIMITS = ApiLimits(page_size=2, retry_pauses=(0, 0, 0))

FORMATS = {"protobuf": rewritten(lambda body: body), "JSON": in_json()}
FAULTS = {
    "429": status(429),
    "500": status(500),
    "503": status(503),
    "reset": reset,
    "cut off": cut_off,
    "half of the body": rewritten(lambda body: body[: len(body) // 2]),
    "half of the gzip": rewritten(lambda body: gzip.compress(body)[:200], GZIP),
    "not gzip": rewritten(lambda body: body, GZIP),
    "protobuf with nothing in it": rewritten(lambda _: b"k8s\0"),
    "gzip without its end": rewritten(lambda body: gzip.compress(body)[:-4], GZIP),
    "damaged gzip": rewritten(lambda body: gzip.compress(body)[:10] + b"\xff" * 100, GZIP),
    "a login page": rewritten(lambda _: b"<html>Sign in</html>"),
    "other JSON": rewritten(lambda _: b'{"message": "ok"}'),
    "nested without end": rewritten(lambda _: b'{"items": ' + b"[" * 200_000),
}


@pytest.fixture
def proxy(apiserver):
    for item in (node(), *map(pod, ALL_PODS)):
        apiserver.create(item)
    with faulty_proxy(apiserver) as running:
        yield running


def read(proxy, kinds=(NODES, PODS, QUOTAS), limits=LIMITS, **options):
    return list_cluster(find_credentials(proxy.kubeconfig, None), kinds, limits=limits, **options)


def why_pods_are_unread(inventory):
    assert list(inventory.listings) == [NODES, QUOTAS]
    [notice] = inventory.notices
    assert notice.level == "missing"
    assert notice.message.startswith("Could not read pods: ")
    return notice.message


@pytest.mark.parametrize("fault", FAULTS)
def test_a_transient_failure_loses_nothing_and_a_lasting_one_leaves_no_partial_list(proxy, fault):
    proxy.inject(LATER_PAGE, FAULTS[fault], times=2)
    inventory = read(proxy)
    assert (names(inventory, PODS), inventory.notices) == (ALL_PODS, [])

    proxy.inject(LATER_PAGE, FAULTS[fault])
    why_pods_are_unread(read(proxy))


def test_a_retry_waits_for_retry_after(proxy):
    proxy.inject("/pods", status(429, {"Retry-After": "1"}), times=1)
    start = time.monotonic()
    assert names(read(proxy), PODS) == ALL_PODS
    assert time.monotonic() - start >= 1


def test_a_retry_after_beyond_the_time_allowed_fails_at_once(proxy):
    proxy.inject("/pods", status(429, {"Retry-After": "86400"}))
    assert "429 Too Many Requests" in why_pods_are_unread(read(proxy))


@pytest.mark.parametrize("fault", [silent, trickling])
def test_a_response_that_never_ends_times_out(proxy, fault):
    proxy.inject(LATER_PAGE, fault)
    assert "no complete response came in 1 s" in why_pods_are_unread(read(proxy, timeout=1))


def test_a_server_that_never_responds_fails_at_the_first_kind(proxy):
    proxy.inject("/", silent)
    with pytest.raises(
        ClusterError, match=r"Cannot reach the cluster test at http://127.* no complete response"
    ):
        read(proxy, timeout=0.3)
    assert {path.partition("?")[0] for path in proxy.paths} == {"/api/v1/nodes", "/api/v1/pods"}


@pytest.mark.parametrize("slow", [NAMESPACES, NODES], ids=lambda kind: kind.plural)
def test_one_slow_list_costs_only_its_own_kind(proxy, slow):
    proxy.inject(f"/{slow.plural}", silent)
    inventory = read(proxy, (NAMESPACES, NODES, PODS), timeout=3600, deadline=time.monotonic() + 3)
    assert {NAMESPACES, NODES, PODS} - set(inventory.listings) == {slow}
    assert names(inventory, PODS) == ALL_PODS
    assert [notice.code for notice in inventory.notices] == ["unread_kind"]


def test_a_404_for_a_core_kind_leaves_it_unread_and_not_empty(proxy):
    proxy.inject(f"/{VOLUME_CLAIMS.plural}", status(404))
    inventory = read(proxy, (NODES, PODS, VOLUME_CLAIMS))
    assert not inventory.was_read(VOLUME_CLAIMS)
    assert [(notice.level, notice.code) for notice in inventory.notices] == [("note", "unread_kind")]


def test_kinds_not_read_by_the_deadline_are_missing(proxy):
    proxy.inject("/pods", silent)
    inventory = read(proxy, timeout=3600, deadline=time.monotonic() + 1.5)
    assert list(inventory.listings) == [NODES]
    assert "the time for reading ran out" in inventory.notices[-1].message


def test_an_expired_list_restarts_and_never_mixes_two_points_in_time(proxy, apiserver):
    def expire(exchange):
        apiserver.delete(pod("pod-0"))
        status(410, reason="Expired", metadata={"continue": "from-a-later-moment"})(exchange)

    proxy.inject(LATER_PAGE, expire, times=1)
    assert names(read(proxy), PODS) == ["pod-1", "pod-2"]
    assert not any("from-a-later-moment" in path for path in proxy.paths)


def test_a_list_that_always_expires_is_unread(proxy):
    proxy.inject(LATER_PAGE, status(410))
    assert "expired 3 times" in why_pods_are_unread(read(proxy))


def test_a_list_whose_pages_repeat_is_unread(proxy):
    proxy.inject("/pods", rewritten(lambda _: b'{"items": [], "metadata": {"continue": "again"}}'))
    assert "never end" in why_pods_are_unread(read(proxy))


def test_a_page_that_decompresses_beyond_the_limit_is_rejected(proxy):
    proxy.inject("/pods", rewritten(lambda body: gzip.compress(body + b" " * 2**22), GZIP))
    inventory = read(proxy, limits=replace(LIMITS, max_response_bytes=2**21))
    assert "larger than 2 MiB" in why_pods_are_unread(inventory)


def test_a_redirect_is_not_followed_and_an_error_body_is_not_quoted(proxy):
    proxy.inject("/pods", status(302, {"Location": f"{proxy.url}/login"}, message="Bearer hunter2"))
    assert "hunter2" not in why_pods_are_unread(read(proxy))
    assert "/login" not in proxy.paths


def test_the_time_is_the_servers_at_the_first_pod_page(proxy):
    proxy.inject("/pods", rewritten(lambda body: body, {"Date": "Mon, 02 Mar 2026 12:00:07 GMT"}), times=1)
    assert read(proxy).taken_at == datetime(2026, 3, 2, 12, 0, 7, tzinfo=UTC)


def test_null_items_are_an_empty_list(proxy):
    proxy.inject("/pods", rewritten(lambda _: b'{"kind": "PodList", "metadata": null, "items": null}'))
    inventory = read(proxy)
    assert (inventory.items(PODS), inventory.is_whole(PODS)) == ([], True)


@pytest.mark.parametrize("invalid_text", [rb"\ud800", rb"\u0000", b"\xff"])
def test_text_that_cannot_be_stored_costs_no_pod(proxy, invalid_text):
    proxy.inject("/pods", in_json(lambda body: body.replace(b'"pod-0"', b'"pod-' + invalid_text + b'"')))
    assert names(read(proxy), PODS) == ["pod-\ufffd", "pod-1", "pod-2"]


@pytest.mark.parametrize("code", [401, 403, 503])
def test_failed_discovery_is_not_taken_for_not_installed(proxy, code):
    proxy.inject(f"/apis/{WIDGETS.group}", status(code))
    inventory = read(proxy, [PODS, WIDGETS])
    assert list(inventory.listings) == [PODS]
    assert [notice.level for notice in inventory.notices] == ["missing"]


def test_a_token_rotated_in_mid_list_is_read_again(proxy, apiserver, tmp_path):
    token_file = tmp_path / "token"
    token_file.write_text(apiserver.token + "\n")
    proxy.kubeconfig = apiserver.write_kubeconfig({"tokenFile": str(token_file)}, server=proxy.url)
    successor = apiserver.service_account_token([{"apiGroups": [""], "resources": ["*"], "verbs": ["list"]}])
    sent = []

    def rotate(exchange):
        token_file.write_text(successor)
        status(401)(exchange)

    def note_token(exchange):
        sent.append(exchange.headers["Authorization"])
        exchange.forward()

    proxy.inject(LATER_PAGE, rotate, times=1)
    proxy.inject(LATER_PAGE, note_token)
    assert names(read(proxy), PODS) == ALL_PODS
    assert sent == [f"Bearer {successor}"]


def test_a_closed_port_is_reported_without_the_password_in_the_address(proxy, apiserver):
    [port] = free_ports(1)
    proxy.kubeconfig = apiserver.write_kubeconfig({}, server=f"https://me:hunter2@127.0.0.1:{port}")
    with pytest.raises(ClusterError, match=rf"at https://127.0.0.1:{port}: no connection .*refused.* Check"):
        read(proxy)


def test_the_next_page_is_requested_once_and_while_the_caller_is_busy_with_this_one(proxy):
    def wait_for_next_request(_resource, count):
        if count == 2:
            wait_until(lambda: LATER_PAGE in proxy.paths[-1], "the next request", seconds=10)

    assert names(read(proxy, [PODS], progress=wait_for_next_request), PODS) == ALL_PODS
    assert [LATER_PAGE in path for path in proxy.paths if "/pods" in path] == [False, True]


def test_a_retried_first_page_is_not_joined_to_the_pages_of_the_first_attempt(proxy, apiserver):
    def change_and_cut_off(exchange):
        cut_off(exchange)
        apiserver.delete(pod("pod-0"))
        apiserver.create(pod("pod-3"))

    proxy.inject("/pods", change_and_cut_off, times=1)
    assert names(read(proxy, [PODS]), PODS) == ["pod-1", "pod-2", "pod-3"]


@pytest.mark.parametrize("invalid_text", [b"\0", b"\xff"])
def test_after_odd_protobuf_the_list_goes_on_in_json(proxy, invalid_text):
    proxy.inject("/pods", rewritten(lambda body: body.replace(b"pod-0", b"pod-" + invalid_text)), times=1)
    assert names(read(proxy, [PODS], replace(LIMITS, max_prefetched_bytes=0)), PODS) == ALL_PODS
    assert ["protobuf" in accepted for accepted in proxy.accepted[:3]] == [True, False, False]


def test_after_odd_protobuf_on_a_later_page_only_that_page_is_requested_again(proxy):
    proxy.inject(LATER_PAGE, rewritten(lambda body: body.replace(b"pod-2", b"pod-\0")), times=1)
    assert names(read(proxy, [PODS]), PODS) == ALL_PODS
    assert [LATER_PAGE in path for path in proxy.paths if "/pods" in path] == [False, True, True]


def test_odd_protobuf_from_a_server_that_ignores_accept_is_not_requested_forever(proxy):
    def always_protobuf(exchange):
        body = exchange.request_upstream(accept="application/vnd.kubernetes.protobuf").data
        exchange.respond(200, body.replace(b"pod-0", b"pod-\0"))

    proxy.inject("/pods", always_protobuf)
    assert "not from a Kubernetes API" in why_pods_are_unread(read(proxy))


@pytest.mark.parametrize("empty_members", [0, 200])
def test_gzip_in_several_members_is_one_page(proxy, empty_members):
    def compress(body):
        return gzip.compress(body[:99]) + gzip.compress(body[99:]) + gzip.compress(b"") * empty_members

    proxy.inject("/pods", rewritten(compress, GZIP))
    assert names(read(proxy, [PODS]), PODS) == ALL_PODS


@pytest.mark.parametrize("respond", FORMATS.values(), ids=FORMATS)
def test_pages_are_prefetched_only_up_to_the_limit(proxy, apiserver, respond):
    for name in ALL_PODS:
        apiserver.delete(pod(name))
        apiserver.create(pod(name, metadata={"annotations": {"padding": "x" * 100_000}}))
    proxy.inject("/pods", respond)
    requests_while_busy = []

    def busy(_resource, count):
        if not count:
            wait_until(lambda: len(proxy.paths) >= 2, "the second page", seconds=10)
            time.sleep(0.2)
            requests_while_busy.append(len(proxy.paths))

    limits = replace(LIMITS, page_size=1, max_prefetched_bytes=150_000)
    assert names(read(proxy, [PODS], limits, progress=busy), PODS) == ALL_PODS
    assert (requests_while_busy, proxy.paths[3:]) == ([2], ["/version"])


def test_pods_are_requested_while_the_nodes_are_read(proxy):
    def wait_for_pods(exchange):
        wait_until(lambda: any("/pods" in path for path in proxy.paths), "the request for pods", seconds=10)
        exchange.forward()

    proxy.inject("/nodes", wait_for_pods)
    inventory = read(proxy, [NAMESPACES, NODES, PODS])
    assert (names(inventory, PODS), inventory.notices) == (ALL_PODS, [])
    assert sum("/pods" in path for path in proxy.paths) == 2


@pytest.mark.parametrize("respond", FORMATS.values(), ids=FORMATS)
def test_no_reference_cycle_keeps_the_pods_in_memory(proxy, respond):
    proxy.inject("/pods", respond)
    proxy.inject("/resourcequotas", status(403))
    proxy.inject(f"/apis/{WIDGETS.group}", status(503))
    gc.disable()
    try:
        pods = read(proxy, [PODS, QUOTAS, WIDGETS]).items(PODS)
        containers = pods[0].spec.containers
        del pods
        # The last references are the variable and the argument, once the fetching thread has ended.
        wait_until(lambda: sys.getrefcount(containers) == 2, "the release of the pods", seconds=10)
    finally:
        gc.enable()

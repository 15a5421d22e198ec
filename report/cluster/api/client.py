"""Send GET requests to an API server, with authentication, retries, and limits on time and size."""

import io
import math
import re
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import partial
from http.client import responses
from typing import Generic, TypeVar

import urllib3
from isal import igzip, igzip_lib
from kubernetes.client import Configuration
from urllib3 import exceptions

from report.cluster.api.pool import build_pool
from report.cluster.auth.impersonation import Headers
from report.cluster.auth.kubeconfig import Credentials
from report.cluster.decoding import MIB
from report.errors import ClusterError

T = TypeVar("T")

JSON = "application/json"
PAGE_SIZE = 500
_CLOSED = -math.inf  # The deadline of a closed client.
_STREAM_SLACK_SECONDS = 5  # How long a stream may outlast the time after which the server should end it.
_MAX_LINE_BYTES = 16 * MIB  # etcd stores no object above 1.5 MiB by default.
_PROXY_LOGIN_FAILED = re.compile(r"Tunnel connection failed: 407|SOCKS5 authentication")
_CHECK_NETWORK = "Check the server's address, and the network, VPN or proxy on the way to it"
_CHECK_SERVER = "Check the API server's health, and run again"


@dataclass(frozen=True, kw_only=True)
class ApiLimits:
    """How much is requested and accepted from an API server. Sizes are measured after decompression."""

    page_size: int = PAGE_SIZE
    max_response_bytes: int = 256 * MIB
    max_prefetched_bytes: int = 16 * MIB  # Fetching pauses while a list has more than this to decode.
    retry_pauses: tuple[float, ...] = (0.25, 0.5, 1.0, 2.0)  # The seconds before each retry.


DEFAULT_LIMITS = ApiLimits()


@dataclass(eq=False)
class RequestError(Exception):
    """A request failed. The caller builds its message from `cause` and `hint`, which are clauses."""

    cause: str
    hint: str = _CHECK_SERVER
    _: KW_ONLY
    status: int = 0  # The HTTP status, if that is what failed.
    retryable: bool = False
    retry_after: float = 0  # The pause that the server demands, in seconds.


@dataclass(frozen=True)
class ApiResponse(Generic[T]):
    """A decoded response body, and the time of the response by the server's clock."""

    body: T
    date: datetime


@dataclass(frozen=True, kw_only=True)
class _Session:
    """The connections and request headers that result from loading the credentials once."""

    base_url: str
    pool: urllib3.PoolManager
    headers: dict[str, str]
    impersonation: Headers
    renew_at: float  # On the monotonic clock.


class ApiClient:
    """A client for one API server, which several threads may share.

    A request may take `timeout` seconds, and is retried for up to twice as long. No request runs past
    `deadline`, which is on the monotonic clock.
    """

    def __init__(
        self,
        credentials: Credentials,
        *,
        timeout: float,
        deadline: float | None,
        limits: ApiLimits = DEFAULT_LIMITS,
    ) -> None:
        self.limits = limits
        self.has_responded = False
        self._credentials = credentials
        self._timeout = timeout
        self._deadline = math.inf if deadline is None else deadline
        self._session_lock = threading.Lock()
        self._session = self._authenticate()

    @property
    def server(self) -> str:
        """The server's address without any user or password, for use in messages."""
        url = urllib3.util.parse_url(self._session.base_url)
        return f"{url.scheme}://{url.netloc}"

    def close(self) -> None:
        """Close the connections, and make any further request fail at once."""
        self._deadline = _CLOSED
        self._session.pool.clear()

    def get(self, path: str, decode: Callable[[bytes], T], *, accept: str = JSON) -> ApiResponse[T]:
        """Request `path` and decode the body, or raise RequestError once retrying is of no use.

        `decode` must raise ValueError for an invalid body. `accept` applies to the first attempt only: retries
        request JSON, which every server and proxy can handle.
        """
        if time.monotonic() >= (session := self._session).renew_at:
            self._renew(session)
        give_up_at = min(time.monotonic() + 2 * self._timeout, self._deadline)
        pauses = iter(self.limits.retry_pauses)
        may_renew = True
        while True:
            session = self._session
            try:
                return self._get_once(session, path, decode, accept)
            except RequestError as error:
                accept = JSON
                if error.status == 401 and may_renew:
                    self._renew(session)
                    may_renew = False
                    continue
                pause = error.retry_after or next(pauses, math.inf)
                if not error.retryable or time.monotonic() + pause >= give_up_at:
                    raise
                time.sleep(pause)

    @contextmanager
    def stream(self, path: str, *, seconds: int) -> Iterator[ApiResponse[Iterator[bytes]]]:
        """Request a response that the server ends after `seconds`, and yield its lines as they come. No retry."""
        limit = min(seconds + _STREAM_SLACK_SECONDS, self._deadline - time.monotonic())
        headers = {"Accept": JSON, "Accept-Encoding": "identity"}
        with self._request(self._session, path, headers, limit) as response:
            if response.status != 200:
                raise _status_error(response, self._credentials)
            lines = _read_lines(response.read1)
            yield ApiResponse(lines, _parse_date(response.headers.get("Date", "")))

    @contextmanager
    def _request(
        self, session: _Session, path: str, headers: dict[str, str], seconds: float
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        """Yield a response whose body must be read within `seconds` of the request."""
        if seconds <= 0:
            raise RequestError("the time for reading ran out", "Give the job more time")
        end = time.monotonic() + seconds
        all_headers = urllib3.HTTPHeaderDict(session.headers | headers)
        all_headers.extend(session.impersonation)
        try:
            # A ProxyManager's own method would join several groups into one on the way to an http:// server.
            response = urllib3.PoolManager.urlopen(
                session.pool,
                "GET",
                session.base_url + path,
                headers=all_headers,
                timeout=urllib3.Timeout(total=seconds),
                retries=False,
                preload_content=False,
            )
            self.has_responded = True
            with _read_before(end, response):
                yield response
        except (exceptions.HTTPError, OSError) as error:
            raise _transport_error(error, seconds) from None

    def _get_once(
        self, session: _Session, path: str, decode: Callable[[bytes], T], accept: str
    ) -> ApiResponse[T]:
        max_bytes = self.limits.max_response_bytes
        with self._request(session, path, {"Accept": accept}, self._seconds_left()) as response:
            body = _read_all(partial(response.read, decode_content=False), max_bytes)
        if response.status == 403 and session.impersonation and b"cannot impersonate" in body:
            # It has no status, so that nobody takes it for a missing permission to list.
            raise RequestError(
                "these credentials may not impersonate the identity that the kubeconfig's `as` names",
                "Grant them the verb impersonate on that user and its groups, UID and extras, or remove `as`",
            )
        if response.status != 200:
            raise _status_error(response, self._credentials)
        try:
            if response.headers.get("Content-Encoding", "").lower() in ("gzip", "x-gzip"):
                body = _decompress(body, max_bytes)
            return ApiResponse(decode(body), _parse_date(response.headers.get("Date", "")))
        except (ValueError, RecursionError):
            cause = "the response is cut off, or is not from a Kubernetes API"
            raise RequestError(cause, _CHECK_NETWORK, retryable=True) from None

    def _authenticate(self) -> _Session:
        renew_at = time.monotonic() + self._credentials.renew_after
        login = self._credentials.load(max(self._seconds_left(), 1))
        return _Session(
            base_url=login.configuration.host,
            pool=build_pool(login.configuration, self._credentials.name),
            headers=_build_headers(login.configuration, self._credentials.name),
            impersonation=login.impersonation,
            renew_at=renew_at,
        )

    def _renew(self, stale: _Session) -> None:
        """Load the credentials again, unless another thread has done so already or the client is closed."""
        with self._session_lock:
            if self._session is stale and self._deadline != _CLOSED:
                stale.pool.clear()
                self._session = self._authenticate()

    def _seconds_left(self) -> float:
        return min(self._timeout, self._deadline - time.monotonic())


def _build_headers(configuration: Configuration, cluster: str) -> dict[str, str]:
    """Return the headers that every request carries, including those that say who is calling."""
    headers = {"Accept-Encoding": "gzip", "User-Agent": "kube-census"}
    token = configuration.api_key.get("BearerToken", "").strip()
    if not (token.isascii() and token.isprintable()):  # The HTTP library's own error would quote the token.
        raise ClusterError(
            f"The token for the cluster {cluster} has a line break or another invalid character. Copy it again."
        )
    if token:
        headers["Authorization"] = token
    return headers


@contextmanager
def _read_before(end: float, response: urllib3.BaseHTTPResponse) -> Iterator[None]:
    """Raise TimeoutError if the response is still being read at `end`, and release its connection.

    The socket's timeout is not enough, because it never stops a response that trickles or has no end.
    """
    timed_out = threading.Event()

    def interrupt() -> None:
        timed_out.set()
        with suppress(OSError, RuntimeError, ValueError):  # The response has just ended by itself.
            response.shutdown()

    timer = threading.Timer(end - time.monotonic(), interrupt)
    timer.daemon = True
    timer.start()
    try:
        yield
    except (exceptions.HTTPError, OSError):
        if not timed_out.is_set():
            raise
    finally:
        timer.cancel()
        response.close()  # If it was read to the end, its connection is back in the pool and stays open.
        response.release_conn()
    if timed_out.is_set():
        raise TimeoutError


def _read_all(read: Callable[[int], bytes], max_bytes: int) -> bytes:
    with io.BytesIO() as body:  # Joining a list of chunks would hold a large body twice.
        while chunk := read(MIB):
            body.write(chunk)
            if body.tell() > max_bytes:
                raise RequestError(f"one page is larger than {max_bytes // MIB} MiB", _CHECK_NETWORK)
        return body.getvalue()


def _read_lines(read_available: Callable[[int], bytes]) -> Iterator[bytes]:
    rest = b""
    while chunk := read_available(MIB):
        *lines, rest = (rest + chunk).split(b"\n")
        yield from filter(None, lines)
        if len(rest) > _MAX_LINE_BYTES:
            raise RequestError(f"one event is larger than {_MAX_LINE_BYTES // MIB} MiB", _CHECK_NETWORK)
    if rest:
        yield rest


def _decompress(body: bytes, max_bytes: int) -> bytes:
    try:
        # ISA-L takes a quarter of zlib's CPU time, which saves two seconds at 150,000 pods.
        with igzip.open(io.BytesIO(body)) as file:  # type: ignore[no-untyped-call]
            return _read_all(file.read, max_bytes)
    except (EOFError, OSError, igzip_lib.IsalError):  # type: ignore[misc]  # The stub is not a class.
        raise ValueError("the gzip data is cut off or damaged") from None


def _transport_error(error: Exception, seconds: float) -> RequestError:
    ssl_error = error.args[0] if error.args else None
    if isinstance(ssl_error, ssl.SSLCertVerificationError):
        hint = "Correct the cluster's certificate-authority in the kubeconfig"
        return RequestError(f"its certificate is not trusted ({ssl_error.verify_message})", hint)
    if isinstance(error, exceptions.SSLError):
        cause = f"TLS failed ({getattr(ssl_error, 'reason', None) or 'unreadable certificate'})"
        hint = "Check the server's address, and the certificates and key in the kubeconfig"
        return RequestError(cause, hint, retryable=True)
    # urllib3 has no error types for a proxy's refusals, and none at all for a SOCKS proxy.
    if _PROXY_LOGIN_FAILED.search(str(error)):
        hint = "Correct them in proxy-url or HTTPS_PROXY, as in http://USER:PASSWORD@HOST:3128"
        return RequestError("the proxy refuses the user and password, or needs them", hint)
    if isinstance(error, exceptions.ProxyError) or "SOCKS" in str(error):
        cause = "the proxy does not connect to it"
    elif isinstance(error, exceptions.NameResolutionError):
        cause = "its name is not known to DNS"
    elif isinstance(error, exceptions.NewConnectionError):
        cause = f"no connection ({getattr(error.__cause__, 'strerror', None) or 'unknown cause'})"
    elif isinstance(error, exceptions.TimeoutError | TimeoutError):
        cause = f"no complete response came in {seconds:.3g} s"
    else:
        cause = "the connection broke before the response was complete"
    return RequestError(cause, _CHECK_NETWORK, retryable=True)


def _status_error(response: urllib3.BaseHTTPResponse, credentials: Credentials) -> RequestError:
    """Describe an HTTP error without its body, because a proxy's error page may echo the token."""
    status = response.status
    cause = f"the server responded with {status} {responses.get(status, '')}".strip()
    if status == 401:
        return RequestError(cause, credentials.unauthorized_hint, status=status)
    if status in (408, 429) or status >= 500:
        header = response.headers.get("Retry-After", "")
        retry_after = float(header) if header.isdecimal() else 0
        return RequestError(cause, status=status, retryable=True, retry_after=retry_after)
    return RequestError(cause, _CHECK_NETWORK, status=status)


def _parse_date(header: str) -> datetime:
    """Return the time in a Date header, or the current time if the header is missing or invalid."""
    with suppress(ValueError):
        return parsedate_to_datetime(header).replace(tzinfo=UTC)  # HTTP dates are always in GMT.
    return datetime.now(UTC).replace(microsecond=0)

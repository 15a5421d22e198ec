"""The body of an answer as it came, and unpacked.

GET requests to an API server, each tried again within a bounded time.
"""

import io
import math
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http.client import responses
from itertools import chain
from typing import Any, Generic, TypeVar

import urllib3
from urllib3 import exceptions

from report import zipping
from report.cluster.auth.kubeconfig import Credentials
from report.cluster.decoding import MAX_PAGE_SIZE, MIB
from report.cluster.library import RESTClientObject
from report.errors import ClusterError, ConfigError

_GZIP = 16 + zipping.MAX_WBITS
_PIECE = 8 * MIB
_MAX_MEMBERS = 100  # Servers send one. Each costs a copy of all that follows it.


@dataclass(frozen=True)
class CompressedBody:
    content: bytes
    is_gzip: bool

    def start(self, length: int) -> bytes:
        """As much of the unpacked start as can be made out; the content may be a part."""
        try:
            return (
                zipping.decompressobj(_GZIP).decompress(self.content, length)
                if self.is_gzip
                else self.content[:length]
            )
        except zipping.ZipError:
            return b""

    def unpacked(self, most: int) -> bytes:
        """Stops soon after `most` bytes. Raises ValueError for content that is broken or cut off."""
        if not self.is_gzip:
            return self.content
        pieces = self._pieces()
        first = next(pieces)
        if (second := next(pieces, None)) is None:
            return first
        body = io.BytesIO()  # Joining a list would hold a large answer twice.
        for piece in chain((first, second), pieces):
            if body.write(piece) and body.tell() > most:
                break
        return body.getvalue()

    def _pieces(self) -> Iterator[bytes]:
        unpacker, rest = zipping.decompressobj(_GZIP), self.content
        members = 1
        while rest or not unpacker.eof:
            if unpacker.eof:  # A further gzip member follows.
                if (members := members + 1) > _MAX_MEMBERS:
                    raise ValueError("too many members")
                unpacker = zipping.decompressobj(_GZIP)
            try:
                piece = unpacker.decompress(rest, _PIECE)
            except zipping.ZipError:
                raise ValueError("not gzip") from None
            if not (piece or unpacker.eof):
                raise ValueError("cut off")
            yield piece
            rest = unpacker.unused_data if unpacker.eof else unpacker.unconsumed_tail


B = TypeVar("B")
Peek = Callable[[bytes], None]  # Gets the first bytes of an answer, which may yet fail.

_PEEK_LENGTH = 1024
RETRY_PAUSES = (0.25, 0.5, 1.0, 2.0)
JSON = "application/json"
_HEADERS = {"Accept-Encoding": "gzip", "User-Agent": "kube-census"}
_CHECK_NETWORK = "Check the server's address, and the network, VPN or proxy on the way to it"
_CHECK_SERVER = "Check the API server's health, and run again"


class RequestError(Exception):
    """`cause` and `hint` are parts of a sentence. A `passing` fault may be gone at the next try."""

    def __init__(
        self,
        cause: str,
        hint: str = _CHECK_SERVER,
        *,
        status: int = 0,
        passing: bool = False,
        wait: float = 0,
    ) -> None:
        super().__init__(cause)
        self.cause, self.hint, self.status, self.passing, self.wait = cause, hint, status, passing, wait


@dataclass(frozen=True)
class Response(Generic[B]):
    body: B
    date: datetime  # By the server's clock.


class ApiClient:
    """A request may take `timeout` seconds, and is tried again for twice as long, but not past `deadline`."""

    def __init__(self, credentials: Credentials, *, timeout: float, deadline: float | None) -> None:
        self._credentials, self._timeout = credentials, timeout
        self._deadline = math.inf if deadline is None else deadline
        self.has_answered = False
        self._sign_in()

    def close(self) -> None:
        self._deadline = -math.inf
        self._pool.clear()

    def get(
        self,
        path: str,
        decode: Callable[[bytes], B],
        *,
        first_try: Callable[[], Response[CompressedBody]] | None = None,
    ) -> Response[B]:
        """`decode` raises ValueError for a body that is cut off or is something else.

        `first_try` gives the outcome of a `try_once` that was started earlier. Further tries ask for JSON.
        """
        if time.monotonic() >= self._renew_at:
            self._pool.clear()
            self._sign_in()
        give_up = min(time.monotonic() + 2 * self._timeout, self._deadline)
        pauses, signed_in_again = iter(RETRY_PAUSES), False
        while True:
            try:
                return _decoded(first_try() if first_try else self.try_once(path), decode)
            except RequestError as error:
                first_try = None
                if error.status == 401 and not signed_in_again:
                    self._pool.clear()
                    self._sign_in()
                    signed_in_again = True
                    continue
                pause = error.wait or next(pauses, math.inf)
                if not error.passing or time.monotonic() + pause >= give_up:
                    raise
                time.sleep(pause)

    def _sign_in(self) -> None:
        self._renew_at = time.monotonic() + self._credentials.renew_after
        self._configuration = configuration = self._credentials.load(max(self._seconds_left(), 1))
        try:
            url = urllib3.util.parse_url(configuration.host)
            if not url.host or url.scheme not in ("https", "http"):
                raise ValueError
            self._pool = RESTClientObject(configuration).pool_manager
        except (ValueError, ImportError):  # The second is for a SOCKS proxy.
            raise ConfigError(
                f"The server or proxy of the cluster {self._credentials.name} is not an HTTP address. "
                "Correct it in the kubeconfig, as in https://HOST:6443."
            ) from None
        self.server = f"{url.scheme}://{url.netloc}"  # Without a user and password.
        self._pool.connection_pool_kw["ssl_context"] = _tls_context(configuration)

    def _seconds_left(self) -> float:
        return min(self._timeout, self._deadline - time.monotonic())

    def _headers(self) -> dict[str, str]:
        token = self._configuration.api_key.get("BearerToken", "").strip()
        if not (token.isascii() and token.isprintable()):  # The HTTP library's own error would quote it.
            raise ClusterError(
                f"The token for the cluster {self._credentials.name} has a line break or another character "
                "that no token has. Copy it again."
            )
        return _HEADERS | {"Authorization": token} if token else _HEADERS

    def try_once(
        self, path: str, *, accept: str = JSON, peek: Peek | None = None
    ) -> Response[CompressedBody]:
        """Any thread may call this."""
        if (seconds := self._seconds_left()) <= 0:
            raise RequestError("the time for reading ran out", "Give the job more time")
        end = time.monotonic() + seconds
        try:
            response = self._pool.request(
                "GET",
                self._configuration.host + path,
                headers=self._headers() | {"Accept": accept},
                timeout=urllib3.Timeout(total=seconds),
                retries=False,
                preload_content=False,
            )
            self.has_answered = True
            body = _read_body(response, end, peek if response.status == 200 else None)
        except (exceptions.HTTPError, OSError) as error:
            raise _transport_error(error, seconds) from None
        if response.status == 401:
            raise RequestError(
                "the server answered 401 Unauthorized", self._credentials.if_refused, status=401
            )
        if response.status != 200:
            raise _status_error(response.status, response.headers.get("Retry-After", ""))
        return Response(body, _date(response.headers.get("Date", "")))


def _decoded(answer: Response[CompressedBody], decode: Callable[[bytes], B]) -> Response[B]:
    try:
        body = answer.body.unpacked(MAX_PAGE_SIZE)
        _refuse_if_too_large(len(body))
        return Response(decode(body), answer.date)
    except (ValueError, RecursionError):
        cause = "the answer is cut off, or is not from a Kubernetes API"
        raise RequestError(cause, _CHECK_NETWORK, passing=True) from None


def _refuse_if_too_large(size: int) -> None:
    if size > MAX_PAGE_SIZE:
        raise RequestError(f"one page is larger than {MAX_PAGE_SIZE // MIB} MiB", _CHECK_NETWORK)


def _tls_context(configuration: Any) -> ssl.SSLContext:
    verify = ssl.CERT_REQUIRED if configuration.verify_ssl else ssl.CERT_NONE
    context = urllib3.util.create_urllib3_context(cert_reqs=verify)
    # Python 3.13 turns this on, and then refuses the CAs of older clusters, which kubectl accepts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not configuration.verify_ssl:
        urllib3.disable_warnings(exceptions.InsecureRequestWarning)  # The kubeconfig asks for it.
    elif not (configuration.ssl_ca_cert or configuration.ca_cert_data):
        context.load_default_certs()
    return context


def _read_body(response: Any, end: float, peek: Peek | None) -> CompressedBody:
    body = io.BytesIO()  # Joining a list would hold a large answer twice.
    is_gzip = response.headers.get("Content-Encoding", "").lower() in ("gzip", "x-gzip")
    try:
        with _cut_off_at(end, response):
            # Small pieces only until the start is seen: each takes the interpreter from the job for a moment.
            while piece := (response.read1 if peek else response.read)(MIB, decode_content=False):
                body.write(piece)
                _refuse_if_too_large(body.tell())
                if peek and (
                    (start := CompressedBody(body.getvalue(), is_gzip).start(_PEEK_LENGTH))
                    or body.tell() > MIB
                ):
                    peek(start)
                    peek = None
    except BaseException:
        body.close()  # The error's traceback would keep it.
        response.close()
        raise
    finally:
        response.release_conn()
    return CompressedBody(body.getvalue(), is_gzip)


@contextmanager
def _cut_off_at(end: float, response: Any) -> Iterator[None]:
    """A socket's timeout alone never stops an answer that trickles or has no end."""
    is_late = threading.Event()

    def cut_off() -> None:
        is_late.set()
        with suppress(OSError, RuntimeError, ValueError):  # It has just ended by itself.
            response.shutdown()

    timer = threading.Timer(end - time.monotonic(), cut_off)
    timer.daemon = True
    timer.start()
    try:
        yield
    except (exceptions.HTTPError, OSError):
        if not is_late.is_set():
            raise
    finally:
        timer.cancel()
    if is_late.is_set():
        raise TimeoutError


def _transport_error(error: Exception, seconds: float) -> RequestError:
    inner = error.args[0] if error.args else None
    if isinstance(inner, ssl.SSLCertVerificationError):
        hint = "Correct the cluster's certificate-authority in the kubeconfig"
        return RequestError(f"its certificate is not trusted ({inner.verify_message})", hint)
    if isinstance(error, exceptions.SSLError):
        hint = "Check the server's address, and the certificates and key in the kubeconfig"
        cause = f"TLS failed ({getattr(inner, 'reason', None) or 'unreadable certificate'})"
        return RequestError(cause, hint, passing=True)
    if isinstance(error, exceptions.ProxyError):
        cause = "the proxy does not connect to it"
    elif isinstance(error, exceptions.NameResolutionError):
        cause = "its name is not known to DNS"
    elif isinstance(error, exceptions.NewConnectionError):
        cause = f"no connection ({getattr(error.__cause__, 'strerror', None) or 'unknown cause'})"
    elif isinstance(error, exceptions.TimeoutError | TimeoutError):
        cause = f"no whole answer came in {seconds:.3g} s"
    else:
        cause = "the connection broke before the answer was whole"
    return RequestError(cause, _CHECK_NETWORK, passing=True)


def _status_error(status: int, retry_after: str) -> RequestError:
    """The body is left out: a proxy's error page may echo the request's token."""
    cause = f"the server answered {status} {responses.get(status, '')}".strip()
    passing = status in (408, 429) or status >= 500
    wait = float(retry_after) if retry_after.isdecimal() else 0
    hint = _CHECK_SERVER if passing else _CHECK_NETWORK
    return RequestError(cause, hint, status=status, passing=passing, wait=wait)


def _date(header: str) -> datetime:
    with suppress(ValueError):
        return parsedate_to_datetime(header).replace(tzinfo=UTC)  # HTTP dates are always in GMT.
    return datetime.now(UTC).replace(microsecond=0)

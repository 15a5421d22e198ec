"""Build the connection pool for an API server, with the proxy and the TLS settings that kubectl would use."""

import base64
import ssl
from urllib.parse import unquote_to_bytes

import urllib3
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject

from report.errors import ConfigError


def build_pool(configuration: Configuration, cluster: str) -> urllib3.PoolManager:
    """Return a pool for the configuration. An error never quotes an address, which may hold a password."""
    try:
        url = urllib3.util.parse_url(configuration.host)
        if not url.host or url.scheme not in ("https", "http"):
            raise ValueError
        if configuration.proxy:
            _configure_proxy(configuration)
        pool: urllib3.PoolManager = RESTClientObject(configuration).pool_manager
    except ValueError:
        raise ConfigError(
            f"The server or proxy of the cluster {cluster} is not an HTTP address. Correct it in the kubeconfig "
            "or in HTTPS_PROXY, as in https://HOST:6443. A proxy may also be socks5://HOST:1080."
        ) from None
    pool.connection_pool_kw["ssl_context"] = _build_tls_context(configuration)
    return pool


def _configure_proxy(configuration: Configuration) -> None:
    """Rewrite the proxy's settings so that the Python libraries read them as Go's net/http does."""
    address = configuration.proxy
    proxy = urllib3.util.parse_url(address if "://" in address else f"http://{address}")
    if not proxy.host:
        raise ValueError
    if proxy.scheme == "socks5":
        # The proxy resolves the server's name, which is often known only behind it.
        proxy = proxy._replace(scheme="socks5h")
    elif proxy.auth and proxy.scheme in ("http", "https"):
        user, _, password = proxy.auth.partition(":")
        login = base64.b64encode(unquote_to_bytes(f"{user}:{password}")).decode()
        configuration.proxy_headers = {"Proxy-Authorization": f"Basic {login}"}
        proxy = proxy._replace(auth=None)
    configuration.proxy = proxy.url
    configuration.no_proxy = (configuration.no_proxy or "").replace("*.", ".")


def _build_tls_context(configuration: Configuration) -> ssl.SSLContext:
    verify = ssl.CERT_REQUIRED if configuration.verify_ssl else ssl.CERT_NONE
    context = urllib3.util.create_urllib3_context(cert_reqs=verify)
    # Python 3.13 turns this on, and then rejects the CAs of older clusters, which kubectl accepts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not configuration.verify_ssl:
        # The kubeconfig turns the check off.
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    elif not (configuration.ssl_ca_cert or configuration.ca_cert_data):
        context.load_default_certs()
    return context

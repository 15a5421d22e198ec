"""Load a cluster's address and credentials from a kubeconfig, a secret that holds one, or the job's own pod."""

import math
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_incluster_config
from kubernetes.config.kube_config import ConfigNode, KubeConfigLoader, KubeConfigMerger

from report.aws import read_secret
from report.cluster.auth.exec_plugin import run_plugin
from report.cluster.auth.impersonation import Headers, impersonation_headers
from report.errors import CensusError, ClusterError, ConfigError, first_line
from report.formatting import join_names

# With these, whoever can write the secret could run a program as the job, or make it send one of its files.
_FORBIDDEN_IN_SECRET = ("exec", "auth-provider", "tokenFile")
_TOKEN_KEYS = ("token", "tokenFile", "auth-provider")
_FILE_KEYS = ("certificate-authority", "client-certificate", "client-key")


@dataclass(frozen=True)
class Login:
    """What loading the credentials gives: how to reach the server, and the headers that say whom to act as."""

    configuration: Configuration
    impersonation: Headers = ()


@dataclass(frozen=True, kw_only=True)
class Credentials:
    """One cluster's credentials, which are loaded again after a 401, and after `renew_after`."""

    name: str  # The cluster's name, unless a setting gives another.
    load: Callable[[float], Login]  # Its argument is a timeout in seconds.
    renew_after: float = math.inf  # In seconds.
    unauthorized_hint: str = "Log in again, or renew the token or certificate"


def find_credentials(kubeconfig: Path | None, context: str | None) -> Credentials:
    """Search as kubectl does: the given file, then $KUBECONFIG, then ~/.kube/config, then the pod."""
    from_environment = [Path(name) for name in os.environ.get("KUBECONFIG", "").split(os.pathsep) if name]
    explicit = [path.expanduser() for path in ([kubeconfig] if kubeconfig else from_environment)]
    with _kubeconfig_errors(explicit):
        if explicit and not any(path.exists() for path in explicit):
            raise ConfigError(
                f"The kubeconfig {_join_paths(explicit)} does not exist. Correct --kubeconfig or $KUBECONFIG."
            )
        candidates = explicit or [Path.home() / ".kube/config"]
        paths = [path for path in candidates if path.exists() and path.stat().st_size]
    if paths:
        name = _choose_context(paths, context)
        return Credentials(name=name, load=lambda timeout: _load_context(paths, name, timeout))
    if os.environ.get("KUBERNETES_SERVICE_HOST") and not (kubeconfig or context):
        return Credentials(name="default", load=lambda _timeout: _load_service_account())
    raise ConfigError(
        f"No cluster to read: the kubeconfig {_join_paths(candidates)} is missing or empty. "
        "Give --kubeconfig FILE, or read a dump with --from-file PATH."
    )


def find_secret_credentials(secret: str, context: str | None) -> Credentials:
    """Return the credentials of a kubeconfig that is stored in AWS Secrets Manager."""
    first_text = [read_secret(secret, ClusterError)]
    with _open_secret(secret, first_text[0], context) as credentials:
        name = credentials.name

    def load(timeout: float) -> Login:
        # Any later load follows a 401, so it reads the secret again in case that was rotated.
        text = first_text.pop() if first_text else read_secret(secret, ClusterError)
        with _open_secret(secret, text, context) as credentials:
            return credentials.load(timeout)

    return Credentials(name=name, load=load, unauthorized_hint=f"Renew them in the secret {secret}")


def _load_service_account() -> Login:
    configuration = Configuration()
    try:
        load_incluster_config(configuration)
    except (ConfigException, OSError) as error:
        raise ClusterError(
            f"The pod's service account cannot be used: {first_line(error)}. "
            "Set automountServiceAccountToken: true, or give --kubeconfig FILE."
        ) from None
    return Login(configuration)


def _choose_context(paths: list[Path], requested: str | None) -> str:
    with _kubeconfig_errors(paths):
        files = _merge(paths).config_files.values()
        names = {str(entry["name"]) for file in files for entry in file.get("contexts") or ()}
        # As in kubectl, the first file that sets a current context decides. The library would take the last.
        current = next((file["current-context"] for file in files if file.get("current-context")), "")
    name = requested or current
    if str(name) not in names:
        problem = f"has no context {name!r}" if name else "sets no current context"
        choices = join_names(names, 10)
        hint = f"Give --context with one of: {choices}" if names else "Add one with kubectl config"
        raise ConfigError(f"The kubeconfig {_join_paths(paths)} {problem}. {hint}.")
    return str(name)


def _load_context(paths: list[Path], context: str, timeout: float) -> Login:
    with _kubeconfig_errors(paths):
        merged = _merge(paths)
        cluster, user = _find_entries(merged.config, context)
        if "server" not in cluster:  # The library would try localhost.
            raise ConfigError(f"The kubeconfig gives no server for the context {context!r}. Add its address.")
        impersonation = impersonation_headers(user.value, context)
        build = partial(_build_configuration, merged, context, [cluster, user])
        # We run any exec plugin ourselves, so the library must not see it. It outranks a password, but not a token.
        if plugin := user.value.pop("exec", None):
            user.value.pop("password", None)
            # Without a token, nothing is built yet, because the plugin may still have to write a certificate file.
            if not (any(key in user for key in _TOKEN_KEYS) and build().api_key):
                folder = Path(user.path).absolute().parent
                user.value |= run_plugin(plugin, cluster=cluster.value, folder=folder, timeout=timeout)
        configuration = build()
        if cluster.safe_get("proxy-url"):  # As in kubectl, NO_PROXY limits only the environment's proxy.
            configuration.no_proxy = None
        elif "proxy-url" in cluster:  # An empty one leaves the choice to the environment.
            configuration.proxy = Configuration(host=configuration.host).proxy
        return Login(configuration, impersonation)


def _find_entries(config: ConfigNode, context: str) -> tuple[ConfigNode, ConfigNode]:
    """Return a context's cluster and user. The user is a copy, so changes to it are never saved to the file."""
    names = config["contexts"].get_with_name(context)["context"]
    cluster = config["clusters"].get_with_name(names["cluster"])["cluster"]
    entry = config["users"].get_with_name(names["user"], safe=True) if names.safe_get("user") else None
    if not entry:
        return cluster, ConfigNode("anonymous", {})
    entry.value = entry.value | {"user": dict(entry["user"].value)}
    return cluster, entry["user"]


def _build_configuration(merged: KubeConfigMerger, context: str, entries: list[ConfigNode]) -> Configuration:
    configuration = Configuration()
    # An OIDC refresh token works only once, so its successor must be saved.
    save = merged.save_changes
    loader = KubeConfigLoader(merged.config, context, config_base_path=None, config_persister=save)
    try:
        loader.load_and_set(configuration)
    except ConfigException:
        for entry in entries:
            _require_files(entry)  # A missing file is the one cause that is safe to name.
        raise
    return configuration


def _require_files(entry: ConfigNode) -> None:
    for key in _FILE_KEYS:
        if key in entry and f"{key}-data" not in entry:
            path = Path(entry.path).absolute().parent / entry[key]
            if not path.is_file():
                raise _unusable_kubeconfig([entry.path], f"{path} does not exist") from None


def _merge(paths: list[Path]) -> KubeConfigMerger:
    return KubeConfigMerger(os.pathsep.join(map(str, paths)))


def _join_paths(paths: list[Path]) -> str:
    return ", ".join(map(str, paths))


@contextmanager
def _kubeconfig_errors(paths: list[Path]) -> Iterator[None]:
    """Replace the library's errors, whose messages quote whole entries, tokens included."""
    try:
        yield
    except CensusError:
        raise
    except Exception as error:  # The library checks little, so a malformed file can raise anything.
        raise _unusable_kubeconfig(paths, _describe_error(error)) from None


def _unusable_kubeconfig(paths: list[Path], cause: str) -> ConfigError:
    return ConfigError(
        f"The kubeconfig {_join_paths(paths)} cannot be used: {cause}. "
        "Correct it, and try it with `kubectl get nodes`."
    )


def _describe_error(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return "it is not saved as UTF-8"
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1} is not valid YAML"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, OSError) and error.strerror:
        return f"its certificates cannot be put in the temporary folder ({error.strerror})"
    return "its context, cluster or user entry is missing, malformed or expired"


@contextmanager
def _open_secret(secret: str, text: str, context: str | None) -> Iterator[Credentials]:
    """Yield the credentials in a secret's text. They can be loaded only inside the block."""
    with tempfile.TemporaryDirectory(prefix="kube-census-") as folder:  # Only its owner can enter it.
        path = Path(folder, "kubeconfig")
        path.write_text(text, encoding="utf-8")
        try:
            credentials = find_credentials(path, context)
            _require_inline_credentials(secret, yaml.safe_load(text))
            yield credentials
        except ConfigError as error:
            raise ConfigError(str(error).replace(str(path), f"in the secret {secret}")) from None


def _require_inline_credentials(secret: str, kubeconfig: Any) -> None:
    try:
        keys = {key for entry in kubeconfig.get("users") or () for key in entry.get("user") or ()}
    except (AttributeError, TypeError):
        raise ConfigError(f"The kubeconfig in the secret {secret} has a malformed user.") from None
    if forbidden := [key for key in _FORBIDDEN_IN_SECRET if key in keys]:
        raise ConfigError(
            f"The kubeconfig in the secret {secret} uses {forbidden[0]}, which is not allowed in a secret. "
            "Put a token or a client certificate in it; for EKS, set eks_cluster instead."
        )

"""Where a cluster is and how to sign in: from a kubeconfig, or from the pod that the job runs in.

Credentials from a kubeconfig that is kept in Secrets Manager.
"""

import base64
import math
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_incluster_config
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

from report.aws import read_secret
from report.cluster.auth.exec_plugin import run_plugin
from report.errors import CensusError, ClusterError, ConfigError, first_line
from report.formatting import join_names


@dataclass(frozen=True, kw_only=True)
class Credentials:
    """`load` gets them anew within the seconds given, as a `kubernetes.client.Configuration`."""

    name: str
    load: Callable[[float], Any]
    renew_after: float = math.inf  # Seconds. Any are loaded again after a refusal.
    unauthorized_hint: str = "Sign in again, or renew the token or certificate"


def find_credentials(kubeconfig: Path | None, context: str | None) -> Credentials:
    """Looks where kubectl does: the given file, else $KUBECONFIG, else ~/.kube/config, else the pod."""
    listed = [Path(name) for name in os.environ.get("KUBECONFIG", "").split(os.pathsep) if name]
    named = [path.expanduser() for path in ([kubeconfig] if kubeconfig else listed)]
    with _explained(named):
        if named and not any(path.exists() for path in named):
            raise ConfigError(
                f"The kubeconfig {_names(named)} does not exist. Correct --kubeconfig or $KUBECONFIG."
            )
        candidates = named or [Path.home() / ".kube/config"]
        paths = [path for path in candidates if path.exists() and path.stat().st_size]
    if paths:
        name = _choose_context(paths, context)
        return Credentials(name=name, load=lambda seconds: _from_kubeconfig(paths, name, seconds))
    if os.environ.get("KUBERNETES_SERVICE_HOST") and not (kubeconfig or context):
        return Credentials(name="default", load=lambda _: _from_pod())
    raise ConfigError(
        f"No cluster to read: the kubeconfig {_names(candidates)} is missing or empty. "
        "Give --kubeconfig FILE, or read a dump with --from-file PATH."
    )


def _from_pod() -> Any:
    configuration = Configuration()
    try:
        load_incluster_config(configuration)
    except (ConfigException, OSError) as error:
        raise ClusterError(
            f"The pod's service account cannot be used: {first_line(error)}. "
            "Set automountServiceAccountToken: true, or give --kubeconfig FILE."
        ) from None
    return configuration


def _choose_context(paths: list[Path], wanted: str | None) -> str:
    with _explained(paths):
        files = _merged(paths).config_files.values()
        known = {str(entry["name"]) for file in files for entry in file.get("contexts") or ()}
        # The first file that sets one decides, as in kubectl; the library would take the last.
        name = wanted or next((file["current-context"] for file in files if file.get("current-context")), "")
    if str(name) not in known:
        lacks = f"has no context {name!r}" if name else "sets no current context"
        hint = (
            f"Give --context with one of: {join_names(known, 10)}" if known else "Add one with kubectl config"
        )
        raise ConfigError(f"The kubeconfig {_names(paths)} {lacks}. {hint}.")
    return str(name)


def _from_kubeconfig(paths: list[Path], context: str, seconds: float) -> Any:
    configuration = Configuration()
    with _explained(paths):
        merged = _merged(paths)
        # An OIDC refresh token works once, so its successor must be saved.
        loader = _Loader(merged.config, context, config_base_path=None, config_persister=merged.save_changes)
        loader.seconds = seconds
        loader.load_and_set(configuration)
    if not hasattr(loader, "host"):  # The library would try localhost.
        raise ConfigError(f"The kubeconfig gives no server for the context {context!r}. Add its address.")
    return configuration


class _Loader(KubeConfigLoader):  # type: ignore[misc]
    seconds: float

    def _load_from_exec_plugin(self) -> bool:
        if not (plugin := self._user.safe_get("exec")):
            return False
        folder = Path(self._user.path).absolute().parent
        found = run_plugin(plugin, cluster=self._cluster.value, folder=folder, timeout=self.seconds)
        if found.token:
            self.token = f"Bearer {found.token}"
        if found.client_certificate_data and found.client_key_data:
            self._user.value = self._user.value | {
                "client-certificate-data": base64.b64encode(found.client_certificate_data.encode()),
                "client-key-data": base64.b64encode(found.client_key_data.encode()),
            }
        return True


def _merged(paths: list[Path]) -> Any:
    return KubeConfigMerger(os.pathsep.join(map(str, paths)))


def _names(paths: list[Path]) -> str:
    return ", ".join(map(str, paths))


@contextmanager
def _explained(paths: list[Path]) -> Iterator[None]:
    """The library checks little, and its messages quote whole entries, tokens included. None is passed on."""
    try:
        yield
    except CensusError:
        raise
    except Exception as error:
        raise ConfigError(
            f"The kubeconfig {_names(paths)} cannot be used: {_cause(error)}. "
            "Correct it, and try it with `kubectl get nodes`."
        ) from None


def _cause(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return "it is not saved as UTF-8"
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1} is not valid YAML"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, OSError) and error.strerror:
        return f"its certificates cannot be put in the temporary folder ({error.strerror})"
    if isinstance(error, ConfigException) and str(error).startswith("File does not exist: "):
        return f"{str(error).partition(': ')[2]} does not exist"
    return "its context, cluster or user entry is missing, malformed or expired"


# With these, whoever can write the secret could run a program as the job, or have it send one of its files.
_NOT_INLINE = ("exec", "auth-provider", "tokenFile")


@dataclass(frozen=True, kw_only=True)
class SecretKubeconfig:
    secret: str
    context: str | None = None

    def credentials(self) -> Credentials:
        unused = [read_secret(self.secret, ClusterError)]
        with self._opened(unused[0]) as found:
            name = found.name

        def load(seconds: float) -> Any:
            """A second sign-in follows a refusal, so it reads the secret again: it may have been rotated."""
            with self._opened(unused.pop() if unused else read_secret(self.secret, ClusterError)) as found:
                return found.load(seconds)

        return Credentials(name=name, load=load, unauthorized_hint=f"Renew them in the secret {self.secret}")

    @contextmanager
    def _opened(self, text: str) -> Iterator[Credentials]:
        with tempfile.TemporaryDirectory(prefix="kube-census-") as folder:  # Only its owner can enter it.
            path = Path(folder, "kubeconfig")
            path.write_text(text, encoding="utf-8")
            try:
                found = find_credentials(path, self.context)
                self._require_inline(yaml.safe_load(text))
                yield found
            except ConfigError as error:
                raise ConfigError(str(error).replace(str(path), f"in the secret {self.secret}")) from None

    def _require_inline(self, kubeconfig: Any) -> None:
        try:
            keys = {key for entry in kubeconfig.get("users") or () for key in entry.get("user") or ()}
        except (AttributeError, TypeError):
            raise ConfigError(f"The kubeconfig in the secret {self.secret} has a malformed user.") from None
        if unwanted := [key for key in _NOT_INLINE if key in keys]:
            raise ConfigError(
                f"The kubeconfig in the secret {self.secret} uses {unwanted[0]}, which a secret may not. "
                "Put a token or a client certificate in it; for EKS, set eks_cluster instead."
            )

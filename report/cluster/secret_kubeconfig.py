"""Credentials from a kubeconfig that is kept in Secrets Manager."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from report.aws import read_secret
from report.cluster.credentials import Credentials, find_credentials
from report.errors import ClusterError, ConfigError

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

        return Credentials(name=name, load=load, if_refused=f"Renew them in the secret {self.secret}")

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

"""A kubeconfig's credential plugin (client.authentication.k8s.io).

The client library runs plugins too, but without a time limit, and goes on anonymously when one fails.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from report.errors import ClusterError, first_line

_LOGIN_SECONDS = 300  # A person at a terminal may have to sign in first.
_LOOKS_SECRET = re.compile(r"(?i)\S*(?:token|secret|password|key)\S*[=:] ?\S+|bearer \S+|\S{24,}")


class Credential(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None


class _Answer(msgspec.Struct):
    status: Credential


def run_plugin(
    plugin: Mapping[str, Any], *, cluster: Mapping[str, Any], folder: Path, timeout: float
) -> Credential:
    """`plugin` is a user's `exec` entry, and `folder` is where its kubeconfig lies."""
    command, arguments = plugin["command"], [str(argument) for argument in plugin.get("args") or ()]
    variables = {each["name"]: str(each["value"]) for each in plugin.get("env") or ()}
    at_terminal = all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))
    interactive = at_terminal and plugin.get("interactiveMode") != "Never"
    seconds = _LOGIN_SECONDS if interactive else timeout
    name = f"The credential plugin {Path(command).name}"
    try:
        done = subprocess.run(
            [folder / command if os.sep in command else command, *arguments],
            env=os.environ | variables | {"KUBERNETES_EXEC_INFO": _request(plugin, cluster, interactive)},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if interactive else subprocess.PIPE,
            timeout=seconds,
            check=False,
        )
    except OSError as error:
        raise ClusterError(
            f"{name} cannot be run: {error.strerror}. Install it, or correct its command in the kubeconfig."
        ) from None
    except subprocess.TimeoutExpired:
        raise ClusterError(f"{name} gave no answer in {seconds:.0f} s. Sign in with kubectl first.") from None
    if done.returncode:
        said = _last_words(done.stderr or b"", hide=[*variables.values(), *arguments])
        raise ClusterError(
            f"{name} failed with status {done.returncode}{said}. Sign in again, then try it with kubectl."
        )
    return _credential(done.stdout, name)


def _request(plugin: Mapping[str, Any], cluster: Mapping[str, Any], interactive: bool) -> str:
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        extensions = {each["name"]: each["extension"] for each in cluster.get("extensions") or ()}
        spec["cluster"] = {**cluster, "config": extensions.get("client.authentication.k8s.io/exec")}
    return json.dumps({"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec})


def _credential(output: bytes, name: str) -> Credential:
    try:
        found = msgspec.json.decode(output, type=_Answer).status
    except (msgspec.DecodeError, UnicodeError):
        found = Credential()
    if not (found.token or (found.client_certificate_data and found.client_key_data)):
        raise ClusterError(
            f"{name} printed no ExecCredential with a token or a certificate. Try it with kubectl."
        )
    return found


def _last_words(stderr: bytes, *, hide: list[str]) -> str:
    """The plugin's own reason, less what it was given and whatever looks like a secret."""
    lines = stderr.decode(errors="replace").strip().splitlines()
    if not lines:
        return ""
    line = lines[-1][:1000]
    for value in sorted(filter(None, hide), key=len, reverse=True):
        line = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "***", line)
    return f" ({first_line(_LOOKS_SECRET.sub('***', line), 200)})"

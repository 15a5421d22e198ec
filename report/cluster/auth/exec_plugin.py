"""Run a kubeconfig's credential plugin (client.authentication.k8s.io).

The kubernetes library can run plugins too, but it sets no time limit, and continues anonymously when one fails.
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

_INTERACTIVE_TIMEOUT_SECONDS = 300  # A person at a terminal may have to log in first.
_LOOKS_SECRET = re.compile(r"(?i)\S*(?:token|secret|password|key)\S*[=:] ?\S+|bearer \S+|\S{24,}")


class ExecCredentialStatus(msgspec.Struct, rename="camel"):
    """What a plugin returns: a token, a client certificate with its key, or both."""

    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None


class _ExecCredential(msgspec.Struct):
    status: ExecCredentialStatus


def run_plugin(
    plugin: Mapping[str, Any], *, cluster: Mapping[str, Any], folder: Path, timeout: float
) -> ExecCredentialStatus:
    """Run a user's `exec` entry. A relative command is resolved against `folder`, which holds the kubeconfig."""
    command, arguments = plugin["command"], [str(argument) for argument in plugin.get("args") or ()]
    variables = {entry["name"]: str(entry["value"]) for entry in plugin.get("env") or ()}
    at_terminal = all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))
    interactive = at_terminal and plugin.get("interactiveMode") != "Never"
    exec_info = {"KUBERNETES_EXEC_INFO": _build_exec_info(plugin, cluster, interactive)}
    seconds = _INTERACTIVE_TIMEOUT_SECONDS if interactive else timeout
    name = f"The credential plugin {Path(command).name}"
    try:
        process = subprocess.run(
            [folder / command if os.sep in command else command, *arguments],
            env=os.environ | variables | exec_info,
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
        raise ClusterError(f"{name} did not finish in {seconds:.0f} s. Log in with kubectl first.") from None
    if process.returncode:
        reason = _failure_reason(process.stderr or b"", hide=[*variables.values(), *arguments])
        raise ClusterError(
            f"{name} failed with status {process.returncode}{reason}. Log in again, then try it with kubectl."
        )
    return _parse_output(process.stdout, name)


def _build_exec_info(plugin: Mapping[str, Any], cluster: Mapping[str, Any], interactive: bool) -> str:
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        extensions = {entry["name"]: entry["extension"] for entry in cluster.get("extensions") or ()}
        spec["cluster"] = {**cluster, "config": extensions.get("client.authentication.k8s.io/exec")}
    return json.dumps({"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec})


def _parse_output(output: bytes, name: str) -> ExecCredentialStatus:
    try:
        status = msgspec.json.decode(output, type=_ExecCredential).status
    except (msgspec.DecodeError, UnicodeError):
        status = ExecCredentialStatus()
    if not (status.token or (status.client_certificate_data and status.client_key_data)):
        raise ClusterError(
            f"{name} printed no ExecCredential with a token or a certificate. Try it with kubectl."
        )
    return status


def _failure_reason(stderr: bytes, *, hide: list[str]) -> str:
    """Return the plugin's last line of errors, masking the values in `hide` and whatever looks like a secret."""
    lines = stderr.decode(errors="replace").strip().splitlines()
    if not lines:
        return ""
    line = lines[-1][:1000]
    for value in sorted(filter(None, hide), key=len, reverse=True):
        line = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "***", line)
    return f" ({first_line(_LOOKS_SECRET.sub('***', line), 200)})"

"""Run a kubeconfig's credential plugin (client.authentication.k8s.io).

The kubernetes library can run plugins too, but it sets no time limit, and continues anonymously when one fails.
"""

import base64
import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from report.errors import ClusterError, first_line

_INTERACTIVE_TIMEOUT_SECONDS = 300  # A person at a terminal may have to log in first.
_LOOKS_SECRET = re.compile(r"(?i)\S*(?:token|secret|password|key)\S*[=:] ?\S+|bearer \S+|\S{24,}")


class _ExecCredentialStatus(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None


class _ExecCredential(msgspec.Struct):
    status: _ExecCredentialStatus


def run_plugin(
    plugin: Mapping[str, Any], *, cluster: Mapping[str, Any], folder: Path, timeout: float
) -> dict[str, Any]:
    """Run a user's `exec` entry, and return its credentials as fields of that user.

    A relative command is resolved against `folder`, which holds the kubeconfig.
    """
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
    if fields := _parse_output(process.stdout):
        return fields
    raise ClusterError(f"{name} printed no ExecCredential with a token or certificate. Try it with kubectl.")


def _build_exec_info(plugin: Mapping[str, Any], cluster: Mapping[str, Any], interactive: bool) -> str:
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        extensions = {entry["name"]: entry["extension"] for entry in cluster.get("extensions") or ()}
        spec["cluster"] = {**cluster, "config": extensions.get("client.authentication.k8s.io/exec")}
    return json.dumps({"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec})


def _parse_output(output: bytes) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    with suppress(msgspec.DecodeError, UnicodeError):
        status = msgspec.json.decode(output, type=_ExecCredential).status
        if status.token:
            fields["token"] = status.token
        if status.client_certificate_data and status.client_key_data:
            fields["client-certificate-data"] = base64.b64encode(status.client_certificate_data.encode())
            fields["client-key-data"] = base64.b64encode(status.client_key_data.encode())
    return fields


def _failure_reason(stderr: bytes, *, hide: list[str]) -> str:
    """Return the plugin's last line of errors, masking the values in `hide` and whatever looks like a secret."""
    lines = stderr.decode(errors="replace").strip().splitlines()
    if not lines:
        return ""
    line = lines[-1][:1000]
    for value in sorted(filter(None, hide), key=len, reverse=True):
        line = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "***", line)
    return f" ({first_line(_LOOKS_SECRET.sub('***', line), 200)})"

"""Turn a kubeconfig user's `as`, `as-uid`, `as-groups` and `as-user-extra` into request headers."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from report.errors import ConfigError

Headers = tuple[tuple[str, str], ...]  # A name is repeated for each of its values.


def impersonation_headers(user: Mapping[str, Any], context: str) -> Headers:
    """Return the headers that client-go sends for this user entry, or none if it impersonates nobody."""
    name, uid = user.get("as"), user.get("as-uid")
    values = {
        "Impersonate-User": [name] if name else [],
        "Impersonate-Uid": [uid] if uid else [],
        "Impersonate-Group": user.get("as-groups") or [],
    }
    for key, extra in (user.get("as-user-extra") or {}).items():
        values[f"Impersonate-Extra-{quote(key, safe='')}"] = extra or []

    subject = f"The user of the kubeconfig's context {context!r}"
    if not all(map(_is_list_of_lines, values.values())):
        raise ConfigError(
            f"{subject} has a malformed impersonation. Give `as` and `as-uid` a line of text each, and "
            "`as-groups` and each key of `as-user-extra` a list of them."
        )
    if not name and any(values.values()):
        raise ConfigError(
            f"{subject} has `as-uid`, `as-groups` or `as-user-extra` without `as`. Add the user to impersonate."
        )
    # The server reads a header as UTF-8, but Python writes it as Latin-1.
    return tuple((header, text.encode().decode("latin-1")) for header in values for text in values[header])


def _is_list_of_lines(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(text, str) and text.isprintable() for text in value)

"""The path of a signed link: `/<expiry>.<signature>/<path under the output>`.

The signature covers one period's folder, or the entire site, and never a file, so a page's relative links work too.
"""

import hmac
import re
from dataclasses import dataclass
from urllib.parse import unquote

from report.aws import read_secret
from report.errors import DeliveryError

MIN_KEY_LENGTH = 32
_FOLDER = r"(?:teams/[a-z0-9][a-z0-9._-]{0,99}/)?(?:day|week|month)/\d{4}-\d\d-\d\d"
_SITE_FOLDER = r"latest|range/\d{8}T\d{6}Z_\d{8}T\d{6}Z"  # Only a link to the site opens these, and the root.
_PATH = re.compile(
    r"/(?P<expiry>\d{1,11})\.(?P<signature>[0-9a-f]{64})/"
    rf"(?:(?:(?P<period>{_FOLDER})|(?P<other>{_SITE_FOLDER}))/(?P<file>[!-~]{{0,600}})|(?:index\.html)?)",
    re.ASCII,
)
_SITE = "*"  # What a link to the site is signed for. No folder has this name.
_FILE = re.compile(r"([^./\\][^/\\]*/)*[^./\\][^/\\]*\.(html|csv|json)")


@dataclass(frozen=True, kw_only=True)
class Token:
    """The parts of a link's path, whose signature has yet to be checked."""

    path: str  # Under the output.
    period_folder: str | None
    expiry: str  # Seconds since the epoch, as written.
    signature: str

    def opens_site(self, key: str) -> bool:
        return self._is_signed_for(_SITE, key)

    def opens_folder(self, key: str) -> bool:
        return self.period_folder is not None and self._is_signed_for(self.period_folder, key)

    def _is_signed_for(self, scope: str, key: str) -> bool:
        return hmac.compare_digest(self.signature, _signature(key, scope, self.expiry))


def read_signing_key(secret: str) -> str:
    """Read the key from Secrets Manager, and reject one that is too short."""
    key = read_secret(secret, DeliveryError)
    if len(key) < MIN_KEY_LENGTH:
        raise DeliveryError(
            f"The secret {secret} could be guessed. Store {MIN_KEY_LENGTH} or more random characters."
        )
    return key


def sign_folder(key: str, folder: str, *, expiry: int) -> str:
    """Return the path that opens every file in the folder until `expiry`."""
    return f"/{expiry}.{_signature(key, folder, str(expiry))}/{folder}"


def sign_site(key: str, *, expiry: int) -> str:
    """Return the path of the site's root, under which every report opens until `expiry`."""
    return f"/{expiry}.{_signature(key, _SITE, str(expiry))}"


def parse_token(path: str) -> Token | None:
    """Return None for a path of any other shape, and for one that leads out of its folder."""
    if not (parts := _PATH.fullmatch(path)):
        return None
    file = unquote(parts["file"] or "") or "index.html"
    if not (file.isprintable() and _FILE.fullmatch(file)):
        return None
    folder = parts["period"] or parts["other"]
    return Token(
        expiry=parts["expiry"],
        signature=parts["signature"],
        path=f"{folder}/{file}" if folder else file,
        period_folder=parts["period"],
    )


def _signature(key: str, scope: str, expiry: str) -> str:
    return hmac.new(key.encode(), f"kube-census link 1\n{scope}\n{expiry}".encode(), "sha256").hexdigest()

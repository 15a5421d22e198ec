"""The path of a signed link: `/<expiry>.<signature>/<period's folder>/<file>`.

The signature covers the folder and not the file, so the page's relative links work too.
"""

import hmac
import re
from dataclasses import dataclass
from urllib.parse import unquote

from report.aws import read_secret
from report.errors import DeliveryError

MIN_KEY_LENGTH = 32
_FOLDER = r"(?:teams/[a-z0-9][a-z0-9._-]{0,99}/)?(?:day|week|month)/\d{4}-\d\d-\d\d"
_PATH = re.compile(rf"/(\d{{1,11}})\.([0-9a-f]{{64}})/({_FOLDER})/([!-~]{{0,600}})", re.ASCII)
_FILE = re.compile(r"([^./\\][^/\\]*/)*[^./\\][^/\\]*\.(html|csv|json)")


@dataclass(frozen=True, kw_only=True)
class Token:
    """The parts of a link's path, whose signature has yet to be checked."""

    folder: str
    file: str
    expiry: str  # Seconds since the epoch, as written.
    signature: str

    def is_signed_with(self, key: str) -> bool:
        return hmac.compare_digest(self.signature, _signature(key, self.folder, self.expiry))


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


def parse_token(path: str) -> Token | None:
    """Return None for a path of any other shape, and for one that leads out of its folder."""
    if not (parts := _PATH.fullmatch(path)):
        return None
    file = unquote(parts[4]) or "index.html"
    if not (file.isprintable() and _FILE.fullmatch(file)):
        return None
    return Token(expiry=parts[1], signature=parts[2], folder=parts[3], file=file)


def _signature(key: str, folder: str, expiry: str) -> str:
    return hmac.new(key.encode(), f"kube-census link 1\n{folder}\n{expiry}".encode(), "sha256").hexdigest()

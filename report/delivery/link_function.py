"""What a signed link leads to: the page itself, a redirect to a file, or a plain refusal.

This answers the open internet, so it reads one secret and one report's files, and loads nothing else of the job.
"""

import base64
import gzip
import os
import time
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from report.aws import DENIED, error_code, s3_errors, split_url
from report.delivery.storage import CONTENT_TYPES, Bucket
from report.delivery.tokens import Token, signing_key, token_in
from report.errors import CensusError, ConfigError, DeliveryError
from report.logs import log

Response = dict[str, Any]
VERDICT_HEADER = "x-kube-census-link"
LARGEST_BODY = 4 * 10**6  # In base64, still under Lambda's 6 MB for a reply.
_KEY_SECONDS = 60  # How long a rotated secret may still open links.
_REDIRECT_SECONDS = 300
_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": "frame-ancestors 'none'",  # The page brings the rest of its policy itself.
    "referrer-policy": "no-referrer",  # The address is the key.
    "x-content-type-options": "nosniff",
    "x-robots-tag": "noindex",
}
_REFUSALS = {
    "invalid": (
        403,
        "This link is not valid. Check that all of it was copied, or ask the sender for a new one.",
    ),
    "expired": (403, "This link has expired. Ask the sender for a new one."),
    "gone": (404, "This report is no longer kept, or has no such file."),
    "method": (405, "A report can only be read."),
    "broken": (503, "The report cannot be fetched just now. Try again, or tell the sender."),
}


def serve(event: Mapping[str, Any]) -> Response:
    """`event` is a function URL's request. Neither its path nor a presigned URL is ever logged."""
    if event.get("requestContext", {}).get("http", {}).get("method", "GET") not in ("GET", "HEAD"):
        return _refusal("method")
    if not (token := token_in(event.get("rawPath", ""))):
        return _refusal("invalid")
    try:
        if not token.is_signed_with(_key(_variable("CENSUS_LINK_SECRET"), time.time() // _KEY_SECONDS)):
            return _refusal("invalid")
        if int(token.expiry) <= time.time():
            return _refusal("expired")
        takes_gzip = "gzip" in event.get("headers", {}).get("accept-encoding", "")
        return _file(_bucket(_variable("CENSUS_OUTPUT")), token, takes_gzip=takes_gzip)
    except CensusError as error:
        log.error("%s", error)
        return _refusal("broken")


def _file(bucket: Bucket, token: Token, *, takes_gzip: bool) -> Response:
    from botocore.exceptions import ClientError

    path = f"{token.folder}/{token.file}"
    target, is_page = {"Bucket": bucket.name, "Key": bucket.key(path)}, path.endswith(".html")
    with s3_errors(DeliveryError, f"read {bucket.address(path)}"):
        try:
            found = (bucket.client.get_object if is_page else bucket.client.head_object)(**target)
        except ClientError as error:
            # This role may not list the bucket, and then S3 calls a missing file forbidden.
            if error_code(error) not in ("NoSuchKey", "404", "403", *DENIED):
                raise
            log.warning("%s is not there, or may not be read (%s).", bucket.address(path), error_code(error))
            return _refusal("gone")
        if is_page:
            body = gzip.compress(found["Body"].read(), 5) if takes_gzip else found["Body"].read()
            if len(body) <= LARGEST_BODY:
                return _response(200, body, {"content-encoding": "gzip"} if takes_gzip else {})
    return _response(302, b"", {"location": bucket.presigned(path, _REDIRECT_SECONDS)})


def _refusal(verdict: str) -> Response:
    status, words = _REFUSALS[verdict]
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>kube-census</title>'
    )
    page = f'<!doctype html>\n<html lang="en">{head}<p>{words}</p></html>\n'
    return _response(status, page.encode(), {VERDICT_HEADER: verdict})


def _response(status: int, body: bytes, headers: Mapping[str, str]) -> Response:
    return {
        "statusCode": status,
        "headers": {"content-type": CONTENT_TYPES[".html"], **_HEADERS, **headers},
        "body": base64.b64encode(body).decode(),
        "isBase64Encoded": True,
    }


def _variable(name: str) -> str:
    if not (value := os.environ.get(name)):
        raise ConfigError(f"The link function needs the variable {name}. Set it as the job has it.")
    return value


@lru_cache(maxsize=1)
def _key(secret: str, _minute: float) -> str:
    return signing_key(secret)


@lru_cache(maxsize=1)
def _bucket(output: str) -> Bucket:
    return Bucket(*split_url(output))

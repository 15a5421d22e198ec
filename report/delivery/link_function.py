"""The Lambda function behind a signed link. It serves the page, redirects to a file, or shows an error.

It answers the open internet, so it reads only one secret and the reports' files, and loads none of the job.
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
from report.delivery.tokens import parse_token, read_signing_key
from report.errors import CensusError, ConfigError, DeliveryError
from report.logs import log
from report.navigation import replace_bar

HttpResponse = dict[str, Any]
VERDICT_HEADER = "x-kube-census-link"
_MAX_BODY_BYTES = 4 * 10**6  # In base64, this stays under Lambda's 6 MB for a response.
_KEY_SECONDS = 60  # How long a rotated secret may still open links.
_REDIRECT_SECONDS = 300
_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": "frame-ancestors 'none'",  # The page brings the rest of its policy itself.
    "referrer-policy": "no-referrer",  # The URL is the credential.
    "x-content-type-options": "nosniff",
    "x-robots-tag": "noindex",
}
_ERROR_PAGES = {
    "invalid": (
        403,
        "This link is not valid. Check that all of it was copied, or ask the sender for another.",
    ),
    "expired": (403, "This link has expired. Ask the sender for a new one."),
    "gone": (404, "This report is no longer kept, or has no such file."),
    "method": (405, "A report can only be read."),
    "broken": (503, "The report cannot be fetched just now. Try again, or tell the sender."),
}


def serve(event: Mapping[str, Any]) -> HttpResponse:
    """Answer a request to the function URL. Neither its path nor a presigned URL is ever logged."""
    if event.get("requestContext", {}).get("http", {}).get("method", "GET") not in ("GET", "HEAD"):
        return _error_page("method")
    if not (token := parse_token(event.get("rawPath", ""))):
        return _error_page("invalid")
    try:
        key = _cached_key(_require_variable("CENSUS_LINK_SECRET"), time.time() // _KEY_SECONDS)
        opens_site = token.opens_site(key)
        if not (opens_site or token.opens_folder(key)):
            return _error_page("invalid")
        if int(token.expiry) <= time.time():
            return _error_page("expired")
        accepts_gzip = "gzip" in event.get("headers", {}).get("accept-encoding", "")
        bucket = _cached_bucket(_require_variable("CENSUS_OUTPUT"))
        return _serve_file(bucket, token.path, with_bar=opens_site, accepts_gzip=accepts_gzip)
    except CensusError as error:
        log.error("%s", error)
        return _error_page("broken")


def _serve_file(bucket: Bucket, path: str, *, with_bar: bool, accepts_gzip: bool) -> HttpResponse:
    """A link to one folder gets its page without the bar, whose links it could not open."""
    from botocore.exceptions import ClientError

    target, is_page = {"Bucket": bucket.name, "Key": bucket.key(path)}, path.endswith(".html")
    with s3_errors(DeliveryError, f"read {bucket.address(path)}"):
        try:
            stored = (bucket.client.get_object if is_page else bucket.client.head_object)(**target)
        except ClientError as error:
            # This role may not list the bucket, and then S3 calls a missing file forbidden.
            if error_code(error) not in ("NoSuchKey", "404", "403", *DENIED):
                raise
            log.warning("%s is not there, or may not be read (%s).", bucket.address(path), error_code(error))
            return _error_page("gone")
        if is_page:
            page = stored["Body"].read() if with_bar else replace_bar(stored["Body"].read())
            body = gzip.compress(page, 5) if accepts_gzip else page
            if len(body) <= _MAX_BODY_BYTES:
                return _response(200, body, {"content-encoding": "gzip"} if accepts_gzip else {})
    return _response(302, b"", {"location": bucket.presign(path, _REDIRECT_SECONDS)})


def _error_page(verdict: str) -> HttpResponse:
    status, text = _ERROR_PAGES[verdict]
    meta = '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    page = f'<!doctype html>\n<html lang="en">{meta}<title>kube-census</title><p>{text}</p></html>\n'
    return _response(status, page.encode(), {VERDICT_HEADER: verdict})


def _response(status: int, body: bytes, headers: Mapping[str, str]) -> HttpResponse:
    return {
        "statusCode": status,
        "headers": {"content-type": CONTENT_TYPES[".html"], **_HEADERS, **headers},
        "body": base64.b64encode(body).decode(),
        "isBase64Encoded": True,
    }


def _require_variable(name: str) -> str:
    if not (value := os.environ.get(name)):
        raise ConfigError(f"The link function needs the variable {name}. Give it the same value as the job.")
    return value


@lru_cache(maxsize=1)
def _cached_key(secret: str, _minute: float) -> str:
    return read_signing_key(secret)


@lru_cache(maxsize=1)
def _cached_bucket(output: str) -> Bucket:
    return Bucket(*split_url(output))

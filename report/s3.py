"""What reports and the database share when they are kept in S3."""

from contextlib import AbstractContextManager
from typing import Any

from report.aws import aws_client, aws_errors
from report.aws import error_code as error_code
from report.errors import CensusError, ConfigError

_S3_PERMISSIONS = "s3:GetObject and s3:PutObject on it, and s3:ListBucket on the bucket"
_S3_HINTS = {
    "NoSuchBucket": "Create the bucket or correct its name.",
    "InvalidAccessKeyId": "Check the AWS credentials.",
    "SignatureDoesNotMatch": "Check the AWS credentials.",
    "ExpiredToken": "Renew the AWS credentials.",
}


def split_url(url: str) -> tuple[str, str]:
    """The bucket, and the key or prefix without outer slashes."""
    bucket, _, key = url.removeprefix("s3://").partition("/")
    if not bucket or not all(c.isascii() and (c.isalnum() or c in ".-_") for c in bucket):
        raise ConfigError("An S3 address must start with a bucket's name, like s3://bucket/path.")
    return bucket, key.strip("/")


def s3_client() -> Any:
    """Always Signature V4: in some regions boto3 would presign with V2, which objects under KMS refuse."""
    import boto3

    session = boto3.session.Session()
    # The regional host, too: the global one does not know a new bucket for hours, or an opt-in region at all.
    client = aws_client("s3", session=session, signature_version="s3v4", s3={"addressing_style": "virtual"})
    if ".amazonaws.com" in client.meta.endpoint_url:
        return client
    # Several S3-compatible stores reject the checksums that boto3 adds by default.
    return aws_client(
        "s3",
        session=session,
        signature_version="s3v4",
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )


def s3_errors(error_type: type[CensusError], action: str) -> AbstractContextManager[None]:
    return aws_errors(error_type, action, needs=_S3_PERMISSIONS, hints=_S3_HINTS)

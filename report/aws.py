"""AWS clients that give up in good time, their errors in our words, and Secrets Manager.

What reports and the database share when they are kept in S3.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from report.errors import CensusError, ConfigError, first_line

READ_SECONDS = 30
DENIED = ("AccessDenied", "AccessDeniedException")


def lambda_function_name() -> str | None:
    """None anywhere but on Lambda."""
    return os.environ.get("AWS_LAMBDA_FUNCTION_NAME") or None


def aws_client(service: str, *, region: str | None = None, session: Any = None, **options: Any) -> Any:
    """Credentials, region and a custom endpoint come from the usual AWS variables and files."""
    import boto3
    from botocore.config import Config

    retries = {"mode": "standard", "total_max_attempts": 3}
    config = Config(connect_timeout=5, read_timeout=READ_SECONDS, retries=retries, **options)
    region = region or os.environ.get("AWS_REGION") or None  # boto3 itself reads only AWS_DEFAULT_REGION.
    try:
        return (session or boto3.session.Session()).client(service, region_name=region, config=config)
    except ValueError as error:
        raise ConfigError(f"The AWS endpoint or region cannot be used: {first_line(error)}.") from None


def error_code(error: Exception) -> str:
    return str((getattr(error, "response", None) or {}).get("Error", {}).get("Code", ""))


@contextmanager
def aws_errors(
    error_type: type[CensusError], action: str, *, needs: str, hints: Mapping[str, str] | None = None
) -> Iterator[None]:
    """`needs` names the permission; `hints` are by error code."""
    from botocore.exceptions import BotoCoreError, ClientError, HTTPClientError
    from botocore.exceptions import ConnectionError as NoConnection

    try:
        yield
    except (BotoCoreError, ClientError) as error:
        known = dict.fromkeys(DENIED, f"Allow {needs}.") | dict(hints or {})
        hint = known.get(error_code(error), "Check the AWS credentials, region and endpoint.")
        if isinstance(error, NoConnection | HTTPClientError):
            hint = "Check the endpoint; inside a VPC, it takes NAT or a VPC endpoint to reach it."
        raise error_type(f"Cannot {action}: {first_line(error)}. {hint}") from None


def read_secret(name: str, error_type: type[CensusError]) -> str:
    """`name` may be an ARN, which then gives the region too."""
    parts = name.split(":")
    region = parts[3] if parts[0] == "arn" and len(parts) > 6 else None
    needs = "secretsmanager:GetSecretValue on it, and kms:Decrypt on its key"
    hints = {"ResourceNotFoundException": "Create it, or correct its name or the region."}
    with aws_errors(error_type, f"read the secret {name}", needs=needs, hints=hints):
        found = aws_client("secretsmanager", region=region).get_secret_value(SecretId=name)
    text = str(found.get("SecretString", "")).strip()
    if not text:
        raise error_type(f"The secret {name} holds no text. Store its value with --secret-string.")
    return text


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

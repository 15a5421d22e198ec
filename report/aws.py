"""AWS clients with short timeouts, clear errors for them, and the helpers for Secrets Manager and S3."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from report.errors import CensusError, ConfigError, first_line

READ_SECONDS = 30
DENIED = ("AccessDenied", "AccessDeniedException")
_S3_PERMISSIONS = "s3:GetObject and s3:PutObject on it, and s3:ListBucket on the bucket"
_S3_HINTS = {
    "NoSuchBucket": "Create the bucket or correct its name.",
    "InvalidAccessKeyId": "Check the AWS credentials.",
    "SignatureDoesNotMatch": "Check the AWS credentials.",
    "ExpiredToken": "Renew the AWS credentials.",
}


def lambda_function_name() -> str | None:
    """Return the function's name, or None when not on Lambda."""
    return os.environ.get("AWS_LAMBDA_FUNCTION_NAME") or None


def aws_client(service: str, *, region: str | None = None, session: Any = None, **options: Any) -> Any:
    """Return a client. Its credentials, region and endpoint come from the usual AWS variables and files."""
    import boto3  # It is slow to import, and many runs do not need it.
    from botocore.config import Config

    retries = {"mode": "standard", "total_max_attempts": 3}
    config = Config(connect_timeout=5, read_timeout=READ_SECONDS, retries=retries, **options)
    region = region or os.environ.get("AWS_REGION") or None  # boto3 itself reads only AWS_DEFAULT_REGION.
    try:
        return (session or boto3.session.Session()).client(service, region_name=region, config=config)
    except ValueError as error:
        raise ConfigError(f"The AWS endpoint or region cannot be used: {first_line(error)}.") from None


def error_code(error: Exception) -> str:
    """Return the code of an AWS error, such as `NoSuchKey`."""
    return str((getattr(error, "response", None) or {}).get("Error", {}).get("Code", ""))


@contextmanager
def aws_errors(
    error_type: type[CensusError], action: str, *, needs: str, hints: Mapping[str, str] | None = None
) -> Iterator[None]:
    """Raise AWS errors as `error_type`. `needs` names the permission, and `hints` say what to do by error code."""
    from botocore.exceptions import BotoCoreError, ClientError, HTTPClientError
    from botocore.exceptions import ConnectionError as NoConnection

    try:
        yield
    except (BotoCoreError, ClientError) as error:
        known = dict.fromkeys(DENIED, f"Allow {needs}.") | dict(hints or {})
        hint = known.get(error_code(error), "Check the AWS credentials, region and endpoint.")
        if isinstance(error, NoConnection | HTTPClientError):
            hint = "Check the endpoint. Inside a VPC, it takes NAT or a VPC endpoint to reach it."
        raise error_type(f"Cannot {action}: {first_line(error)}. {hint}") from None


def read_secret(
    name: str, error_type: type[CensusError], make_client: Callable[..., Any] = aws_client
) -> str:
    """Return the text of a secret. `name` may be an ARN, which then gives the region too.

    A client is slow to make, so whoever reads many secrets passes a `make_client` that caches it.
    """
    parts = name.split(":")
    region = parts[3] if parts[0] == "arn" and len(parts) > 6 else None
    needs = "secretsmanager:GetSecretValue on it, and kms:Decrypt on its key"
    hints = {"ResourceNotFoundException": "Create it, or correct its name or the region."}
    with aws_errors(error_type, f"read the secret {name}", needs=needs, hints=hints):
        secret = make_client("secretsmanager", region=region).get_secret_value(SecretId=name)
    text = str(secret.get("SecretString", "")).strip()
    if not text:
        raise error_type(f"The secret {name} holds no text. Store its value with --secret-string.")
    return text


def split_url(url: str) -> tuple[str, str]:
    """Return the bucket, and the key or prefix without its outer slashes."""
    bucket, _, key = url.removeprefix("s3://").partition("/")
    if not bucket or not all(c.isascii() and (c.isalnum() or c in ".-_") for c in bucket):
        raise ConfigError("An S3 address must start with a bucket's name, like s3://bucket/path.")
    return bucket, key.strip("/")


def s3_client() -> Any:
    """Return a client that signs with V4. In some regions boto3 would presign with V2, which KMS rejects."""
    import boto3

    session = boto3.session.Session()
    # This picks the regional host. The global one learns of a new bucket late, and of an opt-in region never.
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
    """Like `aws_errors`, with the permissions and hints for S3."""
    return aws_errors(error_type, action, needs=_S3_PERMISSIONS, hints=_S3_HINTS)

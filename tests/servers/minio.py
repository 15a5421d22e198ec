"""A real S3 server."""

import os
import secrets
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import urllib3

from tests.servers.processes import free_ports, program, running

ACCESS_KEY, SECRET_KEY = "minio-test-key", "minio-test-secret"


@dataclass(frozen=True)
class Bucket:
    bucket: str
    endpoint: str
    client: Any

    def keep_versions(self):
        self.client.put_bucket_versioning(Bucket=self.bucket, VersioningConfiguration={"Status": "Enabled"})

    def uploads_of(self, key):
        """Count the uploads that were accepted since `keep_versions`."""
        return len(self.client.list_object_versions(Bucket=self.bucket, Prefix=key).get("Versions", ()))


def new_bucket(endpoint):
    import boto3
    from botocore.config import Config

    session = boto3.Session(ACCESS_KEY, SECRET_KEY, region_name="us-east-1")
    client = session.client("s3", endpoint_url=endpoint, config=Config(signature_version="s3v4"))
    name = f"test-{secrets.token_hex(4)}"
    client.create_bucket(Bucket=name)
    return Bucket(bucket=name, endpoint=endpoint, client=client)


@contextmanager
def running_minio(folder):
    """Yield the endpoint."""
    [port] = free_ports(1)
    endpoint = f"http://127.0.0.1:{port}"
    environment = os.environ | {
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    options = [f"--address=127.0.0.1:{port}", f"--certs-dir={folder / 'certs'}"]
    command = [program("minio"), "server", *options, folder / "data"]

    def is_ready():
        try:
            return urllib3.request("GET", f"{endpoint}/minio/health/cluster", retries=False).status == 200
        except urllib3.exceptions.HTTPError:
            return False

    with running(command, log=folder / "minio.log", ready=is_ready, env=environment):
        yield endpoint

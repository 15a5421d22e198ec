"""moto for SES, EKS, STS and Secrets Manager, and the front that EKS puts before an API server."""

import base64
import hashlib
import hmac
import logging
import ssl
from contextlib import contextmanager
from email import message_from_string, policy
from urllib.parse import parse_qsl, quote, urlsplit

import boto3
import trustme
import urllib3
from moto.core import DEFAULT_ACCOUNT_ID as ACCOUNT
from moto.eks.models import eks_backends
from moto.server import ThreadedMotoServer
from moto.ses.models import ses_backends
from moto.sts.models import sts_backends

from tests.servers import minio
from tests.servers.serving import serving

REGION = "us-east-1"


class Aws:
    def __init__(self, endpoint):
        self.endpoint, self._session = endpoint, boto3.Session("testing", "testing")

    def reset(self):
        assert urllib3.request("POST", f"{self.endpoint}/moto-api/reset").status == 200

    def client(self, service, region=REGION):
        return self._session.client(service, region_name=region, endpoint_url=self.endpoint)

    def secret(self, name, text, region=REGION):
        """Return its ARN."""
        return self.client("secretsmanager", region).create_secret(Name=name, SecretString=text)["ARN"]

    def replace_secret(self, name, text):
        self.client("secretsmanager").put_secret_value(SecretId=name, SecretString=text)

    def verify_sender(self, address, region=REGION):
        self.client("ses", region).verify_email_identity(EmailAddress=address)

    def sent(self, region=REGION):
        """Each mail's recipients, and the mail."""
        return [
            (found.destinations, message_from_string(found.raw_data, policy=policy.default))
            for found in ses_backends[ACCOUNT][region].sent_messages
        ]

    @contextmanager
    def eks_cluster(self, name, apiserver, *, region=REGION):
        """moto invents a public endpoint and no real certificate, so both are replaced."""
        front, authority = EksFront(name, apiserver), trustme.CA()
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        with serving(front.answer, tls=context) as url:
            role = f"arn:aws:iam::{ACCOUNT}:role/cluster"
            self.client("eks", region).create_cluster(name=name, roleArn=role, resourcesVpcConfig={})
            stored = eks_backends[ACCOUNT][region].clusters[name]
            stored.endpoint = url
            stored.certificate_authority = {"data": base64.b64encode(authority.cert_pem.bytes()).decode()}
            assert self.client("eks", region).describe_cluster(name=name)["cluster"]["endpoint"] == url
            yield front


class EksFront:
    """Checks a token's signature as STS would, then acts as the `groups` of its access entry, if it has one."""

    def __init__(self, name, apiserver):
        self.name, self.groups, self.tokens = name, "kube-census", []
        self._apiserver = apiserver
        self._pool = urllib3.PoolManager(ca_certs=str(apiserver.ca_file), retries=False)

    def answer(self, request, _body):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        self.tokens.append(token)
        if not (self.groups and is_signed_for(token, self.name)):
            return 401, {}, b"{}"
        identity = {"Impersonate-User": "census", "Impersonate-Group": self.groups}
        headers = {"Authorization": f"Bearer {self._apiserver.token}", **identity}
        found = self._pool.request("GET", self._apiserver.url + request.path, headers=headers)
        return found.status, {"Content-Type": "application/json"}, found.data


def url_in(token):
    return urlsplit(base64.urlsafe_b64decode(token.removeprefix("k8s-aws-v1.") + "==").decode())


def is_signed_for(token, cluster):
    """Signature V4, worked out without botocore."""
    if not token.startswith("k8s-aws-v1.") or "=" in token or len(token) > 4096:
        return False
    url = url_in(token)
    query = dict(parse_qsl(url.query))
    given, (key_id, scope) = query.pop("X-Amz-Signature"), query["X-Amz-Credential"].split("/", 1)
    secrets = {"testing": "testing", minio.ACCESS_KEY: minio.SECRET_KEY}
    secrets |= {
        role.access_key_id: role.secret_access_key for role in sts_backends[ACCOUNT]["aws"].assumed_roles
    }
    ordered = "&".join(f"{name}={quote(value, safe='')}" for name, value in sorted(query.items()))
    headers = f"host:{url.netloc}\nx-k8s-aws-id:{cluster}\n\nhost;x-k8s-aws-id"
    request = f"GET\n/\n{ordered}\n{headers}\n{hashlib.sha256().hexdigest()}"
    text = f"AWS4-HMAC-SHA256\n{query['X-Amz-Date']}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
    key = f"AWS4{secrets[key_id]}".encode()
    for part in (*scope.split("/"), text):
        key = hmac.digest(key, part.encode(), "sha256")
    return query["Action"] == "GetCallerIdentity" and given == key.hex()


@contextmanager
def running_moto():
    logging.getLogger("werkzeug").disabled = True
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        yield Aws("http://{}:{}".format(*server.get_host_and_port()))
    finally:
        server.stop()

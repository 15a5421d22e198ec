"""Authenticate to an EKS cluster by its name and an AWS identity, without a kubeconfig or the AWS CLI."""

import base64
from dataclasses import dataclass
from typing import Any

import boto3
from kubernetes.client import Configuration

from report.aws import aws_client, aws_errors
from report.cluster.auth.kubeconfig import Credentials, Login
from report.errors import ClusterError

RBAC_GROUP = "kube-census"  # This is the Kubernetes group that deploy/clusterrole.yaml binds.
_RENEW_AFTER_SECONDS = 10 * 60  # EKS accepts a token for 15 minutes.


@dataclass(frozen=True, kw_only=True)
class EksCluster:
    """An EKS cluster, and optionally an IAM role to assume for reading it."""

    name: str
    region: str | None = None
    role: str | None = None

    def credentials(self) -> Credentials:
        """Return credentials that sign a new token at each load, because a warm Lambda outlives a token."""
        return Credentials(
            name=self.name,
            load=lambda _timeout: self._load(),
            renew_after=_RENEW_AFTER_SECONDS,
            unauthorized_hint=(
                f"Give the IAM role an access entry: aws eks create-access-entry --cluster-name {self.name} "
                f"--principal-arn {self.role or 'ROLE_ARN'} --kubernetes-groups {RBAC_GROUP}"
            ),
        )

    def _load(self) -> Login:
        session = self._open_session()
        hints = {"ResourceNotFoundException": "Correct eks_cluster, or set eks_region to its region."}
        action = f"describe the EKS cluster {self.name}"
        with aws_errors(ClusterError, action, needs="eks:DescribeCluster on it", hints=hints):
            eks = aws_client("eks", region=self.region, session=session)
            cluster = eks.describe_cluster(name=self.name)["cluster"]
            token = self._sign_token(aws_client("sts", region=self.region, session=session))
        configuration = Configuration()
        try:
            configuration.host = cluster["endpoint"]
            certificate = base64.b64decode(cluster["certificateAuthority"]["data"])
            configuration.ca_cert_data = certificate.decode("ascii")
        except (KeyError, ValueError):
            raise ClusterError(
                f"The EKS cluster {self.name} is {cluster.get('status')}, and has no endpoint or certificate. "
                "Wait until it is active; one that is only registered with EKS needs a kubeconfig."
            ) from None
        configuration.api_key["BearerToken"] = f"Bearer {token}"
        return Login(configuration)

    def _open_session(self) -> Any:
        needs = "sts:AssumeRole on it, and name this identity in its trust policy"
        with aws_errors(ClusterError, f"authenticate to AWS as {self.role or 'this identity'}", needs=needs):
            session = boto3.session.Session()
            if not self.role:
                return session
            sts = aws_client("sts", region=self.region, session=session)
            keys = sts.assume_role(RoleArn=self.role, RoleSessionName="kube-census")["Credentials"]
        return boto3.session.Session(keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"])

    def _sign_token(self, sts: Any) -> str:
        """Return a presigned request that EKS passes to STS to learn our identity. Only this cluster accepts it."""

        def add_cluster_header(request: Any, **_: object) -> None:
            request.headers["x-k8s-aws-id"] = self.name

        sts.meta.events.register("before-sign.sts.GetCallerIdentity", add_cluster_header)
        url = sts.generate_presigned_url("get_caller_identity", ExpiresIn=60, HttpMethod="GET")
        return "k8s-aws-v1." + base64.urlsafe_b64encode(url.encode()).decode().rstrip("=")

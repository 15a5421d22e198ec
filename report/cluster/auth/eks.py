"""Credentials for an EKS cluster, from its name and an AWS identity. No kubeconfig and no AWS CLI."""

import base64
from dataclasses import dataclass
from typing import Any

import boto3
from kubernetes.client import Configuration

from report.aws import aws_client, aws_errors
from report.cluster.auth.kubeconfig import Credentials
from report.errors import ClusterError

GROUP = "kube-census"  # The one that deploy/clusterrole.yaml binds.
_RENEW_AFTER_SECONDS = 10 * 60  # EKS accepts a token for 15 minutes.


@dataclass(frozen=True, kw_only=True)
class EksCluster:
    name: str
    region: str | None = None
    role: str | None = None

    def credentials(self) -> Credentials:
        """Nothing is kept between runs: a warm Lambda would outlive the token."""
        return Credentials(
            name=self.name,
            load=lambda _seconds: self._configuration(),
            renew_after=_RENEW_AFTER_SECONDS,
            unauthorized_hint=(
                f"Give the IAM role an access entry: aws eks create-access-entry --cluster-name {self.name} "
                f"--principal-arn {self.role or 'ROLE_ARN'} --kubernetes-groups {GROUP}"
            ),
        )

    def _configuration(self) -> Any:
        session = self._session()
        hints = {"ResourceNotFoundException": "Correct eks_cluster, or set eks_region to its region."}
        action = f"describe the EKS cluster {self.name}"
        with aws_errors(ClusterError, action, needs="eks:DescribeCluster on it", hints=hints):
            eks = aws_client("eks", region=self.region, session=session)
            found = eks.describe_cluster(name=self.name)["cluster"]
            token = self._token(aws_client("sts", region=self.region, session=session))
        configuration = Configuration()
        try:
            configuration.host = found["endpoint"]
            configuration.ca_cert_data = base64.b64decode(found["certificateAuthority"]["data"]).decode(
                "ascii"
            )
        except (KeyError, ValueError):
            raise ClusterError(
                f"The EKS cluster {self.name} is {found.get('status')}, and gives no endpoint and certificate. "
                "Wait until it is active; one that is only registered with EKS needs a kubeconfig."
            ) from None
        configuration.api_key["BearerToken"] = f"Bearer {token}"
        return configuration

    def _session(self) -> Any:
        needs = "sts:AssumeRole on it, and name this identity in its trust policy"
        with aws_errors(ClusterError, f"sign in to AWS as {self.role or 'this identity'}", needs=needs):
            session = boto3.session.Session()
            if not self.role:
                return session
            sts = aws_client("sts", region=self.region, session=session)
            keys = sts.assume_role(RoleArn=self.role, RoleSessionName="kube-census")["Credentials"]
        return boto3.session.Session(keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"])

    def _token(self, sts: Any) -> str:
        """A presigned request that EKS sends on to STS, to learn who we are. It names this cluster only."""

        def name_the_cluster(request: Any, **_: object) -> None:
            request.headers["x-k8s-aws-id"] = self.name

        sts.meta.events.register("before-sign.sts.GetCallerIdentity", name_the_cluster)
        url = sts.generate_presigned_url("get_caller_identity", ExpiresIn=60, HttpMethod="GET")
        return "k8s-aws-v1." + base64.urlsafe_b64encode(url.encode()).decode().rstrip("=")

"""Choose the cluster to read and the credentials for it: from a kubeconfig, a secret or an EKS cluster's name."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from report.cluster.auth.kubeconfig import Credentials


@dataclass(frozen=True, kw_only=True)
class ClusterAccess:
    """The settings that say how to reach one cluster.

    The first of `kubeconfig`, `kubeconfig_secret` and `eks_cluster` that is set applies. If none is set, the
    kubeconfig is found as kubectl finds it.
    """

    kubeconfig: Path | None = None
    kubeconfig_secret: str | None = None
    context: str | None = None
    eks_cluster: str | None = None
    eks_region: str | None = None
    eks_role: str | None = None

    def credentials(self) -> "Credentials":
        """Return the credentials that these settings select."""
        # These imports load kubernetes and boto3, which are slow and which a run on dumps does not need.
        from report.cluster.auth.kubeconfig import find_credentials, find_secret_credentials

        if self.kubeconfig_secret and not self.kubeconfig:
            return find_secret_credentials(self.kubeconfig_secret, self.context)
        # A user who names a context means that cluster, even if a config file names an EKS cluster.
        if self.eks_cluster and not (self.kubeconfig or self.context):
            from report.cluster.auth.eks import EksCluster

            return EksCluster(name=self.eks_cluster, region=self.eks_region, role=self.eks_role).credentials()
        return find_credentials(self.kubeconfig, self.context)

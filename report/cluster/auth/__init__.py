"""Which cluster to read, and by which credentials."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from report.cluster.auth.kubeconfig import Credentials


@dataclass(frozen=True, kw_only=True)
class ClusterAccess:
    """The first that is set of `kubeconfig`, `kubeconfig_secret` and `eks_cluster`; else as kubectl."""

    kubeconfig: Path | None = None
    kubeconfig_secret: str | None = None
    context: str | None = None
    eks_cluster: str | None = None
    eks_region: str | None = None
    eks_role: str | None = None

    def credentials(self) -> "Credentials":
        if self.kubeconfig_secret and not self.kubeconfig:
            from report.cluster.auth.kubeconfig import SecretKubeconfig

            return SecretKubeconfig(secret=self.kubeconfig_secret, context=self.context).credentials()
        # Whoever names a context means that cluster, whatever a config file says of EKS.
        if self.eks_cluster and not (self.kubeconfig or self.context):
            from report.cluster.auth.eks import EksCluster

            return EksCluster(name=self.eks_cluster, region=self.eks_region, role=self.eks_role).credentials()

        from report.cluster.auth.kubeconfig import find_credentials

        return find_credentials(self.kubeconfig, self.context)

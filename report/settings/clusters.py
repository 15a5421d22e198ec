"""One entry of the setting `clusters`."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, model_validator

from report.settings.mail import EksName, Region, RoleArn
from report.settings.types import CommaSeparated, Text

MAX_CLUSTERS = 500


def _plain_name(name: str) -> str:
    if not name.isprintable() or not name.strip():
        raise ValueError("a cluster's name must be one line of visible text")
    return name


ClusterName = Annotated[Text, AfterValidator(_plain_name)]


class ClusterEntry(BaseModel):
    """Each field but the name is the setting of that name, for this cluster."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)

    name: ClusterName
    context: Text | None = None
    kubeconfig: Path | None = None
    kubeconfig_secret: Text | None = None
    eks_cluster: EksName | None = None
    eks_region: Region | None = None
    eks_role: RoleArn | None = None
    from_file: Annotated[tuple[Text, ...], CommaSeparated] = ()
    complete: bool = False
    price_file: Path | None = None

    @model_validator(mode="before")
    @classmethod
    def _a_name_is_enough(cls, value: object) -> object:
        return {"name": value} if isinstance(value, str | int) and not isinstance(value, bool) else value

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        sources = (self.context or self.has_own_kubeconfig, self.eks_cluster, self.from_file)
        faults = {
            "give one of a kubeconfig's context, eks_cluster and from_file": sum(map(bool, sources)) > 1,
            "give kubeconfig or kubeconfig_secret, not both": self.kubeconfig and self.kubeconfig_secret,
            "eks_region and eks_role need eks_cluster": (self.eks_region or self.eks_role)
            and not self.eks_cluster,
            "complete vouches for a dump; add from_file or leave it out": self.complete
            and not self.from_file,
            "standard input cannot be a cluster of a fleet; name a file": "-" in self.from_file,
        }
        if fault := next((fault for fault, is_there in faults.items() if is_there), None):
            raise ValueError(fault)
        return self

    @property
    def has_own_kubeconfig(self) -> bool:
        return bool(self.kubeconfig or self.kubeconfig_secret)

    def as_settings(self) -> dict[str, object]:
        """What it changes. One that names no source is the context of its name, in the common kubeconfig."""
        changes: dict[str, object] = {name: value for name, value in self if value and name != "name"}
        if self.has_own_kubeconfig or self.eks_cluster:
            changes = {"kubeconfig": None, "kubeconfig_secret": None} | changes
        elif not self.from_file:
            changes.setdefault("context", self.name)
        return changes | {"cluster": self.name}

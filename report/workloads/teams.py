"""Whose a pod is: by its own labels, then its namespace's labels or annotations, then the settings."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import lru_cache

from report.accounting.periods import as_seconds
from report.accounting.pods import SizedPod
from report.accounting.team_rules import UNOWNED, DatedTeamRule, Subject, apply_team_rules, team_rules_at
from report.cluster.inventory import NAMESPACES, Inventory
from report.workloads.delegates import Labels, labels_of
from report.workloads.model import Attribution, RunKey, SparkEntry
from report.workloads.yunikorn import is_shared_id, task_group

TEAM_LABELS = ("team",)
MAX_TEAM_LENGTH = 100
_CONTROL_CHARACTERS = dict.fromkeys((*range(32), *range(127, 160)), " ")


@dataclass(frozen=True, kw_only=True)
class TeamOptions:
    labels: Sequence[str] = TEAM_LABELS  # The first that is present counts.
    by_namespace: Mapping[str, str] = field(default_factory=dict)  # Names or globs.
    corrections: Sequence[DatedTeamRule] = ()


@dataclass(frozen=True, kw_only=True)
class Teams:
    """The `labelled` team is what history stores. What is shown has been `apply_team_rules`."""

    options: TeamOptions
    namespaces: Mapping[str, str | None]  # What each listed one says of itself.
    roles: Mapping[tuple[RunKey, str | None], str]  # What a run's pods, or else its CR, say.
    pods: Mapping[SizedPod, str]  # What their own labels say, or a placeholder's gang.
    in_force: Mapping[Subject, str]
    _known: dict[str, str] = field(default_factory=dict, init=False, repr=False, compare=False)

    def labelled_namespace(self, namespace: str) -> str:
        if namespace not in self._known:
            mapping = self.options.by_namespace
            matches = (team for glob, team in mapping.items() if fnmatchcase(namespace, glob))
            own = self.namespaces.get(namespace)
            self._known[namespace] = own or mapping.get(namespace) or next(matches, UNOWNED)
        return self._known[namespace]

    def labelled_pod(self, pod: SizedPod) -> str:
        return self.pods.get(pod) or self._known.get(pod.namespace) or self.labelled_namespace(pod.namespace)

    def labelled_role(self, run: RunKey, role: str) -> str:
        return self.roles.get((run, role)) or self.labelled_namespace(run.namespace)

    def label_of_run(self, run: RunKey) -> str | None:
        return self.roles.get((run, "driver")) or self.roles.get((run, "executor"))

    def corrected(self, team: str, namespace: str, workload: str = "") -> str:
        return apply_team_rules(self.in_force, team, namespace, workload)

    def of_entry(self, entry: SparkEntry) -> str:
        declared = _declared_teams(entry, self.options.labels)
        own = (
            self.label_of_run(entry.run.key)
            if entry.run
            else declared.get("driver") or declared.get("executor")
        )
        return self.corrected(
            own or self.labelled_namespace(entry.namespace), entry.namespace, entry.workload.name
        )

    def remembering(self, namespaces: Mapping[str, str]) -> "Teams":
        """With what the namespaces that could not be read said when they last were."""
        return replace(self, namespaces={**namespaces, **self.namespaces})


def assign_teams(inventory: Inventory, attribution: Attribution, options: TeamOptions) -> Teams:
    roles: dict[tuple[RunKey, str | None], str] = {
        (entry.run.key, role): team
        for entry in attribution.spark
        if entry.run
        for role, team in _declared_teams(entry, options.labels).items()
    }
    own = {}
    for pod, claim in attribution.by_pod.items():
        if team := team_in(labels_of(pod.pod), options.labels):
            own[pod] = team
            if claim.run:
                roles[claim.run, claim.role] = team
    return Teams(
        options=options,
        namespaces={
            found.name: team_in(found.labels.get, options.labels)
            or team_in(found.annotations.get, options.labels)
            for found in (namespace.metadata for namespace in inventory.items(NAMESPACES))
        },
        roles=roles,
        pods=_placeholder_teams(attribution, roles, own) | own,
        in_force=team_rules_at(options.corrections, as_seconds(inventory.taken_at)),
    )


def team_in(label: Labels, keys: Sequence[str]) -> str | None:
    for key in keys:
        if (text := label(key)) and (team := _as_name(text)):
            return team
    return None


def _placeholder_teams(
    attribution: Attribution, roles: Mapping[tuple[RunKey, str | None], str], own: Mapping[SizedPod, str]
) -> dict[SizedPod, str]:
    """A placeholder holds room for its task group's pods. Until one of them tells, the rest of the gang does."""
    placeholders = [(pod, claim) for pod, claim in attribution.by_pod.items() if claim.placeholder]
    if not placeholders:
        return {}
    gangs: dict[tuple[str, str | None], dict[str, str]] = defaultdict(dict)  # Teams by task group.
    by_uid = {}
    for pod, claim in attribution.by_pod.items():
        if claim.queue_application and not claim.placeholder and (team := own.get(pod)):
            by_uid[pod.pod.metadata.uid] = team
            if not is_shared_id(claim.queue_application):
                gangs[pod.namespace, claim.queue_application].setdefault(task_group(pod.pod), team)
    teams = {}
    for pod, claim in placeholders:
        gang = gangs[pod.namespace, claim.queue_application]
        candidates = (
            gang.get(task_group(pod.pod)),
            *(roles.get((claim.run, role)) for role in _roles_awaited(pod) if claim.run),
            *(by_uid.get(owner.uid) for owner in pod.pod.metadata.owner_references if owner.uid),
            *gang.values(),
        )
        if team := next(filter(None, candidates), None):
            teams[pod] = team
    return teams


def _roles_awaited(placeholder: SizedPod) -> tuple[str, str]:
    return ("driver", "executor") if "driver" in task_group(placeholder.pod) else ("executor", "driver")


@lru_cache(maxsize=1024)
def _as_name(text: str) -> str:
    """An annotation can be any text. It must not pass for one of the statement's own lines, like `(idle)`."""
    name = " ".join(text.translate(_CONTROL_CHARACTERS).split())[:MAX_TEAM_LENGTH].rstrip()
    return name.strip("() ") if name.startswith("(") and name.endswith(")") else name


def _declared_teams(entry: SparkEntry, keys: Sequence[str]) -> dict[str, str]:
    if entry.declaration is None:
        return {}
    pods = (("driver", entry.declaration.driver), ("executor", entry.declaration.executor))
    return {role: team for role, pod in pods if pod and (team := team_in(pod.labels.get, keys))}

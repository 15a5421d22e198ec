"""Assign each pod a team: from its labels, else its namespace's labels or annotations, else the settings."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import lru_cache

from report.accounting.periods import as_seconds
from report.accounting.pods import SizedPod
from report.accounting.team_rules import (
    UNOWNED,
    DatedTeamRule,
    RulesInForce,
)
from report.cluster.inventory import NAMESPACES, Inventory
from report.workloads.delegates import LabelLookup, label_lookup
from report.workloads.model import Attribution, FormerName, PodAttribution, RunKey, SparkEntry
from report.workloads.yunikorn import is_shared_id, task_group

TEAM_LABELS = ("team",)
MAX_TEAM_LENGTH = 100
_CONTROL_TO_SPACE = dict.fromkeys((*range(32), *range(127, 160)), " ")

RoleTeams = dict[tuple[RunKey, str | None], str]  # Teams by Spark run and role.


@dataclass(frozen=True, kw_only=True)
class TeamOptions:
    """The settings that decide teams."""

    labels: Sequence[str] = TEAM_LABELS  # The first key that is present wins.
    by_namespace: Mapping[str, str] = field(default_factory=dict)  # The keys are names or globs.
    rules: Sequence[DatedTeamRule] = ()


@dataclass(frozen=True, kw_only=True)
class Teams:
    """The teams of one census. History stores labelled teams, and reports show them after the team rules."""

    options: TeamOptions
    namespaces: Mapping[str, str | None]  # From each listed namespace's own labels or annotations.
    roles: RoleTeams  # From the labels of a run's pods, or else from its CR.
    pods: Mapping[SizedPod, str]  # From each pod's own labels, or from a placeholder's gang.
    rules_in_force: RulesInForce  # The team rules at the time of the snapshot.
    overridden_names: frozenset[str] = frozenset()  # The workloads that an override names, at any time.
    _cache: dict[str, str] = field(default_factory=dict, init=False, repr=False, compare=False)

    def labelled_namespace(self, namespace: str) -> str:
        """Return a namespace's team before the team rules."""
        if namespace not in self._cache:
            configured = self.options.by_namespace
            matches = (team for glob, team in configured.items() if fnmatchcase(namespace, glob))
            exact = self.namespaces.get(namespace) or configured.get(namespace)
            self._cache[namespace] = exact or next(matches, UNOWNED)
        return self._cache[namespace]

    def labelled_pod(self, pod: SizedPod) -> str:
        """Return a pod's team before the team rules. Reading the cache here saves a call for each pod."""
        return self.pods.get(pod) or self._cache.get(pod.namespace) or self.labelled_namespace(pod.namespace)

    def labelled_role(self, run: RunKey, role: str) -> str:
        """Return the team of a run's driver or executors before the team rules."""
        return self.roles.get((run, role)) or self.labelled_namespace(run.namespace)

    def labelled_object(self, namespace: str, labels: Mapping[str, str]) -> str:
        """Return the team of another object than a pod, such as a volume's claim, before the team rules."""
        return _read_team(labels.get, self.options.labels) or self.labelled_namespace(namespace)

    def run_label(self, run: RunKey) -> str | None:
        """Return the team label of a run's driver, or else of its executors."""
        return self.roles.get((run, "driver")) or self.roles.get((run, "executor"))

    def former_name(self, former: FormerName | None) -> str:
        """Return a former name if it is worth storing. One that is new in each run is, only if an override has it."""
        return former.name if former and (former.lasts or former.name in self.overridden_names) else ""

    def knowing_overrides(self, rules: Iterable[DatedTeamRule]) -> "Teams":
        """Return a copy that also keeps the former names in these rules."""
        names = {rule.subject.workload for rule in rules}
        return replace(self, overridden_names=self.overridden_names | names)

    def apply_rules(self, team: str, namespace: str, workload: str = "", former_name: str = "") -> str:
        """Apply the team rules to a labelled team."""
        return self.rules_in_force.apply(team, namespace, workload, former_name)

    def spark_entry_team(self, entry: SparkEntry) -> str:
        """Return the team of a Spark run, CR or schedule after the team rules."""
        if entry.run:
            team = self.run_label(entry.run.key)
        else:
            declared = _declared_teams(entry, self.options.labels)
            team = declared.get("driver") or declared.get("executor")
        team = team or self.labelled_namespace(entry.namespace)
        return self.apply_rules(team, entry.namespace, entry.workload.name, self.former_name(entry.former))

    def fill_unread_namespaces(self, namespaces: Mapping[str, str]) -> "Teams":
        """Return a copy in which namespaces that could not be read keep the given, stored teams."""
        return replace(self, namespaces={**namespaces, **self.namespaces})


def assign_teams(inventory: Inventory, attribution: Attribution, options: TeamOptions) -> Teams:
    """Read the team labels of all pods, Spark CRs and namespaces."""
    keys = options.labels
    roles: RoleTeams = {}
    for entry in attribution.spark_entries:
        if entry.run:
            roles |= {(entry.run.key, role): team for role, team in _declared_teams(entry, keys).items()}
    pods = {}
    for pod, attributed in attribution.by_pod.items():
        if team := _read_team(label_lookup(pod.pod), keys):
            pods[pod] = team
            if attributed.run:
                roles[attributed.run, attributed.role] = team
    namespaces = {
        metadata.name: _read_team(metadata.labels.get, keys) or _read_team(metadata.annotations.get, keys)
        for metadata in (namespace.metadata for namespace in inventory.items(NAMESPACES))
    }
    return Teams(
        options=options,
        namespaces=namespaces,
        roles=roles,
        pods=_placeholder_teams(attribution.by_pod, roles, pods) | pods,
        rules_in_force=RulesInForce(options.rules, as_seconds(inventory.taken_at)),
    ).knowing_overrides(options.rules)


def _read_team(label: LabelLookup, keys: Sequence[str]) -> str | None:
    for key in keys:
        if (text := label(key)) and (team := _clean_team_name(text)):
            return team
    return None


@lru_cache(maxsize=1024)
def _clean_team_name(text: str) -> str:
    """An annotation can be any text, and must not pass for one of the statement's own lines, like `(idle)`."""
    name = " ".join(text.translate(_CONTROL_TO_SPACE).split())[:MAX_TEAM_LENGTH].rstrip()
    return name.strip("() ") if name.startswith("(") and name.endswith(")") else name


def _declared_teams(entry: SparkEntry, keys: Sequence[str]) -> dict[str, str]:
    if entry.declaration is None:
        return {}
    pods = (("driver", entry.declaration.driver), ("executor", entry.declaration.executor))
    return {role: team for role, pod in pods if pod and (team := _read_team(pod.labels.get, keys))}


def _placeholder_teams(
    by_pod: Mapping[SizedPod, PodAttribution], roles: RoleTeams, pod_teams: Mapping[SizedPod, str]
) -> dict[SizedPod, str]:
    """Give each placeholder the team of its task group, its Spark run, its owner or its gang, in that order."""
    placeholders = {pod: attributed for pod, attributed in by_pod.items() if attributed.placeholder}
    if not placeholders:
        return {}
    gangs: dict[tuple[str, str | None], dict[str, str]] = defaultdict(dict)  # Each has teams by task group.
    by_uid = {}
    for pod, team in pod_teams.items():
        app_id = by_pod[pod].queue_application
        if app_id and pod not in placeholders:
            by_uid[pod.pod.metadata.uid] = team
            if not is_shared_id(app_id):
                gangs[pod.namespace, app_id].setdefault(task_group(pod.pod), team)
    teams = {}
    for pod, attributed in placeholders.items():
        gang, group = gangs[pod.namespace, attributed.queue_application], task_group(pod.pod)
        likely_roles = ("driver", "executor") if "driver" in group else ("executor", "driver")
        candidates = (
            gang.get(group),
            *(roles.get((attributed.run, role)) for role in likely_roles if attributed.run),
            *(by_uid.get(owner.uid) for owner in pod.pod.metadata.owner_references if owner.uid),
            *gang.values(),
        )
        if inherited := next(filter(None, candidates), None):
            teams[pod] = inherited
    return teams

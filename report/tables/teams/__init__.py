"""One team's statement for a period, which is its part of the period's report and says nothing of any other team."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from datetime import date, datetime

from msgspec import Struct

from report.accounting.budgets import Budget
from report.accounting.periods import Period
from report.accounting.statement import CostBasis, is_same_amount
from report.formatting import fixed_text
from report.notices import Finding, Notice
from report.tables.advice import RecommendationRow
from report.tables.period import Coverage, Hours, PeriodReport, Revision

_PLAIN_NAME = re.compile(r"[a-z0-9]+([._-][a-z0-9]+)*")
# A folder with one of these names would be taken for a device on Windows, or for a file of a report.
_RESERVED_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|.*\.(html|json|csv)")


class TeamCost(Struct, frozen=True, kw_only=True):
    """The sum of the team's lines in all clusters: direct + shared + idle = total."""

    currency: str
    total_cost: float
    direct_cost: float
    shared_cost: float
    idle_cost: float
    fully_priced: bool
    previous_total_cost: float | None
    cost_change_fraction: float | None
    daily_cost_change_fraction: float | None  # It differs only where the two periods differ in their days.
    cost_basis: CostBasis | None


class MonthTotal(Struct, frozen=True, kw_only=True):
    """A calendar month of one team. Its figures are None if the history has nothing of that month."""

    month: date
    cost: float | None = None
    cpu_core_hours: float | None = None
    complete: bool = False  # The month is over, the history covers all of it, and all of it has a price.


class Largest(Struct, frozen=True, kw_only=True):
    """One of the team's largest workloads."""

    workload: str  # As NAMESPACE/WORKLOAD.
    cost: float | None
    cpu_core_hours: float


class PeriodBounds(Struct, frozen=True, kw_only=True):
    kind: str
    start: datetime
    end: datetime
    time_zone: str


class TeamSummary(Struct, frozen=True, kw_only=True):
    """What the team's `report.json` holds, which is all that its email shows."""

    team: str
    period: PeriodBounds
    final: bool
    revision: int  # The period's own, so that everyone means the same figures by it.
    revisions: list[Revision]  # Those that changed this team's line. `replaced` is empty if no copy was kept.
    history_id: str
    totals: Hours | None
    cost: TeamCost | None
    budget: Budget | None
    months: list[MonthTotal]
    coverage: Coverage
    largest: list[Largest]
    advice: list[RecommendationRow]  # The worthwhile changes that save the most.
    findings: list[Finding] = []
    warnings: list[Notice] = []
    notes: list[Notice] = []
    files: dict[str, object] = {}

    @property
    def notices(self) -> Sequence[Notice]:
        return [*self.warnings, *self.notes]

    @property
    def comparison_caveat(self) -> str:
        """Say so if the change rests on another total for the month before than that month's statement has."""
        compared = self.cost.previous_total_cost if self.cost and self.period.kind == "month" else None
        published = self.months[-2].cost if compared is not None else None
        if compared is None or published is None or is_same_amount(compared, published):
            return ""
        return (
            f"The month before was stated as {fixed_text(published)}, but is compared as {fixed_text(compared)}, "
            "which it comes to with the corrections since."
        )


class TeamStatement(Struct, frozen=True):
    """The summary, and the team's rows in the shape of a period's report."""

    summary: TeamSummary
    rows: PeriodReport


def team_folder(team: str, period: Period) -> str:
    """Return the path of a team's statement under the output.

    A name that is not plain lower case gets a hash, so that `ML`, `ml` and `m/l` stay apart on any file system.
    No plain name has the two hyphens that come before the hash.
    """
    name = team
    if not _PLAIN_NAME.fullmatch(team) or _RESERVED_NAME.fullmatch(team):
        letters = unicodedata.normalize("NFKD", team).encode("ascii", "ignore").decode().lower()
        readable = "-".join(re.findall("[a-z0-9]+", letters))[:40].rstrip("-") or "team"
        name = f"{readable}--{hashlib.sha256(team.encode(errors='replace')).hexdigest()[:16]}"
    return f"teams/{name}/{period.folder}"

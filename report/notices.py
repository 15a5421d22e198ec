"""What a report says besides its figures: notices about the data, and findings about the cluster."""

from collections.abc import Iterable
from datetime import datetime
from itertools import islice
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

Level = Literal["note", "warning", "missing"]
Severity = Literal["high", "medium", "low"]
Subjects = tuple[tuple[str, ...], ...]

_MAX_SUBJECTS = 100


class Notice(Struct, frozen=True):
    """A remark on the data. A `note` informs, a `warning` needs a look, and `missing` makes a snapshot partial.

    `code` is stable, for scripts. `message` gives the cause and what to do, and never holds a secret.
    """

    level: Level
    code: str
    message: str


class Finding(Struct, frozen=True):
    """Something in the cluster that is worth acting on. `code` is stable, for scripts."""

    code: str
    title: str
    evidence: str
    action: str
    severity: Severity = "medium"
    cluster: str | None = None
    as_of: datetime | None = None  # The time of its snapshot, or None if it is about a period.
    # The names of all that it applies to, by which a page finds their rows. `finding_rows.html` gives their columns.
    subjects: Subjects = ()

    def as_published(self) -> dict[str, object]:
        """Return its entry in `report.json`."""
        return {name: value for name, value in asdict(self).items() if name != "subjects"}


def list_subjects(names: Iterable[tuple[str, ...]]) -> Subjects:
    """Return the `subjects` of a finding, or none if they are too many to repeat on its page."""
    first = tuple(islice(names, _MAX_SUBJECTS + 1))
    return first if len(first) <= _MAX_SUBJECTS else ()

"""The per-day figures: what history adds up from pod lifetimes, stores as seconds and reports as hours.

To add a figure, follow "Adding a per-day figure" in docs/sql.md.
"""

from typing import NamedTuple


class Figure(NamedTuple):
    """One figure's name at each stage. The SQL templates repeat a pattern with these fields filled in."""

    amount: str  # How much a pod holds: a column of the view `census_pod_spans`.
    seconds: str  # The amount times the duration: a column of the daily tables and of `census_runs`.
    hours: str  # The same in public units: a column of the views, and a field of `Hours`.
    per_hour: int  # `seconds` divided by this is `hours`.
    duration: str = "counted_seconds"  # The part of a lifetime that counts.


def _estimated(figure: Figure) -> Figure:
    """Return the part of a figure that no snapshot observed."""
    return figure._replace(
        seconds=f"{figure.seconds}_estimated",
        hours=f"{figure.hours}_estimated",
        duration="(counted_seconds - observed_seconds)",
    )


_CPU = Figure("cpu_millis", "cpu_milli_seconds", "cpu_core_hours", per_hour=3600 * 1000)
_MEMORY = Figure("memory_mib", "memory_mib_seconds", "memory_gib_hours", per_hour=3600 * 1024)
_GPU = Figure("gpus", "gpu_seconds", "gpu_hours", per_hour=3600)

# These stand in the middle of some views, whose columns may not move. Leave them as they are.
ORIGINAL_FIGURES = (_CPU, _MEMORY, _GPU, _estimated(_CPU), _estimated(_MEMORY), _estimated(_GPU))
# New figures go here. Every view gets them after its other columns. They are unknown (NULL) in rows that were
# stored before they were added, and so is any total that includes such a row.
ADDED_FIGURES: tuple[Figure, ...] = ()
FIGURES = ORIGINAL_FIGURES + ADDED_FIGURES

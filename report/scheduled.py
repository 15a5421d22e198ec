"""What `run` does: the job for one cluster, or for a fleet."""

from datetime import datetime
from typing import TYPE_CHECKING

from report.job import Summary, run_job
from report.pipeline.collect import Progress
from report.settings import Settings

if TYPE_CHECKING:
    from report.fleet_job import FleetSummary


def run_scheduled(
    settings: Settings,
    *,
    slot: datetime | None = None,
    progress: Progress | None = None,
    deadline: float | None = None,
) -> "Summary | FleetSummary":
    if settings.clusters is None:
        return run_job(settings, slot=slot, progress=progress, deadline=deadline)
    from report.fleet_job import run_fleet

    return run_fleet(settings, slot=slot, progress=progress, deadline=deadline)

"""kube-census. `run` and `CensusError` are the Python API; everything else here is internal."""

from typing import TYPE_CHECKING, Any

from report.errors import CensusError

if TYPE_CHECKING:
    from report.fleet_job import FleetSummary
    from report.job import Summary

__all__ = ["CensusError", "run"]


def run(**settings: Any) -> "Summary | FleetSummary":
    """Do what `kube-census run` does. Raises CensusError when that would exit with 1 or 2.

    The keywords are settings, and `config` for a file of them. They beat the `CENSUS_*` variables.
    """
    from report.scheduled import run_scheduled
    from report.settings.load import load_settings

    return run_scheduled(load_settings(settings))

"""kube-census. `run` and `CensusError` are the Python API, and everything else in this package is internal."""

from typing import TYPE_CHECKING, Any

from report.errors import CensusError

if TYPE_CHECKING:
    from report.job import Summary

__all__ = ["CensusError", "run"]
__version__ = "0.1.0"


def run(**settings: Any) -> "Summary":
    """Do what `kube-census run` does, and raise CensusError where it would exit with 1 or 2.

    The keywords are settings, and `config` names a file of them. They override the `CENSUS_*` variables.
    """
    # The link function imports this package too, and must not wait for the job's libraries.
    from report.job import run_job
    from report.settings.load import load_settings

    return run_job(load_settings(settings))

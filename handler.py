"""AWS Lambda entry points. Each imports only what it needs: a link must not wait for the job's libraries."""

import gc
from collections.abc import Mapping
from typing import Any

from report.logs import log_to_stderr
from report.runtime_tuning import tune_interpreter


def handler(event: object, context: object) -> Mapping[str, Any]:
    """The scheduled job. Settings come from the `CENSUS_*` variables."""
    from report.lambda_handler import invoke

    log_to_stderr()
    tune_interpreter()
    try:
        return invoke(event, context)
    finally:
        gc.collect()  # Collections are rare during a run, and a warm instance would pile up its runs' cycles.


def link(event: Mapping[str, Any], context: object) -> Mapping[str, Any]:
    """The function URL that mailed links point at."""
    from report.delivery.link_function import serve

    log_to_stderr()
    return serve(event)

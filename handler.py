"""The entry points for AWS Lambda. Each imports only what it needs, so that a link opens quickly."""

import gc
from collections.abc import Mapping
from typing import Any

from report.logs import log_to_stderr
from report.runtime_tuning import tune_runtime


def handler(event: object, context: object) -> Mapping[str, Any]:
    """Run the scheduled job. Its settings come from the `CENSUS_*` variables."""
    from report.lambda_handler import invoke

    log_to_stderr()
    tune_runtime()
    try:
        return invoke(event, context)
    finally:
        gc.collect()  # Collections are rare during a run, so garbage would pile up in a warm instance.


def link(event: Mapping[str, Any], context: object) -> Mapping[str, Any]:
    """Serve a report to the reader of a mailed link, through the function URL."""
    from report.delivery.link_function import serve

    log_to_stderr()
    return serve(event)

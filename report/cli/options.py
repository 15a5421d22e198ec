"""The options that commands share, and how they become `Settings`."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from report.settings import OutputFormat
from report.settings.load import load_settings

Command = Callable[..., int]


def _option(name: str, value_type: Any, help_text: str, *, metavar: str | None = None) -> inspect.Parameter:
    flag = Option(f"--{name.replace('_', '-')}", help=help_text, metavar=metavar, show_default=False)
    annotation = Annotated[value_type | None, flag]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


COMMON = (
    _option("kubeconfig", Path, "Default: kubectl's, or else the pod's service account.", metavar="FILE"),
    _option("context", str, "The kubeconfig context. Default: the current one.", metavar="NAME"),
    _option(
        "cluster",
        str,
        "The name for the cluster that is read (default: its context's), or a known cluster to pick.",
        metavar="NAME",
    ),
    _option("database", str, "A SQLite path, postgresql://... or s3://... Default: census.db", metavar="URL"),
    _option("output", str, "A folder or s3://bucket/prefix. Default: reports", metavar="DIR"),
    _option("config", Path, "A YAML file of settings.", metavar="FILE"),
)
AS_OF = _option("at", str, "Pick the period as of this time. Default: now.", metavar="TIME")
ADVICE_AT = _option("at", str, "Advise as of this time. Default: the latest snapshot.", metavar="TIME")
REPORT_AT = _option("at", str, "Judge the snapshots' age as of this time. Default: now.", metavar="TIME")
DUMP = (
    _option("from_file", list[str], "Read a dump: a file, a folder or -. Repeatable.", metavar="PATH"),
    _option("at", str, "The dump's time. Default: the file's modification time.", metavar="TIME"),
    _option("complete", bool, "State that the dump has every node and pod."),
)
HISTORY = (
    _option("interval", str, "The time between scheduled runs. Default: 5m", metavar="DURATION"),
    _option(
        "time_zone", str, "The time zone of days, which is fixed for a database. Default: UTC", metavar="ZONE"
    ),
)
FORMAT = _option("format", OutputFormat, "Default: table")


def with_settings(*extra: inspect.Parameter) -> Callable[[Command], Command]:
    """Give a command the common options and `extra`, and pass them as its first argument, `settings`.

    The command returns its exit status.
    """
    shared = (*COMMON, *extra)

    def decorate(command: Command) -> Command:
        def invoke(**arguments: Any) -> int:
            options = {option.name: arguments.pop(option.name) for option in shared}
            return command(load_settings(options), **arguments)

        _settings, *command_options = inspect.signature(command).parameters.values()
        parameters = [*command_options, *shared]
        invoke.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        invoke.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        invoke.__name__, invoke.__doc__ = command.__name__, command.__doc__
        return invoke

    return decorate

"""The `kube-census` command."""

import signal
import sys
import threading
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import typer

from report.errors import CensusError, ConfigError
from report.logs import log, log_to_stderr
from report.runtime_tuning import exit_without_teardown, tune_interpreter

_INTERRUPTED = 130

# Each command, with the module that has a function of its name.
COMMANDS = {
    **dict.fromkeys(("run", "snapshot", "report", "render"), "jobs"),
    **dict.fromkeys(("nodes", "namespaces", "spark", "pending"), "views"),
    "fit": "fit",
    "query": "admin",
    "check": "admin",
    "mail": "admin",
    "retire": "admin",
    "copy": "admin",
    "demo": "jobs",
}


def _named(arguments: Sequence[str]) -> list[str]:
    """The command, if there is one."""
    return [name for name in arguments[:1] if name in COMMANDS]


def _app(arguments: Sequence[str]) -> typer.Typer:
    """With only the command that is named, so that a run does not wait for the others' imports."""
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback(help="Who holds your Kubernetes capacity: SQL history, HTML and CSV reports.")(lambda: None)
    for name in _named(arguments) or COMMANDS:
        command = getattr(import_module(f"report.cli.{COMMANDS[name]}"), name)
        app.command(name, short_help=command.__doc__)(command)  # Whole, where the list would cut it short.
    return app


def _terminate(number: int, _frame: object) -> None:
    log.error("Told to stop (SIGTERM). The history is whole, and the next run does what is left.")
    raise SystemExit(128 + number)


def main(arguments: Sequence[str] | None = None) -> int:
    log_to_stderr()
    if arguments is None and threading.current_thread() is threading.main_thread():
        # A container's first process ignores SIGTERM unless it says otherwise. Unwinding also tidies up.
        signal.signal(signal.SIGTERM, _terminate)
        tune_interpreter()
    words = sys.argv[1:] if arguments is None else arguments
    try:
        app = _app(words)
        return int(app(args=arguments, prog_name="kube-census", standalone_mode=False) or 0)
    except CensusError as error:
        log.error("%s", error)
        return error.exit_status
    except typer.TyperException as error:
        message = getattr(error, "format_message", error.__str__)()
        stop = "" if message.endswith((".", "?", ")")) else "."
        log.error("%s%s See %s.", message, stop, " ".join(["kube-census", *_named(words), "--help"]))
        return ConfigError.exit_status
    except (typer.Abort, KeyboardInterrupt):
        return _INTERRUPTED


def script() -> NoReturn:
    exit_without_teardown(main())

"""The `kube-census` command."""

import gc
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, NoReturn

import typer

from report import __version__
from report.errors import CensusError, ConfigError
from report.logs import log, log_to_stderr
from report.runtime_tuning import tune_runtime

_INTERRUPTED = 130


def script() -> NoReturn:
    """Run the command as a process of its own."""
    # The first process of a container ignores SIGTERM unless it has a handler.
    signal.signal(signal.SIGTERM, _terminate)
    tune_runtime()
    status = main(sys.argv[1:])
    gc.freeze()  # Otherwise Python searches the heap for garbage several times as it shuts down.
    sys.exit(status)


def main(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit status. An error is logged as one line."""
    log_to_stderr()
    app = _build_app(arguments)
    try:
        return int(app(args=arguments, prog_name="kube-census", standalone_mode=False) or 0)
    except CensusError as error:
        log.error("%s", error)
        return error.exit_status
    except typer.TyperException as error:
        message = getattr(error, "format_message", error.__str__)()
        period = "" if message.endswith((".", "?", ")")) else "."
        command = [
            entry.name for entry in app.registered_commands if entry.name and entry.name in arguments[:1]
        ]
        log.error("%s%s See %s.", message, period, " ".join(["kube-census", *command, "--help"]))
        return ConfigError.exit_status
    except (typer.Abort, KeyboardInterrupt):
        return _INTERRUPTED


def _build_app(arguments: Sequence[str]) -> typer.Typer:
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback()(_global_options)
    for name, command in _load_commands(arguments).items():
        app.command(name, short_help=command.__doc__)(command)  # Typer would cut the help short in the list.
    return app


def _load_commands(arguments: Sequence[str]) -> dict[str, Callable[..., int]]:
    """Import the commands. The scheduled job skips the others, so that it reaches the API server sooner."""
    from report.cli import jobs

    scheduled = {"run": jobs.run, "snapshot": jobs.snapshot, "watch": jobs.watch}
    if arguments and arguments[0] in scheduled:
        return scheduled

    from report.cli import admin, fit, recommend, views

    return scheduled | {
        "report": jobs.report,
        "render": jobs.render,
        "nodes": views.nodes,
        "namespaces": views.namespaces,
        "spark": views.spark,
        "pending": views.pending,
        "fit": fit.fit,
        "recommend": recommend.recommend,
        "explain": admin.explain,
        "query": admin.query,
        "check": admin.check,
        "mail": admin.mail,
        "retire": admin.retire,
        "rewind": admin.rewind,
        "copy": admin.copy,
        "demo": jobs.demo,
    }


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"kube-census {__version__}")
        raise typer.Exit


def _global_options(
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Report who holds your Kubernetes capacity, as SQL history and as HTML and CSV reports."""


def _terminate(number: int, _frame: object) -> None:
    log.error("Told to stop (SIGTERM). The history is intact, and the next run does what is left.")
    raise SystemExit(128 + number)

"""Observe the public names of kube-census, as a user would.

Each function of `SECTIONS` takes the `command` fixture, works in an empty folder, and returns lists of names by
subject. To record a new release's names, run this module from the top of its checkout:

    python -m tests.contract.observe > tests/contract/released.yaml
"""

import io
import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import chdir, contextmanager, redirect_stdout
from pathlib import Path
from unittest import mock

import yaml
from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Sink

import handler
import report
from tests.contract import troubled_cluster
from tests.servers.processes import free_ports
from tests.support.builders import minutes, node, pod, stamp
from tests.support.command import Command, Result, csv_file, json_file

NEXT_DAY = 12 * 60 + 1  # Minutes from the builders' noon.
PRICES = {"currency": "USD", "prices": [{"instance_type": "small", "hourly": 1}]}


def observe_commands(command):
    """Return each command's options, their choices, and its arguments."""
    listed = command("--help").out.partition("Commands:")[2]
    commands = {}
    for name in re.findall(r"^  (\w+)", listed, re.MULTILINE):
        text = command(name, "--help").out
        arguments = re.findall(r"\w+", text.splitlines()[0].partition("[OPTIONS]")[2])
        options = re.findall(r"^  (--[\w-]+)(?: <(\w+(?:\|\w+)+)>)?", text, re.MULTILINE)
        choices = [
            f"{option}={choice}" for option, listed in options for choice in listed.split("|") if choice
        ]
        commands[name] = [*arguments, *(option for option, _ in options), *choices]
    return commands


def observe_exit_statuses(command):
    Path("broken.json").write_text("{")
    results = {
        "complete": command.run_at(0, [node()]),
        "repeated": command.run_at(0, [node()]),
        "partial": command.run_at(5, [node(), pod("unreadable", requests={"cpu": "many"})]),
        "failed": command("run", "--from-file", "broken.json"),
        "unknown option": command("run", "--no-such-option"),
        "invalid setting": command("run", "--interval", "soon"),
    }
    return {outcome: [result.status] for outcome, result in results.items()}


def observe_summaries(command):
    """Return the keys of what `report.run` and each Lambda step return, and the Lambda metrics."""
    dump = command.dump([node(), pod("web")])
    single = {"from_file": [dump], "complete": True}
    fleet = {"clusters": [{"name": "default", **single}]}
    summaries = {"report.run": report.run(**single), "report.run of a fleet": report.run(**fleet)}
    with redirect_stdout(io.StringIO()) as metrics, _smtp_settings() as smtp:
        for subject, settings, event in [
            ("Lambda run", single, {"step": "run"}),
            ("Lambda run of a fleet", fleet, {}),
            ("Lambda snapshot", fleet, {"step": "snapshot", "cluster": "default"}),
            ("Lambda report", fleet, {"step": "report"}),
            ("Lambda check", single, {"step": "check"}),
            ("Lambda mail", smtp, {"step": "mail", "to": "you@example.com", "period": "day"}),
        ]:
            with mock.patch.dict(os.environ, CENSUS_CONFIG=_write_config(settings)):
                summaries[subject] = handler.handler(event, None)
    metric_names = {name for line in metrics.getvalue().splitlines() for name in json.loads(line)}
    return {subject: _key_paths(summary) for subject, summary in summaries.items()} | {
        "Lambda metrics": sorted(metric_names),
        "entry points": [f"handler.{name}" for name in ("handler", "link") if hasattr(handler, name)]
        + [f"report.{name}" for name in report.__all__ if hasattr(report, name)],
    }


def observe_files(command):
    """Return the files of each kind of folder, the keys of its report.json, and the columns of each file."""
    _publish_troubled_cluster(command)
    command("render", "--since", "2026-03-02", "--until", "2026-03-03")
    command("render", "--period", "day", "--at", stamp(minutes(NEXT_DAY)), "--team", "unowned")
    command("report", "--at", stamp(minutes(NEXT_DAY)), "--output", "fleet")
    folders = {
        "reports/latest": "latest",
        "fleet/latest/clusters/default": "latest",
        "fleet/latest": "fleet's latest",
        "reports/day/2026-03-02": "period",
        "reports/teams/unowned/day/2026-03-02": "team",
        "reports/range/20260302T000000Z_20260303T000000Z": "period",
    }
    names = {}

    def note(subject, observed):
        """Keep only the names that the subject has in every folder."""
        names[subject] = [name for name in names.get(subject, observed) if name in observed]

    for folder, layout in folders.items():
        files = sorted(path for path in Path(folder).iterdir() if path.is_file())
        files = [path for path in files if path.name != "page_data.json"]  # It is internal.
        note(f"{layout} folder", [path.name for path in files])
        manifest = json_file(f"{folder}/report.json")
        manifest["files"] = {"NAME": manifest["files"]["index.html"]}
        note(f"{layout} report.json", _key_paths(manifest))
        for path in files:
            if path.name not in ("index.html", "report.json"):
                note(path.name, _read_columns(path))
    return names


def observe_printed_columns(command):
    """Return the columns that the commands print with `--format csv`."""
    source = ["--from-file", command.dump([node(), pod("web")])]
    results = {
        name: command(name, *source, "--format", "csv")
        for name in ("nodes", "namespaces", "spark", "pending")
    }
    results["fit"] = command("fit", "--pod", "dump.json", *source, "--format", "csv")
    command.run_at(0, [node()])
    results["recommend"] = command("recommend", "--format", "csv")
    results["check"] = command(
        "check", "--config", _write_config({"from_file": "dump.json"}), "--format", "csv"
    )
    return {name: _header(result.out) for name, result in results.items()}


def observe_views(command):
    command.run_at(0, [node()])
    views = command(
        "query", "SELECT name FROM sqlite_master WHERE type = 'view' ORDER BY name", "--format", "json"
    )
    public = [row["name"] for row in views.json if not row["name"].startswith("census_")]
    return {
        view: _header(command("query", f"SELECT * FROM {view}", "--format", "csv").out) for view in public
    }


def observe_codes(command):
    """Return the codes that a troubled cluster and a troubled fleet provoke."""
    _publish_troubled_cluster(command)
    dumps = {
        "no-pods": [node("node-x")],
        "no-nodes": [pod("web"), pod("unreadable", requests={"cpu": "many"})],
    }
    clusters = [{"name": name, "from_file": command.dump(objects, name)} for name, objects in dumps.items()]
    fleet = {"clusters": [*clusters, {"name": "lost", "from_file": "no-such-dump.json"}]}
    command("run", "--config", _write_config(fleet), "--database", "fleet.db", "--output", "fleet")
    manifests = [json_file(path) for path in Path().rglob("report.json")]

    def codes(*keys):
        return sorted({entry["code"] for manifest in manifests for key in keys for entry in manifest[key]})

    return {
        "notices": codes("warnings", "notes"),
        "findings": codes("findings"),
        "Spark problems": sorted({row["problem"] for row in csv_file("reports/latest/spark.csv")} - {""}),
        "pending causes": sorted({row["cause"] for row in csv_file("reports/latest/pending.csv")}),
    }


SECTIONS = {
    "commands": observe_commands,
    "exit statuses": observe_exit_statuses,
    "summaries": observe_summaries,
    "files": observe_files,
    "printed columns": observe_printed_columns,
    "views": observe_views,
    "codes": observe_codes,
}


def _publish_troubled_cluster(command):
    for minute in (0, NEXT_DAY):
        command.run_at(minute, troubled_cluster.objects(), "--config", _write_config(PRICES))


def _write_config(settings):
    Path("census.yaml").write_text(json.dumps(settings))
    return "census.yaml"


@contextmanager
def _smtp_settings():
    """Yield the settings for an SMTP server, in a thread of this process, that discards what it gets."""
    [port] = free_ports(1)
    server = Controller(Sink(), hostname="127.0.0.1", port=port, server_hostname="localhost")
    server.start()
    try:
        yield {
            "mail_from": "census@example.com",
            "smtp_host": "127.0.0.1",
            "smtp_port": port,
            "smtp_tls": "none",
        }
    finally:
        server.stop()


def _read_columns(path):
    return _key_paths(json_file(path)) if path.suffix == ".json" else _header(path.read_text())


def _header(text):
    return text.splitlines()[0].split(",")


def _key_paths(value):
    """Return the keys of nested dicts and lists, such as `coverage.clusters.status`."""
    if isinstance(value, list):
        return list(dict.fromkeys(path for item in value for path in _key_paths(item)))
    if not isinstance(value, dict):
        return []
    paths = []
    for key, item in value.items():
        paths += [key, *(f"{key}.{path}" for path in _key_paths(item))]
    return paths


class _Subprocess(Command):
    """The `command` fixture for use outside pytest."""

    def __call__(self, *arguments):
        environment = {"PYTHONPATH": str(Path(report.__file__).parents[1])}
        command = [sys.executable, "-m", "report", *arguments]
        process = subprocess.run(command, env=environment, capture_output=True, text=True)
        return Result(process.returncode, process.stdout, [])


def main():
    print(
        "# The public names of the last release. tests/contract/observe.py wrote this file. Never remove a name."
    )
    for section, observe in SECTIONS.items():
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            names = {section: observe(_Subprocess(None))}
        print("\n" + yaml.safe_dump(names, default_flow_style=None, sort_keys=False, width=96), end="")


if __name__ == "__main__":
    main()

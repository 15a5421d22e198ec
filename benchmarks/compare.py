"""Check that the working tree gives the same results as a base commit, and exit with 1 if it does not.

Both trees run the same commands on the same inputs. After each command, its exit status and stdout, every
published file and every public SQL view are saved, and the two sets are compared byte for byte. Only what may
change is left out: the HTML of pages, and the history id, checksums and wording in report.json.
"""

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack, nullcontext, suppress
from datetime import UTC, datetime, timedelta
from itertools import zip_longest
from pathlib import Path

import sqlalchemy

from benchmarks.fleet import Member
from benchmarks.speed.cluster import STEP
from benchmarks.speed.largest import RUNS, START
from benchmarks.speed.manifests import time_text
from benchmarks.speed.recorded import record, replaying
from tests.servers.postgres import running_postgres

ROOT = Path(__file__).resolve().parents[1]
CASES = [ROOT / "tests/cases" / name for name in ("pending.json", "pods.json", "spark.json")]
IGNORED_KEYS = {"history_id", "sha256", "bytes", "message", "title", "evidence", "action", "cause"}
# A comparison in which one of these is empty has proved too little.
MUST_HAVE_ROWS = ("pods.csv", "fits.csv", "chargeback.csv", "spark_runs.csv", "daily_real_usage.view")
MAX_DIFFERENCES_SHOWN = 10
COMMANDS_BEFORE_UPGRADE = 3  # By then the base has published periods, and has not sealed them.
SETTINGS = {
    "currency": "EUR",
    "prices": [  # The third instance type, m6i.16xlarge, is left unpriced.
        {"instance_type": "m5.16xlarge", "hourly": 3.68},
        {"instance_type": "m5.16xlarge", "hourly": 3.91, "valid_from": "2026-06-01"},
        {"instance_type": "m5d.16xlarge", "capacity_type": "spot", "hourly": 1.37},
    ],
    "spread": ["shared", "idle"],
    "shared_namespaces": ["kube-system"],
    "team_aliases": [{"alias": "team-0", "team": "storefront", "valid_from": "2026-06-01"}],
    "team_overrides": [{"namespace": "project-0001", "team": "finance"}],
    "shapes": {"executor": {"requests": {"cpu": 4, "memory": "16Gi"}}},
}


def demo_commands(folder, nodes):
    """Simulate two weeks of a Spark platform."""
    yield ["demo"]


def cluster_commands(folder, nodes):
    """Follow one generated cluster until a day, a week and a month are sealed."""
    return _scheduled_commands(folder, {"large": nodes}, is_fleet=False)


def fleet_commands(folder, nodes):
    """Follow two small generated clusters, the test cases' dumps, and a cluster that cannot be read."""
    return _scheduled_commands(folder, {"east": 12, "west": 7}, is_fleet=True)


def _scheduled_commands(folder, node_counts, *, is_fleet):
    for step in RUNS.values():
        now = START + step * STEP
        with ExitStack() as servers:
            clusters = []
            for name, node_count in node_counts.items():
                record(Member(name, node_count, step), pages := folder / f"pages-{name}-{step}")
                kubeconfig = servers.enter_context(replaying(pages))
                clusters.append({"name": name, "kubeconfig": str(kubeconfig)})
            source = {"kubeconfig": str(kubeconfig)}
            if is_fleet:
                clusters += [_write_case_dump(case, folder, now) for case in CASES]
                source = {"clusters": [*clusters, {"name": "lost", "from_file": "no-such-dump.json"}]}
            # The last step changes this cost, so that published statements are replaced.
            fixed_costs = {"fixed_costs": {"hourly": 0.7 if step == max(RUNS.values()) else 0.1}}
            (folder / "census.yaml").write_text(json.dumps(SETTINGS | source | fixed_costs))
            yield ["run", "--config", "census.yaml"]
        options = ["--config", "census.yaml", "--at", time_text(now)]
        if step >= RUNS["three periods end"]:
            yield ["report", *options]
            yield ["render", "--period", "week", *options]
    yield ["render", "--since", "2026-05-31T23:52:00Z", "--until", "2026-06-02", *options]


def _write_case_dump(case, folder, now):
    """Write a file of tests/cases as a dump taken at `now`, and return its entry for `clusters`."""
    content = json.loads(re.sub(r"\d{4}-\d\d-\d\dT", "2026-05-31T", case.read_text()))
    items = [entry["application"] for entry in content] if isinstance(content, list) else content["items"]
    (folder / case.name).write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    os.utime(folder / case.name, (now, now))
    return {"name": case.stem, "from_file": case.name, "complete": True}


# Each input is a list of scenarios: the commands, and how many of them the base runs for the working tree.
INPUTS = {
    "demo": [(demo_commands, 0)],
    "cluster": [(cluster_commands, 0)],
    "fleet": [(fleet_commands, 0)],
    "upgrade": [(cluster_commands, COMMANDS_BEFORE_UPGRADE), (fleet_commands, COMMANDS_BEFORE_UPGRADE)],
}


def run_scenario(commands, trees, folder, options, postgres):
    """Run the n-th command with the n-th tree, or else the last, and return the folder of results."""
    folder.mkdir()
    with postgres.database() if postgres else nullcontext(f"sqlite:///{folder}/census.db") as database:
        for number, command in enumerate(commands(folder, options.nodes)):
            tree = trees[min(number, len(trees) - 1)]
            # PYTHONPATH beats an editable install, and none of the caller's CENSUS_* variables is passed on.
            environment = {"PYTHONPATH": str(tree), "PYTHONPYCACHEPREFIX": str(options.work / "bytecode")}
            arguments = [sys.executable, "-m", "report", *command, "--database", database, "--output", "out"]
            process = subprocess.run(arguments, cwd=folder, env=environment, capture_output=True, text=True)
            if process.returncode not in (0, 3):
                sys.exit(
                    f"`{command[0]}` of {tree} exited with {process.returncode}:\n{process.stderr[-3000:]}"
                )
            results = folder / "results" / f"{number}-{command[0]}"
            save_files(folder / "out", results)
            save_views(database, results)
            stdout = process.stdout.replace(str(folder), "")
            (results / "stdout").write_text(f"exit status {process.returncode}\n{stdout}")
    return folder / "results"


def save_files(output, results):
    """Copy the published files, without the parts that may change."""

    def mask(pairs):
        return {key: "..." if value and key in IGNORED_KEYS else value for key, value in pairs}

    for name, path in list_files(output).items():
        content = b"" if path.suffix == ".html" or name == "index.json" else path.read_bytes()
        if path.name == "report.json":
            content = json.dumps(json.loads(content, object_pairs_hook=mask), indent=1).encode()
        target = results / re.sub(r"replaced/\w+-", "replaced/", name)  # That folder is named by the clock.
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content)


def save_views(database, results):
    """Write each public view as its column names and its sorted rows."""
    engine = sqlalchemy.create_engine(database, poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        for view in sqlalchemy.inspect(connection).get_view_names():
            if not view.startswith("census_"):
                rows = connection.exec_driver_sql(f"SELECT * FROM {view}")
                lines = [repr(tuple(rows.keys())), *sorted(repr(tuple(row)) for row in rows)]
                (results / f"{view}.view").write_text("\n".join(lines) + "\n")


def list_files(folder):
    return {str(path.relative_to(folder)): path for path in sorted(folder.rglob("*")) if path.is_file()}


def find_differences(expected_folder, actual_folder):
    """Yield a description of the first difference in each file."""
    expected, actual = list_files(expected_folder), list_files(actual_folder)
    for name in sorted(expected.keys() | actual.keys()):
        if name not in expected or name not in actual:
            yield f"{name}: only {'the base' if name in expected else 'the working tree'} has it"
            continue
        lines = zip_longest(*(files[name].read_bytes().split(b"\n") for files in (expected, actual)))
        for number, (old, new) in enumerate(lines, 1):
            if old != new:
                yield f"{name}, line {number}:\n    base: {old!r:.600}\n    tree: {new!r:.600}"
                break


def count_rows(results):
    """Describe how much was compared, and exit if it was too little."""
    files, rows = list_files(results), Counter()
    for path in files.values():
        if path.suffix in (".csv", ".view"):
            rows[path.name] += path.read_bytes().count(b"\n") - 1
    if empty := [name for name in MUST_HAVE_ROWS if not rows[name]]:
        sys.exit(f"The base gave no rows in {', '.join(empty)}, so the comparison would prove too little.")
    empty = ", ".join(name for name in sorted(rows) if not rows[name]) or "none"
    return f"{len(files):,} files and views, {rows.total():,} rows (always empty: {empty})"


def cache_folder(commands, base, options):
    """Return where the base's results are kept. The name changes with anything that they depend on."""
    sources = [Path(__file__), *sorted((base / "report").rglob("*.py"))]
    if commands is demo_commands:  # The demo ends at the last Monday, 09:00 UTC.
        variant = f"{datetime.now(UTC) - timedelta(hours=9):%G-W%V}"
    else:
        variant = options.nodes if commands is cluster_commands else "small"
        sources += [*CASES, ROOT / "benchmarks/fleet.py", *sorted(ROOT.glob("benchmarks/speed/*.py"))]
    checksum = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    database = "postgres" if options.postgres else "sqlite"
    return options.work / f"{commands.__name__.removesuffix('_commands')}-{variant}-{database}-{checksum}"


def compare(name, base, options, postgres):
    """Compare the two trees on one input, print the outcome, and return whether they are equal."""
    is_equal = True
    for commands, base_command_count in INPUTS[name]:
        expected = cache_folder(commands, base, options)
        scratch = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=options.work))
        if not expected.exists():
            results = run_scenario(commands, [base], scratch / "base", options, postgres)
            with suppress(OSError):  # Another worktree may have filled the cache meanwhile.
                results.rename(expected)
        trees = [*[base] * base_command_count, ROOT]
        actual = run_scenario(commands, trees, scratch / "tree", options, postgres)
        differences = list(find_differences(expected, actual))
        print(f"{name}: {len(differences)} differ of {count_rows(expected)}", flush=True)
        if differences:
            is_equal = False
            print(*differences[:MAX_DIFFERENCES_SHOWN], f"To see all: diff -r {expected} {actual}", sep="\n")
        else:
            shutil.rmtree(scratch)
    return is_equal


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--base", metavar="COMMIT", help="the commit to compare with")
    source.add_argument("--base-dir", type=Path, metavar="DIR", help="an existing checkout of that commit")
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=list(INPUTS), help="default: all")
    parser.add_argument("--nodes", type=int, default=500, help="size of the generated cluster (default: 500)")
    parser.add_argument("--postgres", action="store_true", help="keep the histories in PostgreSQL")
    parser.add_argument("--work", type=Path, default=Path("build/compare"), help="caches the base's results")
    options = parser.parse_args()
    options.work = options.work.resolve()
    options.work.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        base = (options.base_dir or Path(stack.enter_context(tempfile.TemporaryDirectory()))).resolve()
        if options.base:
            archive = subprocess.check_output(["git", "archive", options.base], cwd=ROOT)
            subprocess.run(["tar", "-x"], input=archive, cwd=base, check=True)
        if base == ROOT or not (base / "report/__main__.py").exists():
            parser.error(f"{base} is not another checkout of kube-census")
        postgres = stack.enter_context(running_postgres()) if options.postgres else None
        outcomes = [compare(name, base, options, postgres) for name in options.inputs]
    sys.exit(0 if all(outcomes) else 1)


if __name__ == "__main__":
    main()

"""Nothing that was released may be dropped or renamed (docs/commands.md). Additions pass."""

import json
from pathlib import Path

import pytest
import yaml

import report
from tests.contract.observe import SECTIONS
from tests.support.builders import node

RELEASED = yaml.safe_load(Path(__file__).with_name("released.yaml").read_text())
SETTINGS = yaml.safe_load(Path(__file__).with_name("settings.yaml").read_text())
# These codes need a server, a long history or a large cluster to provoke, so the source is searched for them.
CODES_IN_SOURCE = {
    "advice_kept",
    "awaiting_node",
    "bill_lacks_nodes",
    "bill_not_reached",
    "bill_refused",
    "cluster_failed",
    "crash_loops",
    "cut_off_list",
    "dry_run",
    "failing_runs",
    "fargate_size_unknown",
    "forbidden",
    "future_snapshot",
    "headroom_left_out",
    "headroom_qualified",
    "history_incomplete",
    "invoice_mismatch",
    "left_out",
    "mail_refused",
    "manager_failed",
    "mixed_currencies",
    "no_history",
    "nodes_unidentified",
    "not_installed",
    "oom_kills",
    "orphaned",
    "partial_snapshots",
    "pending_left_out",
    "pool_limit",
    "pool_near_limit",
    "price_too_general",
    "prices_unavailable",
    "proxy_manifest_unreadable",
    "queue_held",
    "runs_kept",
    "runs_pruned",
    "settings_changed",
    "silent_cluster",
    "simulated",
    "site_not_updated",
    "skipped_files",
    "sparse_snapshots",
    "statement_replaced",
    "statements_differ",
    "stopped_nodes",
    "team_not_found",
    "uneven_comparison",
    "unknown_capacity",
    "unmatched_alias",
    "unmatched_override",
    "unmatched_price",
    "unread_kind",
    "unsized_accelerators",
    "unused_volumes",
    "unusual_runs",
    "unwatched_time",
    "vanishing_runs",
    "virtual_nodes",
    "watch_backlog",
    "watch_failed",
    "watch_forbidden",
    "watch_gap",
    "webhook_refused",
    "workload_per_run",
}


@pytest.mark.parametrize("section", RELEASED)
def test_released_names_are_still_there(command, section):
    observed = SECTIONS[section](command)
    dropped = [
        f"{subject}: {name}"
        for subject, names in RELEASED[section].items()
        for name in names
        if name not in observed.get(subject, ())
    ]
    assert dropped == []


def test_codes_that_are_costly_to_provoke_are_still_in_the_source():
    source = "".join(path.read_text() for path in Path(report.__file__).parent.rglob("*.py"))
    assert {code for code in CODES_IN_SOURCE if f'"{code}"' not in source} == set()


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    (folder / "dump.json").write_text(json.dumps(node()))
    report.run(from_file=[str(folder / "dump.json")], database=str(folder / "census.db"), output=str(folder))
    return folder / "census.db"


@pytest.fixture
def complaints(command, monkeypatch, database):
    """Return a function that loads settings in one of the two ways, and returns the warnings and errors."""
    Path("prices.csv").write_text(
        "instance_type,capacity_type,hourly,valid_from\nsmall,spot,0.1,2026-03-01\n"
    )

    def load(settings, source):
        if source == "file":
            Path("census.yaml").write_text(json.dumps(settings))
            monkeypatch.setenv("CENSUS_CONFIG", "census.yaml")
        else:
            for name, value in settings.items():
                text = value if isinstance(value, str) else json.dumps(value)
                monkeypatch.setenv(f"CENSUS_{name.upper()}", text)
        result = command("query", "SELECT 1", "--database", database)  # It validates every setting.
        return result.messages("warning") + result.messages("error")

    return load


@pytest.mark.parametrize("source", ["file", "variables"])
@pytest.mark.parametrize("example", SETTINGS)
def test_released_settings_are_still_accepted(complaints, example, source):
    assert complaints(SETTINGS[example], source) == []


@pytest.mark.parametrize("source", ["file", "variables"])
@pytest.mark.parametrize(
    "settings", [{"dropped": 1}, {"rates": {"core_hour": 1, "gib_hour": 1, "dropped": 1}}]
)
def test_a_dropped_setting_would_be_noticed(complaints, settings, source):
    [complaint] = complaints({"currency": "USD"} | settings, source)
    assert "dropped" in complaint.lower()

"""The command line: its help, its version, and what it says about a beginner's mistakes."""

from importlib import metadata
from pathlib import Path

from tests.support.fleets import cluster, run_fleet, write_fleet


def test_an_invalid_option_points_to_its_commands_help(command):
    assert command("fit").error == "Missing option '--pod'. See kube-census fit --help."
    assert command("--colour").error == "No such option: --colour. See kube-census --help."


def test_the_list_of_commands_cuts_no_description_short(command):
    listed = command("--help").out.partition("Commands:")[2]
    assert "retire" in listed
    assert "..." not in listed


def test_complete_needs_a_dump_only_where_a_cluster_is_read(command):
    Path("job.yaml").write_text("complete: true")
    config = ("--config", "job.yaml")
    assert command.run_at(0, cluster("one"), *config).status == 0
    assert command("render", "--period", "day", "--at", "2026-03-03T01:00:00Z", *config).status == 0
    assert command("query", "SELECT 1", *config).status == 0
    refused = command("run", *config)
    assert refused.status == 2
    assert "add --from-file" in refused.error


def test_renaming_a_cluster_is_logged(command):
    def warnings(minute, name):
        return command.run_at(minute, cluster("one"), "--cluster", name).messages("warning")

    assert warnings(0, "prod") == warnings(5, "prod") == []
    [warning] = warnings(10, "staging")
    assert warning.startswith("Renamed the cluster prod to staging")


def test_retiring_a_cluster_that_is_still_listed_is_logged(command):
    run_fleet(command, 0, {"east": cluster("east")})
    result = command("retire", "--config", "fleet.yaml", "--cluster", "east")
    assert result.messages("warning") == [
        "Remove east from the setting `clusters` too, or the next run reads it again."
    ]


def test_check_finds_a_dump_that_is_not_there(command):
    config = write_fleet({"east": cluster("east")})
    assert command("check", "--config", config).status == 0
    Path("dump-0.json").unlink()
    result = command("check", "--config", config)
    assert result.status == 1
    assert "east: dump-0.json: there is no such file" in result.out


def test_the_version_is_that_of_the_installed_package(command):
    result = command("--version")
    assert (result.status, result.out) == (0, f"kube-census {metadata.version('kube-census')}\n")

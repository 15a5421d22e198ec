"""What an hour costs on nodes that are not plain machines. The right values are worked out by hand."""

import shutil

import pytest

from tests.support.inventories import CASES

# Each case's total, and the GPU-hours and total cost of some of its teams. A cost of None is unpriced.
ONE_DEVICE = (1, 3.046)
EXPECTED = {
    "gpu-time-sliced": (3.368, {"ml": (0.4, 1.292)}),
    "gpu-other-names-rates": (
        7 * 3.368,
        dict.fromkeys(("whole", "mig", "shared", "neuron", "tpu", "gaudi", "intel"), ONE_DEVICE)
        | {"dra": (0, None)},
    ),
    "deallocated-nodes": (0.4, {"web": (0, 0.4)}),
    "autopilot": (0.03205, {"web": (0, 0.03205), "unowned": (0, 0)}),
    "on-demand-unlabelled": (0.48, {"web": (0, 0.05)}),
    "spot-labels": (6 * 0.3, {}),
    "price-unit-column-ignored": (2 * 0.096, {}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPECTED)
def test_an_hour_costs_what_the_provider_bills(command, tmp_path, name):
    shutil.copytree(CASES / "nodes" / name, tmp_path, dirs_exist_ok=True)
    for hour in (10, 11):
        at = f"2026-03-02T{hour}:00:00Z"
        assert (
            command("snapshot", "--config", "census.yaml", "--from-file", "dump.json", "--at", at).status == 0
        )
    rows = {
        row["team"]: row
        for row in command("query", "SELECT * FROM daily_chargeback", "--format", "json").json
    }

    total, teams = EXPECTED[name]
    assert sum(row["total_cost"] or 0 for row in rows.values()) == pytest.approx(total)
    for team, (gpu_hours, cost) in teams.items():
        assert (rows[team]["gpu_hours"], rows[team]["total_cost"]) == pytest.approx((gpu_hours, cost)), team
        assert bool(rows[team]["fully_priced"]) == (cost is not None), team

"""The checksum of a price list is stored, so every release must compute the same one."""

import gzip
import json
from pathlib import Path

import pytest

from report.accounting.prices import Price, PriceList, PricingConfig
from report.history.billing_config import price_list_checksum
from report.settings import Settings
from tests.history.formats.make import FOLDER, SETTINGS_OF_0001
from tests.support.command import command

__all__ = ["command"]
PRICE_LIST = Settings(
    currency="EUR",
    prices=[
        {"instance_type": "m5.large", "hourly": 0.096},
        {"instance_type": "m5.large", "capacity_type": "spot", "hourly": 0.04, "valid_from": "2026-03-01"},
    ],
    rates={"core_hour": 0.03, "gib_hour": 0.004, "gpu_hour": 1},
    fargate_rates={"core_hour": 0.04, "gib_hour": 0.0044},
    fixed_costs=[{"hourly": 0.1}],
    spread=["idle"],
).load_price_list()
RELEASED_CHECKSUM = "09bcbf810085e78b376aefcbaa13d3355486ee503bf8a80d36fabf40e7bf93e9"
ADD_THE_FIELD = "Add this field to `price_list_checksum`, or a change to it is never stored."


def test_the_checksum_is_the_one_that_the_first_release_computed_in_any_order():
    config, prices = PRICE_LIST

    assert price_list_checksum(PRICE_LIST) == RELEASED_CHECKSUM
    assert price_list_checksum(PriceList(config, prices[::-1])) == RELEASED_CHECKSUM


@pytest.mark.parametrize("field", PricingConfig._fields)
def test_every_field_of_the_pricing_config_changes_the_checksum(field):
    config, prices = PRICE_LIST
    changed = PriceList(config._replace(**{field: "other"}), prices)

    assert price_list_checksum(changed) != price_list_checksum(PRICE_LIST), ADD_THE_FIELD


@pytest.mark.parametrize("field", Price._fields)
def test_every_field_of_a_price_changes_the_checksum(field):
    config, (first, *others) = PRICE_LIST
    changed = PriceList(config, (first._replace(**{field: "other"}), *others))

    assert price_list_checksum(changed) != price_list_checksum(PRICE_LIST), ADD_THE_FIELD


def test_rendering_a_released_database_with_its_own_settings_writes_nothing(command):
    released = gzip.decompress((FOLDER / "0001.db.gz").read_bytes())
    Path("census.db").write_bytes(released)
    Path("census.yaml").write_text(json.dumps(SETTINGS_OF_0001))

    assert command("render", "--period", "day", "--config", "census.yaml").status == 0
    # pytest would take minutes to show a difference.
    is_unchanged = Path("census.db").read_bytes() == released
    assert is_unchanged

"""How the results of several managers combine, and that a new manager is registered everywhere."""

import importlib
import pkgutil
import re
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

import report.workloads
from report.accounting.size import Size
from report.census import CensusOptions, kinds_to_read, take_census
from report.cluster.inventory import CORE_KINDS, Kind, Listing
from report.cluster.objects import ApiObject
from report.settings import Settings
from report.workloads.attribution import MANAGERS
from report.workloads.model import Attribution, Manager, PodAttribution, Workload, WorkloadOptions
from tests.support.builders import pod
from tests.support.inventories import census_of, inventory_of
from tests.workloads.objects import application, attributions, driver, executor, pod_workload, under_yunikorn

ROOT = Path(__file__).parents[2]
TOY_JOBS = Kind(name="ToyJob", plural="toyjobs", type=ApiObject, group="example.com")


def attribute_to_toy(inputs):
    """Take every pod, and declare one more core."""
    return Attribution(
        by_pod=dict.fromkeys(inputs.pods, PodAttribution(workload=Workload("Toy", "p"))),
        unlaunched={"default": Size(cpu_request_millis=1000)},
        intent_known=inputs.inventory.was_read(TOY_JOBS),
    )


TOY = Manager(name="toy", attribute=attribute_to_toy, kinds=(TOY_JOBS,), declares_intent=True)


def fail(inputs):
    raise KeyError("hunter2")


def options_with_toy(*, toy=TOY, enabled=None, failing=None):
    managers = [
        replace(manager, attribute=fail) if manager.name == failing else manager
        for manager in (*MANAGERS, toy)
    ]
    return CensusOptions(available_managers=managers, workloads=WorkloadOptions(managers=enabled))


def options_with_failing(name):
    return options_with_toy(enabled=tuple(manager.name for manager in MANAGERS), failing=name)


def census_with_toy(objects, *, unread=(), **options):
    inventory = inventory_of(objects, unread=unread)
    if TOY_JOBS.plural not in unread:
        inventory = replace(inventory, listings={**inventory.listings, TOY_JOBS: Listing([], whole=True)})
    return take_census(inventory, cluster="test", options=options_with_toy(**options))


def test_a_disabled_manager_lists_no_kind_and_attributes_nothing():
    options = CensusOptions(workloads=WorkloadOptions(managers=("yunikorn",)), metrics=False)
    census = census_of([application(), driver(), executor(1)], options=options)
    assert tuple(kind for kind in kinds_to_read(options) if not kind.optional) == CORE_KINDS
    assert {attribution.run for attribution in attributions(census).values()} == {None}
    assert pod_workload(census, "etl-1-exec-1") == ("SparkApplication", "etl")
    assert census.complete
    assert not census.attribution.intent_known


def test_the_spark_manager_lists_its_three_kinds():
    options = CensusOptions(workloads=WorkloadOptions(managers=("spark",)), metrics=False)
    assert len([kind for kind in kinds_to_read(options) if not kind.optional]) == len(CORE_KINDS) + 3


def test_a_manager_that_raises_makes_the_snapshot_partial_and_the_others_still_run():
    objects = [application(), under_yunikorn(driver(labels={"queue": "root.a"}))]
    census = census_of(objects, options=options_with_failing("spark"))
    attribution = attributions(census)["etl-driver"]
    assert attribution.workload == Workload("SparkApplication", "etl")
    assert (attribution.run, attribution.queue) == (None, "root.a")
    assert not census.complete
    assert census.attribution.degraded
    assert not census.attribution.intent_known
    (notice,) = census.attribution.notices
    assert "spark manager failed (KeyError" in notice.message
    assert "hunter2" not in notice.message


def test_every_pod_has_a_workload_even_if_the_general_manager_raises():
    census = census_of([pod("p")], options=options_with_failing("general"))
    assert pod_workload(census, "p") == ("Pod", "p")
    assert not census.complete


@pytest.mark.parametrize(("enabled", "kind"), [(None, "Toy"), (("toy",), "Toy"), ((), "Pod")])
def test_a_new_manager_is_one_more_entry_in_the_list(enabled, kind):
    assert pod_workload(census_with_toy([pod("p")], enabled=enabled), "p") == (kind, "p")
    assert (TOY_JOBS in kinds_to_read(options_with_toy(enabled=enabled))) == (kind == "Toy")


# Spark declares four cores and Toy one. Each case has the unlaunched cores, and whether Spark's CRs were read.
INTENT = {
    "both are read": ({}, 5, True),
    "Spark's CRs are unread": ({"unread": ("sparkapplications",)}, None, False),
    "Toy's CRs are unread": ({"unread": ("toyjobs",)}, None, True),
    "Spark fails": ({"failing": "spark"}, None, False),
    "Toy fails": ({"failing": "toy"}, None, True),
    "a manager without intent fails": ({"failing": "yunikorn"}, 5, True),
    "only Spark is enabled": ({"enabled": ("spark",), "unread": ("toyjobs",)}, 4, True),
    "only Toy is enabled": ({"enabled": ("toy",)}, 1, False),
    "neither is enabled": ({"enabled": ()}, None, False),
}


@pytest.mark.parametrize(("scenario", "cores", "spark_crs_read"), INTENT.values(), ids=INTENT)
def test_intent_is_known_only_if_every_manager_that_declares_it_has_read_it(scenario, cores, spark_crs_read):
    census = census_with_toy([application()], **scenario)
    unlaunched = census.unlaunched("default")
    assert (unlaunched and unlaunched.cpu_request_millis / 1000) == cores
    assert census.attribution.spark_crs_read == spark_crs_read


def test_a_manager_that_reports_intent_without_declaring_it_fails():
    census = census_with_toy([application()], toy=replace(TOY, declares_intent=False))
    assert [notice.code for notice in census.attribution.notices] == ["manager_failed"]


def test_every_manager_in_the_package_is_in_the_list():
    modules = pkgutil.walk_packages(report.workloads.__path__, "report.workloads.")
    values = (value for module in modules for value in vars(importlib.import_module(module.name)).values())
    defined = {value.name for value in values if isinstance(value, Manager)}
    assert sorted(defined) == sorted(manager.name for manager in MANAGERS)


@pytest.mark.parametrize("manager", MANAGERS, ids=lambda manager: manager.name)
def test_a_manager_is_on_by_default_can_be_chosen_by_name_and_is_documented(manager):
    assert manager in Settings().census_options.managers
    assert manager in Settings(managers=[manager.name]).census_options.managers
    assert f"`{manager.name}`" in (ROOT / "docs/managers/general.md").read_text()


@pytest.mark.parametrize("path", ["deploy/clusterrole.yaml", "chart/templates/rbac.yaml"])
def test_the_shipped_roles_may_list_the_kinds_of_every_manager(path):
    # Only the rules are parsed, because the rest of the chart's file needs Helm.
    rules = yaml.safe_load(re.search(r"^rules:\n((?: .*\n)+)", (ROOT / path).read_text(), re.MULTILINE)[1])
    listable = {
        (group, plural)
        for rule in rules
        if "list" in rule["verbs"]
        for group in rule["apiGroups"]
        for plural in rule["resources"]
    }
    assert {(kind.group, kind.plural) for manager in MANAGERS for kind in manager.kinds} <= listable


@pytest.mark.parametrize("path", ["docs/reading.md", "docs/security.md"])
def test_the_pages_on_permissions_name_the_kinds_of_every_manager(path):
    words = set(re.findall(r"\w+(?:[.-]\w+)*", (ROOT / path).read_text()))
    assert {word for manager in MANAGERS for kind in manager.kinds for word in (kind.group, kind.plural)} - {
        ""
    } <= words

from types import SimpleNamespace

import pytest

from report.census import CensusOptions
from report.workloads import attribution as registry
from report.workloads.attribution import kinds_needed
from report.workloads.model import Attribution, PodAttribution, Workload, WorkloadOptions
from tests.support.builders import pod
from tests.support.readings import census_of
from tests.workloads.objects import application, claims_of, driver, executor, under_yunikorn, workload_of


def broken(scene):
    raise KeyError("hunter2")


def test_a_disabled_manager_needs_no_kind_and_claims_nothing():
    options = WorkloadOptions(managers=("yunikorn",))
    census = census_of([application(), driver(), executor(1)], options=CensusOptions(workloads=options))
    assert kinds_needed(options) == ()
    assert len(kinds_needed(WorkloadOptions())) == 3
    assert {claim.run for claim in claims_of(census).values()} == {None}
    assert workload_of(census, "etl-1-exec-1") == ("SparkApplication", "etl")
    assert census.complete
    assert not census.attribution.intent_known


def test_a_manager_that_raises_makes_the_snapshot_partial_and_the_others_go_on(monkeypatch):
    monkeypatch.setattr(registry.spark, "examine", broken)
    census = census_of([application(), under_yunikorn(driver(labels={"queue": "root.a"}))])
    claim = claims_of(census)["etl-driver"]
    assert (claim.workload, claim.run, claim.queue) == (Workload("SparkApplication", "etl"), None, "root.a")
    assert (census.complete, census.attribution.degraded, census.attribution.intent_known) == (
        False,
        True,
        False,
    )
    (notice,) = census.attribution.notices
    assert "spark manager failed (KeyError" in notice.message
    assert "hunter2" not in notice.message


def test_every_pod_has_a_claim_even_if_general_raises(monkeypatch):
    monkeypatch.setattr(registry.general, "examine", broken)
    census = census_of([pod("p")])
    assert workload_of(census, "p") == ("Pod", "p")
    assert not census.complete


@pytest.mark.parametrize(("enabled", "kind"), [(None, "Ray"), (("ray",), "Ray"), ((), "Pod")])
def test_a_new_manager_is_one_entry_in_the_registry(monkeypatch, enabled, kind):
    def examine(scene):
        return Attribution(
            by_pod={found: PodAttribution(workload=Workload("Ray", "p")) for found in scene.pods}
        )

    ray = SimpleNamespace(NAME="ray", KINDS=(), examine=examine)
    monkeypatch.setattr(registry, "MANAGERS", (*registry.MANAGERS, ray))
    census = census_of([pod("p")], options=CensusOptions(workloads=WorkloadOptions(managers=enabled)))
    assert workload_of(census, "p") == (kind, "p")

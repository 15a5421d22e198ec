"""Which autoscalers act on a container, and what happens where the job may not list them."""

import pytest
import yaml

from report.advice.autoscalers import Autoscalers
from report.advice.evidence import Autoscaling, WorkloadRole
from report.advice.sampling import sample_containers
from tests.support.advice import deployment_pod
from tests.support.builders import node
from tests.support.command import json_file
from tests.support.inventories import census_of

TARGET = "{kind: Deployment, name: web}"
HPA = f"apiVersion: autoscaling/v2\nkind: HorizontalPodAutoscaler\nspec:\n  scaleTargetRef: {TARGET}\n  "
VPA = f"apiVersion: autoscaling.k8s.io/v1\nkind: VerticalPodAutoscaler\nspec:\n  targetRef: {TARGET}\n  "
ON_MEMORY = "metrics: [{containerResource: {name: memory, container: %s, target: {averageUtilization: 70}}}]"
POLICY = "resourcePolicy: {containerPolicies: [%s]}"
BOTH = Autoscaling.VPA_CPU | Autoscaling.VPA_MEMORY


def acting_on(*objects, **options):
    [samples] = sample_containers(census_of([node(), deployment_pod("web", **options), *objects]))
    return samples.autoscaling


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        (HPA.replace("v2", "v1") + "targetCPUUtilizationPercentage: 50", Autoscaling.HPA_CPU),
        (HPA + ON_MEMORY % "app", Autoscaling.HPA_MEMORY),
        (HPA + ON_MEMORY % "proxy", Autoscaling.NONE),
        (HPA + "metrics: [{type: External, external: {}}]", Autoscaling.NONE),
        (HPA + "maxReplicas: 3\nmetadata: {namespace: elsewhere}", Autoscaling.NONE),
        (VPA, BOTH),
        (VPA + "updatePolicy: {updateMode: Off}", Autoscaling.NONE),
        (VPA + POLICY % "{containerName: '*', controlledResources: [memory]}", Autoscaling.VPA_MEMORY),
        (VPA + POLICY % "{containerName: '*'}, {containerName: app, mode: 'Off'}", Autoscaling.NONE),
    ],
)
def test_an_autoscaler_acts_only_on_what_it_names(manifest, expected):
    assert acting_on(yaml.safe_load(manifest)) == expected


def test_an_hpa_is_found_for_a_workload_that_a_label_names():
    census = census_of([node(), deployment_pod("web"), yaml.safe_load(HPA)])
    workload, pods = WorkloadRole("default", "Labelled", "shop"), [pod.pod for pod in census.pods]
    assert Autoscalers(census.inventory).acting_on(workload, "app", pods) == Autoscaling.HPA_CPU


def test_a_vpa_that_is_not_listed_is_known_by_its_annotation():
    assert acting_on(annotations={"vpaUpdates": "Pod resources updated by web"}) == BOTH


def test_a_role_without_autoscalers_gives_a_note_and_a_complete_run(command, apiserver):
    apiserver.create(node())
    rule = {
        "apiGroups": [""],
        "resources": ["namespaces", "nodes", "pods", "resourcequotas"],
        "verbs": ["list"],
    }
    assert command("run", "--kubeconfig", apiserver.service_account_kubeconfig([rule])).status == 0
    notes = [note["message"] for note in json_file("reports/latest/report.json")["notes"]]
    assert any("Grant the verb list on horizontalpodautoscalers.autoscaling" in note for note in notes)

import msgspec
import pytest

from report.workloads.spark.declared import read_declaration
from report.workloads.spark.objects import ScheduledSparkApplication, SparkApplication, SparkConnect
from tests.support.builders import container
from tests.support.inventories import case

MIB = 2**20


def declared(*, version="v1beta2", metadata=None, **spec):
    manifest = {
        "apiVersion": f"sparkoperator.k8s.io/{version}",
        "metadata": {"name": "etl", **(metadata or {})},
        "spec": {"sparkVersion": "3.5.10", "mainApplicationFile": "local:///etl.jar", **spec},
    }
    return read_declaration(msgspec.convert(manifest, SparkApplication))


def figures(pod):
    return {
        "cpu_request_millis": pod.size.cpu_request_millis,
        "cpu_limit_millis": pod.size.cpu_limit_millis or None,
        "memory_request_bytes": pod.size.memory_request_bytes,
        "memory_limit_bytes": pod.size.memory_limit_bytes,
        "gpu": pod.size.gpu_request,
    }


@pytest.mark.parametrize("recorded", case("spark.json"), ids=lambda recorded: recorded["name"])
def test_sizes_are_those_of_the_pods_that_spark_made(recorded):
    application = recorded["application"]
    schedule = {**application, "spec": {"template": application["spec"]}}
    for declaration in (
        read_declaration(msgspec.convert(application, SparkApplication)),
        read_declaration(msgspec.convert(schedule, ScheduledSparkApplication)),
    ):
        assert (declaration.spec_error, declaration.fatal_setting) == (None, None)
        assert figures(declaration.driver) == recorded["driver"]
        assert figures(declaration.executor) == recorded["executor"]
        assert declaration.counts.initial == recorded["executors"]


OFF_HEAP = {"spark.memory.offHeap.enabled": "TRUE"}
PYSPARK = {"spark.executor.pyspark.memory": "1g"}
MEMORY_RULES = {
    "an R file gets 0.4 but no PySpark memory": ({"mainApplicationFile": "a.R", "sparkConf": PYSPARK}, 11468),
    "a lower-case r is an R file": ({"mainApplicationFile": "a.r"}, 11468),
    "an upper-case PY is no Python file": ({"mainApplicationFile": "a.PY"}, 9011),
    "a zip is no Python file": ({"mainApplicationFile": "a.zip", "type": "Python"}, 9011),
    "client mode is never Python": (
        {"mode": "client", "mainApplicationFile": "a.py", "sparkConf": PYSPARK},
        9011,
    ),
    "the factor in sparkConf beats the field": (
        {"memoryOverheadFactor": "0.5", "sparkConf": {"spark.kubernetes.memoryOverheadFactor": "0.25"}},
        10240,
    ),
    "the driver's factor does not reach executors": (
        {"sparkConf": {"spark.driver.memoryOverheadFactor": "0.5"}},
        9011,
    ),
    "bare off-heap is bytes": ({"sparkConf": OFF_HEAP | {"spark.memory.offHeap.size": "3145729"}}, 9014),
    "a bare overhead is MiB": ({"sparkConf": {"spark.executor.memoryOverhead": "512"}}, 8704),
    "each term is cut to whole MiB": (
        {
            "sparkConf": OFF_HEAP
            | {"spark.memory.offHeap.size": "1536k", "spark.executor.memoryOverhead": "1536k"}
        },
        8194,
    ),
    "unquoted values count as quoted ones": (
        {
            "memoryOverheadFactor": 0.25,
            "sparkConf": {"spark.memory.offHeap.enabled": True, "spark.memory.offHeap.size": 2 * MIB},
        },
        10242,
    ),
}


@pytest.mark.parametrize(("spec", "mebibytes"), MEMORY_RULES.values(), ids=MEMORY_RULES)
def test_an_8g_executor_requests_the_memory_that_spark_computes(spec, mebibytes):
    assert declared(executor={"memory": "8g"}, **spec).executor.size.memory_request_bytes == mebibytes * MIB


INVALID_SPECS = {
    "a fractional heap": ({"executor": {"memory": "1.5g"}}, "executor", "spark.executor.memory (1.5g)"),
    "a space before the unit": ({"driver": {"memory": "2 g"}}, "driver", "spark.driver.memory (2 g)"),
    "Gi on Spark 3": ({"executor": {"memory": "2Gi"}}, "executor", "JVM unit"),
    "fractional cores": ({"sparkConf": {"spark.executor.cores": "1.5"}}, "executor", "whole number"),
    "a CPU limit below the request": ({"driver": {"cores": 2, "coreLimit": "1"}}, "driver", "at least"),
    "a bare memory limit, which is bytes": ({"driver": {"memoryLimit": "4096"}}, "driver", "at least"),
    "a CPU request that is no quantity": ({"driver": {"coreRequest": "lots"}}, "driver", "quantity"),
    "a driver factor of 0": ({"sparkConf": {"spark.driver.memoryOverheadFactor": "0"}}, "driver", "positive"),
    "a junk factor": ({"memoryOverheadFactor": "junk"}, "executor", "positive"),
    "an endless factor": ({"memoryOverheadFactor": "1e999"}, "executor", "positive"),
    "a heap beyond 64 bits": ({"driver": {"memory": "9999999999999999999p"}}, "driver", "2 PiB"),
    "a GPU without a vendor": (
        {"sparkConf": {"spark.executor.resource.gpu.amount": 1}},
        "executor",
        "vendor",
    ),
    "no executors": ({"sparkConf": {"spark.executor.instances": "0"}}, "counts", "1 or more"),
    "a junk switch": ({"sparkConf": {"spark.dynamicAllocation.enabled": "yes"}}, "counts", "true or false"),
}


@pytest.mark.parametrize(("spec", "part", "phrase"), INVALID_SPECS.values(), ids=INVALID_SPECS)
def test_an_invalid_part_is_unknown_and_the_reason_is_given(spec, part, phrase):
    declaration = declared(**spec)
    assert getattr(declaration, part) is None
    assert phrase in declaration.spec_error


FATAL_SETTINGS = {
    "a bare driver heap": ({"driver": {"memory": "2048"}}, "JVM cannot start"),
    "a driver heap in gb": ({"driver": {"memory": "2gb"}}, "JVM cannot start"),
    "a bare executor heap": ({"executor": {"memory": 2048}}, "must have a unit"),
    "a tiny executor heap": ({"executor": {"memory": "400m"}}, "450m or more"),
    "a start above the maximum": (
        {"executor": {"instances": 5}, "dynamicAllocation": {"enabled": True, "maxExecutors": 3}},
        "maxExecutors (3)",
    ),
}


@pytest.mark.parametrize(("spec", "phrase"), FATAL_SETTINGS.values(), ids=FATAL_SETTINGS)
def test_a_driver_that_will_stop_still_has_its_size(spec, phrase):
    declaration = declared(**spec)
    assert declaration.spec_error is None
    assert phrase in declaration.fatal_setting
    assert declaration.driver.size.memory_request_bytes in (1408 * MIB, 2432 * MIB)


def test_a_cpu_request_in_conf_beats_the_cores_field():
    declaration = declared(driver={"cores": 4}, sparkConf={"spark.kubernetes.driver.request.cores": "250m"})
    assert declaration.driver.size.cpu_request_millis == 250


def test_client_mode_has_no_driver_pod():
    declaration = declared(mode="client", driver={"memory": "junk"})
    assert (declaration.has_driver_pod, declaration.driver, declaration.spec_error) == (False, None, None)


def test_v1beta1_keeps_the_drivers_fraction_cuts_the_executors_and_knows_no_later_field():
    declaration = declared(
        version="v1beta1",
        driver={"cores": 0.1, "coreRequest": "3", "memoryLimit": "9g"},
        executor={"cores": 1.5},
        dynamicAllocation={"enabled": True, "minExecutors": 7},
    )
    assert (declaration.driver.size.cpu_request_millis, declaration.executor.size.cpu_request_millis) == (
        100,
        1000,
    )
    assert declaration.driver.size.memory_limit_bytes == 1408 * MIB
    assert (declaration.counts.initial, declaration.counts.dynamic) == (2, False)


@pytest.mark.parametrize("gpu", [{"name": "", "quantity": 1}, {"name": "nvidia.com/gpu", "quantity": 0}])
def test_a_gpu_field_without_name_or_amount_is_ignored(gpu):
    assert declared(executor={"gpu": gpu}).executor.size.extended_requests == ()


def test_without_its_name_the_first_template_container_is_sparks_and_moves_last():
    containers = [container("main", requests={"cpu": "9"}), container("logs", requests={"cpu": "100m"})]
    executor = declared(executor={"template": {"spec": {"containers": containers}}}).executor
    assert [member.name for member in executor.spec.containers] == ["logs", "main"]
    assert executor.size.cpu_request_millis == 1100


def test_placement_comes_from_template_conf_and_fields():
    template = {
        "metadata": {"labels": {"from": "template", "tier": "a"}},
        "spec": {
            "nodeSelector": {"disk": "ssd", "pool": "template"},
            "tolerations": [{"key": "template"}],
            "topologySpreadConstraints": [{"topologyKey": "zone"}],
        },
    }
    declaration = declared(
        metadata={"labels": {"team": "data", "kueue.x-k8s.io/queue-name": "q"}},
        nodeSelector={"arch": "arm64"},
        batchScheduler="yunikorn",
        volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "c"}}, {"name": "unused"}],
        sparkConf={
            "spark.kubernetes.node.selector.arch": "amd64",
            "spark.kubernetes.executor.node.selector.spot": True,
            "spark.kubernetes.executor.label.tier": "b",
            "spark.kubernetes.executor.volumes.persistentVolumeClaim.spill.options.claimName": "OnDemand",
        },
        executor={
            "template": template,
            "labels": {"version": 3.5},
            "nodeSelector": {"pool": "spark"},
            "tolerations": [{"key": "field"}],
            "affinity": {"podAntiAffinity": {}},
            "priorityClassName": "batch",
            "hostNetwork": True,
            "volumeMounts": [{"name": "data"}],
        },
    )
    spec = declaration.executor.spec
    assert spec.node_selector == {"disk": "ssd", "pool": "spark", "arch": "arm64", "spot": "true"}
    assert declaration.driver.spec.node_selector == {"arch": "arm64"}
    assert [toleration.key for toleration in spec.tolerations] == ["template", "field"]
    assert spec.affinity.pod_anti_affinity is not None
    assert spec.topology_spread_constraints[0].topology_key == "zone"
    assert (spec.priority_class_name, spec.scheduler_name) == ("batch", "yunikorn")
    assert [volume.name for volume in spec.volumes if volume.persistent_volume_claim] == ["data", "spill"]
    assert [port.host_port for port in spec.containers[0].ports] == [7079]
    assert declaration.executor.labels == {
        "from": "template",
        "tier": "b",
        "team": "data",
        "version": "3.5",
        "spark-role": "executor",
        "sparkoperator.k8s.io/app-name": "etl",
        "sparkoperator.k8s.io/launched-by-spark-operator": "true",
    }


def test_a_template_file_is_flagged_as_unread():
    declaration = declared(sparkConf={"spark.kubernetes.executor.podTemplateFile": "s3a://b/t.yaml"})
    assert (declaration.driver.has_template_file, declaration.executor.has_template_file) == (False, True)


def test_a_connect_server_requests_only_its_template_and_its_executors_follow_client_mode():
    template = {"spec": {"containers": [container(requests={"cpu": "500m"})]}}
    spec = {"server": {"cores": 4, "memory": "8g", "template": template}, "executor": {"memory": "8g"}}
    declaration = read_declaration(msgspec.convert({"spec": spec}, SparkConnect))
    assert (declaration.driver.size.cpu_request_millis, declaration.driver.size.memory_request_bytes) == (
        500,
        0,
    )
    assert (declaration.executor.size.memory_request_bytes, declaration.counts.initial) == (9011 * MIB, 2)


def test_secrets_are_dropped_while_decoding_and_never_quoted():
    spec = {
        "mainApplicationFile": "https://host/hunter2/main.py",
        "arguments": ["hunter2"],
        "sparkConf": {"spark.hadoop.fs.s3a.secret.key": "hunter2", "spark.odd": {"nested": "hunter2"}},
        "driver": {"env": [{"name": "KEY", "value": "hunter2"}]},
    }
    assert "hunter2" not in repr(msgspec.convert({"spec": spec}, SparkApplication))
    assert "hunter2" not in declared(sparkConf={"spark.executor.memory": "hunter2"}).spec_error


@pytest.mark.parametrize(("enabled", "initial"), [(True, 3), ("True", 3), ("yes", 3), ("False", 2)])
def test_the_dynamic_switch_is_read_in_any_of_yamls_spellings(enabled, initial):
    assert declared(dynamicAllocation={"enabled": enabled, "minExecutors": 3}).counts.initial == initial

"""Build the configuration that the operator passes to spark-submit, and size Spark's container from it.

The first part follows internal/controller/sparkapplication/submission.go in kubeflow/spark-operator. The second
follows BasicDriverFeatureStep, BasicExecutorFeatureStep and ResourceProfile in apache/spark.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from report.accounting.quantity import MIB
from report.workloads.spark.objects import ApplicationSpec, RoleSpec, Scalar, format_scalar, format_scalars

SparkRole = Literal["driver", "executor"]

INT_MAX = 2**31 - 1
DEFAULT_HEAP_MIB = 1024
MIN_OVERHEAD_MIB = 384
RESERVED_HEAP_BYTES = 300 * MIB
DEFAULT_EXECUTORS = 2

_UNIT_SHIFTS = {"b": 0, "k": 10, "m": 20, "g": 30, "t": 40, "p": 50}
_JVM_SIZE = re.compile(r"(?P<count>[0-9]{1,19})(?:(?P<unit>[kmgtp])(?P<iec>i)?b?|(?P<bytes>b))?")
_INTEGER = re.compile(r"[+-]?[0-9]{1,10}")
_DECIMAL = re.compile(r"[0-9]{0,9}\.[0-9]+")
_DOUBLE = re.compile(r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)[dDfF]?")
_VERSION = re.compile(r"v?([0-9]{1,3})(?:\.([0-9]{1,3}))?")
_LOOKS_LIKE_AMOUNT = re.compile(r"[0-9.,+-]{1,12} ?[A-Za-z]{0,3}")


class InvalidSpecError(ValueError):
    """Spark or Kubernetes would refuse to create the pod. The message is published in spark.csv."""


@dataclass(frozen=True, kw_only=True)
class SparkConf:
    """Spark's settings. The readers return None for an unset key, and raise for a value that Spark refuses."""

    values: Mapping[str, str]
    version: tuple[int, int]  # (0, 0) if unknown.
    language: Literal["jvm", "python", "r"]  # Always `jvm` in client mode, which cannot tell them apart.
    fractional_driver_cores: bool

    def text(self, key: str) -> str | None:
        value = self.values.get(key)
        return None if value is None else value.strip()

    def with_prefix(self, prefix: str) -> dict[str, str]:
        """Return the settings whose keys have this prefix, with the prefix removed."""
        return {key.removeprefix(prefix): self.values[key] for key in self.values if key.startswith(prefix)}

    def flag(self, key: str) -> bool:
        value = self.values.get(key, "false").strip().lower()
        if value not in ("true", "false"):
            raise invalid_setting(key, value, expected="true or false")
        return value == "true"

    def integer(self, key: str, *, minimum: int) -> int | None:
        if (value := self.text(key)) is None:
            return None
        if not _INTEGER.fullmatch(value) or not minimum <= int(value) <= INT_MAX:
            raise invalid_setting(key, value, expected=f"a whole number, {minimum} or more")
        return int(value)

    def factor(self, key: str, *, may_be_zero: bool) -> float | None:
        if (value := self.text(key)) is None:
            return None
        match = _DOUBLE.fullmatch(value)
        number = float(match[1]) if match else math.nan
        if not math.isfinite(number) or number < 0 or (number == 0 and not may_be_zero):
            raise invalid_setting(key, value, expected="a positive number such as 0.1")
        return number

    def mebibytes(self, key: str, *, bare_unit: str = "m") -> int | None:
        """Read a JVM size, rounded down to MiB. Units are powers of 1024, and `Gi` needs Spark 4.2."""
        if (value := self.text(key)) is None:
            return None
        match = _JVM_SIZE.fullmatch(value.lower())
        if match is None or (match["iec"] and self.version < (4, 2)):
            raise invalid_setting(key, value, expected="a whole number with a JVM unit, such as 1536m or 2g")
        amount = int(match["count"]) << _UNIT_SHIFTS[match["unit"] or match["bytes"] or bare_unit]
        if amount // MIB > INT_MAX:
            raise invalid_setting(key, value, expected="below 2 PiB")
        return amount // MIB


class SparkMemory(Struct, frozen=True, kw_only=True, gc=False):
    """The parts of the Spark container's memory request."""

    heap_mib: int
    overhead_mib: int
    off_heap_mib: int = 0
    pyspark_mib: int = 0

    @property
    def total_mib(self) -> int:
        return self.heap_mib + self.overhead_mib + self.off_heap_mib + self.pyspark_mib


class ExecutorCounts(Struct, frozen=True, kw_only=True, gc=False):
    """How many executors an application wants. The counts are equal unless allocation is dynamic."""

    initial: int
    minimum: int
    maximum: int | None  # None means unlimited.
    dynamic: bool


def invalid_setting(setting: str, value: str, *, expected: str) -> InvalidSpecError:
    """Build the error for a setting. It quotes only amounts, because any other value could be a secret."""
    quoted = f" ({value})" if _LOOKS_LIKE_AMOUNT.fullmatch(value) else ""
    return InvalidSpecError(f"{setting}{quoted} must be {expected}")


def build_conf(spec: ApplicationSpec, *, v1beta1: bool, spark_version: str = "") -> SparkConf:
    """Merge the CR's fields with its `sparkConf`. Fields win, except for `memoryOverheadFactor`."""
    driver, executor = spec.driver or RoleSpec(), spec.executor or RoleSpec()
    fields: dict[str, Scalar] = {"spark.executor.instances": _int_if_integral(executor.instances)}
    fields |= _role_settings("driver", driver, v1beta1=v1beta1)
    fields |= _role_settings("executor", executor, v1beta1=v1beta1)
    dynamic = spec.dynamic_allocation
    if dynamic and format_scalar(dynamic.enabled).lower() in ("true", "yes", "on"):
        fields |= {
            "spark.dynamicAllocation.enabled": True,
            "spark.dynamicAllocation.minExecutors": _int_if_integral(dynamic.min_executors),
            "spark.dynamicAllocation.initialExecutors": _int_if_integral(dynamic.initial_executors),
            "spark.dynamicAllocation.maxExecutors": _int_if_integral(dynamic.max_executors),
        }
    for key, value in (spec.node_selector or {}).items():
        fields[f"spark.kubernetes.node.selector.{key}"] = value
    factor = format_scalars({"spark.kubernetes.memoryOverheadFactor": spec.memory_overhead_factor})

    main_file = spec.main_application_file if runs_driver_pod(spec) else ""
    version = _VERSION.match(spark_version or format_scalar(spec.spark_version))
    return SparkConf(
        values=factor | (spec.spark_conf or {}) | format_scalars(fields),
        version=(int(version[1]), int(version[2] or 0)) if version else (0, 0),
        language="python" if main_file == ".py" else "r" if main_file else "jvm",
        fractional_driver_cores=v1beta1,
    )


def runs_driver_pod(spec: ApplicationSpec) -> bool:
    """Return whether spark-submit creates a driver pod, which it does not in client mode."""
    return spec.mode not in ("client", "in-cluster-client")


def container_memory(role: SparkRole, conf: SparkConf) -> SparkMemory:
    """Return the memory that Spark requests for a driver's or an executor's container."""
    if (heap := conf.mebibytes(f"spark.{role}.memory")) is None:
        heap = DEFAULT_HEAP_MIB
    overhead = _memory_overhead(role, conf, heap)
    if role == "driver":
        return SparkMemory(heap_mib=heap, overhead_mib=overhead)
    off_heap = pyspark = 0
    if conf.flag("spark.memory.offHeap.enabled"):
        off_heap = conf.mebibytes("spark.memory.offHeap.size", bare_unit="b") or 0
    if conf.language == "python":
        pyspark = conf.mebibytes("spark.executor.pyspark.memory") or 0
    return SparkMemory(heap_mib=heap, overhead_mib=overhead, off_heap_mib=off_heap, pyspark_mib=pyspark)


def cpu_request(role: SparkRole, conf: SparkConf) -> str:
    """Return the container's CPU request as a Kubernetes quantity, which is not validated yet."""
    key = f"spark.{role}.cores"
    if role == "driver" and conf.fractional_driver_cores:
        cores = conf.text(key) or "1"
    else:
        cores = str(conf.integer(key, minimum=1) or 1)
    request = conf.text(f"spark.kubernetes.{role}.request.cores")
    return cores if request is None else request


def device_requests(role: SparkRole, conf: SparkConf) -> dict[str, int]:
    """Return the requests for GPUs and other devices, by Kubernetes resource name."""
    prefix, devices = f"spark.{role}.resource.", {}
    for device in sorted({key.partition(".")[0] for key in conf.with_prefix(prefix)}):
        if amount := conf.integer(f"{prefix}{device}.amount", minimum=0):
            if not (vendor := conf.text(f"{prefix}{device}.vendor")):
                raise InvalidSpecError(f"{prefix}{device}.vendor must be set, for example to nvidia.com")
            devices[f"{vendor}/{device}"] = amount
    return devices


def executor_counts(conf: SparkConf) -> ExecutorCounts:
    """Return how many executors the application starts with, and how far it may scale."""
    if not conf.flag("spark.dynamicAllocation.enabled"):
        count = conf.integer("spark.executor.instances", minimum=1) or DEFAULT_EXECUTORS
        return ExecutorCounts(initial=count, minimum=count, maximum=count, dynamic=False)
    minimum = conf.integer("spark.dynamicAllocation.minExecutors", minimum=0) or 0
    initial = conf.integer("spark.dynamicAllocation.initialExecutors", minimum=0) or 0
    instances = conf.integer("spark.executor.instances", minimum=0) or 0
    return ExecutorCounts(
        initial=max(minimum, initial, instances),
        minimum=minimum,
        maximum=conf.integer("spark.dynamicAllocation.maxExecutors", minimum=0),
        dynamic=True,
    )


def find_fatal_setting(
    conf: SparkConf, executor: SparkMemory | None, counts: ExecutorCounts | None, *, has_driver_pod: bool
) -> str | None:
    """Return why the driver will stop at once although its pod is valid, or None if it will not."""
    if has_driver_pod and not re.fullmatch(r"[0-9]+[kmgtKMGT]", conf.text("spark.driver.memory") or "1g"):
        return "spark.driver.memory must end in k, m, g or t, or the driver's JVM cannot start"
    if (conf.text("spark.executor.memory") or "").isdigit():
        return "spark.executor.memory must have a unit, such as m or g"
    # UnifiedMemoryManager wants a heap of one and a half times what it reserves.
    default_reserved = 0 if "spark.testing" in conf.values else RESERVED_HEAP_BYTES
    reserved = conf.text("spark.testing.reservedMemory") or str(default_reserved)
    if not re.fullmatch(r"[+-]?[0-9]{1,18}", reserved):
        return "spark.testing.reservedMemory must be a whole number of bytes, without a unit"
    if executor and executor.heap_mib < (minimum := math.ceil(int(reserved) * 1.5 / MIB)):
        return f"spark.executor.memory must be {minimum}m or more"
    if counts and counts.maximum is not None and counts.initial > counts.maximum:
        return f"maxExecutors ({counts.maximum}) must be at least the {counts.initial} that it starts with"
    return None


def _role_settings(role: SparkRole, fields: RoleSpec, *, v1beta1: bool) -> dict[str, Scalar]:
    cores = _int_if_integral(fields.cores)
    if v1beta1 and _DECIMAL.fullmatch(text := format_scalar(cores)):
        cores = f"{float(text):f}" if role == "driver" else int(float(text))
    return {
        f"spark.{role}.cores": cores,
        f"spark.kubernetes.{role}.request.cores": fields.core_request,
        f"spark.kubernetes.{role}.limit.cores": fields.core_limit,
        f"spark.{role}.memory": fields.memory,
        f"spark.{role}.memoryOverhead": fields.memory_overhead,
    }


def _int_if_integral(number: Scalar) -> Scalar:
    return int(number) if isinstance(number, float) and number.is_integer() else number


def _memory_overhead(role: SparkRole, conf: SparkConf, heap: int) -> int:
    shared = conf.factor("spark.kubernetes.memoryOverheadFactor", may_be_zero=True)
    factor = conf.factor(f"spark.{role}.memoryOverheadFactor", may_be_zero=False) or shared
    if (explicit := conf.mebibytes(f"spark.{role}.memoryOverhead")) is not None:
        return explicit
    if factor is None:
        factor = 0.1 if conf.language == "jvm" else 0.4
    floor = conf.mebibytes(f"spark.{role}.minMemoryOverhead") if conf.version >= (4, 0) else None
    # This uses binary floating point on purpose: for Spark too, 0.57 x 5000 is 2849.
    return max(int(min(factor * heap, INT_MAX)), MIN_OVERHEAD_MIB if floor is None else floor)

"""The settings that the operator hands to spark-submit, read as Spark reads them.

The operator's side is internal/controller/sparkapplication/submission.go in kubeflow/spark-operator.

What Spark asks for its own container, and how many executors it starts.

After BasicDriverFeatureStep, BasicExecutorFeatureStep and ResourceProfile in apache/spark.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from report.workloads.spark.objects import ApplicationSpec, RoleSpec, Scalar, text_of, texts_of

Role = Literal["driver", "executor"]

MIB = 2**20
INT_MAX = 2**31 - 1
_SHIFTS = {"b": 0, "k": 10, "m": 20, "g": 30, "t": 40, "p": 50}
_BYTES = re.compile(r"(?P<count>[0-9]{1,19})(?:(?P<unit>[kmgtp])(?P<iec>i)?b?|(?P<bytes>b))?")
_INTEGER = re.compile(r"[+-]?[0-9]{1,10}")
_DECIMAL = re.compile(r"[0-9]{0,9}\.[0-9]+")
_DOUBLE = re.compile(r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)[dDfF]?")
_LOOKS_LIKE_AMOUNT = re.compile(r"[0-9.,+-]{1,12} ?[A-Za-z]{0,3}")


class RefusedError(ValueError):
    """Spark or Kubernetes would make no pod of this. The message names the setting and the mend."""

    @classmethod
    def of(cls, setting: str, value: str, *, wanted: str) -> "RefusedError":
        # Anything else could be a secret pasted in the wrong place.
        shown = f" ({value})" if _LOOKS_LIKE_AMOUNT.fullmatch(value) else ""
        return cls(f"{setting}{shown} must be {wanted}")


@dataclass(frozen=True, kw_only=True)
class SparkConf:
    """Each reader raises RefusedError for a value that Spark would not take."""

    values: Mapping[str, str]
    version: tuple[int, int]  # (0, 0) if unknown.
    language: Literal["jvm", "python", "r"]  # Always `jvm` in client mode, where nothing marks the others.
    fractional_driver_cores: bool

    def text(self, key: str) -> str | None:
        value = self.values.get(key)
        return None if value is None else value.strip()

    def under(self, prefix: str) -> dict[str, str]:
        return {key[len(prefix) :]: value for key, value in self.values.items() if key.startswith(prefix)}

    def flag(self, key: str) -> bool:
        value = self.values.get(key, "false").strip().lower()
        if value not in ("true", "false"):
            raise RefusedError.of(key, value, wanted="true or false")
        return value == "true"

    def integer(self, key: str, *, least: int) -> int | None:
        if (value := self.text(key)) is None:
            return None
        if not _INTEGER.fullmatch(value) or not least <= int(value) <= INT_MAX:
            raise RefusedError.of(key, value, wanted=f"a whole number, {least} or more")
        return int(value)

    def factor(self, key: str, *, may_be_zero: bool) -> float | None:
        if (value := self.text(key)) is None:
            return None
        parts = _DOUBLE.fullmatch(value)
        number = float(parts[1]) if parts else math.nan
        if not math.isfinite(number) or number < 0 or (number == 0 and not may_be_zero):
            raise RefusedError.of(key, value, wanted="a positive number such as 0.1")
        return number

    def mebibytes(self, key: str, *, bare_unit: str = "m") -> int | None:
        """Cut down to whole MiB. Every unit is a power of 1024; `Gi` is known from Spark 4.2."""
        if (value := self.text(key)) is None:
            return None
        parts = _BYTES.fullmatch(value.lower())
        if parts is None or (parts["iec"] and self.version < (4, 2)):
            raise RefusedError.of(key, value, wanted="a whole number with a JVM unit, such as 1536m or 2g")
        amount = int(parts["count"]) << _SHIFTS[parts["unit"] or parts["bytes"] or bare_unit]
        if amount // MIB > INT_MAX:
            raise RefusedError.of(key, value, wanted="below 2 PiB")
        return amount // MIB


def submitted_conf(spec: ApplicationSpec, *, v1beta1: bool, spark_version: str = "") -> SparkConf:
    """A field beats the `sparkConf` key that it maps to, except for `memoryOverheadFactor`."""
    fields: dict[str, Scalar] = {"spark.executor.instances": _whole((spec.executor or RoleSpec()).instances)}
    fields |= _role_fields("driver", spec.driver or RoleSpec(), v1beta1=v1beta1)
    fields |= _role_fields("executor", spec.executor or RoleSpec(), v1beta1=v1beta1)
    dynamic = spec.dynamic_allocation
    if dynamic and text_of(dynamic.enabled).lower() in ("true", "yes", "on"):
        fields |= {
            "spark.dynamicAllocation.enabled": True,
            "spark.dynamicAllocation.minExecutors": _whole(dynamic.min_executors),
            "spark.dynamicAllocation.initialExecutors": _whole(dynamic.initial_executors),
            "spark.dynamicAllocation.maxExecutors": _whole(dynamic.max_executors),
        }
    fields |= {f"spark.kubernetes.node.selector.{k}": v for k, v in (spec.node_selector or {}).items()}
    factor = texts_of({"spark.kubernetes.memoryOverheadFactor": spec.memory_overhead_factor})

    main_file = spec.main_application_file if runs_driver_pod(spec) else ""
    version = re.match(r"v?([0-9]{1,3})(?:\.([0-9]{1,3}))?", spark_version or text_of(spec.spark_version))
    return SparkConf(
        values=factor | (spec.spark_conf or {}) | texts_of(fields),
        version=(int(version[1]), int(version[2] or 0)) if version else (0, 0),
        language="python" if main_file == ".py" else "r" if main_file else "jvm",
        fractional_driver_cores=v1beta1,
    )


def runs_driver_pod(spec: ApplicationSpec) -> bool:
    return spec.mode not in ("client", "in-cluster-client")


def _role_fields(role: Role, fields: RoleSpec, *, v1beta1: bool) -> dict[str, Scalar]:
    cores = _whole(fields.cores)
    if v1beta1 and _DECIMAL.fullmatch(text := text_of(cores)):
        cores = f"{float(text):f}" if role == "driver" else int(float(text))
    return {
        f"spark.{role}.cores": cores,
        f"spark.kubernetes.{role}.request.cores": fields.core_request,
        f"spark.kubernetes.{role}.limit.cores": fields.core_limit,
        f"spark.{role}.memory": fields.memory,
        f"spark.{role}.memoryOverhead": fields.memory_overhead,
    }


def _whole(number: Scalar) -> Scalar:
    return int(number) if isinstance(number, float) and number.is_integer() else number


DEFAULT_HEAP_MIB = 1024
OVERHEAD_FLOOR_MIB = 384
SMALLEST_EXECUTOR_HEAP_MIB = 450
DEFAULT_EXECUTORS = 2


class Memory(Struct, frozen=True, kw_only=True, gc=False):
    """The parts of the Spark container's request."""

    heap_mib: int
    overhead_mib: int
    off_heap_mib: int = 0
    pyspark_mib: int = 0

    @property
    def total_mib(self) -> int:
        return self.heap_mib + self.overhead_mib + self.off_heap_mib + self.pyspark_mib


class ExecutorCounts(Struct, frozen=True, kw_only=True, gc=False):
    """All three are equal unless allocation is dynamic."""

    initial: int
    minimum: int
    maximum: int | None  # None: no ceiling.
    dynamic: bool


def memory_of(role: Role, conf: SparkConf) -> Memory:
    heap = conf.mebibytes(f"spark.{role}.memory")
    if heap is None:
        heap = DEFAULT_HEAP_MIB
    overhead = _overhead(role, conf, heap)
    if role == "driver":
        return Memory(heap_mib=heap, overhead_mib=overhead)
    off_heap = pyspark = None
    if conf.flag("spark.memory.offHeap.enabled"):
        off_heap = conf.mebibytes("spark.memory.offHeap.size", bare_unit="b")
    if conf.language == "python":
        pyspark = conf.mebibytes("spark.executor.pyspark.memory")
    return Memory(heap_mib=heap, overhead_mib=overhead, off_heap_mib=off_heap or 0, pyspark_mib=pyspark or 0)


def _overhead(role: Role, conf: SparkConf, heap: int) -> int:
    shared = conf.factor("spark.kubernetes.memoryOverheadFactor", may_be_zero=True)
    factor = conf.factor(f"spark.{role}.memoryOverheadFactor", may_be_zero=False) or shared
    if (explicit := conf.mebibytes(f"spark.{role}.memoryOverhead")) is not None:
        return explicit
    if factor is None:
        factor = 0.1 if conf.language == "jvm" else 0.4
    floor = conf.mebibytes(f"spark.{role}.minMemoryOverhead") if conf.version >= (4, 0) else None
    # In binary floating point on purpose: Spark makes 2849 of 0.57 x 5000.
    return max(int(min(factor * heap, INT_MAX)), OVERHEAD_FLOOR_MIB if floor is None else floor)


def cpu_request_of(role: Role, conf: SparkConf) -> str:
    """A Kubernetes quantity, not yet checked."""
    key = f"spark.{role}.cores"
    if role == "driver" and conf.fractional_driver_cores:
        cores = conf.text(key) or "1"
    else:
        cores = str(conf.integer(key, least=1) or 1)
    request = conf.text(f"spark.kubernetes.{role}.request.cores")
    return cores if request is None else request


def devices_of(role: Role, conf: SparkConf) -> dict[str, int]:
    """GPUs and the like, by Kubernetes resource name."""
    prefix, devices = f"spark.{role}.resource.", {}
    for device in sorted({key.partition(".")[0] for key in conf.under(prefix)}):
        if amount := conf.integer(f"{prefix}{device}.amount", least=0):
            if not (vendor := conf.text(f"{prefix}{device}.vendor")):
                raise RefusedError(f"{prefix}{device}.vendor must be set, for example to nvidia.com")
            devices[f"{vendor}/{device}"] = amount
    return devices


def executor_counts(conf: SparkConf) -> ExecutorCounts:
    if not conf.flag("spark.dynamicAllocation.enabled"):
        count = conf.integer("spark.executor.instances", least=1) or DEFAULT_EXECUTORS
        return ExecutorCounts(initial=count, minimum=count, maximum=count, dynamic=False)
    minimum = conf.integer("spark.dynamicAllocation.minExecutors", least=0) or 0
    initial = conf.integer("spark.dynamicAllocation.initialExecutors", least=0) or 0
    instances = conf.integer("spark.executor.instances", least=0) or 0
    return ExecutorCounts(
        initial=max(minimum, initial, instances),
        minimum=minimum,
        maximum=conf.integer("spark.dynamicAllocation.maxExecutors", least=0),
        dynamic=True,
    )


def fatal_flaw(
    conf: SparkConf, *, executor: Memory | None, counts: ExecutorCounts | None, driver_pod: bool
) -> str | None:
    """Why the driver will stop at once, though its pod is made and the sizes are clear."""
    if driver_pod and not re.fullmatch(r"[0-9]+[kmgtKMGT]", conf.text("spark.driver.memory") or "1g"):
        return "spark.driver.memory must end in k, m, g or t, or the driver's JVM cannot start"
    if (conf.text("spark.executor.memory") or "").isdigit():
        return "spark.executor.memory must have a unit, such as m or g"
    if executor and executor.heap_mib < SMALLEST_EXECUTOR_HEAP_MIB:
        return f"spark.executor.memory must be {SMALLEST_EXECUTOR_HEAP_MIB}m or more"
    if counts and counts.maximum is not None and counts.initial > counts.maximum:
        return f"maxExecutors ({counts.maximum}) must be at least the {counts.initial} that it starts with"
    return None

"""One process from start to exit: its time and its peak memory, as the kernel counted them."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median

# A child's peak memory starts at its parent's, so the parent is a small process of its own.
_STOPWATCH = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, used = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, peak / 1e6)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:6.1f} s {self.cpu_seconds:6.1f} s of CPU {self.megabytes:6.0f} MB"


def measure(command, **variables):
    """The command gets no variables but those given, so no proxy, cloud key or setting of the caller's."""
    stopwatch = [sys.executable, "-S", "-c", _STOPWATCH, *map(str, command)]
    done = subprocess.run(stopwatch, env=variables, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command[0]} ended with {done.returncode}:\n{done.stderr[-3000:]}")
    return Cost(*map(float, done.stdout.split()))


def typical(costs):
    """Median times, and the highest peak."""
    return Cost(
        median(cost.seconds for cost in costs),
        median(cost.cpu_seconds for cost in costs),
        max(cost.megabytes for cost in costs),
    )


def census_run(*options, into, work):
    """Return the cost, and the totals that were published. Bytecode is kept, as after `pip install`."""
    command = [Path(sys.executable).with_name("kube-census"), "run", *options]
    places = ["--database", into / "census.db", "--output", into / "reports"]
    into.mkdir(exist_ok=True)
    cost = measure([*command, *places], PYTHONPYCACHEPREFIX=str(work / "bytecode"))
    return cost, json.loads((into / "reports/latest/report.json").read_bytes())["totals"]


def require(found, expected, what):
    """A run that did less than the whole job must not pass for a fast one."""
    if found != expected:
        sys.exit(f"Expected {expected} {what}, and found {found}.")


def machine():
    return f"Python {sys.version.split()[0]}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"

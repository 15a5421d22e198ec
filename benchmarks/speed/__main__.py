"""Exits with 1 if a target is missed."""

import argparse
import sys
from pathlib import Path

from benchmarks.speed.comparison import compare
from benchmarks.speed.largest import scale

parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
parser.add_argument("benchmark", choices=["comparison", "largest"])
parser.add_argument("--work", type=Path, default=Path("build/speed"), help="keeps the generated clusters")
parser.add_argument("--rounds", type=int, default=5, help="of the comparison")
parser.add_argument("--nodes", type=int, nargs="+", default=[1250, 5000], help="sizes for `largest`")
given = parser.parse_args()

work = given.work.resolve()
work.mkdir(parents=True, exist_ok=True)
missed = compare(work, given.rounds) if given.benchmark == "comparison" else scale(work, given.nodes)
print(*(f"Missed: {target}." for target in missed) if missed else ["All targets are met."], sep="\n")
sys.exit(bool(missed))

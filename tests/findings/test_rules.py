"""`RULES` lists every rule, and agrees with the docs and with the released order."""

import importlib
import inspect
import pkgutil
import re
from pathlib import Path

from report import findings
from report.findings import RULES, rank_findings
from report.notices import Finding

DOCS = Path(__file__).parents[2] / "docs" / "report.md"
RELEASED_ORDER = [
    "sick_nodes",
    "long_pending",
    "quota_nearly_full",
    "memory_overcommit",
    "cpu_requests_above_usage",
    "memory_requests_above_usage",
    "idle_gpus",
    "spark_leftovers",
    "spark_misconfigured",
    "stranded_capacity",
    "pods_without_requests",
]


def test_every_public_function_that_returns_a_finding_is_in_the_rules():
    defined = set()
    for entry in pkgutil.iter_modules(findings.__path__):
        module = importlib.import_module(f"report.findings.{entry.name}")
        for name, function in inspect.getmembers(module, inspect.isfunction):
            return_type = inspect.signature(function).return_annotation
            if not name.startswith("_") and return_type in (Finding, Finding | None):
                defined.add(function)
    assert defined == {check for rule in RULES for check in (rule.check_snapshot, rule.check_period) if check}


def test_the_docs_have_a_row_for_every_rule_in_the_same_order():
    section = DOCS.read_text().partition("\n## Findings\n")[2].partition("\n## ")[0]
    assert re.findall(r"(?m)^\| `(\w+)` \|", section) == [rule.code for rule in RULES]


def test_findings_of_equal_severity_keep_the_released_order():
    ranked = rank_findings(Finding(code, "", "", "") for code in sorted(RELEASED_ORDER))
    assert [finding.code for finding in ranked] == RELEASED_ORDER

"""Write advice as YAML: one document for each object to patch, with its evidence and saving as comments."""

import textwrap
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import yaml

from report.formatting import escape_unprintable, fixed_text
from report.iterables import group_by, sum_of_known
from report.tables.advice import Patch, rank_by_saving
from report.tables.period.rows import workload_key
from report.workloads.spark.objects import SPARK_OPERATOR_GROUP

_COMMENT_WIDTH = 110


def patches_text(patches: Sequence[Patch]) -> str:
    """Return the documents. Advice that no object can take follows them, as comments only."""
    documents, remarks = [], []
    by_object = group_by(rank_by_saving(patches), workload_key)
    for parts in by_object.values():
        comments = "".join(f"# {line}\n" for line in _describe(parts))
        manifests = [part.manifest for part in parts if part.manifest]
        if manifests:
            documents.append(f"---\n{comments}{yaml.safe_dump(reduce(_merge, manifests), sort_keys=False)}")
        else:
            remarks.append(
                f"\n{comments}# No object is known to hold these settings, so there is no patch.\n"
            )
    return "".join(documents + remarks)


def _describe(parts: Sequence[Patch]) -> Iterator[str]:
    first, saving = parts[0], sum_of_known(part.monthly_saving for part in parts)
    title = f"{first.workload_kind} {first.namespace}/{first.workload} in {first.cluster}"
    if saving is not None:
        title += f" {'saves' if saving >= 0 else 'costs another'} {fixed_text(abs(saving))} a month"
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    if manifest := next(filter(None, (part.manifest for part in parts)), None):
        option = " --type merge" if manifest["apiVersion"].startswith(SPARK_OPERATOR_GROUP) else ""
        notes.append(f"Save this document as FILE, and run: kubectl patch -f FILE --patch-file FILE{option}")
    for text in (f"{title}.", *notes):
        yield from textwrap.wrap(
            escape_unprintable(text), _COMMENT_WIDTH, break_long_words=False, break_on_hyphens=False
        )


def _merge(left: Any, right: Any) -> Any:
    """Join the patches for a Spark application's driver and executors, which set different fields."""
    if not isinstance(left, dict):
        return right
    return left | {key: _merge(left.get(key), value) for key, value in right.items()}

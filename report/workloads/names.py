"""From the name of one run to the name of the lasting thing."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache

_TIME = re.compile(
    r"""[-_.](
        20[0-9]{2}-?(0[1-9]|1[0-2])-?[0-3][0-9] ([-t_]?[0-9]{2}(-?[0-9]{2}){0,2}z?)?  # A date, with its time.
      | [0-9]{8,19}  # Since the epoch, in minutes to nanoseconds.
    )(-[0-9]{1,2})?$  # Airflow's try number.""",
    re.VERBOSE | re.IGNORECASE,
)
_HEX_ID = re.compile(r"-([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[0-9]*[a-f])[0-9a-f]{10,64})$")
_GENERATED = re.compile(r"-(?!https|mssql|pgsql|html5|rdbms|tpcds)[bcdfghjklmnpqrstvwxz2456789]{5}$")
_AIRFLOW = re.compile(r"-([a-z0-9]{8})$")

# Airflow's eight random characters have no digit in one run of 13, and `pipeline` is eight letters too.
# So a suffix stays only if it can be spoken: syllables as English has them, then perhaps a number.
_ONSET = r"[b-df-hj-npr-tvwz]|qu|[bcfgps]l|[bcdfgpt]r|[cpstw]h|s[ckmnptw]|s[cpt]r|sch|spl|thr|tw|wr"
_VOWELS = r"[aeiouy]|a[iuy]|e[aeiouy]|i[aeo]|o[aeiouy]|u[aei]"
_CLUSTER = r"c[hkt]|[fpsx]t|[st]h|s[ks]|l[dflpt]|m[bp]|mpt|n[cdgkt]|r[cdgkmnt]|[nrt]ch|ght|ff|wn"
_CODA = rf"([bcdfgklmnprtwx]|{_CLUSTER})?s?"
_WORD = re.compile(
    rf"(?=[a-z]{{5}})({_ONSET}|y)?({_VOWELS})({_CODA}({_ONSET}|[xy]|[dt]l)({_VOWELS}))*{_CODA}[0-9]*"
)
# Common in the names of jobs, so these stay whatever their sound and their siblings.
_KNOWN_WORDS = frozenset(
    re.findall(
        "[a-z]+",
        """accounts activity analysis backfill bigquery biweekly checkout cleaning customer database
        datalake datamart dispatch download dynamodb employee exchange features finalize forecast fullload
        importer exporter indexing invoices metadata migrator modeling optimize partners payments pipeline
        platform postgres products profiles realtime recovery redshift rollback schedule segments
        sessions shipping snapshot sparksql taxonomy tracking training transfer validate workflow""",
    )
)
# A suffix that can be spoken is random all the same where plainly random ones are this many times as common.
RANDOM_SIBLINGS = 5


@lru_cache(maxsize=16384)
def strip_run_suffix(
    name: str, pattern: str | None = None, random_after: frozenset[str] = frozenset()
) -> str:
    """Without its run suffix. `pattern` replaces the built-in rule, and must match at the end."""
    if pattern is not None:
        suffix = re.compile(pattern)
        start = next((index for index in range(1, len(name)) if suffix.fullmatch(name, index)), len(name))
        return name[:start].rstrip("-_.") or name
    stem, spoken = _eight_characters(name) or (None, False)
    if stem and (not spoken or stem in random_after):
        return stem
    random_part = _HEX_ID.search(name) or _GENERATED.search(name)
    return (
        _without_time(name[: random_part.start()] if random_part and not _TIME.search(name) else name) or name
    )


def random_stems(names: Iterable[tuple[str, str]]) -> dict[str, frozenset[str]]:
    """By namespace, for `random_after`: among thousands of runs, a few get a suffix that reads like a word."""
    by_namespace = defaultdict(set)
    for namespace, name in names:
        by_namespace[namespace].add(name)
    return {namespace: _random_stems(found) for namespace, found in by_namespace.items()}


def _random_stems(names: set[str]) -> frozenset[str]:
    undated = (name for name in names if not name[-8:].isdigit())
    counts = Counter(filter(None, map(_eight_characters, undated)))
    return frozenset(
        stem
        for (stem, spoken), count in counts.items()
        if spoken and counts[stem, False] >= RANDOM_SIBLINGS * count
    )


def _eight_characters(name: str) -> tuple[str, bool] | None:
    """What comes before a suffix like Airflow's, and whether that suffix can be spoken."""
    found = _AIRFLOW.search(name)
    if found is None or found[1] in _KNOWN_WORDS:
        return None
    return _without_time(name[: found.start()]), bool(_WORD.fullmatch(found[1]))


def _without_time(name: str) -> str:
    return _TIME.sub("", name)

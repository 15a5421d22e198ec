"""Strip the run suffix from a name, so that all runs of a job are one workload."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

_TIME_SUFFIX = re.compile(
    r"""[-_.](
        20[0-9]{2}-?(0[1-9]|1[0-2])-?[0-3][0-9] ([-t_]?[0-9]{2}(-?[0-9]{2}){0,2}z?)?  # A date, with its time.
      | [0-9]{8,19}  # Since the epoch, in minutes to nanoseconds.
    )(-[0-9]{1,2})?$  # Airflow's try number.""",
    re.VERBOSE | re.IGNORECASE,
)
_HEX_SUFFIX = re.compile(r"-([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[0-9]*[a-f])[0-9a-f]{10,64})$")
# The five characters that `generateName` adds.
GENERATED = "(?!https|mssql|pgsql|html5|rdbms|tpcds)[bcdfghjklmnpqrstvwxz2456789]{5}"
_GENERATE_NAME_SUFFIX = re.compile(f"-{GENERATED}$")
_AIRFLOW_SUFFIX = re.compile(r"-([a-z0-9]{8})$")

# Airflow's eight random characters contain no digit in one run out of 13, and `pipeline` has eight letters too.
# So a suffix is kept only if it looks like a word: English syllables, perhaps followed by a number.
_ONSET = r"[b-df-hj-npr-tvwz]|qu|[bcfgps]l|[bcdfgpt]r|[cpstw]h|s[ckmnptw]|s[cpt]r|sch|spl|thr|tw|wr"
_VOWELS = r"[aeiouy]|a[iuy]|e[aeiouy]|i[aeo]|o[aeiouy]|u[aei]"
_CONSONANTS = r"c[hkt]|[fpsx]t|[st]h|s[ks]|l[dflpt]|m[bp]|mpt|n[cdgkt]|r[cdgkmnt]|[nrt]ch|ght|ff|wn"
_CODA = rf"([bcdfgklmnprtwx]|{_CONSONANTS})?s?"
_WORD = re.compile(
    rf"(?=[a-z]{{5}})({_ONSET}|y)?({_VOWELS})({_CODA}({_ONSET}|[xy]|[dt]l)({_VOWELS}))*{_CODA}[0-9]*"
)
# These are common in job names, so they are always kept.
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
# A suffix that looks like a word is still stripped if this many times as many sibling names look random.
MIN_RANDOM_SIBLING_RATIO = 5


@lru_cache(maxsize=16384)
def strip_run_suffix(
    name: str, pattern: str | None = None, random_stems: frozenset[str] = frozenset()
) -> str:
    """Return the name without its run suffix. `pattern` replaces the built-in rule, and matches at the end."""
    if pattern is not None:
        suffix = re.compile(pattern)
        start = next((index for index in range(1, len(name)) if suffix.fullmatch(name, index)), len(name))
        return name[:start].rstrip("-_.") or name
    stem, looks_like_word = _split_airflow_suffix(name) or (None, False)
    if stem and (not looks_like_word or stem in random_stems):
        return stem
    random_part = _HEX_SUFFIX.search(name) or _GENERATE_NAME_SUFFIX.search(name)
    stem = name[: random_part.start()] if random_part and not _TIME_SUFFIX.search(name) else name
    return _TIME_SUFFIX.sub("", stem) or name


def name_from_labels(
    groups: Iterable[Sequence[str]], lookups: Sequence[Callable[[str], str | None]]
) -> str | None:
    """Return the values of the first group of labels that one of the lookups has in full, joined by slashes."""
    for keys in groups:
        for label in lookups:
            values = [value for key in keys if (value := label(key))]
            if values and len(values) == len(keys):
                return "/".join(values)
    return None


def find_random_stems(namespaced_names: Iterable[tuple[str, str]]) -> dict[str, frozenset[str]]:
    """Return, by namespace, the stems whose suffixes are random even when they look like words."""
    by_namespace = defaultdict(set)
    for namespace, name in namespaced_names:
        by_namespace[namespace].add(name)
    return {namespace: _random_stems(names) for namespace, names in by_namespace.items()}


def _random_stems(names: set[str]) -> frozenset[str]:
    undated = (name for name in names if not name[-8:].isdigit())
    counts = Counter(filter(None, map(_split_airflow_suffix, undated)))
    return frozenset(
        stem
        for (stem, looks_like_word), count in counts.items()
        if looks_like_word and counts[stem, False] >= MIN_RANDOM_SIBLING_RATIO * count
    )


def _split_airflow_suffix(name: str) -> tuple[str, bool] | None:
    """Return the stem before a suffix of eight characters, and whether that suffix looks like a word."""
    match = _AIRFLOW_SUFFIX.search(name)
    if match is None or match[1] in _KNOWN_WORDS:
        return None
    return _TIME_SUFFIX.sub("", name[: match.start()]), bool(_WORD.fullmatch(match[1]))

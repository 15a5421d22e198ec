"""Property tests for reading JVM sizes."""

from hypothesis import given
from hypothesis import strategies as st

from report.workloads.spark.conf import INT_MAX, InvalidSpecError, SparkConf

BYTES = {"b": 1, "": 2**20} | {
    letter + end: 1024**power for power, letter in enumerate("kmgtp", start=1) for end in ("", "b", "i", "ib")
}


def mebibytes(text, version):
    conf = SparkConf(values={"size": text}, version=version, language="jvm", fractional_driver_cores=False)
    try:
        return conf.mebibytes("size")
    except InvalidSpecError as error:
        return str(error)


@given(
    count=st.integers(0, 99_999) | st.integers(0, 10**19 - 1),
    unit=st.sampled_from(sorted(BYTES)),
    spell=st.sampled_from([str.lower, str.upper, " {}\t".format]),
    version=st.sampled_from([(3, 5), (4, 2)]),
)
def test_any_jvm_size_is_its_whole_mebibytes_or_is_refused_as_spark_would(count, unit, spell, version):
    exact, result = count * BYTES[unit] // 2**20, mebibytes(spell(f"{count}{unit}"), version)
    if exact > INT_MAX or ("i" in unit and version < (4, 2)):
        assert "must be" in result
    else:
        assert result == exact


@given(st.text() | st.text("0123456789.-+eEkmgiBb ٣²\n", max_size=30))
def test_any_text_is_a_jvm_size_or_one_short_line(text):
    result = mebibytes(text, (4, 2))
    if isinstance(result, str):
        assert result.isprintable()
        assert len(result) < 100
    else:
        assert 0 <= result <= INT_MAX
        assert text.strip()[0] in "0123456789"

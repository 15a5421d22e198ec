"""A table that is long enough to be packed behaves like the list or dict that a shorter one is."""

import random

from report.tables.packed import MAX_PLAIN_ROWS, PackedRows, fold_by, pack_mapping, pack_sorted

DICE = random.Random(1)
ROWS = [(DICE.randrange(100), number) for number in range(2 * MAX_PLAIN_ROWS + 7)]


def test_sorting_is_stable_and_the_result_can_be_indexed():
    packed, plain = pack_sorted(ROWS, key=lambda row: row[0]), sorted(ROWS, key=lambda row: row[0])

    assert isinstance(packed, PackedRows)
    assert list(packed) == plain
    assert (len(packed), packed[-1], packed[495:1005]) == (len(plain), plain[-1], plain[495:1005])


def test_a_mapping_finds_its_keys_and_no_others():
    mapping = pack_mapping((row, row[1]) for row in ROWS)

    assert (
        [mapping[row] for row in sorted(ROWS)] == list(mapping.values()) == [row[1] for row in sorted(ROWS)]
    )
    assert [mapping.get(key) for key in ((-1, 0), (50, -1), (100, 0))] == [None] * 3


def test_folding_adds_up_across_batches():
    folded = fold_by(range(len(ROWS)), lambda number: number % 2, sum)

    assert folded == {rest: sum(range(rest, len(ROWS), 2)) for rest in (0, 1)}

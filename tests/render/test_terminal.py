from report.render.terminal import terminal_text
from report.tables.columns import Table


def test_the_terminal_aligns_columns_and_spells_out_units():
    table = Table(("node", "memory_bytes", "cpu_fraction"), [("a", 3 * 1024**3, 0.5), ("節点", None, 12.0)])

    assert terminal_text(
        table, {"node": "NODE", "memory_bytes": "MEMORY", "cpu_fraction": "CPU"}
    ).splitlines() == [
        "NODE  MEMORY     CPU",
        "a      3 GiB     50%",
        "節点       -  1,200%",
    ]


def test_money_keeps_its_cents():
    table = Table(("idle_cost", "monthly_saving"), [(0, 1131.6)])
    assert terminal_text(table, {"idle_cost": "A", "monthly_saving": "B"}).split()[2:] == ["0.00", "1,131.60"]


def test_sentences_go_below_their_row():
    table = Table(
        ("pod", "explanation", "scheduler_message"), [("a", "no room", None), ("b", "gated", "wait\x1b")]
    )
    headings = {"pod": "POD", "explanation": "WHY", "scheduler_message": "SAYS"}
    assert (
        terminal_text(table, headings) == "POD\na\n    WHY: no room\nb\n    WHY: gated\n    SAYS: wait\\x1b\n"
    )


def test_control_characters_in_a_name_are_escaped():
    assert terminal_text(Table(("name",), [("a\x1b[2J\nb",)])) == "name\na\\x1b[2J\\nb\n"


def test_two_columns_of_one_name_keep_their_own_values():
    assert terminal_text(Table(("n", "n"), [(1, 2)])) == "n  n\n1  2\n"

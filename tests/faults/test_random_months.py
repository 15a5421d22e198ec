"""Random months of snapshots, outages, slips and kills, after each of which the history must still be sound.

`make test` plays one fixed game, and `make fuzz` plays longer, new ones. Repeat one with MONTHS_SEED=<its seed>.
"""

import os
import random
import time

import hypothesis
import pytest

from tests.faults.random_months import Months
from tests.support.mail import SENDER, configure

pytestmark = pytest.mark.hypothesis

IS_FUZZING = not hypothesis.settings().derandomize
GAMES, STEPS = (int(os.environ.get("MONTHS_GAMES", "10")), 48) if IS_FUZZING else (1, len(Months.EVENTS))


@pytest.mark.parametrize("game", range(GAMES))
def test_random_months_leave_a_sound_history(command, database_url, relay, monkeypatch, game):
    seed = os.environ.get("MONTHS_SEED") or (str(random.getrandbits(32)) if IS_FUZZING else "1")
    configure(monkeypatch, database=database_url, mail_from=SENDER, **relay.settings)
    months, clock = Months(command, relay, random.Random(seed)), time.time
    # A killed run's claim on an email expires with time, and nobody wants to wait for that.
    monkeypatch.setattr(time, "time", lambda: clock() + 60 * months.kills)

    events = months.draw_events(STEPS)
    if not IS_FUZZING:  # To be short, each database gets half of the events. Both get a revision.
        events.remove("render")
        events = ["render", *events[(0 if database_url.startswith("sqlite") else 1) :: 2]]
    try:
        for event in events:
            months.play(event)
    finally:
        print(f"The seed is {seed!r}.", *months.diary, sep="\n")
    assert months.finals
    assert months.revision_count or IS_FUZZING, "The fixed game must revise a statement. Choose another seed."

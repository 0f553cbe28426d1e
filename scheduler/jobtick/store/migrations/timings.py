"""The parts of a migration that need the rules of timing, which no script has."""

import json
from contextlib import suppress
from typing import Any

from jobtick.model import planner
from jobtick.store import definitions
from jobtick.timing import holiday_calendars
from jobtick.timing.days_off import is_place
from jobtick.timing.rrule.text import read_rule, with_part


def answers(hash: str, questions: dict[str, Any]) -> dict[str, Any]:
    """A damaged definition is answered with `False`, and stays as it is."""
    answer = _delays if hash == "packs" else _respelled
    found: dict[str, Any] = dict.fromkeys(questions, False)
    for field, question in questions.items():
        with suppress(*definitions.DAMAGE):
            found[field] = answer(question)
    return found


def _respelled(timing: str) -> str:
    """A bare country meant its national days, and week numbers with no day meant the whole week."""
    fields = json.loads(timing)
    if "days_off" in fields:
        fields["days_off"] = [
            holiday_calendars.unambiguous(each) if is_place(each) else each for each in fields["days_off"]
        ]
    if "rrule" in fields and read_rule(fields["rrule"]).has_weeks_alone:
        fields["rrule"] = with_part(fields["rrule"], "BYDAY=MO,TU,WE,TH,FR,SA,SU")
    return json.dumps(fields, separators=(",", ":"))


def _delays(pack: dict[str, Any]) -> dict[str, int]:
    """The jitter of each slot in a pack."""
    timings = {rev: definitions.timing_of(text, pack["created"]) for rev, text in pack["timings"].items()}
    return {
        slot: planner.with_jitter(pack["id"], timings[rev], int(slot)).due - int(slot)
        for slot, rev in pack["revs"].items()
    }

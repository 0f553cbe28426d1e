"""Turns what a task returned into the outcome of a success."""

import msgspec

from jobtick.model.typed import to_json_value
from jobtick.store.attempts import Outcome
from jobtick_workers.executor.endings import describe

MOST_BYTES = 64 * 1024


def with_result(result: object) -> Outcome:
    """The value is the application's, so any fault in reading it only costs the result."""
    try:
        text = msgspec.json.encode(result, enc_hook=to_json_value)
    except Exception as error:
        return _without(f"it cannot be written as JSON ({describe(error)[0].strip()[:200]})")
    if len(text) > MOST_BYTES:
        return _without(f"it is {len(text):,} bytes as JSON, and the most is {MOST_BYTES:,}")
    return Outcome("succeeded", value=text.decode())


def _without(why: str) -> Outcome:
    return Outcome("succeeded", reason=f"its result was not kept: {why}")

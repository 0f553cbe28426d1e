"""Turns what a task returned into the outcome of a success."""

from jobtick.model.encoding import UnfitError
from jobtick.model.results import NOT_KEPT, Function, dump_result
from jobtick.runtime.masking import known
from jobtick.store.runs.attempts import Outcome
from jobtick_workers.executor.endings import describe


def with_result(result: object, function: Function | None, secrets: known.Secrets) -> Outcome:
    """The value is the application's, so any fault in reading it only costs the result."""
    try:
        return Outcome("succeeded", value=dump_result(result, function, secrets))
    except Exception as error:
        why = str(error) if isinstance(error, UnfitError) else describe(error)[0].strip()
        return Outcome(
            "succeeded", value=NOT_KEPT, reason=f"its result was not kept: {known.hide(why, secrets)[:300]}"
        )

"""What a task returned, as Redis holds it, in up to three lines of JSON.

The first is its form. The second is its shape, for a value that JSON lacks. If it holds a secret that the worker knows,
a third is its form again, masked, for people.
"""

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

from jobtick.errors import StateError
from jobtick.model.encoding import UnfitError
from jobtick.runtime.masking import Masker, known

MOST_BYTES = 64 * 1024
# In place of a result that could not be kept, so that no task takes it for `None`.
NOT_KEPT = 'null\n"not kept"'

Function = Callable[..., Any]


def dump_result(value: object, function: Function | None, secrets: known.Secrets) -> str:
    """It raises `UnfitError` for a value that would not come back as it is."""
    form, text, note = _dump(value, function, MOST_BYTES)
    if known.occur_in(text, secrets):
        masker = Masker([*secrets, *known.in_data(form)])
        return f"{text}\n{note or 'null'}\n{_encoding().as_text(masker.value(form))}"
    return f"{text}\n{note}" if note else text


def dump_exactly(value: object, function: Function | None, most: int = MOST_BYTES) -> str:
    """The same for a value that only a task reads, and so has no line for people."""
    _, text, note = _dump(value, function, most)
    return f"{text}\n{note}" if note else text


@cache
def _encoding() -> Any:
    """It is slow to import, and most programs have no result."""
    from jobtick.model.encoding import encoder

    return encoder


def _dump(value: object, function: Function | None, most: int) -> tuple[Any, str, str | None]:
    """Its form, that as text, and its shape as text if it has one."""
    if value is None or (type(value) is int and abs(value) < 2**64):
        return value, "null" if value is None else str(value), None
    encoder = _encoding()
    with suppress(encoder.TooLargeError):
        form, shape = encoder.Encoder(most, partial(_path_of, function=function)).encode(value)
        text, note = encoder.as_text(form), encoder.as_text(shape) if shape else None
        # A long list of mixed values can take more room for its shape than for itself.
        if len(text.encode()) <= most and len(note or "") < 4 * most:
            return form, text, note
    raise UnfitError(f"it is more than {most // 1024} KiB as JSON; store it elsewhere and return its id")


def _path_of(kind: type, function: Function | None) -> str:
    from jobtick.model.encoding.classes import path_of

    return path_of(kind, function)


def load_result(text: str | None, function: Function | None = None) -> Any:
    """For a client. A value that it cannot make again, since its class has changed, is given as JSON."""
    if not text or "\n" not in text or text == NOT_KEPT:
        return _form(text)
    try:
        return _decode(text, function, on_worker=False)
    except ValueError:
        return _form(text)


def load_result_for_task(text: str | None, function: Function | None, name: str) -> Any:
    """`name` is what the task has asked for."""
    if text == NOT_KEPT:
        raise StateError(
            f"{name} is not known: the result could not be kept, and that run's reason says why. "
            "Catch StateError to go on without it."
        )
    try:
        return _decode(text, function, on_worker=True) if text and "\n" in text else _form(text)
    except ValueError as error:
        raise StateError(f"{name} cannot be read: {error}. Catch StateError to go on without it.") from None


def masked_result(text: str | None) -> Any:
    """The form that the worker has masked, or `None` if it found no secret."""
    lines = text.split("\n") if text else []
    return json.loads(lines[2]) if len(lines) > 2 else None


def shown_result(text: str | None) -> Any:
    return _form(text) if (masked := masked_result(text)) is None else masked


def result_json(result: Any) -> Any:
    """A result as a JSON value."""
    if result is None:
        return None
    from jobtick.model.encoding.encoder import Encoder

    try:
        return Encoder(sys.maxsize, str).encode(result)[0]
    except UnfitError as error:  # it was stored when the limits were other ones
        return f"(not shown: {error})"


def _form(text: str | None) -> Any:
    return json.loads(text.partition("\n")[0]) if text else None


def _decode(text: str, function: Function | None, on_worker: bool) -> Any:
    from jobtick.model.encoding.decoder import Decoder

    form, shape = map(json.loads, text.split("\n")[:2])
    return Decoder(function, on_worker=on_worker).decode(form, shape)

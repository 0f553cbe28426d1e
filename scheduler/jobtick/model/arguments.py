"""A task's arguments as a definition holds them, in `args`, `kwargs` and `types`."""

import inspect
import json
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

from jobtick.errors import ScheduleError, printable, shown
from jobtick.model.encoding import UnfitError
from jobtick.model.values import MAX_PAYLOAD, invalid, too_large

FIELDS = ("args", "kwargs", "types")
# A long list of mixed values can take more room for its types than for itself.
MAX_TYPES = 4 * MAX_PAYLOAD
# So many values, of this size, are far from every limit.
_FEW, _SHORT, _SMALL = 64, 500, 1 << 64
_EXACT = ',"exact"]'

Function = Callable[..., Any]
Arguments = tuple[list[Any], dict[str, Any]]


def check_args(value: object, field: str) -> Sequence[Any]:
    if not isinstance(value, list | tuple):
        raise invalid(field, value, 'give a list, such as [1, "two"]')
    return value or []


def check_kwargs(value: object, field: str) -> Mapping[str, Any]:
    if type(value) is not dict and not isinstance(value, Mapping):
        raise invalid(field, value, 'give names with their values, such as {"user": 7}')
    if len(value) > MAX_PAYLOAD:
        raise too_large(field)
    for name in value:
        if not isinstance(name, str):
            raise invalid(field, name, "an argument's name is text")
    return value or {}


def check_types(value: object, field: str) -> str:
    try:
        shapes = json.loads(value) if isinstance(value, str) and len(value) <= MAX_TYPES else None
    except (ValueError, RecursionError):
        shapes = None
    sound = isinstance(shapes, list) and [*map(type, shapes[:2]), *shapes[2:]] in (
        [list, dict],
        [list, dict, "exact"],
    )
    if not (isinstance(value, str) and sound):
        raise invalid(
            field, value, "jobtick writes this field itself; remove it, or restore it from an export"
        )
    return value


def dump_arguments(
    args: Sequence[Any], kwargs: Mapping[str, Any], function: Function | None = None
) -> dict[str, Any]:
    """Those of the three fields that are not empty. A value that would not arrive as it is given is refused."""
    if not _are_plain((*args, *kwargs, *kwargs.values()) if kwargs else args):
        return {name: value for name, value in _encoded(args, kwargs, function).items() if value}
    fields: dict[str, Any] = {"args": list(args)} if args else {}
    if kwargs:
        fields["kwargs"] = dict(kwargs)
    return fields


def mark_exact(dumped: dict[str, Any]) -> dict[str, Any]:
    """The same arguments, which no annotation is to convert."""
    return {**dumped, "types": dumped.get("types", "[[],{}]")[:-1] + _EXACT}


def is_exact(types: str | None) -> bool:
    return types is not None and types.endswith(_EXACT)


def load_arguments(args: list[Any], kwargs: dict[str, Any], types: str, function: Function) -> Arguments:
    from jobtick.model.encoding.decoder import Decoder

    decoder, (by_place, by_name, *_) = Decoder(function, on_worker=True), json.loads(types)

    def load(place: int | str, form: Any, shape: Any) -> Any:
        try:
            return decoder.decode(form, shape)
        except UnfitError as error:
            raise ScheduleError(f"Invalid value for {title_of(place, function)}: {error}.") from None

    by_place += [None] * len(args)
    return (
        [load(place, form, by_place[place]) for place, form in enumerate(args)],
        {name: load(name, form, by_name.get(name)) for name, form in kwargs.items()},
    )


def signature_of(function: Function, *, follow_wrapped: bool) -> inspect.Signature:
    options: dict[str, Any] = {"follow_wrapped": follow_wrapped}
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        options["annotation_format"] = Format.FORWARDREF
    try:
        return inspect.signature(function, **options)
    except ValueError:  # a built-in function may not tell
        return inspect.signature(lambda *args, **kwargs: None)


def title_of(place: int | str, function: Function | None) -> str:
    """What an error calls an argument. Behind a decorator, nothing tells which parameter a place leads to."""
    if function is None:
        return f"args[{place}]" if isinstance(place, int) else f"kwargs[{shown(place)}]"
    if isinstance(place, int):
        code = getattr(function, "__code__", None)
        names = code.co_varnames[hasattr(function, "__self__") : code.co_argcount] if code else ()
        place = names[place] if place < len(names) else str(place + 1)
    return f"argument {printable(place)} of {getattr(function, '__name__', type(function).__name__)}()"


def _encoded(args: Sequence[Any], kwargs: Mapping[str, Any], function: Function | None) -> dict[str, Any]:
    # Imported here, since most programs never need it, and it takes a while.
    from jobtick.model.encoding.classes import path_of
    from jobtick.model.encoding.encoder import Encoder, TooLargeError, as_bytes, as_text

    encoder = Encoder(MAX_PAYLOAD, partial(path_of, function=function))

    def dump(place: int | str, value: Any) -> tuple[Any, Any]:
        try:
            return encoder.encode(value)
        except TooLargeError:
            raise too_large(title_of(place, function)) from None
        except UnfitError as error:
            # It names the value's type alone, since arguments can be secrets.
            title = title_of(place, function)
            raise ScheduleError(f"Invalid value for {title}: a {type(value).__name__} ({error})") from None

    by_place = [dump(*each) for each in enumerate(args)]
    by_name = {dump(name, str.__str__(name))[0]: dump(name, value) for name, value in kwargs.items()}
    fields: dict[str, Any] = {
        "args": [form for form, _ in by_place],
        "kwargs": {name: form for name, (form, _) in by_name.items()},
    }
    shapes = [shape for _, shape in by_place], {name: it for name, (_, it) in sorted(by_name.items()) if it}
    types = as_text(shapes) if any(shapes[0]) or shapes[1] else ""
    size = sum(len(as_bytes(each)) for each in fields.values() if each)
    if size > MAX_PAYLOAD or len(types.encode()) > MAX_TYPES:
        every = [*enumerate(by_place), *by_name.items()]
        raise too_large(title_of(max(every, key=lambda each: len(as_text(each[1])))[0], function))
    return {**fields, "types": types}


def _are_plain(items: Collection[object]) -> bool:
    """Whether they are among the commonest JSON values, which need no closer look and no copy."""
    if len(items) > _FEW:
        return False
    for item in items:
        if type(item) is int:
            if abs(item) >= _SMALL:
                return False
        elif type(item) is str:
            if len(item) > _SHORT or not item.isascii():
                return False
        elif not (item is None or type(item) is bool):
            return False
    return True

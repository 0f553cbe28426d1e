"""Converts arguments that were written as JSON to the types that a function's annotations name."""

import inspect
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import takewhile
from operator import is_not
from pathlib import PurePath
from typing import Any

import msgspec
from msgspec import inspect as info

from jobtick.errors import ScheduleError, printable
from jobtick.model.arguments import Arguments, Function, signature_of, title_of
from jobtick.model.encoding.classes import annotations_of
from jobtick.model.encoding.objects import is_model

_Parameter = inspect.Parameter
_OF_JSON = (
    info.AnyType,
    info.NoneType,
    info.BoolType,
    info.IntType,
    info.FloatType,
    info.StrType,
    info.LiteralType,
)


def convert_arguments(
    function: Function, args: Sequence[Any], kwargs: Mapping[str, Any], check_all: bool = False
) -> Arguments:
    """Only where an annotation names a type that JSON lacks. With `check_all`, the others must fit theirs too.

    Arguments that do not fit the signature are left as they are, since calling it tells best what is wrong.
    """
    if not (check_all or _converts(function)):
        return list(args), dict(kwargs)
    skipped = () if check_all else _signature(function).parameters.keys() - _converting(function)

    def convert(value: Any, parameter: _Parameter, name: str) -> Any:
        return value if parameter.name in skipped else _convert(value, parameter, name, function)

    by_name = _by_name(function)
    named = {name: convert(value, by_name.get(name, by_name["**"]), name) for name, value in kwargs.items()}
    readings, fault = [], None
    for parameters in _alignments(function, len(args), *(name for name in kwargs if name in by_name)):
        try:
            readings.append(
                [convert(value, each, each.name) for value, each in zip(args, parameters, strict=True)]
            )
        except ScheduleError as error:
            fault = fault or error
    if fault and not readings:
        raise fault
    first, *others = readings or [list(args)]
    for other in others:
        for place, (one, another) in enumerate(zip(first, other, strict=True)):
            if type(one) is not type(another) or one != another:
                raise ScheduleError(
                    f"Invalid value for {title_of(place, function)}: its decorator may pass arguments of its own "
                    "first, so its annotation is not known (give it in kwargs, or use call())"
                )
    return first, named


def would_convert(function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether `convert_arguments` would change or refuse any of these."""
    if not _converts(function):
        return False
    try:
        values, named = convert_arguments(function, args, kwargs)
    except ScheduleError:
        return True
    return any(map(is_not, (*args, *kwargs.values()), (*values, *named.values())))


def _converts(function: Function) -> bool:
    try:
        return bool(_converting(function))
    except TypeError:  # it cannot be hashed, or has no signature
        return False


@lru_cache(maxsize=4096)
def _converting(function: Function) -> frozenset[str]:
    """The parameters whose annotations name a type that JSON lacks."""
    every = _signature(function).parameters.items()
    return frozenset(name for name, each in every if _lacks_json(info.type_info(each.annotation), set()))


def _lacks_json(kind: info.Type, seen: set[int]) -> bool:
    if id(kind) in seen:
        return False
    seen.add(id(kind))
    match kind:
        case info.Metadata(type=inner) | info.ListType(item_type=inner):
            parts = [inner]
        case info.UnionType():
            parts = [*kind.types]
        case info.DictType():
            if not isinstance(kind.key_type, info.StrType | info.AnyType | info.LiteralType):
                return True
            parts = [kind.value_type]
        case info.TypedDictType():
            parts = [field.type for field in kind.fields]
        case info.CustomType():
            return is_model(kind.cls) or _is_path(kind.cls)
        case _:
            return not isinstance(kind, _OF_JSON)
    return any(_lacks_json(part, seen) for part in parts)


@lru_cache(maxsize=1024)
def _signature(function: Function) -> inspect.Signature:
    """With annotations that can be used, and `Any` for the rest."""
    signature, annotations = signature_of(function, follow_wrapped=True), annotations_of(function)
    parameters = []
    for name, parameter in signature.parameters.items():
        try:
            msgspec.json.Decoder(annotation := annotations.get(name, Any))
        except Exception:  # such as a union whose members look alike as JSON
            annotation = Any
        parameters.append(parameter.replace(annotation=annotation))
    return signature.replace(parameters=parameters)


@lru_cache(maxsize=1024)
def _by_name(function: Function) -> dict[str, _Parameter]:
    """The parameter for each keyword, and under "**" the one for any other."""
    found = {"**": _Parameter("kwargs", _Parameter.VAR_KEYWORD, annotation=Any)}
    for name, each in _signature(function).parameters.items():
        if each.kind not in (each.POSITIONAL_ONLY, each.VAR_POSITIONAL):
            found["**" if each.kind is each.VAR_KEYWORD else name] = each
    return found


@lru_cache(maxsize=1024)
def _alignments(function: Function, count: int, /, *names: str) -> list[list[_Parameter]]:
    """Each way in which so many positional arguments could line up with the parameters.

    A decorator may fill the first parameters itself, as far as they are not annotated as data. Ways that leave
    nothing missing are preferred.
    """
    signature = _signature(function)
    parameters = list(signature.parameters.values())
    fillable = list(takewhile(_may_be_injected, parameters)) if hasattr(function, "__wrapped__") else []
    for bind in (signature.bind, signature.bind_partial):
        found = []
        for skipped in range(len(fillable) + 1):
            try:
                bind(*range(skipped + count), **dict.fromkeys(names))
            except TypeError:
                continue
            placed = [each for each in parameters if each.kind < each.KEYWORD_ONLY]
            found.append([placed[min(skipped + place, len(placed) - 1)] for place in range(count)])
        if found:
            return found
    return []


def _may_be_injected(parameter: _Parameter) -> bool:
    kind = parameter.annotation
    is_opaque = isinstance(info.type_info(kind), info.AnyType | info.CustomType)
    return parameter.kind < parameter.VAR_POSITIONAL and is_opaque and not (is_model(kind) or _is_path(kind))


def _convert(value: Any, parameter: _Parameter, name: str, function: Function) -> Any:
    annotation = parameter.annotation
    if annotation is Any or annotation is type(value) or not _is_json(value):
        return value
    if value is None and parameter.default is None:
        return None
    try:
        converted = msgspec.convert(value, annotation, str_keys=True, dec_hook=_from_json)
    except (ValueError, TypeError, msgspec.ValidationError) as error:
        # Pydantic's own text repeats the value, which can be a secret.
        why = printable(re.sub(r" \[type=.*", "", " ".join(str(error).split()))[:300])
        raise ScheduleError(
            f"Invalid value for {title_of(name, function)}: a {type(value).__name__} "
            f"(it does not fit its annotation: {why})"
        ) from None
    return value if _is_json(converted) else converted


def _is_json(value: Any) -> bool:
    if type(value) is dict:
        return all(type(key) is str for key in value) and all(map(_is_json, value.values()))
    if type(value) is list:
        return all(map(_is_json, value))
    return value is None or type(value) in (str, int, float, bool)


def _is_path(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, PurePath)


def _from_json(kind: Any, value: Any) -> Any:
    """For the types that msgspec leaves to us."""
    if is_model(kind):
        return kind.model_validate_json(msgspec.json.encode(value), by_alias=False, by_name=True)
    return kind(value) if _is_path(kind) else value

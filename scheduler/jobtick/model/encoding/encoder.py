"""From a value to its form and its shape."""

import json
import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, MappingView
from datetime import datetime, time
from enum import Enum
from typing import Any

import msgspec

from jobtick.model.encoding import MAPPINGS, SEQUENCES, Shape, UnfitError, objects, scalars
from jobtick.model.values import MAX_DEPTH
from jobtick.runtime.masking.names import is_secret_name

Encoded = tuple[Any, Shape]

_WHAT_FITS = "use an id, a JSON value, a UUID, a time, a Decimal, an enum, a dataclass or a Pydantic model"
# Python refuses to write a number of over 4,300 digits.
_MOST_BITS = 4000
_SEQUENCES = {kind: name for name, kind in SEQUENCES.items()}
_MAPPINGS = {type(make({})) for make in MAPPINGS.values()}

as_text = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode
as_bytes = msgspec.json.encode  # for measuring, which it does in a tenth of the time


class TooLargeError(UnfitError):
    pass


class Encoder:
    """It stops as soon as its values cannot fit in `most` bytes, however large or circular they are."""

    def __init__(self, most: int, path_of: Callable[[type], str]) -> None:
        self._left = most
        self._path_of = path_of

    def encode(self, value: Any, depth: int = 0) -> Encoded:
        kind = type(value)
        if kind is str:
            return self._text(value), None
        self._spend(1)
        if kind is int:
            if value.bit_length() > _MOST_BITS:
                raise UnfitError("a number is too long for JSON; write it as text")
            self._spend(value.bit_length() >> 2)
            return value, None
        if value is None or kind is bool or (kind is float and math.isfinite(value)):
            return value, None
        if kind in scalars.NAMES:
            return self._scalar(value)
        if depth >= MAX_DEPTH:
            raise UnfitError(f"it is nested more than {MAX_DEPTH} deep; flatten it")
        if kind in _SEQUENCES:
            return self._sequence(value, depth + 1)
        if kind in _MAPPINGS:
            return self._mapping(value, depth + 1)
        return self._instance(value, depth + 1)

    def _spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise TooLargeError

    def _expect(self, size: int) -> None:
        if size > self._left:
            raise TooLargeError

    def _text(self, text: str) -> str:
        self._spend(len(text) + 2)
        if not text.isascii():
            try:
                text.encode()
            except UnicodeEncodeError:
                raise UnfitError("a text is not valid Unicode; check its encoding") from None
        return text

    def _scalar(self, value: Any) -> Encoded:
        if isinstance(value, bytes | bytearray):
            self._expect(len(value))
        name = scalars.NAMES[type(value)]
        shape = scalars.time_shape(value) if isinstance(value, datetime | time) else name
        return self._text(scalars.SCALARS[name].write(value)), shape

    def _sequence(self, items: Any, depth: int) -> Encoded:
        self._expect(len(items))
        if type(items) is deque and items.maxlen is not None:
            raise UnfitError("a deque would lose its maxlen; use a list")
        encoded = [self.encode(item, depth) for item in items]
        if isinstance(items, set | frozenset):
            encoded.sort(key=as_text)  # so that every process stores the same
        forms, shapes = [form for form, _ in encoded], [shape for _, shape in encoded]
        if type(items) is list and not any(shapes):
            return forms, None
        return forms, [_SEQUENCES[type(items)], shapes[:1] if _all_alike(shapes) else shapes]

    def _mapping(self, mapping: Any, depth: int) -> Encoded:
        self._expect(len(mapping))
        name = type(mapping).__name__
        if type(mapping) is defaultdict:
            name += f" of {getattr(mapping.default_factory, '__name__', None)}"
            if name not in MAPPINGS or MAPPINGS[name]({}).default_factory is not mapping.default_factory:
                raise UnfitError("a defaultdict would lose its default; use a dict")
        form, keys, values = {}, {}, {}
        for key, value in mapping.items():
            text, shape = self.encode(key, depth)
            if type(text) is not str:
                text, shape = as_text(text), ["key", shape]
            if text in form:
                raise UnfitError("two keys of a dict are the same as text; use keys of one type")
            keys[text] = shape
            form[text], values[text] = self.encode(value, depth)
        if type(mapping) is dict and not any(keys.values()) and not any(values.values()):
            return form, None
        return form, [name, _parts(values), _parts(keys)]

    def _instance(self, value: Any, depth: int) -> Encoded:
        kind = type(value)
        if isinstance(value, Enum):
            form, shape = self.encode(value.value, depth)
            return form, ["enum", self._path_of(kind), shape]
        if objects.is_model(kind):
            return self._model(value, depth)
        if objects.is_record(kind):
            form, shape = self._mapping(objects.attributes_of(value), depth)
            return form, ["object", self._path_of(kind), shape[1] if shape else {}]
        if (base := objects.json_base(kind)) and not objects.attributes_of(value):
            self._expect(len(value) if hasattr(base, "__len__") else 0)
            form, shape = self.encode(_content(value, base), depth)
            fields = getattr(kind, "_fields", ()) if base is tuple else ()
            if fields and len(fields) == len(form) and any(map(is_secret_name, fields)):
                form, shape = dict(zip(fields, form, strict=True)), ["named", shape]
            return form, ["subclass", self._path_of(kind), shape]
        raise UnfitError(f"the type {kind.__name__} cannot be stored; {_advice(value)}")

    def _model(self, model: Any, depth: int) -> Encoded:
        kind, form, shapes = type(model), {}, {}
        fields, extra, private = (
            kind.__pydantic_fields__,
            model.model_extra or {},
            kind.__private_attributes__,
        )
        for name, value in objects.attributes_of(model).items():
            if (name in fields) + (name in extra) + (name in private) != 1:
                raise UnfitError(f"{kind.__name__}.{name} is not one of its fields; declare it")
            try:
                form[name], shapes[name] = self.encode(value, depth)
            except UnfitError as error:
                if isinstance(error, TooLargeError) or not (
                    written := _as_pydantic_has_it(kind, name, value)
                ):
                    raise
                form[name], shapes[name] = self.encode(written[0], depth)[0], "field"
        if absent := [name for name in fields if name not in form]:
            raise UnfitError(f"{kind.__name__}.{absent[0]} has no value; give it one")
        unset = [name for name in (*fields, *extra) if name not in model.model_fields_set]
        return form, ["model", self._path_of(kind), _parts(shapes), unset]


def _all_alike(shapes: list[Shape]) -> bool:
    return bool(shapes) and shapes.count(shapes[0]) == len(shapes)


def _parts(shapes: dict[str, Shape]) -> Shape:
    if len(shapes) > 1 and _all_alike(listed := list(shapes.values())) and listed[0]:
        return listed[:1]
    return {name: shapes[name] for name in sorted(shapes) if shapes[name]}


def _content(value: Any, base: Any) -> Any:
    """Through the base's own methods, since the subclass may have changed what its content looks like."""
    if base is dict:
        return dict(dict.items(value))
    if base in (list, tuple):
        return base(base.__iter__(value))
    return getattr(base, f"__{base.__name__}__")(value)


def _as_pydantic_has_it(kind: type, name: str, value: Any) -> tuple[Any] | None:
    """The form of a field such as a URL, if Pydantic would read the same value back from it."""
    try:
        adapter = objects.field_adapter(kind, name)
        text = adapter.dump_json(value, round_trip=True, warnings="error")
        return (json.loads(text),) if _is_same(value, adapter.validate_json(text)) else None
    except Exception:  # the field's own code may raise anything
        return None


def _is_same(sent: Any, back: Any) -> bool:
    """Equal, and of the same type in every part."""
    if type(sent) is not type(back) or sent != back:
        return False
    if isinstance(sent, Mapping):
        return all(map(_is_same, sent.items(), back.items()))
    if isinstance(sent, list | tuple | deque):
        return all(map(_is_same, sent, back))
    if objects.is_model(type(sent)) and sent.model_fields_set != back.model_fields_set:
        return False
    if objects.is_model(type(sent)) or objects.is_record(type(sent)):
        return _is_same(objects.attributes_of(sent), objects.attributes_of(back))
    return repr(sent) == repr(back) or isinstance(sent, set | frozenset)  # times can be equal in two zones


def _advice(value: Any) -> str:
    if isinstance(value, Mapping):
        return "use dict() of it"
    if isinstance(value, str) or type(value).__name__ == "__proxy__":  # one of Django's lazy texts
        return "use str() of it"
    if isinstance(value, Iterator | MappingView | range | list | set | frozenset | tuple):
        return "use list() of it"
    return _WHAT_FITS

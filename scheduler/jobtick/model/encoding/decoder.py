"""From a form and its shape to the value."""

import json
from enum import Enum
from itertools import repeat
from typing import Any

from jobtick.model.encoding import MAPPINGS, SEQUENCES, Shape, UnfitError, objects, scalars
from jobtick.model.encoding.classes import Function, find_class


class Decoder:
    """A worker imports the classes that it needs, as it does its tasks.

    Any other process imports nothing on Redis's word. Where it lacks a class, it gets the object's content.
    """

    def __init__(self, function: Function | None, *, on_worker: bool) -> None:
        self._function = function
        self._on_worker = on_worker

    def decode(self, form: Any, shape: Shape) -> Any:
        try:
            return self._decode(form, shape)
        except UnfitError:
            raise
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
            raise UnfitError(
                f"it does not fit the types that it was stored with: {type(error).__name__}"
            ) from None

    def _decode(self, form: Any, shape: Shape) -> Any:
        if shape is None or shape == "field":
            return form
        if isinstance(shape, str):
            return scalars.SCALARS[shape].read(form)
        name, *details = shape
        if name in SEQUENCES:
            [parts] = details
            shapes = repeat(parts[0], len(form)) if len(parts) == 1 else parts
            return SEQUENCES[name](self._decode(*each) for each in zip(form, shapes, strict=True))
        if name in MAPPINGS:
            values, keys = details
            content = self._by_name(form, values).items()
            return MAPPINGS[name]({self._decode(key, _part(keys, key)): value for key, value in content})
        if name == "key":
            return self._decode(json.loads(form), *details)
        if name == "named":
            return self._decode([*form.values()], *details)
        if name in ("datetime", "time"):
            return scalars.read_time(form, *shape)
        return self._instance(form, *shape)

    def _by_name(self, form: dict[str, Any], parts: Shape) -> dict[str, Any]:
        return {name: self._decode(each, _part(parts, name)) for name, each in form.items()}

    def _instance(self, form: Any, name: str, path: str, inner: Shape, unset: list[str] | None = None) -> Any:
        content = self._by_name(form, inner) if name in ("object", "model") else self._decode(form, inner)
        kind = find_class(path, self._function, may_import=self._on_worker)
        if kind is None:
            if self._on_worker:
                raise UnfitError(
                    f"this worker has no class {path}; deploy it, or name it in the task's annotations"
                )
            return content
        if name == "enum" and issubclass(kind, Enum):
            return kind(content)
        if name == "object" and objects.is_record(kind):
            return objects.make_record(kind, content)
        if name == "model" and objects.is_model(kind):
            for field in form:
                if _part(inner, field) == "field" and field in kind.__pydantic_fields__:  # type: ignore[attr-defined]
                    content[field] = objects.field_adapter(kind, field).validate_json(json.dumps(form[field]))
            return objects.make_model(kind, content, unset or [])
        if name == "subclass":
            return objects.make_subclass(kind, content)
        raise UnfitError(f"{kind.__name__} is no longer the kind of class that it was")


def _part(parts: Shape, name: str) -> Shape:
    return parts[0] if isinstance(parts, list) else parts.get(name)

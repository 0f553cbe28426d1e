"""Takes the application's objects apart, and puts them together again without running their constructors.

A constructor's validators and converters have had their turn already, and a second one could change the value.
"""

import dataclasses
import sys
from collections.abc import Callable, Iterator
from copy import copy, deepcopy
from functools import lru_cache, partial
from types import MemberDescriptorType
from typing import Annotated, Any

import msgspec

from jobtick.model.encoding import UnfitError

_JSON_BASES = (str, int, float, tuple, list, dict)


def is_model(kind: object) -> bool:
    pydantic = sys.modules.get("pydantic.main")
    return pydantic is not None and isinstance(kind, type) and issubclass(kind, pydantic.BaseModel)


def is_record(kind: type) -> bool:
    declared = dataclasses.is_dataclass(kind) or hasattr(kind, "__attrs_attrs__")
    return (declared and not issubclass(kind, (*_JSON_BASES, BaseException))) or issubclass(
        kind, msgspec.Struct
    )


def json_base(kind: Any) -> type | None:
    """The JSON type that it extends. A class with its own way of being copied may hold more than we could see."""
    bases = (base for base in _JSON_BASES if issubclass(kind, base))
    return next(bases, None) if kind.__reduce__ is object.__reduce__ else None


def attributes_of(value: Any) -> dict[str, Any]:
    """All that it holds, but for what it would work out again."""
    kind: Any = type(value)
    if is_model(kind):
        held = {**vars(value), **(value.__pydantic_extra__ or {}), **(value.__pydantic_private__ or {})}
    elif isinstance(value, msgspec.Struct):
        held = {**msgspec.structs.asdict(value), **getattr(value, "__dict__", {})}
    else:
        state: Any = object.__getstate__(value) or {}
        held = {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state
    return {name: each for name, each in held.items() if not _is_derived(kind, name)}


@lru_cache(maxsize=4096)
def _is_derived(kind: type, name: str) -> bool:
    # By name, since Django and others have a `cached_property` of their own.
    is_cache = type(_member(kind, name)).__name__ == "cached_property"
    return is_cache or name in ("__orig_class__", "_attrs_cached_hash")


def _member(kind: type, name: str) -> object:
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)


def make_subclass(kind: type, content: Any) -> Any:
    base: Any = json_base(kind)
    if type(content) is not base:
        raise UnfitError(f"{kind.__name__} is not a kind of {type(content).__name__}")
    made = base.__new__(kind, content)
    if isinstance(made, list):
        list.extend(made, content)
    elif isinstance(made, dict):
        dict.update(made, content)
    return made


def make_record(kind: Any, attributes: dict[str, Any]) -> Any:
    for name, default in _fields_of(kind):
        if name not in attributes and default:
            attributes[name] = default()
        elif name not in attributes:
            raise _new_field(kind, name)
    if issubclass(kind, msgspec.Struct):  # only its constructor can make one, so that gets copies to work on
        made = kind(**{name: deepcopy(attributes[name]) for name in kind.__struct_fields__})
    else:
        made = object.__new__(kind)
    for name, value in attributes.items():
        if isinstance(made, msgspec.Struct) and name in made.__struct_fields__:
            msgspec.structs.force_setattr(made, name, value)
        elif isinstance(_member(kind, name), MemberDescriptorType):  # a slot
            object.__setattr__(made, name, value)
        elif hasattr(made, "__dict__"):
            vars(made)[name] = value
    return made


def _fields_of(kind: Any) -> Iterator[tuple[str, Callable[[], Any] | None]]:
    """Those that its constructor takes, each with what makes its default. The class may have gained one since."""
    fields: Any
    missing: object
    if dataclasses.is_dataclass(kind):
        fields, missing = dataclasses.fields(kind), dataclasses.MISSING
    elif issubclass(kind, msgspec.Struct):
        fields, missing = msgspec.structs.fields(kind), msgspec.NODEFAULT
    else:
        fields, missing = kind.__attrs_attrs__, sys.modules["attr"].NOTHING
    for field in fields:
        # A descriptor keeps its value under a name of its own.
        if getattr(field, "init", True) and not _has_setter(kind, field.name):
            factory: Any = getattr(field, "default_factory", getattr(field.default, "factory", missing))
            if factory is not missing:
                yield field.name, factory
            else:
                yield field.name, None if field.default is missing else partial(copy, field.default)


def _has_setter(kind: type, name: str) -> bool:
    return hasattr(found := _member(kind, name), "__set__") and not isinstance(found, MemberDescriptorType)


def make_model(kind: Any, attributes: dict[str, Any], unset: list[str]) -> Any:
    values, given = {}, set()
    for name, field in kind.__pydantic_fields__.items():
        if name in attributes:
            values[name] = attributes.pop(name)
            given.add(name)
        elif field.is_required():
            raise _new_field(kind, name)
        else:
            values[name] = field.get_default(call_default_factory=True, validated_data=values)
    private = {name: attributes.pop(name) for name in kind.__private_attributes__ if name in attributes}
    extra = attributes if kind.model_config.get("extra") == "allow" else None
    made = kind.__new__(kind)
    state = {
        "__dict__": values,
        "__pydantic_fields_set__": given.union(extra or ()).difference(unset),
        "__pydantic_extra__": extra,
        "__pydantic_private__": private if kind.__private_attributes__ else None,
    }
    for name, value in state.items():
        if value is not None or not kind.__pydantic_root_model__:  # a root model has no slots for those
            object.__setattr__(made, name, value)
    return made


@lru_cache(maxsize=1024)
def field_adapter(kind: Any, name: str) -> Any:
    """Pydantic's own reader and writer for one field."""
    from pydantic import TypeAdapter

    field = kind.__pydantic_fields__[name]
    annotation: Any = Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation
    return TypeAdapter(annotation)


def _new_field(kind: type, name: str) -> UnfitError:
    return UnfitError(
        f"{kind.__name__} needs the field {name}, which it was sent without; give that a default"
    )

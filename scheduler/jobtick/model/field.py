"""How a field is declared and read. Its validation, stored form, TOML key and flag all follow from that."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Flag, auto
from functools import lru_cache
from typing import Any, Generic, Never, Self, TypeVar, overload

from jobtick.errors import ScheduleError, faults_of, shown, suggestion
from jobtick.model.values import (
    MAX_NAME,
    check_choice,
    check_count,
    check_name,
    check_switch,
    check_text,
    invalid,
)
from jobtick.timing.durations import format_duration, parse_duration
from jobtick.timing.instants import format_time

T = TypeVar("T")


def _same(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class Kind:
    """A type of value: `parse` checks a user's input, `dump` makes it JSON, and `load` reads what is stored."""

    metavar: str
    parse: Callable[[Any, str], Any]
    dump: Callable[[Any], Any] = _same
    load: Callable[[Any], Any] = _same


class Reader(Flag):
    """Who needs a field beside a worker. That decides where it is stored."""

    NONE = 0
    TICKERS = auto()  # in the definition's first line
    SCRIPTS = auto()  # also in the policy


class Field(Generic[T]):
    """A schedule holds only the values that were given. Reading any other finds its default here."""

    name: str

    def __init__(self, kind: Kind, default: T, help: str, readers: Reader = Reader.NONE) -> None:
        self.kind = kind
        self.default = default
        self.dumped_default = None if default is None else kind.dump(default)
        self.help = help
        self.readers = readers
        self.is_json = kind.dump is kind.load is _same  # its values are stored as they are

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> T: ...
    def __get__(self, instance: object, owner: type) -> Any:
        return self if instance is None else self.default


class Container(Field[T]):
    """A field that may hold a list or a dict. Each reader gets a copy, so that none can change the schedule."""

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> T: ...
    def __get__(self, instance: object, owner: type) -> Any:
        return self if instance is None else copied(instance.__dict__.get(self.name, self.default))

    def __set__(self, instance: object, value: Never) -> None:
        """Its presence makes Python ask `__get__` even when the schedule holds a value."""
        raise AttributeError(self.name)


def fields_of(owner: type) -> dict[str, Field[Any]]:
    """It leaves each plain field's default on the class in its place, which is quicker to read."""
    fields = {name: field for name, field in vars(owner).items() if isinstance(field, Field)}
    for name, field in fields.items():
        if not isinstance(field, Container):
            setattr(owner, name, field.default)
    return fields


def read_fields(
    declared: Mapping[str, Field[Any]],
    fields: Mapping[str, object],
    read_time: Callable[[Mapping[str, object], str], datetime] | None = None,
) -> tuple[dict[str, Any], dict[str, Any], list[str]]:
    """The values that differ from their defaults, those that do not, and the faults. `None` is not a value."""
    changed, defaults = {}, {}
    faults: list[str] = []
    for name, value in fields.items():
        field = declared.get(name)
        if field is None:
            faults.append(f"Unknown field {shown(name)}.{suggestion(name, declared)}")
        elif value is not None:
            try:
                if read_time and field.kind is TIME:
                    value = read_time(fields, name)
                elif type(value) is str and len(value) <= MAX_NAME:
                    value = _read_text(field, value)
                else:
                    value = field.kind.parse(value, name)
            except ScheduleError as error:
                faults += faults_of(error, name)
                continue
            if value == field.default:
                defaults[name] = field.default
            else:
                changed[name] = value
    return changed, defaults, faults


@lru_cache(maxsize=4096)
def _read_text(field: Field[Any], text: str) -> object:
    """Many schedules share an expression, a zone or a task. No field reads text as a mutable value."""
    return field.kind.parse(text, field.name)


def copied(value: Any) -> Any:
    """A deep copy of a JSON value, in a fraction of `copy.deepcopy`'s time."""
    if type(value) is list:
        return [copied(each) for each in value] if value else []
    if type(value) is dict:
        return {key: copied(each) for key, each in value.items()} if value else {}
    return value


def duration(least: str = "0s") -> Kind:
    shortest = parse_duration(least, "least")

    def parse(value: object, field: str) -> timedelta:
        span = parse_duration(value, field)
        if span < shortest:
            raise invalid(field, format_duration(span), f"use {least} or more")
        return span

    return Kind("DURATION", parse, format_duration, lambda text: parse_duration(text, "duration"))


def count(least: int, most: int) -> Kind:
    return Kind("N", lambda value, field: check_count(value, field, least, most))


def choice(*choices: str) -> Kind:
    return Kind("|".join(choices), lambda value, field: check_choice(value, field, choices))


def text(most: int) -> Kind:
    return Kind("TEXT", lambda value, field: check_text(value, field, most))


NAME = Kind("NAME", check_name)
SWITCH = Kind("", check_switch)
SPAN = duration("1ms")
# A time can be read only once the schedule's zone is known, so the schedule parses it.
TIME = Kind("TIME", lambda value, field: value, format_time, datetime.fromisoformat)

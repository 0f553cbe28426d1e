"""How a schedule's field is declared. Its validation, stored form, TOML key and flag all follow from that."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Flag, auto
from typing import Any, Generic, Never, Self, TypeVar, overload

from jobtick.model.values import check_choice, check_count, check_text, invalid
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
    store: Callable[[Any], Any] | None = None  # where the stored form is not the one that `dump` gives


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


# A time can be read only once the schedule's zone is known, so the schedule parses it.
TIME = Kind("TIME", lambda value, field: value, format_time, datetime.fromisoformat)

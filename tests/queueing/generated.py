"""Seeded values, and tasks with seeded signatures and decorators. A worker that imports this has the same tasks."""

import dataclasses
import enum
import functools
import inspect
import ipaddress
import random
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec
from django.utils.safestring import SafeString
from pydantic import (
    AwareDatetime,
    BaseModel,
    Field,
    HttpUrl,
    PrivateAttr,
    RootModel,
    SecretStr,
    field_validator,
)

from jobtick import task

T = TypeVar("T")


class Colour(enum.StrEnum):
    RED = "red"
    BLUE = "blue"


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


class Corner(enum.Enum):
    TOP = (0, 1)
    BOTTOM = (0, -1)


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = 9


class Dog(BaseModel, frozen=True):
    kind: Literal["dog"] = "dog"
    home: HttpUrl | None = None


class Patch(BaseModel, extra="allow"):
    name: str | None = Field(None, alias="fullName")
    cents: int = 0
    pet: Annotated[Cat | Dog, Field(discriminator="kind")] | None = None
    seen: AwareDatetime | None = None
    tags: list[Any] = []
    ticket: int = Field(default_factory=lambda: random.getrandbits(40))
    _note: Any = PrivateAttr("none")

    @field_validator("cents")
    @classmethod
    def from_euros(cls, value):
        return value * 100


class Page(BaseModel, Generic[T]):
    items: list[T]


class Ids(RootModel[list[UUID]]):
    pass


@dataclasses.dataclass
class Parcel:
    content: Any
    grams: int = 1

    def __post_init__(self):
        self.grams *= 1000
        self.label = f"{self.grams} g"


@dataclasses.dataclass(frozen=True, slots=True)
class Sealed:
    content: Any


class Point(NamedTuple):
    x: Any
    y: Any


class Reading(msgspec.Struct, frozen=True):
    value: Any


class Stateful(str):
    pass


ZONES = [None, UTC, timezone(timedelta(hours=5, minutes=45)), timezone(timedelta(hours=-5), "EST")] + [
    ZoneInfo(name) for name in ("Europe/Berlin", "Australia/Lord_Howe", "UTC")
]
ANNOTATIONS = [
    *(inspect.Parameter.empty, Any, str, int, float, Decimal, UUID, datetime, AwareDatetime, Colour, Patch),
    *(Cat | Dog, UUID | str, Iterable[UUID], dict[str, Any], list[Parcel], "NotImported"),
]


def scalar(chance):
    zone = chance.choice(ZONES)
    return chance.choice(
        [
            *(
                None,
                True,
                False,
                0,
                1,
                -(2**70),
                1.0,
                -0.0,
                1e300,
                float("inf"),
                "",
                "0012",
                "9.90",
                'Zoë\n"😀',
            ),
            *(Decimal("9.90"), Decimal("1E-30"), Fraction(1, 3), 1 + 2j, b"\xff\0", b"", Path("/srv/a b")),
            UUID(int=chance.getrandbits(128)),
            *(date(2027, 2, 28), timedelta(days=-2, microseconds=5), ipaddress.ip_network("10.0.0.0/8")),
            datetime(2026, 10, 25, 2, 30, 0, chance.choice([0, 7]), zone, fold=chance.randrange(2)),
            datetime(1890, 1, 1, tzinfo=zone),
            time(9, 0, tzinfo=zone),
            *(
                Colour.BLUE,
                Access.READ | Access.WRITE,
                Corner.TOP,
                SafeString("<b>hi</b>"),
                ZoneInfo("Asia/Tokyo"),
            ),
        ]
    )


def patch(chance, inner):
    fields = {
        "fullName": chance.choice([None, "Ann"]),
        "cents": 3,
        "pet": chance.choice([{"kind": "cat"}, {"kind": "dog", "home": "https://example.com/a"}]),
        "seen": "2027-01-04T09:00+01:00",
        "nickname": inner(),
    }
    made = Patch(**dict(chance.sample(list(fields.items()), chance.randrange(4))))
    if chance.random() < 0.5:
        made.tags.append(inner())
        made._note = inner()
    return made


def value(chance, depth=3):
    if not depth or chance.random() < 0.25:
        return scalar(chance)

    def inner():
        return value(chance, depth - 1)

    def some(make=inner):
        return [make() for _ in range(chance.randrange(4))]

    def named():
        return {
            name: inner() for name in chance.sample(["name", "due", "amount", "", "1"], chance.randrange(4))
        }

    return chance.choice(
        [
            some,
            named,
            lambda: tuple(some()),
            lambda: deque(some()),
            lambda: chance.choice([set, frozenset])(some(lambda: scalar(chance))),
            lambda: {key: inner() for key in some(lambda: chance.choice([scalar(chance), (1, Colour.RED)]))},
            lambda: OrderedDict(named()),
            lambda: defaultdict(list, named()),
            lambda: Counter("banana"),
            lambda: patch(chance, inner),
            lambda: patch(chance, inner),
            lambda: Page[Cat](items=some(lambda: Cat(lives=chance.randrange(9)))),
            lambda: Ids(some(lambda: UUID(int=chance.getrandbits(128)))),
            lambda: Parcel(inner(), 2),
            lambda: Sealed(inner()),
            lambda: Point(inner(), inner()),
            lambda: Reading(inner()),
        ]
    )()


def unfit(chance):
    """Something that cannot be stored, somewhere inside a value."""
    stateful = Stateful("text")
    stateful.more = 1
    it = chance.choice(
        [object(), iter([1]), SecretStr("hunter2"), stateful, deque(maxlen=1), defaultdict(Path), len]
    )
    return chance.choice([it, [1, it], {"a": Parcel(it)}, Patch(tags=[it])])


def picture(it):
    """All that a task could tell of a value, as JSON."""
    kind = type(it).__qualname__
    if isinstance(it, BaseModel):
        return [kind, picture(dict(it)), sorted(it.model_fields_set), picture(it.__pydantic_private__)]
    if isinstance(it, Parcel):
        return [kind, picture(vars(it))]
    if isinstance(it, Sealed | Reading):
        return [kind, picture(it.content if isinstance(it, Sealed) else it.value)]
    if isinstance(it, datetime | time):
        later = (it + timedelta(weeks=30)).isoformat() if isinstance(it, datetime) else None
        return [kind, it.isoformat(), it.fold, later, getattr(it.tzinfo, "key", None), it.tzname() == "EST"]
    if isinstance(it, Mapping):
        return [
            kind,
            repr(getattr(it, "default_factory", None)),
            [[picture(k), picture(v)] for k, v in it.items()],
        ]
    if isinstance(it, set | frozenset):
        return [kind, sorted(map(picture, it), key=repr)]
    if isinstance(it, list | tuple | deque):
        return [kind, list(map(picture, it))]
    return [kind, repr(it)]


def passes_first(function):
    return functools.wraps(function)(lambda *args, **kwargs: function("session", *args, **kwargs))


def passes_by_name(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, db="db", **kwargs))


def keeps_a_keyword(function):
    return functools.wraps(function)(lambda *args, quietly=None, **kwargs: function(*args, **kwargs))


def reverses(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args[::-1], **kwargs))


class Case(NamedTuple):
    function: Any
    places: int
    names: list[str]


def _case(number):
    chance, name = random.Random(number), f"generated_{number}"
    decorators = chance.sample([reverses, passes_by_name, keeps_a_keyword, passes_first], chance.randrange(3))
    places, names = chance.randrange(4), chance.sample(["x", "y", "z"], chance.randrange(3))
    words = [f"p{place}" for place in range(places + (passes_first in decorators))]
    if words and chance.random() < 0.3:
        words.insert(1, "/")
    if starred := chance.random() < 0.3:
        places += 2
    words += ["*rest" if starred else "*", *names, "db=None"]
    if chance.random() < 0.3:
        words.append("**more")
        names = [*names, "other", "another"]
    scope = {"__name__": __name__, "picture": picture}
    kind = "async def" if chance.random() < 0.3 else "def"
    exec(f"{kind} {name}({', '.join(words)}):\n    got = dict(locals())\n    return picture(got), got", scope)
    function = scope[name]
    function.__annotations__ = {
        each: chance.choice(ANNOTATIONS) for each in inspect.signature(function).parameters
    }
    function.__annotations__["return"] = tuple[Any, Page[Cat]]
    for decorate in chance.sample([*decorators, task(keep_result=True, attempts=1)], len(decorators) + 1):
        function = decorate(function)
    globals()[name] = function
    return Case(function, places, names + ["quietly"] * (keeps_a_keyword in decorators))


CASES = [_case(number) for number in range(60)]

"""The standard library's values whose form is one text."""

import ipaddress
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec

from jobtick.model.encoding import Shape, UnfitError


class Scalar(NamedTuple):
    kind: type
    write: Callable[[Any], str]
    read: Callable[[str], Any]


def _write_time(moment: datetime | time) -> str:
    text = moment.isoformat()
    return f"{text[:-6]}Z" if text.endswith("+00:00") else text


_AS_TEXT = (
    *(float, complex, Decimal, Fraction, UUID, ZoneInfo, PurePosixPath, PureWindowsPath),
    *(getattr(ipaddress, f"IPv{n}{kind}") for n in (4, 6) for kind in ("Address", "Interface", "Network")),
)
SCALARS: dict[str, Scalar] = {
    **{kind.__name__.lower(): Scalar(kind, str, kind) for kind in _AS_TEXT},
    **{
        kind.__name__: Scalar(kind, msgspec.to_builtins, partial(msgspec.convert, type=kind))
        for kind in (bytes, bytearray, date, timedelta)
    },
    "path": Scalar(type(Path()), str, Path),
    "datetime": Scalar(datetime, _write_time, datetime.fromisoformat),
    "time": Scalar(time, _write_time, time.fromisoformat),
}
NAMES = {scalar.kind: name for name, scalar in SCALARS.items()}


def time_shape(moment: datetime | time) -> Shape:
    """A fixed offset is in the form. A zone's rules are not, so the shape names the zone."""
    name, tzinfo = NAMES[type(moment)], moment.tzinfo
    zone: str | list[Any] | None = None
    if isinstance(tzinfo, ZoneInfo) and tzinfo.key:
        zone = tzinfo.key
    elif tzinfo is not None:
        if (offset := tzinfo.utcoffset(None)) is None:
            raise UnfitError(
                f"its zone is a {type(tzinfo).__name__}, which cannot be stored; give it a zoneinfo.ZoneInfo"
            )
        if type(tzinfo) is timezone and tzinfo.tzname(None) != timezone(offset).tzname(None):
            zone = [tzinfo.tzname(None)]
    return [name, zone, moment.fold] if zone or moment.fold else name


def read_time(form: str, name: str, zone: str | list[str] | None, fold: int) -> datetime | time:
    moment: datetime | time = SCALARS[name].read(form)
    if isinstance(zone, list):
        return moment.replace(
            tzinfo=timezone((moment.tzinfo or UTC).utcoffset(None) or timedelta(), *zone), fold=fold
        )
    return moment.replace(tzinfo=ZoneInfo(zone) if zone else moment.tzinfo, fold=fold)

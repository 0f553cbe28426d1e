"""Time zones, read from the tzdata package so that every host agrees on what a zone means."""

import os
import re
from datetime import timedelta, tzinfo
from functools import cache, lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import tzdata  # type: ignore[import-untyped]

from jobtick.errors import ScheduleError, shown, suggestion

_FOLDER = os.path.dirname(tzdata.__file__)
_OFFSET = re.compile(r"(?:utc|gmt)?\s*[+-][0-9:]+")


class _PackagedZone(ZoneInfo):
    def __reduce__(self) -> tuple[Any, ...]:
        # A zone read from a file refuses to be pickled or copied, and so would each datetime that holds it.
        return zone, (self.key,)


def zone(name: object) -> ZoneInfo:
    """The IANA zone of this name, in any letter case, or of a `tzinfo`. Its `key` is the official spelling."""
    if isinstance(name, tzinfo):
        name = name_of_zone(name) or name
    if not isinstance(name, str) or len(name) > 100:
        raise ScheduleError(
            f'Invalid value for tz: {shown(name)}. Use an IANA name, such as "Europe/Berlin".'
        )
    return _find(name)


def name_of_zone(info: tzinfo) -> str | None:
    """zoneinfo and pytz each keep it. A fixed offset has none, unless it is UTC."""
    name = getattr(info, "key", None) or getattr(info, "zone", None)
    if isinstance(name, str) and name.lower() in _keys():
        return name
    return "UTC" if info.utcoffset(None) == timedelta(0) else None


@lru_cache(maxsize=2048)
def _find(name: str) -> ZoneInfo:
    folded = name.strip().lower()
    if folded not in _keys():
        raise ScheduleError(f"Unknown time zone for tz: {shown(name)}.{_advice(folded)}")
    return _load(_keys()[folded])


@cache
def _keys() -> dict[str, str]:
    with open(os.path.join(_FOLDER, "zones"), encoding="ascii") as file:
        return {key.lower(): key for key in file.read().split()}


@cache
def _load(key: str) -> ZoneInfo:
    with open(os.path.join(_FOLDER, "zoneinfo", key), "rb") as file:
        return _PackagedZone.from_file(file, key=key)


def _advice(folded: str) -> str:
    import difflib

    if _OFFSET.fullmatch(folded):
        return ' An offset knows no daylight saving: use an IANA name, such as "Europe/Berlin".'
    # Where two zones share a city, as Asia/Istanbul and Europe/Istanbul do, the region that was typed wins.
    keys = sorted(_keys(), key=lambda key: key[:3] == folded[:3])
    by_city = {key.rpartition("/")[2]: _keys()[key] for key in keys}
    city = folded.replace(" ", "_").rpartition("/")[2]
    if near := difflib.get_close_matches(city, by_city, n=1, cutoff=0.8):
        return f' Did you mean "{by_city[near[0]]}"?'
    return suggestion(folded, _keys().values()) or ' Use an IANA name, such as "Europe/Berlin".'

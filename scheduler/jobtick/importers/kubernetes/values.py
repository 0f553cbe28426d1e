"""Reading the parts of a Kubernetes object, with an error that names the key when one has the wrong shape."""

import re
from typing import Any

from jobtick.errors import ScheduleError, shown


def table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    value = parent.get(key)
    if value is not None and not isinstance(value, dict):
        raise ScheduleError(f"{key} must be a mapping. Check the indentation below it.")
    return value or {}


def items(parent: dict[str, Any], key: str, kind: type[Any]) -> list[Any]:
    """A list of mappings (`dict`) or of text (`str`)."""
    value = parent.get(key)
    if value is not None and not (isinstance(value, list) and all(isinstance(item, kind) for item in value)):
        raise ScheduleError(
            f"{key} must be a list of {'text' if kind is str else 'mappings'}. Check its - marks."
        )
    return value or []


def text(parent: dict[str, Any], key: str) -> str:
    value = parent.get(key)
    if value is not None and not isinstance(value, str):
        raise ScheduleError(f"{key} must be text. Put its value in quotes.")
    return value or ""


def count(parent: dict[str, Any], key: str) -> int | None:
    value = text(parent, key).strip()
    if value and not re.fullmatch(r"[0-9]{1,10}", value):
        raise ScheduleError(f"Invalid value for {key}: {shown(value)} (use a whole number, 0 or more)")
    return int(value) if value else None


def switch(parent: dict[str, Any], key: str) -> bool:
    value = text(parent, key).strip()
    if value.lower() not in ("true", "yes", "on", "false", "no", "off", ""):
        raise ScheduleError(f"Invalid value for {key}: {shown(value)} (use true or false)")
    return value.lower() in ("true", "yes", "on")


def left_over(parent: dict[str, Any], accounted_for: str) -> list[str]:
    """The keys that have a value and are not among these words."""
    known = accounted_for.split()
    return [key for key, value in parent.items() if value and key not in known]

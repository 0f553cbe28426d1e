"""Lets a module offer names that are imported only when they are first used."""

import gc
import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def on_first_use(module: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A `__getattr__` for that module. A name stands for its home, or with a colon for that name in its home."""

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        home, colon, _ = homes[name].partition(":")
        value = _import(f"jobtick.{home}")
        setattr(sys.modules[module], name, value := getattr(value, name) if colon else value)
        return value

    return load


def _import(name: str) -> Any:
    """An import makes many objects that all stay, so collecting meanwhile would only go over them again and again."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return import_module(name)
    finally:
        if was_collecting:
            gc.enable()

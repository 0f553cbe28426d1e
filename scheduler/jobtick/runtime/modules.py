"""Imports an application's modules, as `--import` names them."""

import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterable

from jobtick.errors import JobtickError, printable, shown
from jobtick.runtime.framework import framework

_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep


def set_up_django() -> None:
    """Set up the project that DJANGO_SETTINGS_MODULE names, unless manage.py has."""
    if not (settings := os.environ.get("DJANGO_SETTINGS_MODULE")) or not importlib.util.find_spec("django"):
        return
    if "django.apps" in sys.modules and sys.modules["django.apps"].apps.ready:
        return
    # A process that is given its server goes there. `jobtick dev` counts on it.
    if os.environ.get("JOBS_REDIS_URL"):
        framework.overruled.add("URL")
    if os.environ.get("JOBS_PREFIX"):
        framework.overruled.add("PREFIX")
    sys.path.insert(0, os.getcwd())
    _import("jobtick.django.project", f"set up Django from DJANGO_SETTINGS_MODULE={printable(settings)}")


def import_modules(modules: Iterable[str]) -> None:
    """One in the current folder will do."""
    sys.path.insert(0, os.getcwd())
    for module in modules:
        _import(module, f"import {shown(module)}")


def _import(module: str, purpose: str) -> None:
    """A failure names its line, with no traceback."""
    try:
        importlib.import_module(module)
    except (Exception, SystemExit) as error:
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if "importlib" not in frame.filename and not frame.filename.startswith(_OURS)
        ]
        where = f" (at {frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        raise JobtickError(f"Cannot {purpose}: {type(error).__name__}: {error}{where}") from None

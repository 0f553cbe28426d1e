"""The setting JOBTICK, and the project's name and time zone."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core import checks
from django.core.exceptions import ImproperlyConfigured

from jobtick.errors import ScheduleError, shown, suggestion
from jobtick.model.values import check_group, check_prefix
from jobtick.runtime.framework import Project
from jobtick.timing import instants

DEFAULT_GROUP = "django"

# Django reads a naive datetime in this zone, and gives it to `datetime.now()`.
instants.project_zone = lambda: settings.TIME_ZONE


@lru_cache(maxsize=4)
def _check_url(url: str) -> None:
    import redis

    from jobtick.store.connection.address import reach

    reach(url, redis)  # connects to nothing


_CHECKS: dict[str, Callable[[str], object]] = {
    "URL": _check_url,
    "PREFIX": check_prefix,
    "GROUP": check_group,
}


def given() -> Any:
    return getattr(settings, "JOBTICK", {})


def setting(key: str) -> str | None:
    """Any fault in the setting raises, since a misspelt key would otherwise lead to another server."""
    for fault in _faults(given()):
        raise ImproperlyConfigured(fault.msg)
    return (given().get(key) or "").strip() or None


def project() -> Project:
    """Its own apps are those that were not installed as a library."""
    module = getattr(settings, "ROOT_URLCONF", None) or settings.SETTINGS_MODULE
    own = (
        app.name
        for app in apps.get_app_configs()
        if app.label != "jobtick" and {"site-packages", "dist-packages"}.isdisjoint(Path(app.path).parts)
    )
    return Project(module.partition(".")[0] if isinstance(module, str) else "django", tuple(sorted(own)))


def check_setting(**_: object) -> list[checks.CheckMessage]:
    return list(_faults(given()))


def _faults(values: object) -> Iterator[checks.Error]:
    """No value is shown before it is known not to be a URL, which may hold a password."""
    if not isinstance(values, Mapping):
        text = f'JOBTICK is of type {type(values).__name__}. Write it like {{"URL": "redis://localhost:6379/0"}}.'
        yield checks.Error(text, id="jobtick.E001")
        return
    for key, value in values.items():
        if key not in _CHECKS:
            fix = suggestion(str(key), _CHECKS) or " Its keys are URL, PREFIX and GROUP."
            yield checks.Error(f"JOBTICK has no key {shown(key)}.{fix}", id="jobtick.E002")
        elif not isinstance(value, str | None):
            text = f'JOBTICK["{key}"] is of type {type(value).__name__}. Write it as text.'
            yield checks.Error(text, id="jobtick.E003")
        elif value and value.strip():
            try:
                _CHECKS[key](value.strip())
            except ScheduleError as error:
                yield checks.Error(f'JOBTICK["{key}"]: {error}', id="jobtick.E003")

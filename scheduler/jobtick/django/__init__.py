"""jobtick as a Django app. Put "jobtick.django" in INSTALLED_APPS, and configure it with the setting JOBTICK."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jobtick.django.backend import TaskBackend
    from jobtick.django.enqueueing import enqueue_on_commit, remove_on_commit, upsert_on_commit

__all__ = ["TaskBackend", "enqueue_on_commit", "remove_on_commit", "upsert_on_commit"]

# Loaded at first use, since on Django 5.2 the backend needs a package that not every project has.
_HOMES = dict.fromkeys(__all__, "enqueueing") | {"TaskBackend": "backend"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _HOMES:
            return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

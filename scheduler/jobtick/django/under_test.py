"""Keeps a project's tests off its real Redis, as Django keeps them off its real database and mail."""

import os
import sys
from copy import copy
from functools import cache

from jobtick.django import conf
from jobtick.runtime.stand_in import stand_in
from jobtick.runtime.surroundings import Place

_PROGRAMS = ("manage.py", "django-admin", "__main__.py")
_AS_LOADED = copy(conf.given())


def is_testing() -> bool:
    """Whether the process was started to run tests, or has called `setup_test_environment` since.

    The latter's public sign, `mail.outbox`, will not do: a live site with the locmem backend has that too.
    """
    if sys.argv[1:2] == ["test"] and os.path.basename(sys.argv[0]) in _PROGRAMS:
        return True
    if "pytest_django.plugin" in sys.modules:
        return True
    state = getattr(sys.modules.get("django.test.utils"), "_TestState", None)
    return hasattr(state, "saved_data")


def place() -> Place | None:
    """A test may choose its own server, with `override_settings`."""
    if not is_testing():
        return None
    if (url := conf.setting("URL")) and conf.given()["URL"] != _AS_LOADED.get("URL"):
        return _chosen(url)
    return stand_in()


_chosen = cache(Place)

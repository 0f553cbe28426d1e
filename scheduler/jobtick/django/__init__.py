"""jobtick as a Django app. Put "jobtick.django" in INSTALLED_APPS, and configure it with the setting JOBTICK."""

from typing import TYPE_CHECKING

from jobtick.runtime.lazy import on_first_use

if TYPE_CHECKING:
    from jobtick.django.backend import TaskBackend
    from jobtick.django.enqueueing import enqueue_on_commit, remove_on_commit, upsert_on_commit

__all__ = ["TaskBackend", "enqueue_on_commit", "remove_on_commit", "upsert_on_commit"]

if not TYPE_CHECKING:
    # On Django 5.2 the backend needs a package that not every project has.
    __getattr__ = on_first_use(
        __name__, dict.fromkeys(__all__, "django.enqueueing:") | {"TaskBackend": "django.backend:"}
    )

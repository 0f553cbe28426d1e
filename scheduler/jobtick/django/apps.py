"""The app. Its hooks go in as this module loads, before any model or other app can declare a task."""

import sys
from collections.abc import Sequence
from typing import Any

from django.apps import AppConfig
from django.core import checks
from django.utils.module_loading import autodiscover_modules

from jobtick.django import conf, forking, under_test
from jobtick.django.connections import UsableConnections
from jobtick.django.recognising import is_django_task
from jobtick.django.transactions import in_a_transaction
from jobtick.model.registry import registry
from jobtick.outbox import sources
from jobtick.runtime.framework import framework
from jobtick.runtime.surroundings import surroundings


class JobtickConfig(AppConfig):
    name = "jobtick.django"
    label = "jobtick"
    verbose_name = "jobtick"

    def ready(self) -> None:
        checks.register(conf.check_setting, "jobtick")
        checks.register(_check_outbox, "jobtick", checks.Tags.database)
        # A `Scheduler()` in one of them would raise for a bad setting, before the check could report it.
        if not conf.check_setting():
            autodiscover_modules("tasks")


def _check_outbox(databases: Sequence[str] | None = None, **_: object) -> list[checks.CheckMessage]:
    # `migrate` runs the checks first, and is about to make the table.
    if not databases or "migrate" in sys.argv[1:2]:
        return []
    from jobtick.django.outbox import check_table

    return list(check_table(databases))


def _outboxes() -> list[sources.Source]:
    from jobtick.django import outbox

    return outbox.sources()


def _adapt(thing: Any) -> Any:
    if not is_django_task(thing):
        return thing
    from jobtick.django.backend import function_for

    return function_for(thing)


framework.setting, framework.project = conf.setting, conf.project
framework.in_transaction = in_a_transaction
surroundings.framework_test = under_test.place
sources.finders.append(_outboxes)
registry.namesakes = {}
registry.adapt = _adapt
registry.before_fork += [forking.close_connections, forking.follow_streams]
registry.around.insert(0, lambda run: UsableConnections())
registry.around_failure_hook = UsableConnections

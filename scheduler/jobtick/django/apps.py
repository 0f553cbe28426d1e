"""The app. Its hooks go in as this module loads, before any model or other app can declare a task."""

from typing import Any

from django.apps import AppConfig
from django.core import checks
from django.utils.module_loading import autodiscover_modules

from jobtick.django import conf, forking, under_test
from jobtick.django.connections import UsableConnections, in_a_transaction
from jobtick.django.recognising import is_django_task
from jobtick.model.registry import registry
from jobtick.runtime.framework import framework
from jobtick.runtime.surroundings import surroundings


class JobtickConfig(AppConfig):
    name = "jobtick.django"
    label = "jobtick"
    verbose_name = "jobtick"

    def ready(self) -> None:
        checks.register(conf.check_setting, "jobtick")
        # A `Scheduler()` in one of them would raise for a bad setting, before the check could report it.
        if not conf.check_setting():
            autodiscover_modules("tasks")


def _adapt(thing: Any) -> Any:
    if not is_django_task(thing):
        return thing
    from jobtick.django.backend import function_for

    return function_for(thing)


framework.setting, framework.project = conf.setting, conf.project
framework.in_transaction = in_a_transaction
surroundings.framework_test = under_test.place
registry.namesakes = {}
registry.adapt = _adapt
registry.before_fork += [forking.close_connections, forking.follow_streams]
registry.around.insert(0, lambda run: UsableConnections())
registry.around_failure_hook = UsableConnections

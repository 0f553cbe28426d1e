"""The modules whose operations the clients run. Each is imported at its first use, since most programs need few."""

from typing import TYPE_CHECKING

from jobtick.runtime.lazy import on_first_use

if TYPE_CHECKING:
    from jobtick.client import listing, sync
    from jobtick.monitoring import health
    from jobtick.store.history import reading, timeline
    from jobtick.store.losses import dismissing
    from jobtick.store.monitoring import audit
    from jobtick.store.queue import pauses as holds
    from jobtick.store.runs import actions, failures
    from jobtick.store.schedules import catalog, changes, overrides, pauses
    from jobtick.store.upkeep import workers

__all__ = [
    "actions",
    "audit",
    "catalog",
    "changes",
    "dismissing",
    "failures",
    "health",
    "holds",
    "listing",
    "overrides",
    "pauses",
    "reading",
    "sync",
    "timeline",
    "workers",
]

_HOMES = {
    "actions": "store.runs.actions",
    "audit": "store.monitoring.audit",
    "catalog": "store.schedules.catalog",
    "changes": "store.schedules.changes",
    "dismissing": "store.losses.dismissing",
    "failures": "store.runs.failures",
    "health": "monitoring.health",
    "holds": "store.queue.pauses",
    "listing": "client.listing",
    "overrides": "store.schedules.overrides",
    "pauses": "store.schedules.pauses",
    "reading": "store.history.reading",
    "sync": "client.sync",
    "timeline": "store.history.timeline",
    "workers": "store.upkeep.workers",
}

if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, _HOMES)

"""The dashboard, the JSON API and the metrics, as one WSGI application."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING
from wsgiref.types import WSGIApplication, WSGIEnvironment

from jobtick.web.extra import require_web_extra

if TYPE_CHECKING:
    import redis

__all__ = ["create_app"]


def create_app(
    url: "str | redis.Redis | redis.RedisCluster | None" = None,
    prefix: str | None = None,
    *,
    token: str | None = None,
    read_only: bool = False,
    authorize: Callable[[WSGIEnvironment], bool] | None = None,
) -> WSGIApplication:
    """The application, which works under any path. `url` and `prefix` are as for `Scheduler`.

    A request gets in if it carries `token` (by default `JOBS_WEB_TOKEN`), or if `authorize` answers `True` for
    its WSGI environment. With neither, it raises `ScheduleError`. `read_only` removes the actions.
    Nothing connects to Redis until the first request.
    """
    require_web_extra()

    from jobtick.client.admin import AdminClient
    from jobtick.web.access import Gate
    from jobtick.web.app import assemble

    gate = Gate(os.environ.get("JOBS_WEB_TOKEN", "") if token is None else token, authorize)
    return assemble(AdminClient(url, prefix), gate, read_only)

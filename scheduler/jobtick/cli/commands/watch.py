"""`watch`: the watchdog."""

import sys
from typing import TYPE_CHECKING

import click

from jobtick.cli.display import echo, say
from jobtick.cli.options import (
    log_option,
    seconds,
    server_options,
)
from jobtick.errors import ScheduleError
from jobtick.model.values import check_queue, check_web_url
from jobtick.runtime.log import EventLog, LogFormat

if TYPE_CHECKING:
    from jobtick.alerts.routes import Route


@click.command()
@click.option(
    "--notify",
    "urls",
    metavar="URL",
    multiple=True,
    envvar="JOBS_NOTIFY",
    show_envvar=True,
    help="An http(s):// webhook, or an Apprise URL such as slack://... Repeatable.",
)
@click.option(
    "--command",
    "commands",
    metavar="LINE",
    multiple=True,
    help="A shell line that gets each alert as JSON on its input, and in JOBS_ALERT_* variables. Repeatable.",
)
@click.option(
    "--route",
    "by_tag",
    metavar="TAG=URL",
    multiple=True,
    envvar="JOBS_ROUTE",
    show_envvar=True,
    help="Alerts of schedules with this tag go here, and not to --notify or --command. Repeatable.",
)
@click.option("--repeat", metavar="DURATION", help="Remind this often of what is still wrong.")
@click.option(
    "--link",
    metavar="URL",
    envvar="JOBS_LINK",
    show_envvar=True,
    help="The dashboard, for a link in each alert.",
)
@click.option("--interval", metavar="DURATION", default="10s", show_default=True, help="How often to look.")
@click.option(
    "--ping",
    metavar="URL",
    envvar="JOBS_PING",
    show_envvar=True,
    help="Called every 20s, or each round with an --interval under 10s, so that its silence tells.",
)
@click.option(
    "--on-demand",
    metavar="QUEUE",
    multiple=True,
    envvar="JOBS_ON_DEMAND",
    show_envvar=True,
    help="Its workers start when there is work, so having none is a problem only once a run has waited 5m. Repeatable.",
)
@click.option("--test", is_flag=True, help="Send a test alert on each route, and exit.")
@log_option
@server_options
def watch(
    urls: tuple[str, ...],
    commands: tuple[str, ...],
    by_tag: tuple[str, ...],
    repeat: str | None,
    link: str | None,
    interval: str,
    ping: str | None,
    on_demand: tuple[str, ...],
    test: bool,
    log_format: LogFormat,
    url: str | None,
    prefix: str | None,
) -> None:
    """Check again and again, and send alerts.

    It needs no ticker or worker alive. Watchdogs that share a Redis and a route send each alert once.

    \b
    Example:
      jobtick watch --notify https://ops.example.com/hooks/jobs --test
    """
    from jobtick.alerts.routes import command_route, url_routes
    from jobtick.alerts.routing import configure_routes, tagged_routes
    from jobtick.runtime.modules import set_up_django
    from jobtick.services.lifetime import Stop
    from jobtick.services.watchdog import run_watchdog

    set_up_django()
    routes = [*url_routes(*urls), *map(command_route, commands)]
    tagged = [pair for text in by_tag for pair in tagged_routes(text)]
    every = None if repeat is None else round(seconds(repeat, "repeat", "1s") * 1000)
    link = check_web_url(link, "link") if link else None
    pace = seconds(interval, "interval", "100ms")
    ping = check_web_url(ping, "ping") if ping else None
    queues = [*map(check_queue, on_demand)]
    if test:
        sys.exit(
            0
            if _test(
                [*{each.key: each for each in [*routes, *(route for _, route in tagged)]}.values()], link
            )
            else 1
        )
    log = EventLog("watchdog", log_format)
    if not routes:
        log("no-route", "warning", hint=f"{'other ' * bool(tagged)}alerts are only logged; add --notify URL")
    run_watchdog(
        url, prefix, configure_routes(routes, tagged, every, link), pace, ping, log, Stop.on_signals(), queues
    )


def _test(routes: "list[Route]", link: str | None) -> bool:
    from jobtick.alerts.http import DeliveryError
    from jobtick.alerts.wording import linked
    from jobtick.services.watchdog import own_alert

    if not routes:
        raise ScheduleError("--test needs a route. Add --notify URL or --command LINE.")
    delivered = 0
    for route in routes:
        try:
            route.send(
                linked(own_alert("test", "This is a test of jobtick's alerts. Nothing is wrong."), link)
            )
        except DeliveryError as error:
            say(f"not delivered to {route.label}: {error}")
        else:
            delivered += 1
            echo(f"delivered to {route.label}")
    return delivered == len(routes)

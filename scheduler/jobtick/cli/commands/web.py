"""`web`: serves the dashboard."""

import secrets
from typing import TYPE_CHECKING

import click

from jobtick.cli.options import log_option, server_options

if TYPE_CHECKING:
    from jobtick.runtime.log import LogFormat


@click.command("web")
@click.option(
    "--host",
    metavar="ADDRESS",
    default="127.0.0.1",
    envvar="JOBS_WEB_HOST",
    show_default=True,
    show_envvar=True,
    help="Where to listen.",
)
@click.option(
    "--port",
    metavar="N",
    type=click.IntRange(0, 65535),
    default=8377,
    show_default=True,
    help="The port; 0 takes a free one.",
)
@click.option(
    "--token",
    metavar="SECRET",
    envvar="JOBS_WEB_TOKEN",
    show_envvar=True,
    help="The password for browsers, and the bearer token for programs. [default: a new one, in the log]",
)
@click.option("--read-only", is_flag=True, help="Remove pause, resume, trigger, cancel and retry.")
@click.option(
    "--base-path", metavar="PATH", default="", help="Also answer under this path, for a proxy that keeps it."
)
@server_options
@log_option
def web_command(
    host: str,
    port: int,
    token: str | None,
    read_only: bool,
    base_path: str,
    url: str | None,
    prefix: str | None,
    log_format: "LogFormat",
) -> None:
    """Serve the dashboard, the JSON API and Prometheus metrics.

    With no token it makes one, and logs an address that signs in.

    \b
    Example:
      jobtick web
      JOBS_WEB_TOKEN=$(openssl rand -hex 24) jobtick web --host 0.0.0.0 --read-only
    """
    from jobtick.runtime.log import EventLog
    from jobtick.runtime.modules import set_up_django
    from jobtick.web import create_app

    set_up_django()
    made = None if (token or "").strip() else secrets.token_hex(24)
    app = create_app(url, prefix, token=made or token, read_only=read_only)

    from jobtick.web.server import serve

    serve(app, host, port, base_path, made_token=made, log=EventLog("web", log_format))

"""`check`: what is wrong now."""

import sys

import click

from jobtick.cli.display import echo, for_people, print_json_array
from jobtick.cli.options import (
    connect,
    json_option,
    reveal_option,
    server_options,
)
from jobtick.errors import ScheduleError, StoreError, printable
from jobtick.model.alert_kinds import AlertKind
from jobtick.model.roles import ROLES, Role


@click.command()
@click.option("--role", type=click.Choice(ROLES), help="Only whether one of these is making progress.")
@click.option("--here", is_flag=True, help="With --role: one on this host. For a container's probe.")
@reveal_option
@json_option
@server_options
def check(role: Role | None, here: bool, as_json: bool, url: str | None, prefix: str | None) -> None:
    """Print a line for each problem, and exit 1 if there is one.

    Advice, such as turning on persistence, leaves the status 0.

    \b
    Examples:
      jobtick check
      jobtick check --role worker --here
    """
    from jobtick.monitoring.health import Problem

    if here and role is None:
        raise ScheduleError(f"--here needs a role. Add --role {', '.join(ROLES[:-1])} or {ROLES[-1]}.")
    jobs = connect(url, prefix)
    try:
        findings = for_people(jobs.check_role(role, here=here) if role else jobs.check(), jobs)
    except StoreError as error:
        findings = for_people([Problem(AlertKind.REDIS_DOWN, str(error))])
    healthy = all(each.severity == "advice" for each in findings)
    if as_json:
        print_json_array(map(vars, findings))
    else:
        if healthy:
            echo("ok")
        for each in findings:
            echo(f"{each.kind if each.severity == 'problem' else 'advice'}: {printable(each.message)}")
    sys.exit(0 if healthy else 1)

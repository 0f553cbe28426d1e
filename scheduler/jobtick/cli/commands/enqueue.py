"""`enqueue`: runs a task once."""

from typing import Any

import click

from jobtick.cli.display import say
from jobtick.cli.options import (
    connect,
    field_options,
    json_option,
    read_fields,
    reveal_option,
    server_options,
    wait_option,
)
from jobtick.cli.run_outcome import report_run
from jobtick.model.enqueue_request import ENQUEUE_FIELDS, make_request
from jobtick.model.run import DroppedRun


@click.command()
@click.argument("task")
@field_options(ENQUEUE_FIELDS, ENQUEUE_FIELDS)
@wait_option
@reveal_option
@json_option
@server_options
def enqueue(task: str, wait: bool, as_json: bool, url: str | None, prefix: str | None, **flags: Any) -> None:
    """Run a task once, with no schedule.

    TASK is a @task name, or package.module:function. Its @task fills the options that you leave out.

    \b
    Examples:
      jobtick enqueue send-mail --kwargs '{"user": 7}' --wait
      jobtick enqueue remind --args '[7]' --delay 3d --key user:7 --replace
    """
    request = make_request(task, read_fields(flags))
    jobs = connect(url, prefix)
    run, earlier = jobs.place(request)
    if earlier:
        say(f"Run {run.id} holds the key, so no other was made.")
    report_run(jobs, run.without_result() if isinstance(run, DroppedRun) else run, wait, as_json, first=1)

"""`show`: one schedule and where it stands."""

import json

import click

from jobtick.cli.display import (
    echo,
    for_people,
    local,
    print_json,
    print_table,
)
from jobtick.cli.options import (
    connect,
    json_option,
    reveal_option,
    server_options,
)
from jobtick.cli.upcoming import print_upcoming, until_when
from jobtick.model.schedule import FIELDS, TIMINGS
from jobtick.model.work import given_fields
from jobtick.reports.json_views import in_words, schedule_json
from jobtick.reports.masked import without_types


@click.command()
@click.argument("id")
@reveal_option
@json_option
@server_options
def show(id: str, as_json: bool, url: str | None, prefix: str | None) -> None:
    """Show a schedule's definition and where it stands.

    A value that was not given is marked: it comes from an override or the task's @task, or is the default.

    \b
    Example:
      jobtick show orphan-files
    """
    jobs = connect(url, prefix)
    schedule = jobs.require_schedule(id)
    if as_json:
        print_json(schedule_json(schedule))
        return
    echo(f"{id}: {in_words(schedule)}")
    given = {
        name: value
        for name, value in given_fields(schedule, in_force=True).items()
        if name != "paused" or value
    }
    facts = {
        **without_types(given),
        **{name: FIELDS[name].kind.dump(getattr(schedule, name)) for name in schedule.declared},
        "task": schedule.task,
        "queue": schedule.queue,
        "attempts": schedule.attempts,
        "overlap": schedule.overlap,
        "missed": None if schedule.external else schedule.missed,
        "group": schedule.group,
        "last run": schedule.last_state
        and f"{schedule.last_state}, for {local(schedule.last_run, schedule.tz)}",
        "silenced": schedule.silenced_until
        and until_when(schedule.silenced_until, schedule.silence_reason, schedule.tz).strip(),
        "last success": local(schedule.last_success, schedule.tz) if schedule.last_success else "never",
        "totals": ", ".join(f"{count:,} {state}" for state, count in sorted(schedule.totals.items())) or None,
    }
    text = {name: _text(value) for name, value in for_people(facts, jobs).items() if value is not None}
    for name in text.keys() & FIELDS.keys() - given.keys() - {"task"}:
        text[name] += " (from @task)" if name in schedule.declared else " (default)"
    own = given_fields(schedule)
    timing = next(name for name in TIMINGS if name in own)
    for name in text.keys() & (schedule.override.fields if schedule.override else ()):
        if name in TIMINGS and name != timing:
            text[name] += f" (override of {timing} {_text(own[timing])})"
        else:
            text[name] += f" (override of {_text(own[name])})" if name in own else " (override)"
    print_table((), (("", name, value) for name, value in text.items()))
    print_upcoming(schedule)


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

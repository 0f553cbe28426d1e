"""Options that several commands share."""

import json
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

import click

from jobtick.errors import ScheduleError
from jobtick.model.field import Field
from jobtick.model.schedule import FIELDS
from jobtick.model.values import MAX_DEPTH, invalid
from jobtick.timing.durations import format_duration, parse_duration

if TYPE_CHECKING:
    from jobtick.client.admin import AdminClient

F = TypeVar("F", bound=Callable[..., Any])


def _before_or_after(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    """`jobtick --url U list` and `jobtick list --url U` mean the same."""
    if value is None and context.parent is not None:
        return context.parent.params.get(parameter.name or "")
    return value


def server_options(function: F) -> F:
    url = "The server. [default: JOBS_REDIS_URL, REDIS_URL, `jobtick dev` in this folder, localhost]"
    prefix = "The key prefix. [default: JOBS_PREFIX, jobs]"
    function = click.option("--prefix", metavar="NAME", callback=_before_or_after, help=prefix)(function)
    return click.option("--url", metavar="URL", callback=_before_or_after, help=url)(function)


def json_option(function: F) -> F:
    return click.option("--json", "as_json", is_flag=True, help="Print JSON.")(function)


def reveal_option(function: F) -> F:
    def remember(context: click.Context, parameter: click.Parameter, value: bool) -> None:
        context.meta["reveal"] = value

    return click.option(
        "--reveal", is_flag=True, expose_value=False, callback=remember, help="Do not mask secrets."
    )(function)


def wait_option(function: F) -> F:
    return click.option("--wait", is_flag=True, help="Print its output, and exit 0 only if it succeeds.")(
        function
    )


def log_option(function: F) -> F:
    def choose(context: click.Context, parameter: click.Parameter, value: str) -> str:
        return "json" if context.meta.get("json_log") else value

    def remember(context: click.Context, parameter: click.Parameter, value: bool) -> None:
        context.meta["json_log"] = value

    function = click.option(
        "--json",
        is_flag=True,
        is_eager=True,
        expose_value=False,
        callback=remember,
        help="Short for --log-format json.",
    )(function)
    return click.option(
        "--log-format",
        type=click.Choice(["text", "json"], case_sensitive=False),
        default="text",
        envvar="JOBS_LOG_FORMAT",
        show_envvar=True,
        callback=choose,
        help="How each event is logged.",
    )(function)


def import_option(function: F) -> F:
    help = "A module that defines tasks; one in this folder will do. Repeatable."
    return click.option(
        "--import",
        "modules",
        metavar="MODULE",
        multiple=True,
        envvar="JOBS_IMPORT",
        show_envvar=True,
        help=help,
    )(function)


def connect(url: str | None, prefix: str | None) -> "AdminClient":
    from jobtick.client.admin import AdminClient

    return click.get_current_context().with_resource(AdminClient(url, prefix))


def seconds(text: str, flag: str, least: str) -> float:
    span = parse_duration(text, flag)
    if span < parse_duration(least, flag):
        raise invalid(flag, text, f"use {least} or more")
    return span.total_seconds()


def field_options(
    names: Iterable[str] = FIELDS, fields: Mapping[str, Field[Any]] = FIELDS, defaults: bool = True
) -> Callable[[F], F]:
    """A flag for each of a schedule's fields. `read_fields` turns what they give into keywords."""

    def decorate(function: F) -> F:
        for name in reversed(list(names)):
            function = _flag(fields[name], defaults)(function)
        return function

    return decorate


def _flag(field: Field[Any], with_default: bool) -> Callable[[F], F]:
    flag, default = "--" + field.name.replace("_", "-"), field.default
    if isinstance(default, bool):
        return click.option(flag, is_flag=True, default=None, help=field.help)
    shown_default = format_duration(default) if isinstance(default, timedelta) else default
    help = f"{field.help} [default: {shown_default}]" if shown_default and with_default else field.help
    repeatable = field.name in ("calendar", "env", "env_file", "tags", "follows", "days_off")
    flags = (flag, "--tag") if field.name == "tags" else (flag,)
    # Any flag may come twice here, so that `read_fields` can refuse that; click would keep the last.
    return click.option(
        *flags, metavar=field.kind.metavar, multiple=True, help=help + " Repeatable." * repeatable
    )


def read_fields(flags: dict[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, given in flags.items():
        metavar = FIELDS[name].kind.metavar if name in FIELDS else None
        if not given:
            continue
        if given is True or name in ("calendar", "follows", "env_file"):
            fields[name] = given
        elif name in ("tags", "days_off"):
            fields[name] = [word for each in given for word in each.split(",") if each or name == "tags"]
        elif name == "env":
            fields[name] = dict(map(_variable, given))
        elif len(given) > 1:
            raise invalid(name, given[-1], "the flag is given more than once; keep one")
        elif metavar == "JSON":
            fields[name] = _json(given[0], name)
        elif metavar == "N" and given[0].removeprefix("-").isdecimal() and len(given[0]) < 20:
            fields[name] = int(given[0])
        else:
            fields[name] = given[0]
    return fields


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise invalid("env", text, "write NAME=VALUE")
    return name, value


def _json(text: str, field: str) -> object:
    try:
        return json.loads(text)
    except RecursionError:
        raise ScheduleError(
            f"Invalid value for {field}: nested more than {MAX_DEPTH} deep (flatten it)"
        ) from None
    except ValueError as error:
        example = "'[1, \"two\"]'" if field == "args" else "'{\"user\": 7}'"
        raise invalid(field, text, f"not JSON: {error}; write it like {example}") from None


def reason_option(function: F) -> F:
    return click.option("--reason", metavar="TEXT", help="Why, for the audit.")(function)

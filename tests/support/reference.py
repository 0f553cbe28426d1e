"""What is public, read from the code. Running this module brings the two files that record it up to date."""

import dataclasses
import enum
import inspect
import re
from pathlib import Path

import click

import jobtick
from jobtick import django, opentelemetry, sentry, sqlalchemy, testing, web
from jobtick.cli import main
from jobtick.model.work import Work

ROOT = Path(__file__).parents[2]
SURFACE = ROOT / "tests" / "public_surface.txt"
CLI_PAGE = ROOT / "docs/reference/cli.md"


def surface():
    """One line for each name, parameter, flag and route, so that a change shows in the diff."""
    public = [(f"jobtick.{name}", getattr(jobtick, name)) for name in jobtick.__all__]
    for module in (opentelemetry, sentry, sqlalchemy, testing):
        public += [(f"{module.__name__}.{name}", getattr(module, name)) for name in module.__all__]
    public += [("jobtick.web.create_app", web.create_app)]
    public += [
        (f"jobtick.django.{name}", getattr(django, name)) for name in django.__all__ if "commit" in name
    ]
    lines = {line for name, value in public for line in _describe(name, value)}
    # These can be imported only in a project.
    lines |= {"jobtick.django.TaskBackend", "jobtick.django.urls"}
    for command in (main, *main.commands.values()):
        name = "jobtick" if command is main else f"jobtick {command.name}"
        lines.add(name)
        for parameter in (each for each in command.params if not getattr(each, "hidden", False)):
            words = parameter.opts if isinstance(parameter, click.Option) else [parameter.name.upper()]
            lines |= {f"{name} {word}" for word in words}
            lines |= {f"{name} ${parameter.envvar}"} if parameter.envvar else set()
    for rule in web.create_app("unix:///nowhere", token="x" * 32).url_map.iter_rules():
        choices = re.fullmatch(r"(.*)<any\((.*)\):\w+>", rule.rule)
        paths = [choices[1] + each for each in choices[2].split(", ")] if choices else [rule.rule]
        lines |= {f"{method} {path}" for method in rule.methods & {"GET", "POST"} for path in paths}
    return lines


def _describe(name, value):
    yield name
    if inspect.isfunction(value):
        for place, parameter in enumerate(inspect.signature(value).parameters.values()):
            where = "" if parameter.kind is parameter.KEYWORD_ONLY else f"{place}: "
            default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
            if parameter.name != "self":
                yield f"{name}({where}{parameter.name}{default})"
    elif isinstance(value, enum.EnumType):
        yield from (f"{name}.{member.name} = {member.value}" for member in value)
    elif inspect.isclass(value) and issubclass(value, Exception):
        yield from (f"{name} is a {base.__name__}" for base in value.__bases__)
    elif inspect.isclass(value):
        owners = (value, Work) if value is jobtick.Schedule else (value,)
        for member in {each for owner in owners for each in (*vars(owner), *inspect.get_annotations(owner))}:
            if member[0] != "_" or (member == "__init__" and not dataclasses.is_dataclass(value)):
                yield from _describe(f"{name}.{member}", getattr(value, member, None))


def cli_page():
    page = CLI_PAGE.read_text().partition("## Commands\n")[0] + "## Commands\n"
    for name, command in main.commands.items():
        context = click.Context(
            command, info_name=f"jobtick {name}", terminal_width=110, help_option_names=[]
        )
        text = re.sub(
            r"^  --(url|prefix) .*\n(?: {6,}.*\n)*", "", command.get_help(context) + "\n", flags=re.MULTILINE
        )
        page += f"\n### {name}\n\n```\n{text}```\n"
    return page


if __name__ == "__main__":
    SURFACE.write_text("\n".join(sorted(surface())) + "\n")
    CLI_PAGE.write_text(cli_page())

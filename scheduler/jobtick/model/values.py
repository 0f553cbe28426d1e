"""Checks for the single values that a definition is made of. Each returns the value in its stored form."""

import json
import os
import re
from collections.abc import Collection, Mapping

from jobtick.errors import Fault, ScheduleError, shown, suggestion

MAX_NAME = 200
MAX_PAYLOAD = 256 * 1024
MAX_DEPTH = 64
MAX_TAGS = 20
MAX_FOLLOWED = 20
MAX_ENV_FILES = 20
# Linux refuses to start a program with a longer argument or environment entry.
MAX_ARGUMENT = 100_000

_QUEUE = re.compile(r"[A-Za-z0-9_.:-]{1,100}")


def invalid(field: str, value: object, fix: str) -> ScheduleError:
    return ScheduleError(Fault(f"Invalid value for {field}: {shown(value)} ({fix})", field))


def check_name(value: object, field: str) -> str:
    if not isinstance(value, str):
        raise invalid(field, value, "write it as text")
    if len(value) > MAX_NAME or not value.strip():
        raise invalid(field, value, f"use 1 to {MAX_NAME} characters, not only spaces")
    if not value.isprintable():
        raise invalid(field, value, "remove line breaks, tabs and other unprintable characters")
    return value


def check_group(value: object) -> str:
    return check_name(value, "group")


def check_tags(value: object, field: str) -> list[str]:
    if not isinstance(value, list | tuple | set | frozenset):
        raise invalid(field, value, 'give a list of names, such as ["db", "nightly"]')
    if len(value) > MAX_TAGS:
        raise invalid(field, f"{len(value):,} names", f"keep {MAX_TAGS} at most")
    tags = [check_tag(tag, field) for tag in value]
    return sorted(tags) if isinstance(value, set | frozenset) else list(dict.fromkeys(tags))


def check_tag(value: object, field: str = "tag") -> str:
    tag = check_name(value, field).strip()
    if "," in tag:
        raise invalid(field, value, "a tag has no comma; give each by itself")
    return tag


def check_follows(value: object, field: str) -> str | list[str]:
    ids = [value] if isinstance(value, str) else value
    if not isinstance(ids, list | tuple) or not 0 < len(ids) <= MAX_FOLLOWED:
        raise invalid(field, value, f"give a schedule's id, or a list of 1 to {MAX_FOLLOWED}")
    first, *others = dict.fromkeys(check_name(id, field) for id in ids)
    return [first, *others] if others else first


def check_queue(value: object, field: str = "queue") -> str:
    if not isinstance(value, str) or not _QUEUE.fullmatch(value):
        raise invalid(field, value, "use 1 to 100 letters, digits and _ . : -")
    if value == "default":
        raise invalid(field, value, "RQ workers that expect pickles may listen there; choose another name")
    return value


def check_prefix(value: object) -> str:
    """A prefix also names the default queue."""
    prefix = check_queue(value, "prefix")
    if prefix.partition(":")[0] == "rq":
        raise invalid("prefix", value, "RQ keeps its own keys there; choose another name")
    return prefix


def check_text(value: object, field: str, most: int) -> str:
    if not isinstance(value, str):
        raise invalid(field, value, "write it as text")
    if len(value) > most or _size(value, field) > most:
        raise invalid(field, value, f"shorten it to {most:,} bytes")
    return value


def check_argument(value: object, field: str) -> str:
    text = check_text(value, field, MAX_ARGUMENT)
    if "\0" in text:
        raise invalid(field, value, "remove the NUL character")
    return text


def check_count(value: object, field: str, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise invalid(field, value, f"allowed: whole numbers {least}-{most}")
    return value


def check_switch(value: object, field: str) -> bool:
    if not isinstance(value, bool):
        raise invalid(field, value, "use true or false, with no quotes")
    return value


def check_choice(value: object, field: str, choices: tuple[str, ...]) -> str:
    word = value.strip().lower() if isinstance(value, str) else ""
    if word not in choices:
        error = invalid(field, value, f"allowed: {', '.join(choices)}")
        near = suggestion(word, choices)
        raise ScheduleError(f"{error}.{near}") if near else error
    return word


def check_command(value: object, field: str) -> str | list[str]:
    if isinstance(value, str) and value.strip():
        return check_argument(value, field)
    if not isinstance(value, list | tuple) or not value or not value[0]:
        raise invalid(field, value, "give a shell line, or a list that starts with a program")
    _check_total(value, field)
    return [check_argument(word, field) for word in value]


def check_env(value: object, field: str) -> dict[str, str]:
    # No message here shows a value: they are often secrets.
    if not isinstance(value, Mapping):
        raise ScheduleError(
            f"Invalid value for {field}: a {type(value).__name__} (give names with their values)"
        )
    _check_total([*value, *value.values()], field)
    for name, text in value.items():
        if not isinstance(name, str) or not name or "=" in name or not name.isprintable():
            raise invalid(field, str(name).partition("=")[0], "a name must be printable text with no =")
        try:
            check_argument(text, field)
        except ScheduleError:
            raise ScheduleError(
                f"Invalid value for {field}: the value of {shown(name)} "
                f"(write it as text, with no NUL, of {MAX_ARGUMENT:,} bytes at most)"
            ) from None
    return dict(value)


def check_env_file(value: object, field: str) -> str | list[str]:
    given = [value] if isinstance(value, str | os.PathLike) else value
    if not isinstance(given, list | tuple) or not 0 < len(given) <= MAX_ENV_FILES:
        raise invalid(field, value, f"give a path, or a list of 1 to {MAX_ENV_FILES}")
    paths = [
        check_text(os.fspath(each) if isinstance(each, os.PathLike) else each, field, 4096) for each in given
    ]
    for path in paths:
        if not (path.removeprefix("-").strip() and path.isprintable()):
            raise invalid(field, path, "give the path of a file, with - before it if it may be absent")
    return paths if paths[1:] else paths[0]


def check_web_url(value: object, field: str) -> str:
    from urllib.parse import urlsplit

    try:
        parts = urlsplit(value if isinstance(value, str) and len(value) <= 2000 else "")
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not (
        usable and isinstance(value, str) and value.isascii() and value.isprintable() and " " not in value
    ):
        raise ScheduleError(
            f"Invalid value for {field}, not shown since it may hold a secret "
            "(give an http:// or https:// URL, in ASCII with no spaces, of 2,000 characters at most)"
        )
    return value


def too_large(field: str) -> ScheduleError:
    return ScheduleError(
        f"Invalid value for {field}: more than {MAX_PAYLOAD // 1024} KiB as JSON "
        "(store the data elsewhere and pass its id)"
    )


def same_json(one: object, other: object) -> bool:
    """Unlike `==`, it tells 1 from 1.0 and from true. The order of an object's keys makes no difference."""
    return one == other and json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def _check_total(texts: Collection[str], field: str) -> None:
    if len(texts) > MAX_PAYLOAD or sum(len(text) for text in texts if isinstance(text, str)) > MAX_PAYLOAD:
        raise too_large(field)


def _size(text: str, field: str) -> int:
    try:
        return len(text) if text.isascii() else len(text.encode())
    except UnicodeEncodeError:
        raise invalid(field, text, "it is not valid Unicode; check its encoding") from None

"""Secrets whose values are known: where they come from, how they may be spelled, and where they stand in a text."""

import json
import os
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, AnyStr
from urllib.parse import quote, quote_plus, unquote

from jobtick.runtime.masking import names, patterns
from jobtick.runtime.masking.patterns import Span

# A shorter secret is masked only as a word of its own, or it would blot out parts of other words.
SHORTEST_ANYWHERE = 6
_SHORTEST = 3
_SHORTEST_PART = 8
# A longer argument is a document. Searching it would slow down each run that has one.
_LONGEST_SEARCHED = 2000
_LOGIN_OR_QUERY = re.compile(r"://[^\s@=]{0,500}[@=]")
_URL_PATH = re.compile(r"://[^\s/]*/(\S+)")
# Capitals, small letters and digits, mixed as no word, hash or path is.
_RANDOM = re.compile(r"(?=[A-Za-z0-9+_=-]{16,200}$)(?=.*[a-z][A-Z])(?=(?:.*[a-zA-Z]\d){2}).*")

Secrets = frozenset[str]
NONE: Secrets = frozenset()


def in_data(value: Any, name: str = "") -> Iterator[str]:
    """What stands under a secret's name in a JSON value, at any depth, and the passwords in its URLs."""
    if isinstance(value, dict):
        for key, each in value.items():
            inner = name if name and names.is_secret_name(name) else str(key)
            if type(each) is not int or names.is_secret_name(inner):
                yield from in_data(each, inner)
    elif isinstance(value, list | tuple):
        if names.are_pairs(value):
            yield from (secret for key, each in value if type(each) is str for secret in in_data(each, key))
        flag = ""
        for each in value:
            if name or flag or type(each) is not int:
                yield from in_data(each, flag or name)
            flag = names.name_of_next(each)
    elif isinstance(value, str) or type(value) is int:
        if name and names.is_secret_name(name) and names.is_secret(name, str(value)):
            yield str(value)
        if isinstance(value, str) and len(value) <= _LONGEST_SEARCHED and _LOGIN_OR_QUERY.search(value):
            yield from in_text(value)


def in_text(text: str) -> Iterator[str]:
    return (text[start:end] for start, end in patterns.find(text))


def in_variables(env: Mapping[str, str]) -> Iterator[str]:
    for name, value in env.items():
        yield from of_variable(name, value)


@lru_cache(maxsize=1024)
def of_variable(name: str, value: str) -> tuple[str, ...]:
    """The value if its name or its looks make it a secret, and any secret inside it."""
    whole = names.is_secret(name, value.strip()) or _RANDOM.fullmatch(value)
    return (*[value] * bool(whole), *in_text(value))


class _Own:
    variables: object = None  # as they were when `secrets` was worked out
    remembered = secrets = NONE


def own() -> Secrets:
    """Those of this process: in its environment now and at the first call, and those given to `remember`."""
    # Comparing the mapping behind `os.environ` takes a microsecond, and reading it through takes a hundred.
    if (variables := getattr(os.environ, "_data", os.environ)) != _Own.variables:
        now, found = dict(variables), frozenset(in_variables(os.environ.copy()))
        if _Own.variables is None:
            remember(found)
        _Own.secrets, _Own.variables = _Own.remembered | found, now
    return _Own.secrets


def remember(secrets: Iterable[str]) -> None:
    _Own.remembered = _Own.remembered.union(secrets)
    _Own.secrets |= _Own.remembered


@lru_cache(maxsize=256)
def spellings(secrets: Secrets) -> Secrets:
    """The ways in which a program is likely to print them, or to print a line or a URL's path out of them."""
    found = set()
    for secret in secrets:
        data = secret.encode(errors="replace")
        found |= {secret.strip(), unquote(secret), quote(data), quote(data, safe=""), quote_plus(data)}
        found |= {json.dumps(secret)[1:-1], repr(secret)[1:-1], secret.replace("\n", "\r\n")}
        found |= {json.dumps(secret, ensure_ascii=False)[1:-1], *_as_bytes(secret)}
        if len(secret) >= SHORTEST_ANYWHERE:
            found.update(_in_base64(data))
        parts = (*map(str.strip, secret.splitlines()), *_URL_PATH.findall(secret))
        found.update(each for each in parts if len(each) >= _SHORTEST_PART and not each.startswith("-----"))
    return frozenset(each for each in found if len(each) >= _SHORTEST)


def _in_base64(data: bytes) -> Iterator[str]:
    """By itself, and at each of the three offsets inside other bytes, less the letters that those share."""
    yield b64encode(data).decode().rstrip("=")
    for offset, start in enumerate((0, 2, 3)):
        yield b64encode(bytes(offset) + data).decode()[start : (offset + len(data)) * 4 // 3]


def _as_bytes(secret: str) -> tuple[str, ...]:
    """Bytes are stored in Base64, and a task prints what that stands for."""
    try:
        data = b64decode(secret, validate=True)
    except ValueError:
        return ()
    return (repr(data)[2:-1], data.decode(errors="replace")) if len(data) > _SHORTEST else ()


def find(spelled: Iterable[AnyStr], text: AnyStr) -> Iterator[Span]:
    for secret in spelled:
        start = text.find(secret)
        while start >= 0:
            end = start + len(secret)
            in_a_word = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
            if len(secret) >= SHORTEST_ANYWHERE or not in_a_word:
                yield start, end
            start = text.find(secret, start + 1)


def occur_in(text: str, secrets: Secrets) -> bool:
    """Whether one of these secrets or of this process's own may stand in the text, even inside a word."""
    return any(each in text for each in spellings(own()) | spellings(secrets))


def hide(text: str, secrets: Secrets = NONE) -> str:
    """The text without these secrets or this process's own."""
    return patterns.covered(text, find(spellings(own()) | spellings(secrets), text))

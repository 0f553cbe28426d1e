"""Whether a name, such as `DB_PASSWORD` or `apiKey`, makes its value a secret."""

import re
from collections.abc import Sequence
from functools import lru_cache

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# These two are searched for in a name's words, in small letters and joined by spaces.
_SECRET = re.compile(
    r"(?:passw(?:or)?d|passphrase|passcode|secret|credential|(?:api|access|private|license) ?key)s?\b"
    r"|token\b|(?:api|access|auth) tokens$|\b(?:creds|authorization|jwt)\b|\w key$|^jobs (?:notify|route|ping)$"
    r"|\b(?:(?:db|pg|ssh|smtp|store|key)?pass|pwd?|auth|cookie|pat|pin|salt|pepper|webhook)$"
)
_ONLY_ABOUT_ONE = re.compile(
    r"\b(?:no|is|has|use|ask|skip|num|max|min|next|page|continuation) \w+$"
    r"|\b(?:public|pub|sort|partition|primary|foreign|cache|object|idempotency|lock|rate|fair|unique|hash|range"
    r"|row|file|redis|s|bucket|blob|storage|source|src|target|dest|input|output|issue|project|gpg) key$"
    r"| (?:file|path|dir|sock|name|id|arn|type|kind|mode|method|provider|backend|scheme|scope|url|uri|endpoint|host"
    r"|port|user|username|email|domain|region|header|field|prefix|count|length|size|limit|ttl|timeout|age|expiry"
    r"|expire|lifetime|second|minute|hour|day|at|enabled|required|version|algorithm|policy|format|stdin|command"
    r"|usage|status|issuer|audience|store|manager|column|error)s?$"
)
# Whoever has one of these addresses can post to it.
_SECRET_ADDRESS = re.compile(r"\b(?:webhook|hook|ping|healthchecks?) ur[il]$")
_MAY_BE_DIGITS = re.compile(r"(?i:passw(?:or)?d|passcode|pin|_pass)$")
_NO_VALUE = re.compile(
    r"(?i:none|null|nil|undefined|true|false|yes|no|on|off|bearer|basic|required|optional|enabled|disabled|default)"
    r"|\*+|\.{3}|(?i:[\[(](?:redacted|filtered|hidden)[\])]?)"  # masked already
    r"|\$[A-Z_]+|(?:\$[{(]|`).*|\{[\w.\[\]'\" ]*\}?|<[\w -]*>?|%s|%\(\w+\)s"  # to be filled in
    r"|(?:~|\.\.?)/[\w./-]*|/(?:[a-z_-]{3,}|Users)(?:/[\w./-]*)?|[\w./-]+\.(?:pem|key|json|txt|csv)"  # a file
)


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    words = " ".join(_WORDS.findall(name[-100:])).lower()
    named = name != "PWD" and _SECRET.search(words) and not _ONLY_ABOUT_ONE.search(words)
    return bool(named or _SECRET_ADDRESS.search(words))


def is_secret(name: str, value: str) -> bool:
    """A switch, a count or a file's path is no secret, whatever its name."""
    if not is_secret_name(name) or is_no_value(value):
        return False
    return not value.isdigit() or len(value) > 5 or bool(len(value) > 2 and _MAY_BE_DIGITS.search(name))


def is_no_value(value: str) -> bool:
    return not value or bool(_NO_VALUE.fullmatch(value))


def are_pairs(items: Sequence[object]) -> bool:
    """Whether they are names with their values, as HTTP headers are often given."""
    return all(isinstance(each, list | tuple) and len(each) == 2 and type(each[0]) is str for each in items)


def name_of_next(word: object) -> str:
    """In a list of words, the one after a flag such as --password is that flag's value."""
    return word if isinstance(word, str) and word.startswith("--") and "=" not in word else ""

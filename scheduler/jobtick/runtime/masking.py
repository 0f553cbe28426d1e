"""Finds passwords and tokens by name and by shape, and masks them. It guesses, and errs towards hiding."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from jobtick.errors import printable

MASK = "***"
# The mask in imported commands, where stars would read as a shell pattern.
HIDDEN = "(hidden)"

_WORD = (
    r"(?:passw(?:or)?d|passphrase|secret|token|credential|(?:api|access|private|license)[_-]?key"
    r"|webhook|(?<![a-z])(?:pass|pw|key|auth|dsn|salt)(?![a-z])|(?<=_)pwd)"
)
_SECRET_NAME = re.compile(_WORD, re.IGNORECASE)
_POINTS_ELSEWHERE = re.compile(r"(?:file|path|dir|sock)$", re.IGNORECASE)
# Each pattern ends in the secret itself, so that what comes before it can stay.
_IN_TEXT = re.compile(
    r"(://[^\s/:@]{0,100}:)[^\s/@$][^\s/@]{0,200}(?=@)"
    rf"|({_WORD}[\w-]{{0,30}}(?<!file)(?<!path)(?<!dir)=)(?:'[^']+'|\"[^\"$`][^\"]*\"|[^\s$`'\"/][^\s&;'\"]*)"
    r"|(--(?:password|token|secret|api-key)\s+['\"]?)[^\s$`'\"-][^\s'\"]*"
    r"|((?:bearer|authorization:\s?(?:basic|token)|(?:api-key|-token):)\s+)[^\s$`'\"]+"
    r"|((?:mysql|mariadb)[^|;&\n]{0,200}\s(?-i:-p)['\"]?)[^\s$`'\"]+"
    r"|(curl[^|;&\n]{0,200}\s(?:-u|--user)\s*['\"]?[^\s:]{1,100}:)[^\s$`'\"]+"
    r"|(hooks\.slack\.com/services/|discord\.com/api/webhooks/|api\.telegram\.org/bot)[\w/:-]+",
    re.IGNORECASE,
)

# A shorter value, such as 1 or true, would blot out innocent text, unless its name says that it is a secret.
_SHORTEST_VALUE = 6
_SHORTEST_SECRET = 3
# The scheme may already be masked, as the value of a variable.
_URL = re.compile(r"([A-Za-z*][A-Za-z0-9+.*-]{0,30}://)([^\s\"<>]+)")
_HOST_AND_REST = re.compile(r"([^/?#]*)([^?#]*)(.*)")
_PORTS = re.compile(r"(?:\[[^\]]*\]|[^:]*)(?::[0-9]*(?:,[^:]*)?)*")
_WORDS = re.compile(r"[\w%+=:~-]{16,}")
_PARAMETER = re.compile(r"([?#&;])([\w.\[\]-]{1,40}=(?=[^&;#=]))?[^&;#]+")
_SECRET_PATH = re.compile(r"hook|\bping\b|ntfy|uptime|snitch|cronitor|healthchecks", re.IGNORECASE)
# In other schemes, such as those of Apprise, the host itself is often a token.
_PLAIN_HOST = re.compile(r"http|ws|s?ftp|ssh|git|rsync|file|unix|s3|gs|redis|postgres|mysql|mongo|amqp|smtp")


@lru_cache(maxsize=512)
def is_secret(name: str, value: str) -> bool:
    """Whether the value of an environment variable should not be written down."""
    named = _SECRET_NAME.search(name) and not _POINTS_ELSEWHERE.search(name)
    return bool(value and (named or _IN_TEXT.search(value) or "PRIVATE KEY-----" in value))


def in_command(command: str | list[str]) -> bool:
    return bool(_IN_TEXT.search(command if isinstance(command, str) else " ".join(command)))


def masked(text: str) -> str:
    return _IN_TEXT.sub(lambda found: found[found.lastindex or 0] + HIDDEN, text)


def masked_command(command: str | list[str]) -> str | list[str]:
    """A command fit for a screen. A list with a secret becomes one line: the pattern may span words."""
    if not in_command(command):
        return command
    return masked(command if isinstance(command, str) else " ".join(command))


def url_outline(url: str) -> str:
    """Enough of a URL to recognise it by. Outside HTTP even the host may be a token."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and "@" not in parts.path + parts.query + parts.fragment:
            return printable(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/{MASK}")
    except ValueError:
        return MASK
    return f"{parts.scheme}://{MASK}" if "://" in url else MASK


class Masker:
    """Masks what the dashboard shows: passwords, the secret parts of URLs, and the values in `environments`."""

    def __init__(self, environments: Iterable[Mapping[str, str]] = ()) -> None:
        values = {
            part
            for env in environments
            for name, value in env.items()
            for part in map(str.strip, (value, *value.splitlines()))
            if len(part) >= (_SHORTEST_SECRET if is_secret(name, value) else _SHORTEST_VALUE)
        }
        self._values = sorted(values, key=len, reverse=True)

    def text(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, MASK)
        return masked(_URL.sub(_masked_url, text)).replace(HIDDEN, MASK)

    def value(self, value: Any, name: str = "") -> Any:
        """Any JSON value. Text under a name such as `password` is masked whole."""
        if isinstance(value, str):
            return MASK if value and is_secret(name, "x") else self.text(value)
        if isinstance(value, list | tuple):
            # A word after one such as --password is its value.
            flags = (each if isinstance(each, str) and _is_flag(each) else name for each in ("", *value))
            return [self.value(each, flag) for each, flag in zip(value, flags, strict=False)]
        if isinstance(value, dict):
            return {self.text(key): self.value(each, key) for key, each in value.items()}
        return value


def _is_flag(word: str) -> bool:
    return word.startswith("--") and "=" not in word and len(word) < 50


def _masked_url(found: re.Match[str]) -> str:
    scheme, whole = found.groups()
    body = whole.rstrip("'`)]},.;:\\")
    ending = whole[len(body) :]
    # The last @ ends the login, since a password may hold any character.
    login, at, rest = body.rpartition("@")
    if at and "/" in login and ":" not in login.partition("/")[0]:
        login, at, rest = "", "", body
    if at:
        user, colon, _ = login.partition(":")
        login = f"{_WORDS.sub(_masked_word, user)}:{MASK}@" if colon else f"{MASK}@"
    host, path, parameters = _HOST_AND_REST.findall(rest)[0]
    if not _PLAIN_HOST.match(scheme.lower()):
        return f"{scheme}{MASK}{ending}"
    if not _PORTS.fullmatch(host):  # a login that was cut off before its @
        return f"{scheme}{host.partition(':')[0]}:{MASK}{ending}"
    if at and ("?" in body[: -len(rest) or None]):  # the @ may as well have been in a query
        return f"{scheme}{MASK}{ending}"
    secret_path = path.strip("/") and scheme.lower().startswith("http") and _SECRET_PATH.search(host + path)
    path = f"/{MASK}" if secret_path else _WORDS.sub(_masked_word, path)
    parameters = _PARAMETER.sub(lambda each: f"{each[1]}{each[2] or ''}{MASK}", parameters)
    return f"{scheme}{login}{host}{path}{parameters}{ending}"


def _masked_word(found: re.Match[str]) -> str:
    """A long word that mixes digits or capitals with small letters is taken for a token."""
    word = found[0]
    kinds = sum(any(map(test, word)) for test in (str.isdigit, str.islower, str.isupper))
    return MASK if kinds > 1 else word

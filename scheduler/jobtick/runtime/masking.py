"""Hides secrets in what the dashboard shows: values of `env`, the secret parts of URLs, and passwords."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from jobtick.runtime import secrecy

MASK = "***"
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


class Masker:
    """Masks text that came from commands which ran with these environments."""

    def __init__(self, environments: Iterable[Mapping[str, str]] = ()) -> None:
        values = {
            part
            for env in environments
            for name, value in env.items()
            for part in map(str.strip, (value, *value.splitlines()))
            if len(part) >= (_SHORTEST_SECRET if secrecy.is_secret(name, value) else _SHORTEST_VALUE)
        }
        self._values = sorted(values, key=len, reverse=True)

    def text(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, MASK)
        return secrecy.masked(_URL.sub(_masked_url, text)).replace(secrecy.HIDDEN, MASK)

    def value(self, value: Any, name: str = "") -> Any:
        """Any JSON value. Text under a name such as `password` is masked whole."""
        if isinstance(value, str):
            return MASK if value and secrecy.is_secret(name, "x") else self.text(value)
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

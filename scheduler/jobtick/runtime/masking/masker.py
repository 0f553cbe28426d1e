"""Applies all three rules to a text, or to a JSON value."""

import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from jobtick.errors import printable
from jobtick.runtime.masking import known, names, patterns
from jobtick.runtime.masking.patterns import MASK

# A reader does not see these, so they cannot be allowed to split a secret or its name.
_TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-9;:?]*[ -/]*[@-~]|\([0-9A-Z])|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


class Masker:
    """It knows these secrets and, unless `own` is false, those of this process."""

    def __init__(self, secrets: Iterable[str] = (), *, own: bool = True) -> None:
        self.secrets = frozenset(secrets)
        self._spelled = known.spellings(self.secrets) | known.spellings(known.own() if own else known.NONE)

    def text(self, text: str) -> str:
        """The same text if it holds no secret, and else masked and without terminal codes."""
        plain = _TERMINAL_CODES.sub("", text)
        masked = patterns.covered(plain, [*patterns.find(plain), *known.find(self._spelled, plain)])
        return text if masked == plain else masked

    def value(self, value: Any, name: str = "") -> Any:
        """What stands under a secret's name is masked whole, at any depth. Lists and objects keep their shape."""
        if isinstance(value, dict):
            inherited = name if names.is_secret_name(name) else ""
            return {
                self.text(key) if isinstance(key, str) else key: self.value(each, inherited or str(key))
                for key, each in value.items()
            }
        if isinstance(value, list | tuple):
            flags = map(names.name_of_next, ("", *value))
            return [self.value(each, flag or name) for each, flag in zip(value, flags, strict=False)]
        if isinstance(value, str):
            return MASK if names.is_secret(name, value) else self.text(value)
        if type(value) is int and (names.is_secret(name, str(value)) or str(value) in self._spelled):
            return MASK
        return value


def url_outline(url: str) -> str:
    """Enough of a URL to recognise it by. Outside HTTP even the host may be a token."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and "@" not in parts.path + parts.query + parts.fragment:
            return printable(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/{MASK}")
    except ValueError:
        return MASK
    return f"{parts.scheme}://{MASK}" if "://" in url else MASK

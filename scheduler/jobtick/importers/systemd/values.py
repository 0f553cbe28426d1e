"""The small languages inside a unit's values: time spans, switches, quoted words and specifiers."""

import re
from datetime import timedelta
from fractions import Fraction

from jobtick.errors import ScheduleError, shown
from jobtick.importers.words import Variable, Word
from jobtick.timing.durations import LONGEST

_SECONDS_IN = {
    name: Fraction(seconds)
    for seconds, names in (
        ("0.000001", "us usec \N{MICRO SIGN}s \N{GREEK SMALL LETTER MU}s"),
        ("0.001", "ms msec"),
        ("1", "s sec second seconds"),
        ("60", "m min minute minutes"),
        ("3600", "h hr hour hours"),
        ("86400", "d day days"),
        ("604800", "w week weeks"),
        ("2629800", "M month months"),
        ("31557600", "y year years"),
    )
    for name in names.split()
}
_SPAN_PART = re.compile(r"([0-9]{1,20}(?:\.[0-9]{1,20})?)\s*([^\s0-9]*)\s*")
_PIECE = re.compile(
    r"""\\(?:x[0-9a-fA-F]{2}|[0-3][0-7]{2}|u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}|.)|.""", re.DOTALL
)
_PIECE_OF_VALUE = re.compile(r"\\?.", re.DOTALL)
_ESCAPES = dict(zip("abfnrtvs\\\"' ;", "\a\b\f\n\r\t\v \\\"' ;", strict=True))
_SYSTEM_FOLDERS = {"t": "/run", "S": "/var/lib", "C": "/var/cache", "L": "/var/log", "E": "/etc"}
_TEMPORARY_FOLDERS = {"T": "/tmp", "V": "/var/tmp"}
# These are the manager's own, whatever User= says.
_ROOT = {"h": "/root", "u": "root", "U": "0", "g": "root", "G": "0"}
_FROM_THE_WORKER = {"h": "HOME", "u": "USER"}


def span(key: str, text: str) -> timedelta | None:
    """A time span, to the millisecond. Zero, infinity and no value are all None."""
    if text == "infinity":
        return None
    seconds, position = Fraction(0), 0
    while position < len(text):
        part = _SPAN_PART.match(text, position)
        if not part or (part[2] or "s") not in _SECONDS_IN:
            raise ScheduleError(
                f'Invalid time span for {key}: {shown(text)}. Write it like "90s" or "1h 30min".'
            )
        seconds += Fraction(part[1]) * _SECONDS_IN[part[2] or "s"]
        position = part.end()
    if seconds > LONGEST.total_seconds():
        raise ScheduleError(f"Invalid time span for {key}: {shown(text)}. The longest is 100 years.")
    return timedelta(milliseconds=round(seconds * 1000)) or None


def switch(key: str, text: str) -> bool:
    if text.lower() in ("1", "yes", "y", "true", "t", "on"):
        return True
    if text.lower() in ("", "0", "no", "n", "false", "f", "off"):
        return False
    raise ScheduleError(
        f"Invalid value for {key}: {shown(text)}. Use true or false, with no comment after it."
    )


def split_words(key: str, text: str) -> list[str]:
    """Split a setting at spaces, minding quotes and C's backslash escapes."""
    words, quote = _split(_PIECE.findall(text))
    if quote:
        raise ScheduleError(f"{key} has a {quote} that is never closed.")
    try:
        return [b"".join(map(_unescape, word)).decode() for word in words]
    except UnicodeError:
        raise ScheduleError(
            f"The escapes in {key} are not valid UTF-8. Move that text to a script."
        ) from None


def split_value(text: str) -> list[str]:
    """Split what `$NAME` stands for. There a backslash only keeps the next character, and a quote may stay open."""
    words, _ = _split(_PIECE_OF_VALUE.findall(text))
    return ["".join(piece.removeprefix("\\") for piece in word) for word in words]


def _split(pieces: list[str]) -> tuple[list[list[str]], str]:
    """Answers the pieces of each word, and any quote that is left open."""
    words: list[list[str]] = []
    quote, between = "", True
    for piece in pieces:
        if piece in (" ", "\t", "\n", "\r") and not quote:
            between = True
            continue
        if between:
            words.append([])
            between = False
        if piece == quote or (not quote and piece in ("'", '"')):
            quote = "" if quote else piece
        else:
            words[-1].append(piece)
    return words, quote


class Specifiers:
    """Fills in `%i` and its kin for one unit."""

    def __init__(self, unit_name: str, manager: str) -> None:
        """`manager` is "system" or "user" if the unit's folder says which runs it."""
        stem = unit_name.rpartition(".")[0]
        prefix, _, instance = stem.partition("@")
        last = prefix.rpartition("-")[2]
        self._known = {"%": "%", "n": unit_name, "N": stem, "p": prefix, "i": instance, "j": last}
        self._known |= {letter.upper(): _unescape_name(self._known[letter]) for letter in "pij"}
        self._known["f"] = "/" + _unescape_name(instance or prefix)
        self._known |= _TEMPORARY_FOLDERS if manager == "user" else _TEMPORARY_FOLDERS | _SYSTEM_FOLDERS
        if manager == "system":
            self._known |= _ROOT
        self.borrowed: set[str] = set()
        """The specifiers that were left for the worker's environment to fill in."""

    def word(self, text: str) -> Word:
        parts: Word = []
        for place, piece in enumerate(re.split(r"%([A-Za-z%])", text)):
            if place % 2 == 0:
                parts.append(piece)
            elif piece in self._known:
                parts.append(self._known[piece])
            elif piece in _FROM_THE_WORKER:
                self.borrowed.add(f"%{piece}")
                parts.append(Variable(_FROM_THE_WORKER[piece]))
            else:
                raise ScheduleError(
                    f"%{piece} is a specifier that only the source host can fill in. "
                    "Write its value out, or %% for a percent sign."
                )
        return parts

    def lenient(self, text: str) -> str:
        """Text with the specifiers that depend on no host filled in, and the others left as written."""
        return re.sub(r"%(.)", lambda found: self._known.get(found[1], found[0]), text)


def _unescape(piece: str) -> bytes:
    if len(piece) <= 2:
        return _ESCAPES.get(piece[1:], piece).encode()
    if piece[1] in "uU":
        return chr(int(piece[2:], 16)).encode()
    return bytes([int(piece[2:], 16) if piece[1] == "x" else int(piece[1:], 8)])


def _unescape_name(name: str) -> str:
    raw = name.replace("-", "/").encode(errors="replace")
    decoded = re.sub(rb"\\x([0-9a-fA-F]{2})", lambda found: bytes.fromhex(found[1].decode()), raw)
    return decoded.decode(errors="replace")

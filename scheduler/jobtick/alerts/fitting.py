"""Cuts an alert down to what a service takes.

Services count characters, UTF-16 units or bytes, before or after unescaping. None of those comes to more than the UTF-8
bytes of the escaped text, so that is what is counted here.
"""

from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

from jobtick.alerts.alert import Alert
from jobtick.errors import valid_text

# The error and the output are each cut to this many characters before the other has to give up more.
FAIR_SHARE = 200
# The link is left out if it leaves the error fewer characters than this.
LEAST_ERROR = 30
CUT = "..."


class Text(NamedTuple):
    """What an alert says below its title. A part that it lacks is empty."""

    summary: str
    output: str
    link: str

    @property
    def message(self) -> str:
        return "\n\n".join(filter(None, (self.summary, self.output)))

    @property
    def plain(self) -> str:
        return "\n\n".join(filter(None, self))


def text_of(alert: Alert) -> Text:
    summary, _, output = valid_text(alert.message).partition("\n\n")
    return Text(summary, output, alert.link or "")


def size(text: str) -> int:
    return len(text.encode())


def fit(alert: Alert, limit: int, render: Callable[[Text], str]) -> Text:
    """As much as renders within `limit`. The start of the output goes first, and the start of the error last."""

    summary, output, link = text_of(alert)
    error = valid_text(alert.error or "") or summary
    ending = _last(output, FAIR_SHARE)
    before_error = max(summary.find(error), 0)

    def longest(make: Callable[[int], Text], least: int, most: int) -> Text | None:
        if size(render(make(most))) <= limit:
            return make(most)
        fitting = bisect_left(range(least, most), True, key=lambda count: size(render(make(count))) > limit)
        return make(least + fitting - 1) if fitting else None

    return (
        longest(lambda count: Text(summary, _last(output, count), link), FAIR_SHARE, len(output))
        or longest(
            lambda count: Text(_first(summary, count), ending, link), before_error + FAIR_SHARE, len(summary)
        )
        or longest(lambda count: Text(error, _last(output, count), link), 1, len(output))
        or longest(lambda count: Text(_first(error, count), "", link), LEAST_ERROR, len(error))
        or longest(lambda count: Text(_first(error, count), "", ""), 1, len(error))
        or Text(error[:1], "", "")
    )


def shorten(title: str, limit: int) -> str:
    if size(title) <= limit:
        return title
    return title.encode()[: max(limit - len(CUT), 0)].decode(errors="ignore") + CUT[:limit]


def _first(text: str, count: int) -> str:
    return text if count >= len(text) else text[:count] + CUT


def _last(text: str, count: int) -> str:
    return text if count >= len(text) else CUT + text[len(text) - count :]

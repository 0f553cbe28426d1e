"""An alert as Slack, Discord and Telegram take it: within their limits, and with a job's text kept as text."""

import re
from html import escape
from typing import Any
from urllib.parse import parse_qs, urlsplit

from jobtick.alerts.alert import Alert
from jobtick.alerts.fitting import Text, fit, shorten

DISCORD_LIMIT = 2000
SLACK_LIMIT = 3000  # that of a block. Slack splits a plain text at 4,000
TELEGRAM_LIMIT = 4096
TITLE_LIMIT = 250

_ZERO_WIDTH_SPACE = "\u200b"
# Discord finds its mentions even inside a word. Google Chat's is <users/all>.
_MENTION = re.compile(r"(?<![^\W_])@(?=[\w*])|@(?=everyone|here|[!&]?\d)|<(?=users/)", re.IGNORECASE)
_SLACK_WEBHOOK = re.compile(r"hooks\.slack(-gov)?\.com/services/.+")
_DISCORD_WEBHOOK = re.compile(
    r"((ptb|canary)\.)?discord(app)?\.com/api(/v\d+)?/webhooks/[^/]+/[^/]+(/slack)?/?"
)


def without_mentions(text: str) -> str:
    """It looks the same, and notifies nobody."""
    return _MENTION.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)


def is_slack_webhook(url: str) -> bool:
    return bool(_SLACK_WEBHOOK.fullmatch(_place(url)))


def is_discord_webhook(url: str) -> bool:
    return bool(_DISCORD_WEBHOOK.fullmatch(_place(url)))


def _place(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.hostname}{parts.path}"


def discord_address(url: str) -> str:
    """Unless it is asked to wait, Discord reports no error for a message that it fails to save."""
    parts = urlsplit(url)
    query = parts.query if "wait" in parse_qs(parts.query) else f"{parts.query}&wait=true".lstrip("&")
    return parts._replace(path=parts.path.rstrip("/").removesuffix("/slack"), query=query).geturl()


def slack_payload(alert: Alert) -> dict[str, Any]:
    return {"text": slack_text(alert, titled=True), "mrkdwn": False, "unfurl_links": False}


def discord_payload(alert: Alert) -> dict[str, Any]:
    return {"content": discord_text(alert), "allowed_mentions": {"parse": []}}


def slack_text(alert: Alert, *, titled: bool) -> str:
    """For a message that has markup turned off."""
    heading = f"{_title(alert)}\n" if titled else ""

    def render(text: Text) -> str:
        return _escaped(heading + without_mentions(text.message) + f"\n\n{text.link}" * bool(text.link))

    return render(fit(alert, SLACK_LIMIT, render))


def discord_text(alert: Alert, limit: int = DISCORD_LIMIT) -> str:
    """Discord cannot turn markup off, so the message is a code block, which no run of backticks in it may end."""
    title = re.sub(r"[\\*_~`|<\[]", r"\\\g<0>", _title(alert))

    def render(text: Text) -> str:
        code = re.sub("`(?=`)", f"`{_ZERO_WIDTH_SPACE}", without_mentions(text.message))
        return f"**{title}**\n```\n{code}\n```" + f"\n<{text.link}>" * bool(text.link)

    return render(fit(alert, limit, render))


def telegram_html(alert: Alert) -> str:
    def render(text: Text) -> str:
        lines = (
            f"<b>{_escaped(_title(alert))}</b>",
            _escaped(without_mentions(text.summary)),
            text.output and f"<pre>{_escaped(text.output)}</pre>",
            _escaped(text.link),
        )
        return "\n".join(filter(None, lines))

    return render(fit(alert, TELEGRAM_LIMIT, render))


def _title(alert: Alert) -> str:
    return without_mentions(shorten(alert.title, TITLE_LIMIT))


def _escaped(text: str) -> str:
    return escape(text, quote=False)

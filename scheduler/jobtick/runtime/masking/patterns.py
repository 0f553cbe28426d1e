"""The table of patterns, which finds secrets in text with no knowledge of their values."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

from jobtick.runtime.masking import names

MASK = "***"

Span = tuple[int, int]

_NAME = re.compile(r"(?<![\w.-])[\w.-]{2,100}+(?=[=:> \t'\"\\])")
_QUOTE = r"\\{0,3}['\"]"
# Up to a space, or to the next pair of a query or a connection string, and without closing punctuation.
_WORD = r"(?P<secret>(?![(\[{]+['\"\\])(?:(?![&;,][\w.-]{1,40}=|\\[n'\"]|</)[^\s'\"])+(?<![.,;)\]}\\]))"
_QUOTED = rf"[bu]?(?P<quote>{_QUOTE})(?P<secret>(?:[^\\\n]|\\.)*?)(?P=quote)"
# A name that follows a word is part of a sentence, as in "cannot refresh token: timeout".
_FIELD = r"(?<![a-z] )(?<!/)(?!PASS:)[\w.-]+"

# Each is tried where a secret's name starts, and the first that matches decides.
_AFTER_A_NAME = (
    rf"[\w.-]+(?:{_QUOTE}\]? ?(?:=>|[=:])| ?:?=) ?{_QUOTED}",  # "token": "x", token='x'
    rf"{_FIELD}: +{_QUOTED}",  # token: "x"
    rf"[\w.-]+{_QUOTE}: \[['\"](?P<secret>[^\s'\"]+)['\"]\]",  # 'token': ['x']
    rf"[\w.-]+{_QUOTE}: ?(?P<secret>\d+)",  # "pin": 1234
    rf"[\w.-]+(?:=| +:?= +)(?!=)['\"]?{_WORD}",  # token=x
    rf"--[\w.-]+ +{_QUOTED}",  # --token 'x'
    rf"--[\w.-]+(?: +|['\"], ?['\"])(?!-){_WORD}",  # --token x
    rf"{_FIELD}: +{_WORD}(?=[ \t]*(?:[\r\n,}}'\"]|\\n|$))",  # token: x
    rf"(?!PASS:)[\w.-]+: +(?=\S{{0,40}}(?:[a-zA-Z]\d|\d[a-zA-Z]{{3}}))(?!\w+://|['\"]){_WORD}",  # bad token: x1y2
    r"[\w.-]+>(?P<secret>[^<\n]{1,200})</",  # <token>x</token>
)
_ANYWHERE = (
    # Headers, and labels of two words.
    r"(?i:authorization)\\?['\"]?[:=,] ?b?\\?['\"]?(?i:bearer|basic|token|bot|apikey) +([\w.~+/=:-]+)",
    r"\b[Bb]earer +(?=[\w.~+/-]{0,40}\d|[\w.~+/-]{20})([\w.~+/=-]{5,})",
    r"(?:API|[Aa]ccess|[Ss]ecret) [Kk]ey: +([\w+/=-]*\d[\w+/=-]*)",
    r"[Cc]ookie: ([\w.-]{1,60}=[^\r\n'\"]+)",
    # Programs that take a password under a name of their own.
    r"(?:mysql|mariadb)[^|;&\n]{0,200}?[\s'\"]-p['\"]?([^\s'\"]+)",
    r"(?:sshpass -p|redis-cli[^|;&\n]{0,200}? -a|docker login[^|;&\n]{0,200}? -p) ['\"]?([^\s'\"]+)",
    r"curl[^|;&\n]{0,200}?[\s'\"](?:-u|--user)[\s'\",=]{0,4}[^\s:]{0,100}:([^\s'\"]+)",
    r"(?:PASSWORD|IDENTIFIED BY) '([^'\n]+)",
    # The login of a URL: a password, one that was cut off, or a token in place of a user.
    r"://(?!(?:(?<=http://)|(?<=https://))[^\s/:@]*:\d+/)[^\s/:@\[]{0,200}:((?:(?!://|['\"],|\?\w+=)\S){1,500})@",
    r"(?:postgres|mysql|redis|mongo|amqp)[\w+]{0,20}://[\w.-]{0,100}:(?!\d+\b|port)([^\s@'\"]+)(?=\s|$)",
    r"https?://([\w.~-]+)(?::(?:x-oauth-basic)?)?@",
    # Addresses that give access to whoever knows them.
    r"[?&](?:sig|hmac|sid|session_?id|[\w-]{0,20}[Ss]ignature|(?:key|code)(?==[\w-]{16,}+(?![/.])))=([\w%+/=.~-]+)",
    r"://(?:hooks\.[\w.-]+|[\w-]+\.webhook\.office\.com|hc-ping\.com|ntfy\.sh|nosnch\.in|cronitor\.link"
    r"|discord(?:app)?\.com/api/webhooks|api\.telegram\.org)/([\w/:@%=-]+)",
    r"/(?:(?:web)?hooks?|ping|push|heartbeat)/(?=[\w-]{0,40}\d)([\w-]{16,})(?![\w.-]*\.\w)",
    r"\b(?:tgram|slack|discord|msteams|workflows|gchat|pover|pbul|pushed|prowl|gotify|ntfy|pagerduty|opsgenie"
    r"|twilio|sendgrid|mailgun|mmost|rocket|zulip|ifttt|join|bark|sns|wxteams|apprise)s?://([^\s'\"<>)]+)",
    # Tokens that their issuers mark: AWS, GitHub, GitLab, Slack, Stripe, Anthropic, OpenAI, Google and others.
    r"(?:(?<![\w-])|(?<=\\n))((?:AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|(?:gh[pousr]_|github_pat_|glpat-|sk-ant-|sk-proj-|AIza|ya29\.)[\w-]{20,}"
    r"|(?:xox[abeprs]-|xapp-|[sr]k_live_|[sr]k_test_|whsec_)[\w-]{10,}|(?:sk-|npm_|hf_)[A-Za-z0-9]{30,}"
    r"|(?:pypi-AgE|hvs\.)[\w-]{20,}|SG\.[\w-]{16,}\.[\w-]{16,}|eyJ[\w-]{8,}(?:\.[\w-]{2,})+)",
    # A private key: after its first fence, or as the lines that a cut has left of it.
    r"BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[nr])*+"
    r"((?:(?:\s|\\[nr]){0,4}(?:[A-Za-z0-9+/=]{16,}+|[\w+/=]+(?=(?:\s|\\[nr])+-----END)|[\w-]+: \S+))+)",
    r"(?m)^(?=[A-Za-z0-9+/]{64,70}\r?$)(?=.*[a-z])(?=.*[A-Z])(\S+(?:\s+\S+(?=\s+-----END))?)",
)
# A traceback shows source lines, such as `connect(password=settings.DB_PASSWORD)`.
_CODE = re.compile(r"[a-z_.]+[(\[][a-z_.]*|(?:self|settings|config|args|os)\.[A-Za-z_.]+")


@cache
def _compiled(patterns: tuple[str, ...]) -> list[re.Pattern[str]]:
    """At first use, since a program that only enqueues has none."""
    return [*map(re.compile, patterns)]


def find(text: str) -> Iterator[Span]:
    for pattern in _compiled(_ANYWHERE):
        yield from (each.span(1) for each in pattern.finditer(text) if not names.is_no_value(each[1]))
    reached = 0
    for label in _NAME.finditer(text):
        if label.start() >= reached and names.is_secret_name(name := label[0]):
            matches = (pattern.match(text, label.start()) for pattern in _compiled(_AFTER_A_NAME))
            if found := next(filter(None, matches), None):
                value, reached = found["secret"], found.end()
                is_code = _CODE.fullmatch(value) or value.lower() == name.strip("-").lower()
                if names.is_secret(name, value) and not is_code:
                    yield found.span("secret")


def covered(text: str, spans: Iterable[Span], mask: str = MASK) -> str:
    """The text with one mask for each group of spans that touch or overlap."""
    parts: list[str] = []
    reached = 0
    for start, end in sorted(spans):
        if start > reached or not parts:
            parts += text[reached:start], mask
        reached = max(reached, end)
    return "".join(parts) + text[reached:]

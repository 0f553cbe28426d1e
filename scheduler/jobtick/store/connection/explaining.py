"""Turns redis-py's errors into ours."""

import re

from redis import exceptions

from jobtick.errors import StoreError, UnavailableError, printable
from jobtick.store.connection.address import ESCAPING
from jobtick.store.constants import FORMAT
from jobtick.store.loader import bundle
from jobtick.store.scripts import Call

FAILURES = (exceptions.RedisError, OSError)
# A cluster's answers to a request that it has not run. A subclass comes before its base.
_REDIRECTIONS = {
    "MOVED": exceptions.MovedError,
    "ASK": exceptions.AskError,
    "TRYAGAIN": exceptions.TryAgainError,
    "CLUSTERDOWN": exceptions.ClusterDownError,
}
# Replies from a server that is starting, failing over, full or busy. Inside a script they lose their class.
_PASSING = re.compile(r"\b(LOADING|READONLY|OOM|BUSY|MASTERDOWN|NOREPLICAS|MISCONF|UNBLOCKED|TRYAGAIN)\b")


class UnconfirmedError(exceptions.RedisError):
    """The master has made a change, and a failover or a restart could still lose it."""


class SilentReplicaError(UnconfirmedError):
    """As far as is known, it is still the master."""


def redirection(error: Exception) -> str | None:
    """The word with which a cluster has turned a request away. Before 6.0, redis-py leaves it in the text."""
    for word, kind in _REDIRECTIONS.items():
        if isinstance(error, kind) or str(error).startswith(f"{word} "):
            return word
    return None


def is_pool_full(error: Exception) -> bool:
    """Only later versions of redis-py have a class for this."""
    return str(error) == "Too many connections"


def is_refusal(error: Exception) -> bool:
    """Whether the server lacks the command, or forbids it."""
    return isinstance(error, exceptions.ResponseError) and not _PASSING.search(str(error))


def is_refused_login(error: Exception) -> bool:
    return isinstance(error, exceptions.AuthenticationError | exceptions.AuthenticationWrongNumberOfArgsError)


def is_stale(error: Exception) -> bool:
    """Whether the connection broke while idle, or leads to a former master, so that a new one may do better."""
    return isinstance(error, exceptions.ConnectionError | exceptions.ReadOnlyError) or "READONLY " in str(
        error
    )


def _other_format(stored: str) -> str:
    """One that is being migrated is named `to-` and its new number."""
    number = stored.rpartition("-")[2]
    if not number.isdigit() or int(number) > int(FORMAT):
        return f"is in format {stored}, and this jobtick reads format {FORMAT}. Upgrade jobtick. Nothing was changed."
    state = f"is in format {stored}" if stored == number else "is being migrated"
    return (
        f"{state}, and this jobtick reads format {FORMAT}. Stop all older tickers and workers, "
        "and run `jobtick migrate`. Nothing was changed."
    )


def explain(error: Exception, request: object, address: str, prefix: str) -> StoreError:
    """Our error for one of redis-py's. Nothing in it comes from the URL but the address."""
    text = printable(str(error))
    if found := re.search(r"JOBTICK_FORMAT (\S+)", text):
        return StoreError(f'The data under the prefix "{prefix}" at {address} {_other_format(found[1])}')
    if found := re.search(r"JOBTICK_QUEUE (\S+) (\S+)", text):
        return StoreError(
            f'The queue "{found[1]}" at {address} belongs to the prefix "{found[2]}", whose workers would take the '
            f'runs of "{prefix}". Give the queue another name, or use another database: end the URL in /1.'
        )
    if isinstance(error, UnconfirmedError):
        return UnavailableError(f"Redis at {address} has taken the change, but may yet lose it: {text}.")
    if is_refused_login(error):
        return StoreError(
            f"Redis at {address} refused the login. Check the user and password in the URL: {ESCAPING}."
        )
    if "unknown command" in text and "HELLO" in text.upper():
        # The server's reply repeats the arguments, and a password is among them.
        return StoreError(f"Redis at {address} is older than version 6. Upgrade it to 6.2 or later.")
    if "DB index is out of range" in text or "SELECT is not allowed in cluster mode" in text:
        return StoreError(
            f"The server at {address} has no such database. A cluster has only 0: end the URL in /0."
        )
    if redirection(error) in ("ASK", "TRYAGAIN", "MOVED"):
        return UnavailableError(
            f'Redis at {address} is moving the slot of the prefix "{prefix}" to another node.'
        )
    if "certificate is not valid for" in text:
        text += " In the URL, name the server as its certificate does."
    elif "CERTIFICATE_VERIFY_FAILED" in text:
        text += (
            " Add ?ssl_ca_certs=FILE to the URL, or ?ssl_cert_reqs=none if the provider signs its own."
            " If a platform sets REDIS_URL, put the option in JOBS_REDIS_OPTIONS."
        )
    if "No master found" in text:
        text = "no sentinel names a master"  # redis-py's text lists its clients' options
    if not isinstance(error, exceptions.ResponseError):
        return UnavailableError(f"Cannot reach Redis at {address}: {text}")
    passing = exceptions.ReadOnlyError | exceptions.OutOfMemoryError
    if isinstance(request, Call):
        text = bundle().with_places(re.sub(r"(script: |f_)[0-9a-f]{40},? ?", "", text))
    if isinstance(error, passing) or redirection(error) or _PASSING.search(text):
        return UnavailableError(f"Redis at {address} is not taking the request now: {text}")
    return StoreError(f"Redis at {address} refused the request: {text}")

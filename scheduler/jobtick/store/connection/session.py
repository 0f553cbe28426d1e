"""What the blocking and the async link share: encoding, the estimate of Redis's clock, and errors."""

import itertools
import re
import secrets
import time
from typing import Any

import msgspec
from redis import exceptions

from jobtick.errors import StoreError, UnavailableError, printable
from jobtick.store.assembly import script
from jobtick.store.connection.address import address_of, choose_prefix
from jobtick.store.constants import FORMAT, MIGRATING, OLD_FORMAT
from jobtick.store.scripts import Block, Call

OLDEST_SERVER = (6, 2)
FAILURES = (exceptions.RedisError, OSError)

# So many of a client's calls block on Redis at once, each on a connection. Any others look again after a pause.
MOST_BLOCKED = 32
UNBLOCKED_PAUSE = 0.5

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode
_request_numbers = itertools.count(1)
_NO_CLUSTER = "jobtick cannot use Redis Cluster, and neither can RQ. Use a single server, or Sentinel."
# Replies from a server that is starting, failing over, full or busy. Inside a script they lose their class.
_PASSING = re.compile(r"\b(LOADING|READONLY|OOM|BUSY|MASTERDOWN|NOREPLICAS|MISCONF|UNBLOCKED|TRYAGAIN)\b")


class OldFormatError(StoreError):
    """A link answers this by migrating the data."""


class Session:
    def __init__(self, client: Any, prefix: str | None, owned: bool) -> None:
        if not hasattr(client, "connection_pool"):
            raise StoreError(_NO_CLUSTER)
        self.client = client
        self.prefix = choose_prefix(prefix)
        self.address = address_of(client)
        # When set, scripts take this for the time, in ms. Tests move through days this way.
        self.fixed_time: int | None = None
        self._owned = owned
        self._vetted = False
        self._offset: float | None = None
        self._blocked: list[Block] = []

    def clock(self) -> int | None:
        """Redis's time in ms, erring on the early side, if any answer has told it yet."""
        if self.fixed_time is not None or self._offset is None:
            return self.fixed_time
        return int(time.monotonic() * 1000 + self._offset)

    def _arguments(self, call: Call, connection: Any) -> tuple[bytes, ...]:
        """All that follows the script. The same are sent again after a lost reply, which tells the script so."""
        receipt = b""
        if script(call.script).has_receipts:
            # A pool makes new connections after a fork, so no two senders share a name.
            receipt = vars(connection).get("jobtick_receipt", b"")
            if not receipt:
                receipt = connection.jobtick_receipt = b"receipt:" + secrets.token_hex(8).encode()
        fixed = b"" if self.fixed_time is None else b"%d" % self.fixed_time
        texts = [text.encode(errors="replace") for text in call.texts]
        request = _encode(call.request)
        return b"0", self.prefix.encode(), fixed, request, receipt, b"%d" % next(_request_numbers), *texts

    def _may_block(self) -> bool:
        """It leaves most of the pool to other calls."""
        return len(self._blocked) < min(MOST_BLOCKED, self.client.connection_pool.max_connections // 3)

    def _blocking_command(self, block: Block, connection: Any) -> tuple[bytes, ...]:
        """Moving a list's head onto itself takes nothing from others who wait. It ends before the socket gives up."""
        key = f"{self.prefix}:{block.key}".encode()
        seconds = min(block.seconds, (connection.socket_timeout or 10) * 0.6)
        return b"BLMOVE", key, key, b"LEFT", b"LEFT", b"%.3f" % max(seconds, 0.01)

    def _answer(self, raw: bytes) -> Any:
        answer = _decode(raw.decode(errors="replace"))
        if "now" in answer:
            self._offset = answer["now"] - time.monotonic() * 1000
        return answer

    def _vet(self, info: dict[str, str]) -> None:
        if info.get("cluster_enabled") == "1":
            raise StoreError(f"The server at {self.address} is part of a cluster. {_NO_CLUSTER}")
        if "sentinel_masters" in info:
            raise StoreError(
                f"{self.address} is a sentinel. Use redis+sentinel://{self.address}/SERVICE as the URL."
            )
        version = info.get("redis_version")
        if version and tuple(map(int, re.findall(r"\d+", version))) < OLDEST_SERVER:
            raise StoreError(
                f"Redis at {self.address} is version {printable(version)}. Upgrade it to 6.2 or later."
            )
        self._vetted = True

    def explain(self, error: Exception, request: object = None) -> StoreError:
        """Our error for one of redis-py's. Nothing in it comes from the URL but the address."""
        text = printable(str(error))
        if found := re.search(r"JOBTICK_FORMAT (\S+)", text):
            if found[1] in (OLD_FORMAT, MIGRATING):
                return OldFormatError(f"The data is in format {found[1]}. Run `jobtick migrate`.")
            return StoreError(
                f'The data under the prefix "{self.prefix}" at {self.address} is in format {found[1]}, and this '
                f"jobtick reads format {FORMAT}. Upgrade jobtick. Nothing was changed."
            )
        if isinstance(
            error, exceptions.AuthenticationError | exceptions.AuthenticationWrongNumberOfArgsError
        ):
            return StoreError(
                f"Redis at {self.address} refused the login. Check the user and password in the URL."
            )
        if "unknown command" in text and "HELLO" in text.upper():
            # The server's reply repeats the arguments, and a password is among them.
            return StoreError(f"Redis at {self.address} is older than version 6. Upgrade it to 6.2 or later.")
        if "DB index is out of range" in text:
            return StoreError(
                f"The server at {self.address} has no such database. A cluster has only 0. {_NO_CLUSTER}"
            )
        if "not allowed in cluster mode" in text:
            return StoreError(f"The server at {self.address} is part of a cluster. {_NO_CLUSTER}")
        if hasattr(self.client.connection_pool, "sentinel_manager") and "No master found" in text:
            text = "no sentinel names a master"  # redis-py's text lists its clients' options
        if not isinstance(error, exceptions.ResponseError):
            return UnavailableError(f"Cannot reach Redis at {self.address}: {text}")
        passing = (
            exceptions.ReadOnlyError
            | exceptions.OutOfMemoryError
            | exceptions.MasterDownError
            | exceptions.TryAgainError
        )
        if isinstance(request, Call):
            text = script(request.script).with_places(re.sub(r"(script: |f_)[0-9a-f]{40},? ?", "", text))
        if isinstance(error, passing) or _PASSING.search(text):
            return UnavailableError(f"Redis at {self.address} is not taking the request now: {text}")
        return StoreError(f"Redis at {self.address} refused the request: {text}")


def parse_info(raw: bytes) -> dict[str, str]:
    lines = (line.partition(":") for line in raw.decode(errors="replace").splitlines())
    return {name: value for name, colon, value in lines if colon}

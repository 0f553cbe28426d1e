"""The kinds of long-lived process that report to Redis."""

from typing import Literal, get_args

Role = Literal["ticker", "worker", "watchdog"]
ROLES: tuple[Role, ...] = get_args(Role)

"""When the background work runs."""

from jobtick import Schedule

HOUSEKEEPING = [
    Schedule("orphan-files", cron="30 3 * * *", tz="Asia/Tashkent", timeout="30m"),
    Schedule("stuck-notifications", every="5m", timeout="1m"),
    Schedule("outbox-cleanup", cron="@hourly", jitter="5m", timeout="10m"),
]


def digest_id(user: int) -> str:
    return f"digest:{user}"


def digest_for(user: int, tz: str) -> Schedule:
    # A morning digest is of no use in the afternoon.
    return Schedule(
        digest_id(user), cron="0 9 * * 1-5", tz=tz, task="digest", kwargs={"user": user}, deadline="3h"
    )

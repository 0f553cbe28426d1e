"""What a crontab's path says: whose it is, which cron reads it, and whether any does."""

import re
from pathlib import Path

from jobtick.errors import ScheduleError

USER = re.compile(r"[A-Za-z_][\w.-]{0,31}\$?")

# Those of Debian and BusyBox, of cronie, and of SUSE and the BSDs.
_SPOOLS = ("crontabs/*", "spool/cron/*", "cron/tabs/*")
_LEFTOVER = re.compile(r"#.*|.*~|.*\.rpm(?:save|orig|new)")
_NOT_A_USER = re.compile(r"tmp\..*|cron\.update|.*\.(?:bak|old|orig|save)")


def in_spool(path: Path) -> bool:
    return any(map(path.absolute().match, _SPOOLS))


def owner(path: Path | None) -> str | None:
    """A file in cron's spool is named for its user. One that is named as a crontab is someone's own copy."""
    if path is None or not in_spool(path) or path.name == "crontab" or path.suffix in (".crontab", ".cron"):
        return None
    return path.name if USER.fullmatch(path.name) else None


def is_for_busybox(path: Path | None) -> bool:
    """Alpine and OpenWrt keep their crontabs there."""
    return path is not None and path.absolute().match("etc/crontabs/*")


def check_is_read(path: Path, strictly: bool) -> None:
    """Refuse a file that every cron passes over, and `strictly` also one that only Debian's does."""
    in_cron_d = path.absolute().parent.name == "cron.d"
    if not (in_cron_d or in_spool(path)):
        return
    anyway = f"To import it anyway, name it and pass --format {'system-' * in_cron_d}crontab."
    if _LEFTOVER.fullmatch(path.name) or (not in_cron_d and _NOT_A_USER.fullmatch(path.name)):
        raise ScheduleError(f"cron ignores a backup or a working file with such a name. {anyway}")
    if strictly and in_cron_d and (odd := re.search(r"[^A-Za-z0-9_-]", path.name)):
        what = "a dot" if "." in path.name else f'"{odd[0]}"'
        raise ScheduleError(
            f"Debian's cron ignores a file in cron.d whose name has {what}, though cronie runs it. {anyway}"
        )

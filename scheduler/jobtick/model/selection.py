"""Which schedules a command means, when it is given no id."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from jobtick.model.stored import StoredSchedule, StoredTask
from jobtick.model.values import check_group, check_name, check_tag


@dataclass(frozen=True, kw_only=True)
class Selection:
    """All that is given must hold. Enqueued tasks have no tags and no group."""

    tags: tuple[str, ...] = ()
    group: str | None = None
    match: str | None = None  # a shell pattern, for the whole id
    failing: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "tags", tuple(map(check_tag, self.tags)))
        if self.group is not None:
            check_group(self.group)
        if self.match is not None:
            check_name(self.match, "match")

    def __bool__(self) -> bool:
        return self != Selection()

    @property
    def flags(self) -> str:
        """The same for equal selections."""
        given = [
            *(("tag", tag) for tag in sorted({*self.tags})),
            ("group", self.group),
            ("match", self.match),
        ]
        return " ".join([f"--{flag} {value}" for flag, value in given if value] + ["--failed"] * self.failing)

    @property
    def covers_tasks(self) -> bool:
        return not self.tags and self.group is None

    def has_name(self, name: str) -> bool:
        return self.match is None or fnmatchcase(name, self.match)

    def has_schedule(self, schedule: StoredSchedule) -> bool:
        return (
            (schedule.failing or not self.failing)
            and self.group in (None, schedule.group)
            and all(tag in schedule.tags for tag in self.tags)
        )

    def has_task(self, task: StoredTask) -> bool:
        return self.covers_tasks and self.has_name(task.name) and bool(task.failures or not self.failing)

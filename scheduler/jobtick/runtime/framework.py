"""What a framework says of the server, the project and its database. `jobtick.django` puts its own functions here."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Name = Literal["URL", "PREFIX"]


class Project(NamedTuple):
    """What tells one project from another, on any machine and in any release."""

    package: str  # that holds its URLs, or else its settings
    apps: tuple[str, ...]  # its own, in order of name

    def is_same(self, other: "Project") -> bool:
        """Many projects call that package `config`, and apps come and go, so one app in common is enough."""
        shared = not (self.apps and other.apps) or not set(self.apps).isdisjoint(other.apps)
        return self.package == other.package and shared


@dataclass
class Framework:
    setting: Callable[[Name], str | None] = lambda name: None
    project: Callable[[], Project | None] = lambda: None
    in_transaction: Callable[[], bool] = lambda: False
    # The settings that give way to the environment, because a worker has put its own choice there.
    overruled: set[Name] = field(default_factory=set)

    def choice(self, name: Name) -> str | None:
        return None if name in self.overruled else self.setting(name)


framework = Framework()

"""What a framework's settings say of the server. `jobtick.django` puts its own functions here."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

Name = Literal["URL", "PREFIX"]


@dataclass
class Framework:
    setting: Callable[[Name], str | None] = lambda name: None
    # The settings that give way to the environment, because a worker has put its own choice there.
    overruled: set[Name] = field(default_factory=set)

    def choice(self, name: Name) -> str | None:
        return None if name in self.overruled else self.setting(name)


framework = Framework()

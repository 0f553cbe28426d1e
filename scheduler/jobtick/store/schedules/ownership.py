"""What a sync may change: no schedule of another group, and no group of another project."""

import json
from collections.abc import Sequence

from jobtick.errors import StateError, shown
from jobtick.model.schedule import Schedule
from jobtick.reports.wording import some
from jobtick.runtime.framework import Project
from jobtick.store import definitions
from jobtick.store.schedules import overriding
from jobtick.store.scripts import Call, Confirm, Operation, present

_BATCH = 1000


def check_schedules(schedules: Sequence[Schedule], group: str | None) -> Operation[None]:
    """Raises if the sync would change any that belongs to another group."""
    clashes: dict[str, str] = {}
    for offset in range(0, len(schedules), _BATCH):
        batch = {each.id: each for each in schedules[offset : offset + _BATCH]}
        others = list((yield Call("schedules/read_owners", present(ids=[*batch], group=group)))["others"])
        while others:
            found = (yield Call("schedules/read", {"ids": others}))["schedules"]
            for id, stored in zip(others, found, strict=False):
                state = json.loads(stored["state"] or "{}")
                own = overriding.own_text(id, stored["definition"] or "", state)
                if state.get("group") and definitions.differ(own, definitions.encode(batch[id])[0]):
                    clashes[id] = state["group"]
            del others[: len(found)]
    if clashes:
        raise refusal(clashes, group)


def refusal(owners: dict[str, str], group: str | None) -> StateError:
    ids = some([f"{shown(id)} (of group {shown(owner)})" for id, owner in owners.items()], 10)
    who = "A sync with no group" if group is None else f"Group {shown(group)}"
    how = "give the sync a group, and add" if group is None else "add"
    return StateError(
        f"{who} may not change {ids}. If they are different jobs, give each its own id. "
        f"To take them over, {how} --adopt (in Python, adopt=True)."
    )


def check_project(group: str, project: Project, adopt: bool, record: bool) -> Operation[None]:
    """Raises if the group is another project's. With `record`, it becomes this one's."""
    seen = (yield Call("schedules/read_owners", {"ids": [], "group": group}))["project"]
    own = " ".join([project.package, *project.apps])
    while seen != own:
        package, *apps = seen.split(" ") if seen else [""]
        if seen and not adopt and not project.is_same(Project(package, tuple(apps))):
            with_apps = f" with the apps {some(apps, 3)}" * bool(apps)
            raise StateError(
                f"Group {shown(group)} belongs to the Django project {shown(package)}{with_apps}, whose prunes would "
                'remove these schedules. Give this project a group of its own, in JOBTICK["GROUP"]. '
                "If it is that project under a new name, add --adopt."
            )
        if not record:
            return
        request = {"group": group, "step": "project", "seen": seen, "project": own}
        seen = (yield Call("schedules/take_sync_turn", request, confirm=Confirm.ALWAYS))["project"]

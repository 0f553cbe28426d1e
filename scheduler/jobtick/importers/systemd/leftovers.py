"""Warnings for the settings of a timer or a service that a schedule has no place for."""

import re
from collections.abc import Collection

from jobtick.importers.entry import WATCH, Draft
from jobtick.importers.systemd.unit_file import Unit
from jobtick.importers.systemd.values import Specifiers
from jobtick.reports.wording import some

_MOST_NAMED = 20
_HARMLESS = {"Documentation", "DefaultDependencies", "SyslogIdentifier"}
# The keys that name other units, and what to do about those.
_RELATIONS = {
    ("Wants", "Requires", "BindsTo", "Upholds"): (
        "Not started with it here: {}. Add any job among those to the command, or give it a schedule."
    ),
    ("OnSuccess",): "Not started after it here: {}. Give that a schedule that follows this one.",
    ("OnFailure",): f"Not started when it fails: {{}}. Here {WATCH}.",
    ("After", "Before", "Conflicts", "Requisite", "PartOf"): (
        "Of no effect here: {}. To keep two jobs apart, give them the same lock."
    ),
}
_AT_THE_END = ("ExecStop", "ExecStopPost")


def warn_of_the_rest(
    draft: Draft, unit: Unit, specifiers: Specifiers, carried: dict[str, Collection[str]]
) -> None:
    """`carried` has the keys that are dealt with elsewhere, by section."""
    for setting in unit.settings:
        if re.search(r"\s#\s", setting.value) and len(draft.warnings) < 50:
            draft.warn(f"systemd has no comments after a value, so the # in {setting.key} is part of it.")
    for keys, fate in _RELATIONS.items():
        # Unlike other lists, these cannot be cleared by an empty value.
        named = dict.fromkeys(
            f"{setting.key}={specifiers.lenient(name[:200])}"
            for setting in unit.settings
            if setting.section == "Unit" and setting.key in keys
            for name in setting.value.split()
        )
        if named:
            draft.warn(fate.format(some([*named], _MOST_NAMED)))

    related = {("Unit", key) for keys in _RELATIONS for key in keys}
    rest = [
        key
        for section, key in unit.keys_set()
        if section != "Install" and (section, key) not in related
        if key not in _HARMLESS and key not in carried.get(section, ())
    ]
    if conditions := [key for key in rest if key.startswith(("Condition", "Assert"))]:
        draft.warn(
            f"Not checked, so the job runs regardless: {', '.join(conditions)}. Test for it in the command."
        )
    if endings := [key for key in rest if key in _AT_THE_END]:
        draft.warn(f"Never run here: {', '.join(endings)}. Put that in the command, with a trap.")
    if others := [
        key for key in rest if key not in _AT_THE_END and not key.startswith(("Condition", "Assert"))
    ]:
        draft.warn(f"Left behind in {unit.name}: {', '.join(others)}. The worker's own settings apply.")

"""systemd timers, each with the service that it starts."""

import os
import re
from collections.abc import Collection
from datetime import timedelta
from pathlib import Path

from jobtick.errors import ScheduleError, shown
from jobtick.importers import lateness
from jobtick.importers.entry import Draft, Options, Report, User
from jobtick.importers.systemd.command import STEP_KEYS, carry_service_command
from jobtick.importers.systemd.leftovers import warn_of_the_rest
from jobtick.importers.systemd.unit_file import Setting, Unit, enabled_timers, load_unit, search_path
from jobtick.importers.systemd.values import Specifiers, span, switch
from jobtick.timing.calendar import check_calendar, own_zone

_INTERVALS = ("OnUnitActiveSec", "OnUnitInactiveSec")
_TRIGGERS = ("OnCalendar", *_INTERVALS, "OnBootSec", "OnStartupSec", "OnActiveSec")
_TIMEOUTS = ("TimeoutSec", "TimeoutStartSec")
_UNIT_NAME = re.compile(r"[\w:.@\\-]{1,200}\.service")
_CARRIED: dict[str, Collection[str]] = {
    "Unit": {"Description", "StartLimitBurst"},
    "Timer": {*_TRIGGERS, "Unit", "Persistent", "RandomizedDelaySec", "FixedRandomDelay", "AccuracySec"}
    | {"DeferReactivation"},
    "Service": {*STEP_KEYS, *_TIMEOUTS, "RuntimeMaxSec", "Type", "User", "Restart", "RestartSec"}
    | {"Environment", "EnvironmentFile", "WorkingDirectory", "SuccessExitStatus", "RemainAfterExit"},
}
# A more frequent timer gets no deadline: its overruns would often be reported as missed slots.
_LEAST_GAP_FOR_DEADLINE = timedelta(hours=1)


def import_timer(report: Report, path: Path, options: Options) -> None:
    """Add an entry for a timer, or for each instance of a template. It is the copy that systemd would run."""
    folders = search_path(path)
    enabled = enabled_timers(folders)
    names = [path.name]
    if path.name.endswith("@.timer"):
        prefix = path.name.removesuffix(".timer")
        names = [f"{prefix}{instance}.timer" for instance in options.instances] or sorted(
            name for name in enabled if name.startswith(prefix) and name != path.name
        )
        if not names:
            report.refuse(str(path), 1, "It is a template, and needs an instance name: pass --instance NAME.")
    for name in names:
        if (place := os.path.normpath(folders[0] / name)) in report.timers:
            continue
        report.timers.add(place)
        draft = Draft(str(path), 1, name.removesuffix(".timer"))
        try:
            timer = load_unit(name, folders)
            if not timer.path.samefile(path):
                draft.source = str(timer.path)
                draft.warn(f"This file overrides {path}, so it is the one that is carried.")
            if enabled and name not in enabled:
                draft.warn("It is not enabled, so it may never have run. If so, delete it here.")
            _read_timer(draft, timer, folders)
        except ScheduleError as error:
            report.refuse(draft.source, draft.line, error)
        else:
            report.carry(draft, options)
            report.note(
                "As under systemd, a timer's job that overruns its next slot starts again as soon as it ends. "
                "After the workers have been away it may run late, Persistent or not: once if it has a "
                "deadline, and else up to twice."
            )


def _read_timer(draft: Draft, timer: Unit, folders: list[Path]) -> None:
    manager = folders[0].name if folders[0].parent.name == "systemd" else ""
    its_own = Specifiers(timer.name, manager)
    trigger = _carry_triggers(draft, timer, its_own)
    _carry_overruns(draft, timer, trigger)
    draft.fields["jitter"] = span("RandomizedDelaySec", timer.last("Timer", "RandomizedDelaySec"))

    name = its_own.lenient(timer.last("Timer", "Unit")) or f"{draft.id}.service"
    if not _UNIT_NAME.fullmatch(name):
        raise ScheduleError(
            f"It starts {shown(name)}, which is not a service's name. Only a command can be carried."
        )
    service = load_unit(name, folders)
    specifiers = Specifiers(name, manager)
    carry_service_command(draft, service, specifiers)
    _carry_timeout(draft, service)
    _carry_restart(draft, service)
    if description := timer.last("Unit", "Description") or service.last("Unit", "Description"):
        draft.fields["description"] = specifiers.lenient(description)

    if manager == "user":
        _carry_owner(draft, service, folders[0])
    else:
        draft.fields.setdefault("cwd", "/")
        user = specifiers.lenient(service.last("Service", "User"))
        if not user and switch("DynamicUser", service.last("Service", "DynamicUser")):
            user = "nobody"
            draft.warn("DynamicUser gave it a user with no privileges for each run. nobody stands for that.")
        draft.user = User(user or "root", named=bool(user))
    if service.last("Service", "Type") == "forking":
        draft.warn(
            "With Type=forking, systemd watched the daemon. Here the run ends if that leaves its process group, "
            "and its exit status is not seen. Run the program in the foreground."
        )
    if switch("RemainAfterExit", service.last("Service", "RemainAfterExit")):
        draft.warn("With RemainAfterExit the timer could start it only once. Here it runs at every slot.")
    warn_of_the_rest(draft, timer, its_own, _CARRIED)
    warn_of_the_rest(draft, service, specifiers, _CARRIED)


def _carry_owner(draft: Draft, service: Unit, folder: Path) -> None:
    """For a unit of a user's own manager."""
    if folder.match("home/*/.config/systemd/user"):
        draft.user = User(folder.parts[-4])
    else:
        draft.warn("It ran as the user whose systemd had it, and will run as the worker's user.")
    if not service.last("Service", "WorkingDirectory"):
        draft.fields["cwd"] = "~"


def _carry_overruns(draft: Draft, timer: Unit, trigger: str) -> None:
    """systemd counts from a job's last start, so a slot that passes during a run is due when that ends."""
    if trigger == "OnUnitInactiveSec" or switch(
        "DeferReactivation", timer.last("Timer", "DeferReactivation")
    ):
        return
    draft.fields["overlap"] = "queue"
    gaps = lateness.gaps(draft.fields)
    if gaps and min(gaps) >= _LEAST_GAP_FOR_DEADLINE:
        catches_up = draft.fields.get("missed") != "skip"
        draft.fields["deadline"] = lateness.just_short_of(max(gaps) if catches_up else min(gaps))


def _carry_triggers(draft: Draft, timer: Unit, specifiers: Specifiers) -> str:
    """Answers the key that gave the timing."""
    triggers: list[Setting] = []
    for setting in timer.settings:
        if setting.section == "Timer" and setting.key in _TRIGGERS:
            if setting.value:
                triggers.append(setting._replace(value=specifiers.lenient(setting.value)))
            else:
                triggers.clear()
    if not triggers:
        raise ScheduleError("It has no OnCalendar or OnUnitActiveSec under [Timer], so it has no slots.")
    calendars = [trigger for trigger in triggers if trigger.key == "OnCalendar"]
    used = calendars or [trigger for trigger in triggers if trigger.key in _INTERVALS][:1]
    draft.line = (used or triggers)[0].line or 1
    unused = [trigger for trigger in triggers if trigger.key != "OnCalendar" and trigger not in used[:1]]
    others = ", ".join(f"{trigger.key}={trigger.value[:40]}" for trigger in unused[:10])
    if not used:
        raise ScheduleError(f"{others} runs once after boot or start, and a schedule belongs to no machine.")
    if others:
        draft.warn(f"Not carried, since a schedule has one timing and no boot: {others}.")

    if calendars:
        _carry_calendars(draft, [trigger.value for trigger in calendars])
        draft.fields["missed"] = "once" if switch("Persistent", timer.last("Timer", "Persistent")) else "skip"
        return "OnCalendar"
    key, value = used[0].key, used[0].value
    draft.fields["every"] = span(key, value)
    if draft.fields["every"] is None:
        raise ScheduleError(f"Invalid time span for {key}: {shown(value)}. An interval must be above zero.")
    if key == "OnUnitInactiveSec":
        draft.warn("OnUnitInactiveSec counted from the end of a run. every counts from slot to slot.")
    draft.warn("Its first run is due at once, and the rest keep to that grid. Set start to move it.")
    return key


def _carry_calendars(draft: Draft, written: list[str]) -> None:
    expressions = list(check_calendar(written))
    zones = {own_zone(expression) for expression in expressions}
    draft.needs_zone = None in zones
    if len(zones) == 1 and not draft.needs_zone:
        draft.fields["tz"] = zones.pop()
        expressions = [expression.rpartition(" ")[0] for expression in expressions]
    draft.fields["calendar"] = expressions


def _carry_timeout(draft: Draft, service: Unit) -> None:
    limits = [s for s in service.settings if s.section == "Service" and s.key in _TIMEOUTS]
    to_start = span(limits[-1].key, limits[-1].value) if limits else None
    to_run = span("RuntimeMaxSec", service.last("Service", "RuntimeMaxSec"))
    if service.last("Service", "Type") == "oneshot":
        draft.fields["timeout"] = to_start
        if to_run:
            draft.warn("RuntimeMaxSec does nothing in a oneshot service, so it is not carried. See timeout.")
    else:
        draft.fields["timeout"] = to_run or to_start
        if to_start and not to_run:
            draft.warn(
                f"Without Type=oneshot, {limits[-1].key} limited only the start. Here it limits the run."
            )


def _carry_restart(draft: Draft, service: Unit) -> None:
    restart = service.last("Service", "Restart")
    if restart in ("", "no"):
        draft.fields["attempts"] = 1
        return
    burst = service.last("Unit", "StartLimitBurst")
    attempts = min(int(burst), 100) if re.fullmatch(r"[1-9][0-9]{0,5}", burst) else 5
    wait = span("RestartSec", service.last("Service", "RestartSec")) or timedelta(milliseconds=100)
    draft.fields |= {"attempts": attempts, "backoff": wait, "backoff_max": wait}
    draft.warn(f"Restart={restart[:40]} has no attempt count. It became {attempts} attempts, on any failure.")

"""Decides what a route is sent: the difference between what is wrong and what it has been told is wrong."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from jobtick.alerts import takeover, wording
from jobtick.alerts.alert import Alert
from jobtick.alerts.route_state import Pending, RouteState, SentAlert
from jobtick.alerts.scan import Scan
from jobtick.alerts.storms import batches
from jobtick.model.alert_kinds import AlertKind
from jobtick.store.constants import MOST_ANNOUNCEMENTS
from jobtick.store.monitoring import alerts, secret_sources
from jobtick.store.monitoring.alerts import Announcement, Subject
from jobtick.store.scripts import Operation

MOST_REMINDERS = 10
# A storm that has shrunk is sent again after as long as it has lasted, within these bounds, in ms.
SOONEST_UPDATE, LATEST_UPDATE = 5 * 60_000, 4 * 3_600_000


@dataclass(frozen=True)
class RouteConfig:
    """What a route wants to hear, and how."""

    wants: Callable[[Collection[str]], bool] = lambda tags: True
    repeat: int | None = None  # in ms
    dashboard: str | None = None


class AlertPlanner:
    """Plans one round: it changes the state that it is given, and writes nothing.

    Announcements only say where to look first, and what came and went. Nothing else depends on them.
    """

    def __init__(self, config: RouteConfig, state: RouteState, now: int) -> None:
        self._config = config
        self._state = state
        self._now = now
        self._found: dict[str, Subject] = {}  # by key
        self._ends: dict[str, int] = {}  # when incidents ended, by id

    def plan(self, scan: Scan | None) -> Operation[Scan]:
        """Adds to the pending alerts. Answers the scan to give to the next round."""
        state = self._state
        news, state.position = yield from alerts.read_news(state.position, 2 * MOST_ANNOUNCEMENTS)
        hurried = state.is_new or state.position_only or len(news) > MOST_ANNOUNCEMENTS // 2
        if hurried or not scan or scan.over:
            scan = Scan(state.by_key, hurried)
        keys = dict.fromkeys([*(yield from scan.next_keys(self._differs)), *(each.key for each in news)])
        self._found = {each.key: each for each in (yield from alerts.read_subjects(list(keys)))}
        self._ends = {each.incident.id: each.at for each in news if each.state == "resolved"}

        # A new route hears of what is wrong now, not of all that ever was.
        passed = [] if state.is_new else self._came_and_went(news)
        for each in takeover.already_sent(self._found, news) if state.position_only else ():
            if each.key not in state.by_key:
                self._record(wording.firing(each, each.open_incident, []), [each])
        self._resolve()
        yield from self._fire_and_resolve(passed)
        for batch in batches([each for each in self._found.values() if self._is_unsent(each)]):
            alert = yield from self._firing(batch)
            self._record(alert, batch)
            self._queue(alert, batch)
        yield from self._remind()
        return scan

    # What differs

    def _differs(self, subject: Subject) -> bool:
        return self._has_ended(subject) or self._is_unsent(subject) or self._is_due(subject)

    def _may_hear(self, subject: Subject) -> bool:
        incident = subject.incident
        audible = incident is not None and not incident.quiet and subject.silenced <= self._now
        return audible and self._config.wants(subject.tags)

    def _has_ended(self, subject: Subject) -> bool:
        """Whether the route takes an incident to be open that is not."""
        return self._state.incident_under(subject.key) not in (None, subject.incident and subject.incident.id)

    def _is_unsent(self, subject: Subject) -> bool:
        return subject.key not in self._state.by_key and self._may_hear(subject)

    def _is_due(self, subject: Subject) -> bool:
        """Whether its alert should be sent again."""
        sent = self._state.by_key.get(subject.key)
        if not (sent and self._may_hear(subject)):
            return False
        quiet_for, repeat = self._now - sent.sent_at, self._config.repeat
        update_after = min(max(sent.sent_at - sent.opened, SOONEST_UPDATE), LATEST_UPDATE)
        return (
            sent.sent_at < subject.silenced
            or (repeat is not None and quiet_for >= repeat)
            or (len(sent.members) != sent.alert.count and quiet_for >= update_after)
        )

    def _came_and_went(self, news: list[Announcement]) -> list[Subject]:
        passed = []
        for _, state, _, key, incident in news:
            sent, present = self._state.incident_under(key), self._found[key].incident
            if state != "firing" or incident.id == sent or (present and present.id in (incident.id, sent)):
                continue
            if incident.kind == AlertKind.NO_WORKER and not incident.queue and incident.id not in self._ends:
                continue  # with no queue, its key is unknown
            subject = self._found[key].about(incident)
            if self._may_hear(subject) and (incident.silenced or 0) < self._ends.get(incident.id, self._now):
                passed.append(subject)
        return passed

    # What to send

    def _resolve(self) -> None:
        state = self._state
        ended: dict[str, int] = {}
        for key, subject in self._found.items():
            if self._has_ended(subject):
                at = self._ends.get(state.by_key[key].members[key], self._now)
                id = state.remove_member(key).alert.incident
                ended[id] = max(ended.get(id, 0), at)
        for id in [id for id, sent in state.sent.items() if not sent.members]:
            sent = state.sent.pop(id)
            if sent.alert.reminder:
                state.pending = [
                    each for each in state.pending if not (each.alert.incident == id and each.alert.reminder)
                ]
            # One that has failed again since has had an alert of its own, which must stay the last word.
            names = [
                name
                for name in sent.alert.schedules
                if not any(key in state.by_key for key in alerts.keys_of(sent.alert.kind, name))
            ]
            self._queue(
                wording.resolved(replace(sent.alert, schedules=names), sent.total, ended.get(id, self._now))
            )

    def _fire_and_resolve(self, passed: list[Subject]) -> Operation[None]:
        """Only the latest under each key, with how many there were."""
        times = Counter(each.key for each in passed)
        for batch in batches(list({each.key: each for each in passed}.values())):
            alert = yield from self._firing(batch, times[batch[0].key])
            ended = max(self._ends.get(each.open_incident.id, self._now) for each in batch)
            self._queue(alert, batch)
            self._queue(wording.resolved(alert, len(batch), ended))

    def _remind(self) -> Operation[None]:
        state, now = self._state, self._now
        due = {
            state.by_key[key].alert.incident: each for key, each in self._found.items() if self._is_due(each)
        }
        ids = due.keys() - {each.alert.incident for each in state.pending}
        for sent in sorted((state.sent[id] for id in ids), key=lambda sent: sent.sent_at)[:MOST_REMINDERS]:
            if sent.total > 1:
                members = yield from alerts.read_subjects(list(islice(sent.members, wording.MOST_NAMED)))
                alert = wording.storm_reminder(sent.alert, sent.total, len(sent.members), members, now)
                self._queue(alert)
            else:
                batch = [due[sent.alert.incident]]
                alert = wording.reminder(sent.alert, (yield from self._firing(batch)), sent.opened, now)
                self._queue(alert, batch)
            sent.alert, sent.sent_at = replace(wording.in_brief(alert), message=sent.alert.message), now

    def _firing(self, batch: list[Subject], times: int = 1) -> Operation[Alert]:
        first = batch[0]
        incident = first.open_incident
        if incident.kind == AlertKind.FAILED and incident.log_tail is None:
            [whole] = yield from alerts.read_subjects([first.key], whole=True)
            incident = whole.incident if whole.incident and whole.incident.id == incident.id else incident
        envs: list[dict[str, str]] = []
        if incident.schedule and (incident.log_tail or incident.error) and not first.is_task:
            runs = [incident.run] if incident.run else []
            envs = (yield from secret_sources.read([incident.schedule], runs)).envs
        if len(batch) == 1:
            return wording.firing(first, incident, envs, times)
        return wording.storm(wording.firing(first, incident, envs), batch)

    def _record(self, alert: Alert, batch: list[Subject]) -> None:
        members = {each.key: each.open_incident.id for each in batch}
        opened = batch[0].open_incident.since
        self._state.add(SentAlert(wording.in_brief(alert), len(batch), opened, self._now, members))

    def _queue(self, alert: Alert, batch: Sequence[Subject] = ()) -> None:
        key = batch[0].key if len(batch) == 1 else None
        self._state.pending.append(Pending(wording.linked(alert, self._config.dashboard), key))

"""Decides what a route is told: the difference between what is wrong and what it has been told is wrong."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from itertools import islice

from jobtick.alerts import wording
from jobtick.alerts.alert import Alert
from jobtick.alerts.route_state import Pending, RouteState, SentAlert
from jobtick.alerts.storms import MOST_OF_A_KIND, batches
from jobtick.model.alert_kinds import AlertKind
from jobtick.store.constants import MOST_ANNOUNCEMENTS
from jobtick.store.monitoring import alerts, secret_sources
from jobtick.store.monitoring.alerts import Announcement, Subject
from jobtick.store.records import TASK_MARK, Incident, public_id
from jobtick.store.scripts import Operation

# How many open incidents a round compares; and how many if announcements may have been lost.
SCANNED, SCANNED_AFTER_A_STORM = 2000, 50_000
MOST_REMINDERS = 10
# A storm that has shrunk is told again after as long as it has lasted, within these bounds, in ms.
SOONEST_UPDATE, LATEST_UPDATE = 5 * 60_000, 4 * 3_600_000


@dataclass(frozen=True)
class RouteConfig:
    """What a route wants to hear, and how."""

    wants: Callable[[Collection[str]], bool] = lambda tags: True
    repeat: int | None = None  # in ms
    dashboard: str | None = None


@dataclass
class _Scan:
    """A walk through all open incidents, over as many rounds as it takes."""

    unmet: set[str]  # the keys that the route had been told of at its start, less those met since
    hashes: list[str] = field(default_factory=lambda: list(alerts.OPEN))
    cursor: str = "0"
    hurried: bool = False


class AlertPlanner:
    """Announcements only say where to look first, and what came and went. Nothing else depends on them."""

    def __init__(self, config: RouteConfig) -> None:
        self._config = config
        self._scan: _Scan | None = None

    def plan(self, account: RouteState, now: int) -> Operation[None]:
        """Add to the account's pending alerts. Wherever a read fails, the account is left sound."""
        news, position = yield from alerts.read_news(account.position, 2 * MOST_ANNOUNCEMENTS)
        if account.is_new or account.inherited or len(news) > MOST_ANNOUNCEMENTS // 2:
            self._scan = _Scan(set(account.word_of), hurried=True)
        keys = dict.fromkeys([*(yield from self._keys_astray(account, now)), *(each.key for each in news)])
        found = {each.key: each for each in (yield from alerts.read_subjects(list(keys)))}
        # A new route hears of what is wrong now, not of all that ever was.
        passed = [] if account.is_new else (yield from self._tell_of_passed(account, found, news, now))
        if account.inherited:
            _inherit(account, found, news, now)
        self._resolve(account, found, news, now)
        for alert, key in passed:
            self._queue(account, alert, key)
        account.position, account.is_new, account.inherited = position, False, False

        for batch in batches([each for each in found.values() if self._is_untold(account, each, now)]):
            alert = yield from self._firing(batch)
            account.add(_word(alert, batch, now))
            self._queue(account, alert, batch[0].key if len(batch) == 1 else None)
        yield from self._remind(account, found, now)

    def _keys_astray(self, account: RouteState, now: int) -> Operation[list[str]]:
        """Those of the next part of the scan under which there may be something to tell, oldest first."""
        scan = self._scan = self._scan or _Scan(set(account.word_of))
        room, astray = SCANNED_AFTER_A_STORM if scan.hurried else SCANNED, []
        while scan.hashes and room > 0:
            subjects, scan.cursor = yield from alerts.scan_subjects(scan.hashes[0], scan.cursor)
            room -= len(subjects) or 100
            for each in subjects:
                scan.unmet.discard(each.key)
                changed = account.told(each.key) not in (None, each.incident and each.incident.id)
                if changed or self._is_untold(account, each, now) or self._is_due(account, each, now):
                    astray.append((each.incident.number if each.incident else 0, each.key))
            if scan.cursor == "0":
                del scan.hashes[0]
        if scan.hashes:
            return [key for _, key in sorted(astray)]
        self._scan = None
        return [*sorted(scan.unmet), *(key for _, key in sorted(astray))]

    def _may_hear(self, subject: Subject, now: int) -> bool:
        incident = subject.incident
        return bool(
            incident and not incident.quiet and subject.silenced <= now and self._config.wants(subject.tags)
        )

    def _is_untold(self, account: RouteState, subject: Subject, now: int) -> bool:
        return subject.key not in account.word_of and self._may_hear(subject, now)

    def _is_due(self, account: RouteState, subject: Subject, now: int) -> bool:
        """Whether its alert should be sent again."""
        word = account.word_of.get(subject.key)
        if not (word and self._may_hear(subject, now)):
            return False
        quiet_for, repeat = now - word.said_at, self._config.repeat
        update_after = min(max(word.said_at - word.opened, SOONEST_UPDATE), LATEST_UPDATE)
        return (
            word.said_at < subject.silenced
            or (repeat is not None and quiet_for >= repeat)
            or (len(word.members) != word.alert.count and quiet_for >= update_after)
        )

    def _tell_of_passed(
        self, account: RouteState, found: dict[str, Subject], news: list[Announcement], now: int
    ) -> Operation[list[Pending]]:
        """For each key, the beginning and the end of the latest incident that came and went unheard."""
        ends = {each.incident.id: each.at for each in news if each.state == "resolved"}
        latest: dict[str, Subject] = {}
        times = Counter[str]()
        for _, state, _, key, incident in news:
            told, present = account.told(key), found[key].incident
            if state != "firing" or incident.id == told or (present and present.id in (incident.id, told)):
                continue
            if incident.kind == AlertKind.NO_WORKER and not incident.queue and incident.id not in ends:
                continue  # format 1 left out the queue, so its key is unknown
            subject = found[key].about(incident)
            if self._may_hear(subject, now) and (incident.silenced or 0) < ends.get(incident.id, now):
                latest[key] = subject
                times[key] += 1
        told_of = []
        for batch in batches(list(latest.values())):
            alert = yield from self._firing(batch, times[batch[0].key])
            ended = max(ends.get(_incident_of(each).id, now) for each in batch)
            told_of.append(Pending(alert, batch[0].key if len(batch) == 1 else None))
            told_of.append(Pending(wording.resolved(alert, len(batch), ended)))
        return told_of

    def _resolve(
        self, account: RouteState, found: dict[str, Subject], news: list[Announcement], now: int
    ) -> None:
        ends = {each.incident.id: each.at for each in news if each.state == "resolved"}
        ended: dict[str, int] = {}
        for key, subject in found.items():
            if (told := account.told(key)) and told != (subject.incident and subject.incident.id):
                id = account.leave(key).alert.incident
                ended[id] = max(ended.get(id, 0), ends.get(told, now))
        for word in [word for word in account.words.values() if not word.members]:
            id, kind = word.alert.incident, word.alert.kind
            account.drop(word)
            if word.alert.reminder:
                account.pending = [
                    each
                    for each in account.pending
                    if not (each.alert.incident == id and each.alert.reminder)
                ]
            # One that has failed again since has had an alert of its own, which must stay the last word.
            names = [
                name
                for name in word.alert.schedules
                if not any(f"{kind}:{mark}{name}" in account.word_of for mark in ("", TASK_MARK))
            ]
            self._queue(
                account,
                wording.resolved(replace(word.alert, schedules=names), word.total, ended.get(id, now)),
            )

    def _remind(self, account: RouteState, found: dict[str, Subject], now: int) -> Operation[None]:
        unsent = {each.alert.incident for each in account.pending}
        due = {
            account.word_of[key].alert.incident: subject
            for key, subject in found.items()
            if self._is_due(account, subject, now)
        }
        words = sorted((account.words[id] for id in due.keys() - unsent), key=lambda word: word.said_at)
        for word in words[:MOST_REMINDERS]:
            subject = due[word.alert.incident]
            if word.total > 1:
                names = [public_id(key.partition(":")[2]) for key in islice(word.members, wording.MOST_NAMED)]
                names = names if word.alert.schedules else []
                alert = wording.storm_reminder(word.alert, word.total, len(word.members), names, now)
            else:
                alert = wording.reminder(word.alert, (yield from self._firing([subject])), word.opened, now)
            word.alert, word.said_at = replace(wording.in_brief(alert), message=word.alert.message), now
            account.touch(word)
            self._queue(account, alert, subject.key if word.total == 1 else None)

    def _firing(self, batch: list[Subject], times: int = 1) -> Operation[Alert]:
        first = batch[0]
        incident = _incident_of(first)
        if incident.kind == AlertKind.FAILED and incident.log_tail is None:
            [whole] = yield from alerts.read_subjects([first.key], whole=True)
            incident = whole.incident if whole.incident and whole.incident.id == incident.id else incident
        envs: list[dict[str, str]] = []
        if incident.schedule and (incident.log_tail or incident.error) and TASK_MARK not in first.key:
            runs = [incident.run] if incident.run else []
            envs = (yield from secret_sources.read([incident.schedule], runs)).envs
        if len(batch) == 1:
            return wording.firing(first, incident, envs, times)
        return wording.storm(wording.firing(first, incident, envs), batch)

    def _queue(self, account: RouteState, alert: Alert, key: str | None = None) -> None:
        account.pending.append(Pending(wording.linked(alert, self._config.dashboard), key))


def _incident_of(subject: Subject) -> Incident:
    assert subject.incident
    return subject.incident


def _word(alert: Alert, batch: list[Subject], now: int) -> SentAlert:
    members = {each.key: _incident_of(each).id for each in batch}
    return SentAlert(wording.in_brief(alert), len(batch), _incident_of(batch[0]).since, now, members)


def _inherit(account: RouteState, found: dict[str, Subject], news: list[Announcement], now: int) -> None:
    """Format 1 kept only a position, and what had been announced before it had been told.

    Of many open incidents there is no knowing which were told as one, or were lost, so those are told again.
    """
    unheard = {each.incident.id for each in news if each.state == "firing"}
    still_open = [each for each in found.values() if each.incident and each.incident.id not in unheard]
    over = [
        found[each.key].about(each.incident)
        for each in news
        if each.state == "resolved" and each.incident.id not in unheard
    ]
    for each in over + still_open * (len(still_open) <= MOST_OF_A_KIND):
        if each.key not in account.word_of:
            account.add(_word(wording.firing(each, _incident_of(each), []), [each], now))

"""Takes over a route of which only its position in the announcements is on record."""

from collections.abc import Mapping, Sequence

from jobtick.alerts.storms import MOST_OF_A_KIND
from jobtick.store.monitoring.alerts import Announcement, Subject


def already_sent(found: Mapping[str, Subject], news: Sequence[Announcement]) -> list[Subject]:
    """The incidents that were announced before that position.

    Of many open incidents there is no knowing which were sent as one, or were lost, so those are sent again.
    """
    unheard = {each.incident.id for each in news if each.state == "firing"}
    still_open = [each for each in found.values() if each.incident and each.incident.id not in unheard]
    over = [
        found[each.key].about(each.incident)
        for each in news
        if each.state == "resolved" and each.incident.id not in unheard
    ]
    return over + still_open if len(still_open) <= MOST_OF_A_KIND else over

"""Which incidents are sent together."""

import re
from collections import defaultdict
from collections.abc import Sequence

from jobtick.store.monitoring.alerts import Subject

# More incidents of one kind than this, in one round, are a storm.
MOST_OF_A_KIND = 10
_MOST_FAMILIES = 5
_WORD = re.compile(r"[^\W\d_]+")


def batches(found: Sequence[Subject]) -> list[list[Subject]]:
    """One for each alert, in the order of their first members.

    In a storm, ids that start with the same word are a family, such as "user:1" and "user:2". Each large family
    is one alert, so that the few that are unlike the rest still get their own.
    """
    families: dict[str, dict[str, list[Subject]]] = defaultdict(lambda: defaultdict(list))
    for each in found:
        incident = each.open_incident
        word = _WORD.search(incident.schedule or incident.queue or "")
        families[incident.kind][word[0] if word else ""].append(each)
    places = {each.key: place for place, each in enumerate(found)}
    result: list[list[Subject]] = []
    for of_a_kind in families.values():
        rest: list[Subject] = []
        for rank, family in enumerate(sorted(of_a_kind.values(), key=len, reverse=True)):
            if len(family) > MOST_OF_A_KIND and rank < _MOST_FAMILIES:
                result.append(family)
            else:
                rest += family
        rest.sort(key=lambda each: places[each.key])
        result += [rest] if len(rest) > MOST_OF_A_KIND else [[each] for each in rest]
    return sorted(result, key=lambda batch: places[batch[0].key])

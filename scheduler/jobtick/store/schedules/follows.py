"""Reads who follows whom, and checks what schedules would follow together with those that are stored."""

from collections import defaultdict
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from jobtick.errors import ScheduleError, shown
from jobtick.model.preview import timeline_of
from jobtick.model.schedule import Schedule
from jobtick.store.constants import LONGEST_CHAIN
from jobtick.store.scripts import Call, Operation

MOST_FOLLOWERS = 100
_PAGE = 200


class Neighbours(NamedTuple):
    follows: list[str]
    ready: list[str]  # those of them whose success waits for the others'
    followers: list[str]


def neighbours(id: str) -> Operation[Neighbours]:
    [found] = (yield Call("schedules/read_follows", {"ids": [id]}))["found"]
    return Neighbours(*(list(found[name]) for name in Neighbours._fields))


def check_follows(schedules: Sequence[Schedule]) -> Operation[None]:
    if not any("follows" in each._given for each in schedules):
        return
    given = {each.id: timeline_of(each).follows or () if each.follows else () for each in schedules}
    graph = {id: ids for id, ids in given.items() if ids}
    followers: dict[str, set[str]] = defaultdict(set)
    for id, ids in graph.items():
        for each in ids:
            followers[each].add(id)
    unread, read = list(followers), set(followers)
    while unread:
        asked, unread = unread[:_PAGE], unread[_PAGE:]
        for id, found in zip(
            asked, (yield Call("schedules/read_follows", {"ids": asked}))["found"], strict=True
        ):
            followers[id].update(each for each in found["followers"] if each not in given)
            graph[id] = given.get(id, tuple(found["follows"]))
            unread += set(graph[id]) - read
            read.update(graph[id])

    try:
        order = list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = " follows ".join(map(shown, reversed(error.args[1])))
        raise ScheduleError(
            f"Invalid value for follows: {cycle}, which is a cycle. Give one of them a timing."
        ) from None
    depths: dict[str, int] = {}
    for id in order:
        depths[id] = max((depths[each] + 1 for each in graph[id]), default=0)
        if depths[id] > LONGEST_CHAIN:
            raise ScheduleError(
                f"Invalid value for follows: {shown(id)} ends a chain of over {LONGEST_CHAIN}. Shorten it."
            )
        if len(followers[id]) > MOST_FOLLOWERS:
            raise ScheduleError(
                f"Invalid value for follows: {shown(id)} would have {len(followers[id]):,} followers, and the limit is "
                f"{MOST_FOLLOWERS}. Have one follower enqueue the work."
            )

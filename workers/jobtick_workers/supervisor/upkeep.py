"""While no ticker is alive, workers fire the timers and end the leases themselves. Only tickers make slots."""

from math import inf
from typing import NamedTuple

from jobtick.store.runs.leases import Renewal
from jobtick.store.scripts import Operation
from jobtick.store.upkeep import recovery


class Upkeep(NamedTuple):
    chores: list[recovery.Chore]
    again_in: float  # seconds


def stand_in_for_ticker(renewal: Renewal) -> Operation[Upkeep]:
    if renewal.unswept:
        swept = yield from recovery.sweep(None)
        repaired = yield from recovery.repair()
        return Upkeep(swept.done + repaired.done, 0)
    if renewal.timer_in is None:
        return Upkeep([], inf)
    if renewal.timer_in > 0:
        return Upkeep([], renewal.timer_in / 1000)
    return Upkeep((yield from recovery.fire_timers()).done, 0)

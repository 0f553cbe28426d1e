"""The shape of a workload, and the settings that all of them share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from bench.metrics import Sample
from bench.rig import Server
from bench.systems import System

S = TypeVar("S", bound=System)


@dataclass(frozen=True)
class Settings:
    count: int
    slots: int
    sizes: tuple[int, ...]
    varied_count: int
    idle_seconds: float
    appendonly: str
    waiting_count: int
    in_flight: int
    crowd_count: int
    crowd_seconds: int
    days_count: int
    many_count: int
    replica: bool = False

    @property
    def server(self) -> Server:
        options = [
            *("--appendonly", self.appendonly),
            # Each command's histogram would count as the memory of the schedules.
            *("--latency-tracking", "no"),
            *("--slowlog-log-slower-than", "1000"),
            *("--slowlog-max-len", "100000"),
        ]
        return Server(options, self.replica)


@dataclass(frozen=True)
class Workload(Generic[S]):
    name: str
    trial: Callable[[S, Settings], Iterable[Sample]]
    systems: tuple[S, ...]
    repeats: int = 3
    # Systems so far behind the best peer that they decide no target. By default they get one trial.
    once: tuple[S, ...] = ()

    def trials_of(self, system: S) -> int:
        return 1 if system in self.once else self.repeats

    @property
    def summary(self) -> str:
        return (self.trial.__doc__ or "").strip()

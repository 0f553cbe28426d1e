"""Runs any workload on a server with no replica, and then on one whose replica confirms each change."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from bench.metrics import Sample
from bench.systems import JOBTICK, System
from bench.workload import Settings, Workload


def with_and_without(workload: Workload[Any]) -> Workload[Any]:
    def trial(system: System, settings: Settings) -> Iterator[Sample]:
        for subject, replica in (("no replica", False), ("one replica", True)):
            for sample in workload.trial(system, replace(settings, replica=replica)):
                metric = replace(sample.metric, key=f"replica.{sample.metric.key}", target=None)
                yield replace(sample, metric=metric, subject=subject)

    trial.__doc__ = "The same, with no replica and with one."
    return Workload(f"replica.{workload.name}", trial, (JOBTICK,))

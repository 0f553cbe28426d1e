"""Runs any workload beside an earlier revision, which is to be at most a tenth better."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from bench.metrics import Beats, Sample
from bench.systems import BASELINE, JOBTICK, System
from bench.workload import Settings, Workload

_TARGET = Beats(0.91, BASELINE.name)


def beside_baseline(workload: Workload[Any]) -> Workload[Any]:
    def trial(system: System, settings: Settings) -> Iterator[Sample]:
        for sample in workload.trial(system, settings):
            metric = replace(sample.metric, key=f"release.{sample.metric.key}", target=_TARGET)
            yield replace(sample, metric=metric)

    trial.__doc__ = "The same, beside the revision --baseline."
    repeats = 5 if workload.repeats > 1 else 1  # a tenth is within the spread of three
    return Workload(f"release.{workload.name}", trial, (JOBTICK, BASELINE), repeats)

"""A run's results as text and as JSON."""

import json
import textwrap
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field

from bench.metrics import Result, Sample, figure
from bench.workload import Settings


@dataclass
class Report:
    settings: Settings
    # The machine, and each system's version and settings.
    setup: dict[str, str]
    results: dict[str, Result] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def add(self, sample: Sample) -> None:
        result = self.results.setdefault(sample.metric.key, Result(sample.metric))
        result.samples.setdefault(sample.subject, []).append(sample)

    def to_text(self) -> str:
        setup = [
            textwrap.fill(text, 110, initial_indent=f"{name:20}", subsequent_indent=" " * 20)
            for name, text in self.setup.items()
        ]
        setup.append(f"{'settings':20}" + ", ".join(f"{k} {v}" for k, v in asdict(self.settings).items()))
        tables = ("\n".join(_table(result)) for result in self.results.values())
        failures = (f"FAILED {failure}" for failure in self.failures)
        return "\n\n".join(["\n".join(setup), *tables, *failures])

    def to_json(self) -> str:
        results = {
            key: {
                "title": result.metric.title,
                "unit": result.metric.unit,
                "values": {subject: result.values(subject) for subject in result.samples},
                "notes": {subject: _notes(result, subject) for subject in result.samples},
                "medians": result.medians,
                "jobtick_times_better": result.advantages,
                "verdict": asdict(result.verdict) if result.verdict else None,
            }
            for key, result in self.results.items()
        }
        whole = {
            "setup": self.setup,
            "settings": asdict(self.settings),
            "results": results,
            "failures": self.failures,
        }
        return json.dumps(whole, indent=2, ensure_ascii=False) + "\n"


def _table(result: Result) -> Iterator[str]:
    advantages = result.advantages
    yield f"{result.metric.title} ({result.metric.unit})"
    yield f"  {'':20}{'median':>10}{'least to most':>22}{'trials':>8}" + (
        "  jobtick is better by" if advantages else ""
    )
    for subject, middle in result.medians.items():
        values = result.values(subject)
        spread = f"{figure(min(values))} to {figure(max(values))}"
        ratio = f"{advantages[subject]:.2f} times" if subject in advantages else ""
        row = f"  {subject:20}{figure(middle):>10}{spread:>22}{len(values):>8}"
        yield f"{row}{ratio:>{22 if advantages else 0}}  {_notes(result, subject)}".rstrip()
    if verdict := result.verdict:
        yield f"  {'HOLDS' if verdict.holds else 'MISSED'}: {verdict.target}; reached {verdict.reached}"


def _notes(result: Result, subject: str) -> str:
    return "; ".join(dict.fromkeys(sample.note for sample in result.samples[subject] if sample.note))

"""How each run state looks, on the dashboard and in a terminal."""

from dataclasses import dataclass

from jobtick.model.run import RunState


@dataclass(frozen=True)
class Look:
    icon: str  # an SVG path in a box of 16 by 16. It is grey unless dashboard.css colours the state
    colour: str | None = None  # in a terminal, as click names it
    filled: bool = False  # whether the icon is solid


# Each state has a shape of its own, so that none is told by colour alone.
LOOKS = {
    RunState.SUCCEEDED: Look("M4.5 8.3l2.4 2.4 4.6-5.2", colour="green"),
    RunState.FAILED: Look("M5 5l6 6M11 5l-6 6", colour="red"),
    RunState.MISSED: Look("M8 4v4.6M8 11.7v.1", colour="red"),
    RunState.SKIPPED: Look("M5 8h6"),
    RunState.CANCELLED: Look("M11 5l-6 6"),
    RunState.RUNNING: Look("M6.2 5v6l4.6-3z", colour="cyan", filled=True),
    RunState.WAITING: Look("M8 4.4V8l2.4 1.6", colour="cyan"),
    RunState.QUEUED: Look("M4.4 8h.1M8 8h.1M11.6 8h.1"),
    RunState.RETRYING: Look("M11.2 9.6a3.6 3.6 0 1 1-.4-3.9M11.6 3.8v2.6H9", colour="yellow"),
}

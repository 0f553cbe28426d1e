"""What `jobtick upsert` may change without `--replace`."""

import json
from collections.abc import Mapping

from jobtick.errors import StateError, printable, shown
from jobtick.model.parameters import Parameters
from jobtick.model.schedule import TIMINGS
from jobtick.store import definitions
from jobtick.store.monitoring.audit import differences
from jobtick.store.records import StateRecord


def check(id: str, old: str, new: str, state: StateRecord, named: Mapping[str, Parameters]) -> None:
    """Raises if the new definition drops a field, or if whatever stored the old one would undo the change."""
    before, after = definitions.given_fields(old), definitions.given_fields(new)
    if not before:  # it is damaged, and this mends it
        return
    dropped = [name for name in before if name not in after and name not in TIMINGS]
    typed = state.get("by_hand") and "group" not in state
    if not dropped and (typed or not definitions.differ(old, new)):
        return
    changes = {name: [before[name], None] for name in dropped} | differences(id, old, new, named)
    lines = [
        printable(f"  {name}: {' -> '.join(map(_written, pair))}") for name, pair in sorted(changes.items())
    ]
    opening = f"This would drop {', '.join(dropped)} from" if dropped else "This would change"
    if typed:
        advice = "Give those fields too, or add --replace to drop them."
    else:
        source = f"A sync of group {shown(state['group'])}" if "group" in state else "A program or a sync"
        advice = (
            f"{source} stored it, and would undo this the next time. "
            "Change it where it is defined. `jobtick override` makes a change that holds, "
            "and --replace replaces it all the same."
        )
    raise StateError("\n".join([f"{opening} {shown(id)}:", *lines, advice]))


def _written(value: object) -> str:
    return "(default)" if value is None else json.dumps(value, ensure_ascii=False)

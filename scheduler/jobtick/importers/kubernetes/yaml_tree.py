"""YAML as plain mappings, lists and text, built from the parser's events.

No tag is ever constructed, and depth and aliases are counted as they arrive, so a hostile file costs
little. Scalars stay text: `010` and `no` reach a command as they were written.

A `SafeLoader` subclass with the same bounds is as long, and takes over twice the time: libyaml's composer has no hooks.
"""

from collections.abc import Iterator
from typing import Any

from jobtick.errors import MissingExtraError, ScheduleError, shown

MAX_BYTES = 8 * 1024 * 1024
MAX_DEPTH = 64
MAX_REPEATED = 2_000_000
"""Values and characters that aliases may add, over the whole file."""

HELM = "It is an unrendered Helm template. Render it first: helm template CHART | jobtick import -"

_STANDARD_TAG = "tag:yaml.org,2002:"
_PLAIN_TAGS = {_STANDARD_TAG + name for name in ("str", "int", "float", "bool", "null", "map", "seq")}


class Mapping(dict[str, Any]):
    """A mapping that knows where it starts."""

    line = 1


def load_documents(text: str) -> list[Any]:
    try:
        import yaml
    except ImportError:
        raise MissingExtraError("Importing Kubernetes YAML", "k8s") from None

    if text.lstrip().startswith("{"):  # JSON may be indented with tabs, and holds no other bare ones.
        text = text.replace("\t", " ")
    try:
        return list(_Builder(yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))).documents())
    except yaml.MarkedYAMLError as error:
        raise _explain(text, error.problem_mark.line if error.problem_mark else 0, error.problem) from None
    except yaml.YAMLError:
        raise ScheduleError("Not valid YAML: it holds a control character. Remove it.") from None
    except _Misplaced as error:
        raise _explain(text, *error.args) from None


class _Misplaced(Exception):
    """Carries a line's index and what is wrong there."""


class _Builder:
    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = self._repeated = 0

    def documents(self) -> Iterator[Any]:
        for event in self._events:
            if _kind(event) == "DocumentStart":
                self._anchors.clear()
                yield self._node(next(self._events), 0)

    def _node(self, event: Any, depth: int) -> Any:
        kind, line, before = _kind(event), event.start_mark.line, self._size
        if kind == "Alias":
            return self._alias(event.anchor, line)
        if depth > MAX_DEPTH:
            raise ScheduleError(
                f"Line {line + 1} is nested more than {MAX_DEPTH} deep. No CronJob needs that."
            )
        if event.tag not in (None, "!") and event.tag not in _PLAIN_TAGS and "binary" not in event.tag:
            raise ScheduleError(f"Line {line + 1} has the tag {shown(event.tag)}. Only plain YAML is read.")
        self._size += 1
        value: Any
        if kind == "Scalar":
            self._size += len(event.value)
            is_null = not event.style and not event.tag and event.value in ("", "~", "null", "Null", "NULL")
            value = None if is_null else event.value
        elif kind == "SequenceStart":
            value = list(self._children(depth))
        else:
            value = self._mapping(line, depth)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - before
        return value

    def _children(self, depth: int) -> Iterator[Any]:
        while not _kind(event := next(self._events)).endswith("End"):
            yield self._node(event, depth + 1)

    def _mapping(self, line: int, depth: int) -> Mapping:
        mapping = Mapping()
        mapping.line = line + 1
        children = self._children(depth)
        for key in children:
            value = next(children)
            if isinstance(key, dict | list):
                raise _Misplaced(line, "a key must be text")
            if key != "<<":
                mapping[key or ""] = value
                continue
            for merged in value if isinstance(value, list) else [value]:
                if not isinstance(merged, dict):
                    raise _Misplaced(line, "<< needs a mapping")
                mapping.update({name: inner for name, inner in merged.items() if name not in mapping})
        return mapping

    def _alias(self, anchor: str, line: int) -> Any:
        if anchor not in self._anchors:
            raise _Misplaced(line, "an alias has no finished anchor above it")
        value, size = self._anchors[anchor]
        self._size += size
        self._repeated += size
        if self._repeated > MAX_REPEATED:
            raise ScheduleError(f"By line {line + 1} its aliases repeat too much data. Write the values out.")
        return value


def _kind(event: object) -> str:
    return type(event).__name__.removesuffix("Event")


def _explain(text: str, index: int, problem: str | None) -> ScheduleError:
    """The line itself is never shown: the file may hold Secrets."""
    lines = text.split("\n")
    line = lines[min(index, len(lines) - 1)]
    nearby = "\n".join(lines[max(index - 3, 0) : index + 2])
    if "{{" in nearby:
        return ScheduleError(HELM)
    advice = "Check its indentation and quotes."
    if "\t" in line:
        advice = "That line holds a tab: indent with spaces."
    elif "\xa0" in nearby:
        advice = "That line or one near it holds a no-break space: replace it with a plain one."
    elif line.startswith("```"):
        advice = "Remove the ``` lines, which belong to Markdown."
    elif line.partition(":")[2].lstrip().startswith(("*", "@")):
        advice = "Put a value that starts with * or @ in quotes."
    return ScheduleError(f"Not valid YAML at line {index + 1}: {problem}. {advice}")

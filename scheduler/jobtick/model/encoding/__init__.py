"""Arguments and results are stored as JSON, with a note of the types that JSON lacks.

A value's *form* is the JSON that people see. Its *shape* says how to make the value again from the form:

| shape | value |
|---|---|
| `null` | the form itself |
| a name, such as `"uuid"` | one of `scalars.SCALARS` |
| `["datetime" or "time", zone, fold]` | a time in a named zone, or in a repeated hour |
| `[sequence, parts]` | one of `SEQUENCES` |
| `[mapping, parts, the keys' parts]` | one of `MAPPINGS` |
| `["key", shape]` | a mapping's key whose form is not text, and so is written out as JSON |
| `["enum" or "subclass", class, shape]` | a member by its value, or a subclass of a JSON type by its content |
| `["named", shape]` | the content of a named tuple that holds a secret. Its form has the names, so that it is masked |
| `["object", class, parts]` | a dataclass, an attrs class or a msgspec struct, by its attributes |
| `["model", class, parts, unset fields]` | a Pydantic model, by its attributes |
| `"field"` | a model's field that only Pydantic can read |

Parts are a list of one shape that all share, or else a shape for each place or name. Nothing is pickled: a shape
can only fill in the attributes of a class of these kinds.
"""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from functools import partial
from types import MappingProxyType
from typing import Any

Shape = Any

SEQUENCES: dict[str, type] = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque)}
MAPPINGS: dict[str, Callable[[dict[Any, Any]], Any]] = {
    **{kind.__name__: kind for kind in (dict, OrderedDict, Counter, MappingProxyType)},
    **{
        f"defaultdict of {factory.__name__}": partial(defaultdict, factory)
        for factory in (list, set, dict, int, float, str)
    },
}


class UnfitError(ValueError):
    """A value cannot be stored, or made again. The text says why, and never shows the value."""

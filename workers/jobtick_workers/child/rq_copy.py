"""RQ's code under a key prefix of our choice.

RQ reads its prefix once, as it is imported. In a cluster ours differs from the application's, which may use RQ
too. So we load a second copy of the package, and leave `rq` as the application has it.
"""

import builtins
import importlib
import sys
import threading
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from itertools import count
from types import ModuleType
from typing import Any

import rq
import rq.defaults

# A job raises and catches what these define, and they hold no key.
_SHARED = ("exceptions", "timeouts", "serializers")

_copies: dict[str, ModuleType] = {rq.defaults.RQ_KEY_PREFIX: rq}
_numbers, _loading = count(1), threading.Lock()


def rq_under(prefix: str) -> Any:
    with _loading:
        if prefix not in _copies:
            _copies[prefix] = _load(f"_jobtick_rq{next(_numbers)}", prefix)
    return _copies[prefix]


def _load(name: str, prefix: str) -> ModuleType:
    sys.modules.update({f"{name}.{each}": importlib.import_module(f"rq.{each}") for each in _SHARED})
    sys.meta_path.insert(0, _Finder(name, prefix))
    copy = importlib.import_module(name)
    # So that a job finds itself with `rq.get_current_job`, and may return an `rq.Retry`.
    copy.job._current_job, copy.worker.base.Retry = rq.job._current_job, rq.Retry
    return copy


class _Finder(MetaPathFinder):
    def __init__(self, name: str, prefix: str) -> None:
        self.name, self.prefix = name, prefix
        self.builtins = {**vars(builtins), "__import__": self._import}

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] != self.name:
            return None
        spec = PathFinder.find_spec(name, path) if path else spec_from_file_location(name, rq.__file__)
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin, self)
        return spec

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, names: Any = (), level: int = 0
    ) -> Any:
        if not level and name.partition(".")[0] == "rq":
            name = self.name + name.removeprefix("rq")
        return __import__(name, globals, locals, names, level)


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, finder: _Finder) -> None:
        super().__init__(name, path)
        self._finder = finder

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._finder.builtins
        super().exec_module(module)
        if module.__name__ == f"{self._finder.name}.defaults":
            prefix = self._finder.prefix
            escaped = prefix.replace("{", "{{").replace("}", "}}")
            vars(module).update(RQ_KEY_PREFIX=prefix, FORMAT_KEY_PREFIX=escaped)

"""A container's variables, with what the ConfigMaps and Secrets beside it can tell of them."""

import re
from collections.abc import Iterable
from typing import Any

from jobtick.errors import ScheduleError, shown
from jobtick.importers.entry import Draft
from jobtick.importers.kubernetes.values import items, switch, table, text
from jobtick.importers.together import env_path
from jobtick.importers.words import SHELL_NAME, Variable, Word, check_size
from jobtick.model.values import MAX_PAYLOAD
from jobtick.runtime import masking

MAX_VARIABLES = 500

_REFERENCE = re.compile(r"(\$\$|\$\([\w.-]{1,200}\))")
# In lower case, a name that may not be defined is more likely a shell's `$(date)`.
_LIKELY_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*")
_TOO_MANY = f"It sets more than {MAX_VARIABLES} variables. Move them to an env_file."
_KINDS = {"configMap": "ConfigMap", "secret": "Secret"}

Catalog = dict[tuple[str, str, str], dict[str, str | None]]
"""The keys of each object, by kind, namespace and name. A Secret's values are never kept."""


def catalog_of(objects: Iterable[dict[str, Any]]) -> Catalog:
    """An object that is given twice with different contents is left out, like one that is malformed."""
    catalog: Catalog = {}
    doubtful = set()
    for each in objects:
        try:
            if (kind := text(each, "kind").strip()) not in _KINDS.values():
                continue
            metadata = table(each, "metadata")
            place = kind, text(metadata, "namespace").strip(), text(metadata, "name").strip()
            data = table(each, "data") | table(each, "stringData")
            keys = {key: None if kind == "Secret" else text(data, key) for key in data}
        except ScheduleError:
            continue
        if catalog.setdefault(place, keys) != keys:
            doubtful.add(place)
    return {place: keys for place, keys in catalog.items() if place not in doubtful}


class Environment:
    """Reads `envFrom` and then `env`, as the kubelet does."""

    def __init__(self, draft: Draft, container: dict[str, Any], namespace: str, catalog: Catalog) -> None:
        self._draft, self._namespace, self._catalog = draft, namespace, catalog
        self._room = MAX_PAYLOAD
        self.words: dict[str, Word] = {}
        """A variable that stands only for itself comes from the worker."""
        self.files: list[str] = []
        """One for each object in envFrom whose keys are unknown."""
        sources, variables = items(container, "envFrom", dict), items(container, "env", dict)
        if len(sources) + len(variables) > MAX_VARIABLES:
            raise ScheduleError(_TOO_MANY)
        for source in sources:
            self._read_source(source)
        for variable in variables:
            self._read_variable(variable)

    def expanded(self, texts: list[str]) -> list[Word]:
        """`$(NAME)` is filled in only if the variable is defined, and `$$` is one dollar sign."""
        words: list[Word] = []
        parts = 0
        for written in texts:
            word: Word = []
            words.append(word)
            for place, piece in enumerate(_REFERENCE.split(written)):
                added = self._referred_to(piece) if place % 2 else [piece]
                word += filter(None, added)
                parts += len(added)
                if parts > 200_000:
                    raise ScheduleError(
                        "Its $(NAME) references multiply beyond any command's size. Use a script."
                    )
        check_size(words)
        return words

    def _referred_to(self, reference: str) -> Word:
        name = reference[2:-1]
        if name in self.words:
            return self.words[name]
        if self.files and _LIKELY_VARIABLE.fullmatch(name):
            return [Variable(name, fallback=reference)]
        return ["$" if reference == "$$" else reference]

    def _read_source(self, source: dict[str, Any]) -> None:
        prefix = text(source, "prefix")
        for key, kind in _KINDS.items():
            if not (name := text(table(source, f"{key}Ref"), "name").strip()):
                continue
            what = f"envFrom {key}Ref {shown(name)}"
            if (keys := self._catalog.get((kind, self._namespace, name))) is None:
                self.files.append(
                    env_path("/".join(filter(None, (self._namespace, kind.lower(), name, prefix))))
                )
                self._draft.warn(
                    f"{what} is not among the files. Put its variables in {self.files[-1]} on the worker, "
                    "one NAME=value a line with no quotes, and leave out any that the container's env sets."
                    + f" Start each name with {shown(prefix)}."
                    * bool(prefix)
                )
                continue
            if len(keys) > MAX_VARIABLES:
                raise ScheduleError(_TOO_MANY)
            self._draft.warn(
                f"{what} gives its names only." if kind == "Secret" else f"{what} is copied as it is now."
            )
            for variable, value in keys.items():
                self._take(prefix + variable, value, f"{kind} {self._namespace}/{name} {variable}")

    def _read_variable(self, variable: dict[str, Any]) -> None:
        name, value = text(variable, "name").strip(), text(variable, "value")
        origin = table(variable, "valueFrom")
        if origin:
            self._read_origin(name, origin)
        elif masking.is_secret(name, value) and not self._is_made_of_variables(value):
            self._take(name, value, "")
        else:
            self._set(name, self.expanded([value])[0])

    def _is_made_of_variables(self, value: str) -> bool:
        """Such as `$(DB_PASSWORD)`, which gives nothing away."""
        return bool(_REFERENCE.fullmatch(value)) and value[2:-1] in self.words

    def _read_origin(self, name: str, origin: dict[str, Any]) -> None:
        for key, kind in _KINDS.items():
            if reference := table(origin, f"{key}KeyRef"):
                owner, item = text(reference, "name").strip(), text(reference, "key").strip()
                keys = self._catalog.get((kind, self._namespace, owner))
                if keys is not None and item not in keys and switch(reference, "optional"):
                    return
                value = (keys or {}).get(item)
                fate = "." if value is None else ", and is copied as it is now."
                self._draft.warn(f"{name} came from a {key}KeyRef, {shown(item)} of {shown(owner)}{fate}")
                self._take(name, value, f"{kind} {self._namespace}/{owner} {item}")
                return
        if self._namespace and text(table(origin, "fieldRef"), "fieldPath") == "metadata.namespace":
            self._set(name, [self._namespace])
        else:
            self._draft.warn(f"{name} came from a {', '.join(origin)}, which needs a pod.")
            self._leave_to_worker(name, str(origin))

    def _take(self, name: str, value: str | None, origin: str) -> None:
        if value is not None and masking.is_secret(name, value):
            self._draft.leave_out({name: value})
            self._leave_to_worker(name, value)
        elif value is None:
            self._leave_to_worker(name, origin)
        else:
            self._set(name, [value])

    def _leave_to_worker(self, name: str, origin: str) -> None:
        if SHELL_NAME.fullmatch(name):
            self._set(name, [Variable(name)])
            self._draft.lacks[name] = origin
        else:
            self._draft.lacks.pop(name, None)
            self._draft.warn(f"{shown(name)} is left out, since no env_file can hold such a name.")

    def _set(self, name: str, word: Word) -> None:
        self._draft.lacks.pop(name, None)
        self.words[name] = word
        self._room -= len(name) + sum(map(len, word))
        if len(self.words) > MAX_VARIABLES:
            raise ScheduleError(_TOO_MANY)
        if self._room < 0:
            raise ScheduleError("Its variables are over 256 KiB. Move them to an env_file.")

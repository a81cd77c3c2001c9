"""Registries of datasets, towers, heads and losses. Built-in ones register as a plug-in's do."""

import dataclasses
import functools
import importlib
import importlib.metadata
import pkgutil
import sys
from pathlib import Path
from typing import Generic, Self, TypeVar

from input_pipeline.errors import UserError

ENTRY_POINTS = "rcore_jax.plugins"

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Origin:
    """A part's function or class, and its module and file. A notebook has no file."""

    module: str
    file: Path | None
    definition: object

    @classmethod
    def of(cls, definition: object) -> Self:
        """Returns where a function or class was defined. A partial counts as its function."""
        if isinstance(definition, functools.partial):
            definition = definition.func
        module = definition.__module__
        file = getattr(sys.modules.get(module), "__file__", None)
        return cls(module, Path(file).resolve() if file else None, definition)

    @property
    def is_built_in(self) -> bool:
        return self.module.partition(".")[0] in ("input_pipeline", "rcore_jax")


class Registry(Generic[T]):
    """Maps names to the parts of one `kind`. It imports the modules of `packages` on first use."""

    def __init__(self, kind: str, *packages: str) -> None:
        self.kind = kind
        self._packages = packages
        self._parts: dict[str, T] = {}
        self._plugins: dict[str, Origin] = {}
        self._has_built_ins = False

    def register(self, name: str, part: T, definition: object = None) -> None:
        """Adds a part. `definition` is the user's function or class, if `part` only wraps it."""
        if not name.isidentifier():
            raise UserError(f"A {self.kind} is named by one word, such as my_own, not {name!r}.")
        origin = Origin.of(definition or part)
        if not origin.is_built_in:
            self._refuse_a_taken_name(name, origin)
            self._plugins[name] = origin
        self._parts[name] = part

    def _refuse_a_taken_name(self, name: str, origin: Origin) -> None:
        """Raises if another file took this name. A file that runs again may replace its parts."""
        self._import_built_ins()
        if name not in self._parts:
            return
        earlier = self._plugins.get(name)
        if earlier and earlier.file == origin.file:
            return
        owner = (earlier.file or earlier.module) if earlier else "rcore-jax"
        raise UserError(f"{owner} has a {self.kind} {name!r} already. Rename yours.")

    def __contains__(self, name: object) -> bool:
        self._import_built_ins()
        if name not in self._parts:
            load_entry_points()
        return name in self._parts

    def __getitem__(self, name: str) -> T:
        if name not in self:
            raise UserError(
                f"There is no {self.kind} {name!r}. Choose from {', '.join(sorted(self._parts))}, "
                "or load the plug-in that registers it."
            )
        return self._parts[name]

    def built_in(self) -> dict[str, T]:
        """Returns the parts that ship with the package, in the order of their names."""
        self._import_built_ins()
        return {name: self._parts[name] for name in sorted(self._parts.keys() - self._plugins)}

    def origin(self, name: str) -> Origin | None:
        """Returns where a plug-in's part was defined, or None for a built-in or unknown one."""
        return self._plugins.get(name) if name in self else None

    def _import_built_ins(self) -> None:
        """Imports every module of the registry's packages once, so that their parts register."""
        if not self._has_built_ins:
            for package in self._packages:
                for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
                    importlib.import_module(f"{package}.{module.name}")
            self._has_built_ins = True


@functools.cache
def load_entry_points() -> None:
    """Imports installed plug-ins. Only unknown names call it, so a broken one spoils no others."""
    for entry in importlib.metadata.entry_points(group=ENTRY_POINTS):
        try:
            entry.load()
        except Exception as error:
            raise UserError(
                f"The installed plug-in {entry.name} ({entry.value}) failed to load: {error!r}"
            ) from error

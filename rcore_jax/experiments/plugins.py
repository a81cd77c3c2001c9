"""Parts that are not built in: loading them, and the record of them that a run keeps."""

import ast
import contextlib
import hashlib
import inspect
import logging
import sys
import traceback
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from input_pipeline.errors import UserError
from input_pipeline.registry import Origin, Registry
from input_pipeline.settings import Settings
from rcore_jax.core.config import Config

log = logging.getLogger(__name__)


class Plugin(Settings):
    """What a run records of a part that is not built in: its file or module, and a code hash."""

    source: str
    digest: str


def run_file(path: Path) -> dict[str, Any]:
    """Runs a config or a plug-in as a module of its own, and returns its global variables.

    It is run afresh at each call. It stays in `sys.modules`, where a registry finds its file.
    """
    if not path.is_file():
        raise UserError(f"There is no Python file at {path}.")
    module = types.ModuleType(f"<{path.resolve()}>")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    with mistakes_in(path):
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return vars(module)


@contextlib.contextmanager
def mistakes_in(path: Path) -> Iterator[None]:
    """Turns a programming error in its block into a `UserError` that names the file's line."""
    try:
        yield
    except (AttributeError, ImportError, KeyError, NameError, SyntaxError, TypeError) as error:
        place = str(path)
        for frame in traceback.extract_tb(error.__traceback__):
            if frame.filename == str(path):
                place = f"{path}, line {frame.lineno}"
        raise UserError(f"{place}: {error}") from None


def record_of(kind: str, name: str) -> Plugin | None:
    """Returns the record of a `dataset`, `tower`, `head` or `loss`, or None if it is built in."""
    origin = _registry(kind).origin(name)
    if origin is None:
        return None
    return Plugin(source=_source(origin), digest=_digest(origin))


def used_by(config: Config) -> dict[str, Plugin]:
    """Returns the record of each plug-in that the config chooses, by names such as `head.mine`."""
    chosen = [
        ("dataset", config.data.dataset),
        ("tower", config.model.video.kind),
        ("head", config.model.head.kind),
    ]
    chosen += [("loss", name) for name, ramp in config.loss.terms.items() if ramp.weight]
    used = {}
    for kind, name in chosen:
        plugin = record_of(kind, name)
        if plugin:
            used[f"{kind}.{name}"] = plugin
    return used


def require(used: Mapping[str, Plugin], run: Path, *kinds: str) -> None:
    """Raises unless the plug-ins of these `kinds` that a run `used` are loaded.

    It does not load them itself, since opening a run must never execute code that the run names.
    It warns of any whose code has changed.
    """
    for part, stored in used.items():
        kind, name = part.split(".")
        if kind not in kinds:
            continue
        loaded = record_of(kind, name)
        if loaded is None:
            if stored.source.endswith(".py"):
                remedy = f"Add --plugin={stored.source}, or in Python import that file first."
            else:
                remedy = "Install its package, or run the code that registers it first."
            raise UserError(
                f"{run} needs the plug-in {kind} {name!r}, from {stored.source}. {remedy}"
            )
        if loaded.digest != stored.digest:
            log.warning("The code of the %s %r has changed since %s was trained.", kind, name, run)


def _registry(kind: str) -> Registry[Any]:
    """Returns the registry of a kind of part. It imports them late, since they load JAX."""
    from input_pipeline.datasets import DATASETS
    from rcore_jax.heads import HEADS
    from rcore_jax.losses import LOSSES
    from rcore_jax.towers.video import VIDEO_TOWERS

    registries: tuple[Registry[Any], ...] = DATASETS, HEADS, LOSSES, VIDEO_TOWERS
    return next(registry for registry in registries if registry.kind == kind)


def _source(origin: Origin) -> str:
    """Says where a user finds the plug-in: its file or, if it is installed, its module."""
    if origin.file is None or {"site-packages", "dist-packages"} & set(origin.file.parts):
        return f"the module {origin.module}"
    return str(origin.file)


def _digest(origin: Origin) -> str:
    """Hashes the file's definitions, but not its comments, `get_config` or what a script runs."""
    if origin.file is None:
        code = list(_bytecode(origin.definition))
    else:
        statements = ast.parse(origin.file.read_bytes()).body
        code = [ast.unparse(statement) for statement in statements if _is_definition(statement)]
    return hashlib.sha256("\n".join(code).encode()).hexdigest()[:12]


def _is_definition(statement: ast.stmt) -> bool:
    """Says whether a file's top-level statement can change what its parts compute."""
    if "register_" in ast.unparse(statement):
        return True
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return statement.name != "get_config"
    return isinstance(statement, ast.Assign | ast.AnnAssign | ast.Import | ast.ImportFrom)


def _bytecode(thing: object) -> Iterator[str]:
    """Yields a class's or function's bytecode and constants, for a notebook, which has no file."""
    if isinstance(thing, type):
        for member in filter(inspect.isfunction, vars(thing).values()):
            yield from _bytecode(member)
    elif inspect.isfunction(thing):
        yield from _bytecode(inspect.unwrap(thing).__code__)
    elif inspect.iscode(thing):
        yield f"{thing.co_code.hex()} {thing.co_names}"
        for constant in thing.co_consts:
            yield from _bytecode(constant)
    else:
        yield repr(thing)

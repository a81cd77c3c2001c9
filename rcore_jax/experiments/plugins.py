"""Parts that are not built in: loading them, and the record of them that a run keeps."""

import ast
import contextlib
import hashlib
import inspect
import logging
import runpy
import traceback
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

    def __getitem__(self, name: str) -> str:
        return getattr(self, name)


def run_file(path: Path) -> dict[str, Any]:
    """Runs a config or a plug-in, and returns its global variables."""
    if not path.is_file():
        raise UserError(f"There is no Python file at {path}.")
    with mistakes_in(path):
        return runpy.run_path(str(path))


@contextlib.contextmanager
def mistakes_in(path: Path) -> Iterator[None]:
    """Turns a programming error in its block into a `UserError` with the file's line."""
    try:
        yield
    except (AttributeError, ImportError, KeyError, NameError, SyntaxError, TypeError) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        raise UserError(f"{path}{''.join(lines[-1:])}: {error}") from None


def used_by(config: Config) -> dict[str, Plugin]:
    """Returns the source and code digest of each plug-in that the config chooses."""
    chosen = [("dataset", config.data.dataset), ("tower", config.model.video.kind)]
    chosen += [("head", config.model.head.kind)]
    chosen += [("loss", name) for name, ramp in config.loss.terms.items() if ramp.weight]
    return {
        f"{kind}.{name}": Plugin(source=_source(origin), digest=_digest(origin))
        for kind, name in chosen
        if (origin := _registry(kind).origin(name))
    }


def require(record: Mapping[str, Plugin], run: Path, *kinds: str) -> None:
    """Raises unless the run's plug-ins are loaded, as opening a run must not execute its code."""
    for part, stored in record.items():
        kind, name = part.split(".")
        if kind not in kinds:
            continue
        if (origin := _registry(kind).origin(name)) is None:
            source = stored.source
            remedy = (
                f"Add --plugin={source}, or in Python import that file first."
                if source.endswith(".py")
                else "Install its package, or run the code that registers it first."
            )
            raise UserError(f"{run} needs the plug-in {kind} {name!r}, from {source}. {remedy}")
        if _digest(origin) != stored.digest:
            log.warning("The code of the %s %r has changed since %s was trained.", kind, name, run)


def _registry(kind: str) -> Registry[Any]:
    from input_pipeline.datasets import DATASETS
    from rcore_jax.heads import HEADS
    from rcore_jax.losses import LOSSES
    from rcore_jax.towers.video import VIDEO_TOWERS

    registries: tuple[Registry[Any], ...] = DATASETS, HEADS, LOSSES, VIDEO_TOWERS
    return next(registry for registry in registries if registry.kind == kind)


def _source(origin: Origin) -> str:
    is_installed = origin.file and {"site-packages", "dist-packages"} & set(origin.file.parts)
    return str(origin.file) if origin.file and not is_installed else f"the module {origin.module}"


def _digest(origin: Origin) -> str:
    """Hashes the file's definitions, but not its comments, `get_config` or what a script runs."""
    if origin.file is None:
        code = [*_bytecode(origin.definition)]
    else:
        code = [*map(ast.unparse, filter(_defines, ast.parse(origin.file.read_bytes()).body))]
    return hashlib.sha256("\n".join(code).encode()).hexdigest()[:12]


def _defines(statement: ast.stmt) -> bool:
    kinds = (
        ast.FunctionDef | ast.ClassDef | ast.Assign | ast.AnnAssign | ast.ImportFrom | ast.Import
    )
    is_definition = isinstance(statement, kinds) and getattr(statement, "name", "") != "get_config"
    return is_definition or "register_" in ast.unparse(statement)


def _bytecode(thing: Any) -> Iterator[str]:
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

"""Copies a package with all of our files that it imports, so that it runs without rcore-jax."""

import ast
import importlib.resources
import importlib.util
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

_OUR_PACKAGES = "input_pipeline", "rcore_jax"


def sources(package: str) -> dict[str, str]:
    """Returns each file's text by its name. They lie in one folder, and import from each other."""
    paths: dict[str, Path] = {}
    waiting = sorted(_path_of(package).glob("*.py"))
    while waiting:
        path = waiting.pop()
        if path.name not in paths:
            paths[path.name] = path
            waiting += _imported_files(path.read_text("utf-8"))
        assert paths[path.name] == path, f"{path} and {paths[path.name]} need different names."
    return {name: _rewritten(path.read_text("utf-8")) for name, path in sorted(paths.items())}


def imported(folder: Path) -> ModuleType:
    """Imports a copied package as its user will, and leaves no trace of it."""
    name = f"_copy_of_{folder.name}"
    spec = importlib.util.spec_from_file_location(name, folder / "__init__.py")
    assert spec is not None
    assert spec.loader is not None
    package = importlib.util.module_from_spec(spec)
    sys.modules[name] = package
    try:
        spec.loader.exec_module(package)
    finally:
        for module in list(sys.modules):
            if module.partition(".")[0] == name:
                del sys.modules[module]
        shutil.rmtree(folder / "__pycache__", ignore_errors=True)
    return package


def _path_of(module: str) -> Path:
    """Returns the folder of one of our packages, or the file of a module."""
    top, *inner = module.split(".")
    path = Path(str(importlib.resources.files(top)), *inner)
    return path if path.is_dir() else path.with_suffix(".py")


def _our_imports(text: str) -> Iterator[tuple[str, ast.ImportFrom]]:
    """Yields each statement that imports from one of our modules, after that module's name."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.ImportFrom) and node.module:
            top, _, _ = node.module.partition(".")
            if top in _OUR_PACKAGES:
                yield node.module, node


def _imported_files(text: str) -> Iterator[Path]:
    """Yields our files that a module imports. What it takes from a package must be modules."""
    for module, statement in _our_imports(text):
        path = _path_of(module)
        if path.is_dir():
            yield from (path / f"{alias.name}.py" for alias in statement.names)
        else:
            yield path


def _rewritten(text: str) -> str:
    """Returns a module that imports our others from its own folder, and needs no jaxtyping."""
    lines = text.splitlines()
    for module, statement in _our_imports(text):
        path = _path_of(module)
        relative = "." if path.is_dir() else f".{path.stem}"
        line = statement.lineno - 1
        lines[line] = lines[line].replace(module, relative, 1)
    docstring = ast.parse(text).body[0]
    assert docstring.end_lineno
    # With this, annotations are never evaluated.
    lines.insert(docstring.end_lineno, "\nfrom __future__ import annotations")
    only_for_checkers = r"from typing import TYPE_CHECKING\n\nif TYPE_CHECKING:\n    \g<0>"
    return re.sub("(?m)^from jaxtyping import .*", only_for_checkers, "\n".join(lines)) + "\n"

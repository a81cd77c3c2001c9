"""The package `rcore_torch`, and any plug-ins' twins, as the single file that an export carries."""

import ast
import graphlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeGuard

_PACKAGE = Path(__file__).with_name("rcore_torch")
_LEFT_OUT = "rcore_torch", "__future__"

Import = ast.Import | ast.ImportFrom


def source(twins: Iterable[Path] = ()) -> str:
    """Returns the text of `rcore_torch.py`: docstring, imports, modules in order, then `twins`."""
    texts = {path.stem: path.read_text("utf-8") for path in sorted(_PACKAGE.glob("*.py"))}
    docstring = ast.get_docstring(ast.parse(texts.pop("__init__")), clean=False)
    modules = _in_order_of_need(texts)
    sections = [f'"""{docstring}"""\n\n{_merged_imports(modules)}']
    sections += [_body(module) for module in modules]
    sections += [_plugin(path) for path in dict.fromkeys(twins)]
    return "\n\n\n".join(sections) + "\n"


def _in_order_of_need(texts: Mapping[str, str]) -> list[str]:
    """Given each module's text by its name, returns the texts, each after those that it imports."""
    needs = {}
    for name, text in texts.items():
        needs[name] = sorted(str(found.module) for found in _imports(text) if _is_inside(found))
    return [texts[name] for name in graphlib.TopologicalSorter(needs).static_order()]


def _merged_imports(modules: Iterable[str]) -> str:
    """Returns all that the modules import from outside, once: Python's own, then PyTorch's."""
    lines = set()
    for module in modules:
        for statement in _imports(module):
            lines.update(_outside(statement))
    ordered = sorted(lines, key=lambda line: ("torch" in line, line.startswith("from"), line))
    return "\n".join(ordered)


def _imports(text: str) -> list[Import]:
    return [statement for statement in ast.parse(text).body if isinstance(statement, Import)]


def _is_inside(statement: Import) -> TypeGuard[ast.ImportFrom]:
    return isinstance(statement, ast.ImportFrom) and statement.level > 0


def _outside(statement: Import) -> list[str]:
    """Returns an external import as a line per name, so that repeats among modules merge."""
    if isinstance(statement, ast.Import):
        return [ast.unparse(statement)]
    names = [] if _is_inside(statement) else statement.names
    return [f"from {statement.module} import {name.name}" for name in names]


def _body(text: str) -> str:
    """Returns a module's text after its last import."""
    last_import = _imports(text)[-1]
    return "\n".join(text.splitlines()[last_import.end_lineno :]).strip()


def _plugin(path: Path) -> str:
    """Returns a plug-in's code wrapped in a function, so that its names cannot replace ours."""
    module = ast.parse(path.read_bytes())
    wrapper = ast.parse("def _plug_in(): pass\n_plug_in()")
    function = wrapper.body[0]
    assert isinstance(function, ast.FunctionDef)
    function.body = [
        statement
        for statement in module.body
        if not (isinstance(statement, ast.ImportFrom) and statement.module in _LEFT_OUT)
    ]
    return ast.unparse(wrapper)

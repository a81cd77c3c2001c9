"""The package `rcore_torch` as the single file that an export carries."""

import ast
import importlib.resources

_PARTS = "blocks", "vit", "joint", "mvit", "text", "heads", "pixels", "__init__"


def source() -> str:
    """Its docstring, the parts' outside imports, then each part's code."""
    package = importlib.resources.files(__package__) / "rcore_torch"
    imports, bodies, docstring = set(), [], ""
    for part in _PARTS:
        text = (package / f"{part}.py").read_text("utf-8")
        first, *statements = ast.parse(text).body
        found = [s for s in statements if isinstance(s, ast.Import | ast.ImportFrom)]
        imports |= {line for statement in found for line in _outside_imports(statement)}
        bodies.append("\n".join(text.splitlines()[found[-1].end_lineno :]).strip())
        docstring = str(ast.get_source_segment(text, first))
    header = "\n".join(sorted(imports, key=lambda line: ("torch" in line, line[0] == "f", line)))
    return "\n\n\n".join([f"{docstring}\n\n{header}", *bodies]) + "\n"


def _outside_imports(statement: ast.Import | ast.ImportFrom) -> list[str]:
    """One line for each name, so that parts which import the same one agree."""
    if isinstance(statement, ast.Import):
        return [ast.unparse(statement)]
    names = [] if statement.level else statement.names
    return [f"from {statement.module} import {name.name}" for name in names]
